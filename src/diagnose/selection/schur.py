"""Schur complements of every pool image, updated with one pass over the pool a pick."""

import torch
from torch import Tensor

from diagnose.base.errors import UserError
from diagnose.selection.blocks import block_rows, in_blocks, inner
from diagnose.selection.kernel import Factors
from diagnose.selection.settings import SelectionSettings

_ZERO = 1e-6  # a smaller complement is rounding noise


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
        step = block_rows(pool.device) // 2

        def explained(part: slice) -> Tensor:
            block = pool.take(part).similarity(self.anchors)
            # The whitening is triangular, so each band of it needs only the columns up to its own.
            bands = [
                inner(block[:, : start + step], whitening[start : start + step, : start + step])
                for start in range(0, max(len(whitening), 1), step)
            ]
            squares = torch.cat(bands, 1).square_()
            return torch.stack([squares[:, : self.private_count].sum(1), squares.sum(1)], 1)

        return (pool.diagonal() + self.settings.ridge)[:, None] - in_blocks(len(pool), explained, pool.device)


class LogDeterminant:
    """Gains `log d²(A∪P) − log d²(A∪P∪Q)`, or the first term alone where Q is empty.

    A pick's new Cholesky column is a weighted sum of kernel columns, which `Factors.combine` gives directly.
    So nothing is kept for a pool image but its two complements.
    """

    def __init__(self, pool: Factors, conditioning: Conditioning, complements: Tensor, budget: int) -> None:
        self.pool, self.settings = pool, conditioning.settings
        self.anchors, self.scale = conditioning.anchors, conditioning.scale
        self.picked: list[int] = []
        self.total = len(self.anchors)
        self.sizes = sorted({conditioning.private_count, self.total})
        self.complements = complements[:, : len(self.sizes)].clone()
        self.inverses = [
            torch.nn.functional.pad(conditioning.inverse[:size, :size], (0, budget, 0, budget)) for size in self.sizes
        ]
        self.available = torch.ones(len(pool), dtype=torch.bool, device=pool.device)

    def gains(self, candidates: Tensor | None) -> Tensor:
        index = slice(None) if candidates is None else candidates
        complements = self.complements[index]
        if (self.available[index] & (complements[:, -1] <= _ZERO)).any():
            raise not_positive_definite(self.settings)
        return (complements[:, 0] / complements[:, 1] if len(self.sizes) == 2 else complements[:, 0]).log()

    def add(self, index: int) -> None:
        pick = self.pool.take(slice(index, index + 1))
        done = len(self.picked)
        column = self.anchors.similarity(pick, torch.float64)[:, 0] * self.scale
        own = pick.diagonal()[0] + self.settings.ridge
        self.anchors = self.anchors.join(pick)
        self.scale = torch.cat([self.scale, self.scale.new_ones(1)])
        coefficients = self.scale.new_zeros(len(self.anchors), len(self.sizes))
        for slot, (size, inverse) in enumerate(zip(self.sizes, self.inverses, strict=True)):
            members = torch.cat([torch.arange(size), torch.arange(self.total, self.total + done + 1)])
            known = inverse[: size + done, : size + done]
            whitened = known @ column[members[:-1]]
            complement = own - whitened @ whitened
            if complement <= _ZERO:
                raise not_positive_definite(self.settings)
            row = torch.cat([-(whitened @ known), whitened.new_ones(1)]) / complement.sqrt()
            inverse[size + done, : size + done + 1] = row
            coefficients[members, slot] = row * self.scale[members]
        self.complements -= self.pool.combine(self.anchors, coefficients).square_()
        self.picked.append(index)
        self.available[index] = False


def not_positive_definite(settings: SelectionSettings) -> UserError:
    mends = []
    if max(settings.eta, settings.nu) > 1 or settings.eta != settings.nu:
        mends.append("set eta and nu to one value of at most 1")
    mends.append("raise ridge (its default is 1)")
    return UserError(
        f"The log-determinant kernel is not positive definite with eta={settings.eta:g}, nu={settings.nu:g} and "
        f"ridge={settings.ridge:g}: {', or '.join(mends)}."
    )
