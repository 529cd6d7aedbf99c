"""What the head learns from a window, and the objective that the fitting loop minimises."""

from collections import deque
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from diagnose.learning.fitting import suggested_share
from diagnose.learning.networks import Network
from diagnose.learning.objectives.supervised import Objective
from diagnose.problems.detection.network.plan import STRIDE
from diagnose.problems.detection.network.windows import TrainingWindow, WindowSampler

_SPREAD, _LEAST_SPREAD = 0.12, 0.45 * STRIDE  # of the bell around a centre: as a share of the box's side, and in pixels
_NEAR = 0.1  # the height of that bell from which a cell learns the box's shape
_SHAPE_WEIGHT = 0.5
_FEWEST_KEPT, _MOST_KEPT, _KEPT_BYTES = 8, 96, 400e6  # encoded windows
_UPDATES_A_WINDOW = 2


def cell_targets(window: TrainingWindow, classes: int) -> np.ndarray:
    """Returns [classes, 7, rows, columns]: the head's five outputs, then the weights of the first and of the others."""
    count = window.pixels.shape[-1] // STRIDE
    middles = (np.arange(count) + 0.5) * STRIDE
    targets = np.zeros((classes, 7, count, count), np.float32)
    targets[:, 5] = 1
    for place, corners in zip(window.cut_off.classes, window.cut_off.corners / STRIDE, strict=True):
        (left, top), (right, bottom) = corners[:2].astype(int), np.ceil(corners[2:]).astype(int)
        targets[place, 5, top:bottom, left:right] = 0
    for place in np.unique(window.boxes.classes):
        corners = window.boxes.corners[window.boxes.classes == place]
        centres, sides = (corners[:, :2] + corners[:, 2:]) / 2, np.maximum(corners[:, 2:] - corners[:, :2], 1)
        distances = ((middles - centres[..., None]) / np.maximum(_SPREAD * sides, _LEAST_SPREAD)[..., None]) ** 2
        across, down = np.exp((distances.min(2, keepdims=True) - distances) / 2).swapaxes(0, 1)
        bells = down[:, :, None] * across[:, None]  # each is 1 in the cell of its centre
        owner, heat = bells.argmax(0), bells.max(0)
        near = heat * (heat >= _NEAR)
        (x, y), (width, height) = centres[owner].transpose(2, 0, 1), sides[owner].transpose(2, 0, 1)
        shape = [(x - middles) / width, (y - middles[:, None]) / height, np.log(width), np.log(height)]
        share = near / np.bincount(owner.ravel(), near.ravel()).clip(1)[owner]  # so that small boxes count as much
        targets[place] = [heat, *shape, np.maximum(targets[place, 5], near > 0), share]
    targets[list(window.unjudged), 5] = 0
    return targets


def centre_loss(outputs: Tensor, targets: Tensor) -> Tensor:
    """Returns the quality focal loss (Li et al., 2020) on the centres, plus the error of the shapes.

    Each class is scaled by its own boxes, so that a common one does not drown a rare one.
    """
    logits, heat, judged, shares = outputs[:, :, 0], targets[:, :, 0], targets[:, :, 5], targets[:, :, 6]
    surprise = F.binary_cross_entropy_with_logits(logits, heat, reduction="none")
    centres = surprise * (logits.sigmoid() - heat).square() * judged
    shapes = (outputs[:, :, 1:] - targets[:, :, 1:5]).abs().sum(2) * shares
    cells, least = (0, 2, 3), len(outputs) / 2
    of_centres = centres.sum(cells) / heat.square().sum(cells).clamp(min=least)
    of_shapes = shapes.sum(cells) / shares.sum(cells).clamp(min=least)
    return (of_centres + _SHAPE_WEIGHT * of_shapes).mean()


class _Encoded(NamedTuple):
    maps: list[Tensor]
    targets: Tensor


class CentreObjective(Objective):
    """Trains the head alone.

    The encoder costs most, so only every other update encodes one new window, and batches are drawn from recent ones.
    Neither the memory nor the time of an update grows with the labels.
    """

    def __init__(
        self,
        network: Network,
        sampler: WindowSampler,
        classes: int,
        device: torch.device,
        suggested: WindowSampler | None = None,
        steps: int = 1,
    ) -> None:
        """`suggested` draws from a machine's boxes, which give way to the labels in the course of the `steps`."""
        super().__init__()
        self.suggested, self.steps = suggested, steps
        self.network, self.sampler, self.classes, self.device = network.head, sampler, classes, device
        encoder = network.encoder.to(device).to(memory_format=self.memory_format)
        self.encode = encoder.forward  # as a part of this module, it would be trained
        first = self._new_window(sampler)
        size = sum(4 * values.numel() for values in (*first.maps, first.targets))
        self.size = int(np.clip(_KEPT_BYTES / size, _FEWEST_KEPT, _MOST_KEPT))
        self.recent, self.updates = deque([first], self.size), 0

    def forward(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        self.updates += 1
        if self.updates % _UPDATES_A_WINDOW == 0 or len(self.recent) < _FEWEST_KEPT:
            self.recent.append(self._new_window(self._next_sampler()))
        batch = [self.recent[row % len(self.recent)] for row in rows.tolist()]
        maps = [torch.cat(scale) for scale in zip(*(window.maps for window in batch), strict=True)]
        loss = centre_loss(self.network(maps), torch.stack([window.targets for window in batch]))
        return loss, loss.new_zeros(())

    def _next_sampler(self) -> WindowSampler:
        """A window is trained on for a while. It goes by the share that will be due halfway through that."""
        if self.suggested is None:
            return self.sampler
        lag = min(_UPDATES_A_WINDOW * self.size / 2, self.steps / 4)
        return self.suggested if torch.rand(()) < suggested_share((self.updates + lag) / self.steps) else self.sampler

    @torch.no_grad()
    def _new_window(self, sampler: WindowSampler) -> _Encoded:
        window = sampler.draw()
        images = torch.from_numpy(window.pixels)[None].to(self.device, memory_format=self.memory_format) / 255
        maps = [scale.contiguous(memory_format=self.memory_format) for scale in self.encode(images)]
        return _Encoded(maps, torch.from_numpy(cell_targets(window, self.classes)).to(self.device))
