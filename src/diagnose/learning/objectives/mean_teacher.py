"""The mean teacher (Tarvainen and Valpola, 2017), for masks."""

import copy

import torch
from torch import Tensor

from diagnose.learning.objectives.supervised import ImageTensors, Objective, Supervised, at_resolution

_DECAY = 0.97


class MeanTeacher(Objective):
    """A running average of the network segments pool images, and the network learns from those masks too.

    A teacher that knows little only spreads its mistakes, so it joins after `warm_up` steps. A box of a labelled image
    is pasted into each pool image, or the network could agree with its teacher and learn nothing (Bai et al., 2023).
    """

    def __init__(self, supervised: Supervised, pool: ImageTensors, warm_up: int) -> None:
        super().__init__()
        self.supervised, self.network = supervised, supervised.network
        self.size, self.memory_format = supervised.size, supervised.memory_format
        self.pool, self.warm_up, self.steps = pool, warm_up, 0
        self._teacher: list[torch.nn.Module] = []  # in a list, so that it is neither trained nor switched

    def forward(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        plain = self.supervised
        self.steps += 1
        if self.steps <= self.warm_up:
            return plain(rows)
        images, masks = plain.batch(rows)
        count = max(1, len(rows) // 2)
        unlabeled = plain.augmented(self.pool, torch.randint(len(self.pool), (count,), device=rows.device))
        with torch.no_grad():
            guessed = plain.head.decide(at_resolution(self._updated_teacher()(unlabeled), masks.shape[1:]))
        for row in range(count):
            box = tuple(_random_span(side) for side in masks.shape[1:])
            unlabeled[row][:, *box], guessed[row][box] = images[row][:, *box], masks[row][box]
        return plain.judge(plain.network(torch.cat([images, unlabeled])), torch.cat([masks, guessed]))

    def _updated_teacher(self) -> torch.nn.Module:
        if not self._teacher:
            self._teacher.append(copy.deepcopy(self.network).eval().requires_grad_(False))
        (teacher,) = self._teacher
        pairs = zip(teacher.state_dict().values(), self.network.state_dict().values(), strict=True)
        for old, new in pairs:
            if old.is_floating_point():
                old.lerp_(new, 1 - _DECAY)
        return teacher


def _random_span(side: int) -> slice:
    length = max(1, 2 * side // 3)
    start = int(torch.randint(side - length + 1, ()))
    return slice(start, start + length)
