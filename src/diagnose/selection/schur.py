"""Schur complements of every pool image, given the labels and the picks so far."""

import torch
from torch import Tensor

from diagnose.base.errors import UserError
from diagnose.selection.batch import Batch
from diagnose.selection.blocks import block_rows, in_blocks, inner
from diagnose.selection.gram import Gram, GramPicks
from diagnose.selection.kernel import Factors
from diagnose.selection.settings import SelectionSettings

_ZERO = 1e-6  # a smaller complement is rounding noise
SHORTLIST = 1024  # the next picks are foreseen among this many of the best candidates, or a 32nd of a large pool
_FORESEEN = 32  # picks at most; each keeps two numbers an image


class Conditioning:
    """The kernel `S + λI` on P followed by Q, as the inverse of its Cholesky factor."""

    def __init__(self, query: Factors, private: Factors, settings: SelectionSettings) -> None:
        self.settings, self.private_count = settings, len(private)
        self.anchors = private.join(query)
        self.scale = torch.full((len(self.anchors),), settings.eta, dtype=torch.float64, device=query.device)
        self.scale[: len(private)] = settings.nu
        kernel = self.anchors.similarity(self.anchors, torch.float64)
        kernel.diagonal().copy_(self.anchors.diagonal() + settings.ridge)
        factor, failed = torch.linalg.cholesky_ex(kernel)
        if failed or (factor.diagonal().square() <= _ZERO).any():
            raise not_positive_definite(settings)
        identity = torch.eye(len(kernel), dtype=torch.float64, device=kernel.device)
        self.inverse = torch.linalg.solve_triangular(factor, identity, upper=False)

    def complements(self, pool: Factors) -> Tensor:
        """[pool, 2]: d²(P) and d²(P ∪ Q). P's factor is the leading block of the joint one."""
        whitening = (self.inverse * self.scale).to(pool.weights.dtype)
        step = block_rows(pool.device) // 4

        def explained(part: slice) -> Tensor:
            block = pool.take(part).similarity(self.anchors)
            # The whitening is triangular, so each band of it needs only the columns up to its own.
            bands = [
                inner(block[:, : start + step], whitening[start : start + step, : start + step])
                for start in range(0, max(len(whitening), 1), step)
            ]
            squares = torch.cat(bands, 1).square_()
            return torch.stack([squares[:, : self.private_count].sum(1), squares.sum(1)], 1)

        found = in_blocks(len(pool), explained, pool.device, doing="Comparing with the labels")
        return (pool.diagonal() + self.settings.ridge)[:, None] - found

    def for_picks(self, budget: int) -> "list[KernelPicks | GramPicks]":
        return [KernelPicks(self, budget)]


class ManyLabels:
    """Stands in for `Conditioning` where P ∪ Q, and perhaps P, is cheaper by its Gram matrix."""

    def __init__(self, query: Factors, private: Factors, settings: SelectionSettings) -> None:
        self.settings = settings
        self.sides = [
            Gram(labels, settings.ridge)
            if Gram.pays(labels, settings)
            else Conditioning(labels.take(slice(0)), labels, settings)
            for labels in ([private, private.join(query)] if len(query) else [private])
        ]

    def complements(self, pool: Factors) -> Tensor:
        found = [side.complements(pool)[:, 0] for side in self.sides]
        return torch.stack([found[0], found[-1]], 1)

    def for_picks(self, budget: int) -> "list[KernelPicks | GramPicks]":
        return [GramPicks(side) if isinstance(side, Gram) else KernelPicks(side, budget) for side in self.sides]


def condition(query: Factors, private: Factors, settings: SelectionSettings) -> Conditioning | ManyLabels:
    """The cheaper of two exact ways."""
    return (ManyLabels if Gram.pays(private.join(query), settings) else Conditioning)(query, private, settings)


class KernelPicks:
    """The Cholesky factor's columns for the picks, given P and given P ∪ Q.

    Each is a weighted sum of kernel columns, which `Factors.combine` gives directly.
    """

    def __init__(self, conditioning: Conditioning, budget: int) -> None:
        self.ridge, self.anchors, self.total = (
            conditioning.settings.ridge,
            conditioning.anchors,
            len(conditioning.anchors),
        )
        self.scale = torch.cat([conditioning.scale, conditioning.scale.new_ones(budget)])
        self.sizes = sorted({conditioning.private_count, self.total})
        self.inverses = [
            torch.nn.functional.pad(conditioning.inverse[:size, :size], (0, budget, 0, budget)) for size in self.sizes
        ]

    def extend(self, pick: Factors) -> bool:
        """False if the kernel is not positive definite with it."""
        done = len(self.anchors) - self.total
        column = self.anchors.similarity(pick, torch.float64)[:, 0] * self.scale[: len(self.anchors)]
        own = pick.diagonal()[0] + self.ridge
        for size, inverse in zip(self.sizes, self.inverses, strict=True):
            known = inverse[: size + done, : size + done]
            whitened = known @ torch.cat([column[:size], column[self.total :]])
            complement = own - whitened @ whitened
            if complement <= _ZERO:
                return False
            row = torch.cat([-(whitened @ known), whitened.new_ones(1)])
            inverse[size + done, : size + done + 1] = row / complement.sqrt()
        self.anchors = self.anchors.join(pick)
        return True

    def keep(self, count: int) -> None:
        """Forgets all but the first `count` picks."""
        self.anchors = self.anchors.take(slice(self.total + count))

    def columns(self, pool: Factors, first: int) -> Tensor:
        """[pool, picks from number `first` on, sets]."""
        done = len(self.anchors) - self.total
        coefficients = self.scale.new_zeros(len(self.anchors), done - first, len(self.sizes))
        for slot, (size, inverse) in enumerate(zip(self.sizes, self.inverses, strict=True)):
            rows = inverse[size + first : size + done, : size + done].T
            coefficients[:size, :, slot] = rows[:size] * self.scale[:size, None]
            coefficients[self.total :, :, slot] = rows[size:]
        return pool.combine(self.anchors, coefficients.flatten(1)).unflatten(1, coefficients.shape[1:])


class LogDeterminant:
    """Gains `log d²(A∪P) − log d²(A∪P∪Q)`, or the first term alone where Q is empty.

    A pick changes every image's complements, and one pass over the pool for many picks costs little more than a pass
    for one. So, given the `batch`, the next picks are foreseen among the best candidates. Every pick is still chosen
    from the whole pool: a wrong guess costs only time.
    """

    def __init__(
        self,
        pool: Factors,
        conditioning: Conditioning | ManyLabels,
        complements: Tensor,
        budget: int,
        batch: Batch | None = None,
    ) -> None:
        self.pool, self.settings, self.budget, self.batch = pool, conditioning.settings, budget, batch
        self.factors = conditioning.for_picks(budget)
        sets = sum(len(factor.sizes) if isinstance(factor, KernelPicks) else 1 for factor in self.factors)
        self.complements = complements[:, :sets].clone()
        self.picked: list[int] = []
        self.available = torch.ones(len(pool), dtype=torch.bool, device=pool.device)
        self.foreseen: list[tuple[int, Tensor]] = []  # each pick, and what it takes from the complements
        self.depth = _FORESEEN

    def gains(self, candidates: Tensor | None) -> Tensor:
        index = slice(None) if candidates is None else candidates
        complements = self.complements[index]
        if (self.available[index] & (complements[:, -1] <= _ZERO)).any():
            raise not_positive_definite(self.settings)
        return _gains(complements)

    def add(self, index: int) -> None:
        if not self.foreseen or self.foreseen[0][0] != index:
            # After a wrong guess, look only as far ahead as the guesses were right.
            self.depth = self.depth - len(self.foreseen) if self.foreseen else min(2 * self.depth, _FORESEEN)
            self.foreseen.clear()
            picks = self._foresee(index)
            self.foreseen += zip(picks, self._squares(self.pool, len(self.picked)).unbind(1), strict=True)
        self.complements -= self.foreseen.pop(0)[1]
        self.picked.append(index)
        self.available[index] = False

    def _foresee(self, index: int) -> list[int]:
        """`index` and the picks that are likely to follow it. The factors are extended by all of them."""
        done = len(self.picked)
        if not self._extend(index, done):
            raise not_positive_definite(self.settings)
        if self.batch is None or len(self.pool) < 4 * SHORTLIST:
            return [index]
        picks = [index]
        gains = torch.where(self.batch.open, _gains(self.complements), -torch.inf)
        members = gains.topk(max(SHORTLIST, len(gains) // 32)).indices
        shortlist, complements, is_left = self.pool.take(members), self.complements[members], self.batch.open[members]
        while len(picks) < min(self.depth, self.budget - 1 - done) and is_left.any():
            complements -= self._squares(shortlist, done + len(picks) - 1)[:, 0]
            place = self.batch.best(torch.where(is_left, _gains(complements.clamp(min=_ZERO)), -torch.inf), members)
            if not self._extend(int(members[place]), done + len(picks)):
                break
            picks.append(int(members[place]))
            is_left[place] = False
        return picks

    def _extend(self, index: int, after: int) -> bool:
        for factor in self.factors:
            factor.keep(after)
        return all(factor.extend(self.pool.take(slice(index, index + 1))) for factor in self.factors)

    def _squares(self, images: Factors, first: int) -> Tensor:
        columns = [factor.columns(images, first) for factor in self.factors]
        return (columns[0] if len(columns) == 1 else torch.cat(columns, 2)).square_()


def _gains(complements: Tensor) -> Tensor:
    return (complements[:, 0] / complements[:, 1] if complements.shape[1] == 2 else complements[:, 0]).log()


def not_positive_definite(settings: SelectionSettings) -> UserError:
    mends = []
    if max(settings.eta, settings.nu) > 1 or settings.eta != settings.nu:
        mends.append("set eta and nu to one value of at most 1")
    mends.append("raise ridge (its default is 1)")
    return UserError(
        f"The log-determinant kernel is not positive definite with eta={settings.eta:g}, nu={settings.nu:g} and "
        f"ridge={settings.ridge:g}: {', or '.join(mends)}."
    )
