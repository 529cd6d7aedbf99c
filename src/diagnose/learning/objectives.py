"""Plain supervised training."""

from collections.abc import Callable

from torch import Tensor, nn

from diagnose.learning.networks import Network
from diagnose.learning.training import Objective


class Supervised(Objective):
    def __init__(self, network: Network, images: Tensor, targets: Tensor) -> None:
        super().__init__()
        self.network, self.images, self.targets, self.size = network, images, targets, len(images)
        self.loss: Callable[[Tensor, Tensor], Tensor] = nn.functional.cross_entropy

    def forward(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        outputs, targets = self.network(self.images[rows] / 255), self.targets[rows]
        return self.loss(outputs, targets), (outputs.argmax(1) == targets).sum()
