"""Random picks."""

from diagnose.selection.batch import Batch
from diagnose.selection.strategy import Inputs, Kernel, Need, Strategy


class Random(Strategy):
    """A uniform draw from the pool."""

    def pick(self, inputs: Inputs, batch: Batch, kernel: Kernel) -> None:
        batch.fill(batch.priority, "drawn at random", gain=0.0)


class Oracle(Strategy):
    """A reference and not a method: a uniform draw from the pool's true ID images, which only a simulation knows."""

    needs = Need.TRUTH

    def pick(self, inputs: Inputs, batch: Batch, kernel: Kernel) -> None:
        assert inputs.is_id is not None
        scores = batch.priority + 2 * inputs.is_id.to(batch.device)
        batch.fill(scores, "drawn at random from the true ID images (oracle)", gain=0.0)
