"""The rules that every strategy's picks obey."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from diagnose.base.errors import UserError
from diagnose.base.progress import working
from diagnose.selection.embedding import Embedding
from diagnose.selection.spreading import Shares

TIE_TOLERANCE = 1e-6  # relative to the best score


@dataclass(frozen=True)
class Picks:
    """Positions in the pool in the order picked, each pick's gain and reason, and notes on the whole batch."""

    indices: np.ndarray
    gains: np.ndarray
    reasons: list[str]
    notes: list[str]

    def __len__(self) -> int:
        return len(self.indices)


class Batch:
    """A batch being filled. Picks are distinct, ties go by a seeded order, copies of a pick wait until distinct
    images run out, and no group gives more than `group_cap` picks. With `spread`, the images of a part of the pool
    that has had its share wait too.

    The seeded order follows `keys`, or else the features, so it does not depend on the order of the rows.
    """

    def __init__(
        self,
        size: int,
        budget: int,
        seed: int,
        *,
        pool: Embedding | None = None,
        keys: np.ndarray | None = None,
        groups: np.ndarray | None = None,
        group_cap: int | None = None,
        spread: np.ndarray | None = None,
    ) -> None:
        self.size, self.budget = size, min(budget, size)
        self.device = torch.device("cpu") if pool is None else pool.device
        self.random = np.random.default_rng(seed)
        self.open = torch.ones(size, dtype=torch.bool, device=self.device)  # may be picked now
        self.indices: list[int] = []
        self.notes: list[str] = []
        self._gains: list[float] = []
        self._reasons: list[str] = []
        self._pool = pool
        self._waiting = torch.zeros_like(self.open)
        self._held = torch.zeros_like(self.open)  # by the shares
        self.is_last = torch.zeros_like(self.open)
        self._prints = None if pool is None else pool.map_features(_fingerprint)
        if keys is None:
            keys = np.arange(size) if self._prints is None else self._prints.cpu().numpy()
        salted = keys.astype(np.uint64) + self.random.integers(1 << 63, dtype=np.uint64)
        order = _scramble(salted) + 1e-12 * self.random.random(size)  # the second term orders identical rows
        self.priority = torch.from_numpy(order).to(self.device)  # the seeded order, uniform on [0, 1)
        self._cap = group_cap
        self._groups = None
        if groups is not None and group_cap is not None:
            self._groups = torch.from_numpy(np.unique(groups, return_inverse=True)[1]).to(self.device)
        self._shares = None if spread is None else Shares(spread, self.budget, self.device)
        self._update_open()

    @property
    def full(self) -> bool:
        return len(self.indices) >= self.budget or not bool(self.open.any())

    def best(self, scores: Tensor, members: Tensor | None = None) -> int:
        """Where in `scores` the best open image is. They score the whole pool, or else its `members`."""
        allowed, priority = (
            (self.open, self.priority) if members is None else (self.open[members], self.priority[members])
        )
        masked = torch.where(allowed, scores.to(self.device), -torch.inf)
        top = masked.max()
        if top.isnan():
            raise UserError(f"The strategy gave row {int(masked.isnan().nonzero()[0])} a score of NaN.")
        tied = (allowed & (masked >= (top - TIE_TOLERANCE * top.abs() if top.isfinite() else top))).nonzero()[:, 0]
        return int(tied[priority[tied].argmax()])

    def add(self, index: int, gain: float = 0.0, reason: str = "") -> None:
        if not self.open[index]:
            raise ValueError(f"Row {index} is not open: it is picked already, a copy of a pick, or in a full group.")
        self.open |= self._held  # so that the rules below reach those too
        self.open[index] = False
        self.indices.append(index)
        working(f"Picked {len(self.indices):,} of {self.budget:,}")
        self._gains.append(gain)
        self._reasons.append(reason)
        copies = self._copies(index)
        self._waiting[copies] = True
        self.open[copies] = False
        if self._groups is not None:
            group = self._groups[index]
            if int((self._groups[self.indices] == group).sum()) == self._cap:
                self.open &= self._groups != group
                self._waiting &= self._groups != group
        if self._shares:
            self._shares.add(index)
        self._update_open()

    def put_last(self, images: Tensor) -> None:
        """Makes the images that this marks wait until the others run out."""
        self.is_last |= images
        self.open |= self._held
        self._waiting |= self.open & images
        self.open &= ~images
        self._update_open()

    def _update_open(self) -> None:
        """Where a cap or copies keep a part from giving its share, those that have given the fewest make up for it."""
        if self._shares:
            self._held = self.open & ~self._shares.next_in_turn(self.open)
            self.open &= ~self._held
        if not self.open.any():
            self.open, self._waiting = self._waiting, self.open

    def fill(self, scores: Tensor, reason: str = "", *, gain: float | None = None) -> None:
        """Adds the highest scores until the batch is full. Each pick's gain is its score, unless `gain` is given."""
        while not self.full:
            index = self.best(scores)
            self.add(index, float(scores[index]) if gain is None else gain, reason)

    def result(self) -> Picks:
        if not self.full:
            raise ValueError(f"The strategy stopped at {len(self.indices)} of {self.budget} picks.")
        notes = list(self.notes)
        if self.size == 0:
            notes.append("There is nothing left to pick.")
        elif len(self.indices) < self.budget:
            notes.append(f"The cap of {self._cap} picks a series allows only {len(self.indices)} picks.")
        return Picks(np.array(self.indices, dtype=np.int64), np.array(self._gains), self._reasons, notes)

    def _copies(self, index: int) -> Tensor:
        if self._pool is None or self._prints is None:
            return torch.empty(0, dtype=torch.long, device=self.device)
        suspects = ((self._prints == self._prints[index]) & self.open).nonzero()[:, 0]
        original = self._pool.features(slice(index, index + 1))
        return suspects[self._pool.subset(suspects).map_features(lambda block: (block == original).all(1))]


def _fingerprint(features: Tensor) -> Tensor:
    """A hash of each row in integer arithmetic, which unlike a projection is the same wherever the row stands."""
    bits = features.float().contiguous().view(torch.int32)
    odd = (_scramble(np.arange(1, bits.shape[1] + 1, dtype=np.uint64)) * (1 << 31)).astype(np.int32) | 1
    return (bits >> 15).bitwise_xor_(bits).mul_(torch.from_numpy(odd).to(bits.device)).sum(1, dtype=torch.int32)


def _scramble(values: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser, as floats in [0, 1)."""
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return ((values ^ (values >> np.uint64(31))) >> np.uint64(11)) / float(1 << 53)
