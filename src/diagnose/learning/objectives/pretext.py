"""Self-supervised pre-training of an encoder, for comparison with Variance-Aware Training."""

from collections.abc import Collection

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from diagnose.learning.encoders.encoder import Encoder
from diagnose.learning.encoders.pooling import stage_means
from diagnose.learning.objectives.augmentation import augment
from diagnose.learning.objectives.supervised import Objective
from diagnose.learning.settings import Augmentation


class Pretext(Objective):
    """A task whose answers come from the uint8 `images` themselves. Only the encoder is kept afterwards."""

    inputs: int = 1  # images that the head sees at once
    outputs: int

    def __init__(self, encoder: Encoder, images: Tensor, augmentations: Collection[Augmentation]) -> None:
        super().__init__()
        self.encoder = self.network = encoder
        self.images = images
        self.size = len(images)
        self.augmentations = set(augmentations)
        self.head = nn.Sequential(
            nn.Linear(self.inputs * encoder.widths[-1], 256), nn.ReLU(), nn.Linear(256, self.outputs)
        )

    def view(self, rows: Tensor, kinds: Collection[Augmentation]) -> Tensor:
        return augment(self.images[rows] / 255, kinds)[0]

    def features(self, images: Tensor) -> Tensor:
        return stage_means(self.encoder(images)[-1:])

    @staticmethod
    def classify(logits: Tensor, answers: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the loss, and how many answers were right."""
        return F.cross_entropy(logits.float(), answers), (logits.argmax(1) == answers).sum()


class SimCLR(Pretext):
    """Two views of an image must find each other in the batch (Chen et al., 2020)."""

    outputs, temperature = 128, 0.2

    def forward(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        views = self.view(rows.repeat(2), self.augmentations | {"crop", "gamma"})
        projected = F.normalize(self.head(self.features(views)).float())
        logits = (projected @ projected.T / self.temperature).fill_diagonal_(-torch.inf)
        return self.classify(logits, torch.arange(len(views), device=rows.device).roll(len(rows)))


class Rotation(Pretext):
    """By how many quarter turns was the image rotated? (Gidaris et al., 2018)"""

    outputs = 4

    def forward(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        images = self.view(rows, self.augmentations & {"crop", "gamma"})  # a flip or a turn would change the answer
        turns = torch.randint_like(rows, 4)
        turned = torch.stack([images.rot90(count, (2, 3)) for count in range(4)])[turns, torch.arange(len(rows))]
        return self.classify(self.head(self.features(turned)), turns)


class Context(Pretext):
    """On which of eight sides of the central patch does a second patch lie? (Doersch et al., 2015)"""

    inputs, outputs = 2, 8

    def forward(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        images = self.view(rows, self.augmentations & {"crop", "gamma"})
        cell = images.shape[2] // 3
        cells = images.unfold(2, cell, cell).unfold(3, cell, cell).flatten(2, 3)
        sides = torch.randint_like(rows, 8)
        pairs = torch.cat([cells[:, :, 4], cells[torch.arange(len(rows)), :, sides + (sides >= 4)]])
        gap = cell // 10  # so that edges running across the border do not give the answer away
        patches = F.interpolate(pairs[:, :, gap : cell - gap, gap : cell - gap], images.shape[2:], mode="bilinear")
        return self.classify(self.head(torch.cat(self.features(patches).chunk(2), 1)), sides)


PRETEXTS: dict[str, type[Pretext]] = {"simclr": SimCLR, "rotation": Rotation, "context": Context}
