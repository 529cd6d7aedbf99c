"""Shares a batch out evenly between groups of the pool, such as sites."""

import numpy as np
import torch
from torch import Tensor

from diagnose.selection.settings import NO_GROUP


class Shares:
    """Each group gives as many picks as any other, or all that it has. The strategy decides which give one more."""

    def __init__(self, groups: np.ndarray, budget: int, device: torch.device) -> None:
        """`groups` has a number from 0 for each image of the pool, or `NO_GROUP`."""
        sizes = np.bincount(groups[groups != NO_GROUP])
        self._groups = torch.tensor(groups, device=device)
        self._taken = torch.zeros(len(sizes) + 1, dtype=torch.long, device=device)  # the last is that of NO_GROUP
        self._even = 0
        while self._even < sizes.max(initial=0) and np.minimum(sizes, self._even + 1).sum() <= budget:
            self._even += 1
        self._spare = budget - int(np.minimum(sizes, self._even).sum())

    def add(self, index: int) -> None:
        self._taken[self._groups[index]] += 1

    def next_in_turn(self, is_open: Tensor) -> Tensor:
        """Returns which of the open images may be picked next. Those of no group come after all others."""
        has_spare = int((self._taken[:-1] > self._even).sum()) < self._spare
        is_done = self._taken >= self._even + has_spare
        is_done[NO_GROUP] = True
        is_owed = is_open & ~is_done[self._groups]
        if is_owed.any() or not is_open.any():
            return is_owed
        taken = torch.where(self._groups == NO_GROUP, len(self._groups), self._taken[self._groups])
        return is_open & (taken == taken[is_open].min())
