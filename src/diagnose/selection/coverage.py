"""Facility location: how much of a set of rows the picks cover."""

import torch
from torch import Tensor

from diagnose.base.progress import working
from diagnose.selection.blocks import block_rows, in_blocks
from diagnose.selection.kernel import Factors

KEEP_ENTRIES = 1 << 27  # a kernel up to this size (512 MiB) is kept; a larger one is recomputed block by block


class Coverage:
    """`Σ_i weight_i · (clamp(max_j S_ij, low_i, high_i) − low_i)` over the rows i and the picked candidates j."""

    def __init__(
        self,
        candidates: Factors,
        rows: Factors,
        low: Tensor,
        high: Tensor,
        weights: Tensor | None = None,
        fused: bool = False,
    ) -> None:
        active = (high > low).nonzero()[:, 0]
        self.candidates, self.rows = candidates, rows.view(active)
        self.low, self.high = low[active], high[active]
        self.weights = torch.ones_like(self.low) if weights is None else weights[active].to(low.dtype)
        self.kept: Tensor | None = None
        self.fused = fused
        if not fused and 0 < len(candidates) * len(active) <= KEEP_ENTRIES:
            self._keep_kernel()

    def gains(self, candidates: Tensor | None) -> Tensor:
        def block_gains(part: slice) -> Tensor:
            index = part if candidates is None else candidates[part]
            if self.kept is not None:
                return (self.kept[index] - self.low).clamp_(min=0) @ self.weights
            return self._fresh_gains(self.candidates.take(index))

        count = len(self.candidates if candidates is None else candidates)
        size = block_rows(self.low.device) // (1 if self.kept is None else 32)
        return in_blocks(count, block_gains, self.low.device, size, "Weighing the candidates").double()

    def add(self, index: int) -> None:
        if self.kept is not None:
            self.low = torch.maximum(self.low, self.kept[index])
            return
        reached = self.rows.nearest(self.candidates.take(slice(index, index + 1)))
        low = torch.maximum(self.low, reached)
        active = (self.high > low).nonzero()[:, 0]
        self.rows = self.rows.view(active)
        self.low, self.high, self.weights = low[active], self.high[active], self.weights[active]

    def _row_blocks(self) -> list[slice]:
        width = 512 if self.low.device.type == "cpu" else 8192
        return [slice(start, start + width) for start in range(0, len(self.rows), width)]

    def _fresh_gains(self, candidates: Factors) -> Tensor:
        if self.fused:
            from diagnose.selection.fused import fused_gains

            return fused_gains(candidates, self.rows, self.low, self.high, self.weights)
        total = self.low.new_zeros(len(candidates), dtype=torch.float64)
        for part in self._row_blocks():
            block = candidates.similarity(self.rows.take(part)).clamp_(self.low[part], self.high[part])
            total += block.sub_(self.low[part]) @ self.weights[part]
        return total

    def _keep_kernel(self) -> None:
        try:
            kept = self.low.new_empty(len(self.candidates), len(self.rows))
            step = block_rows(kept.device)
            gathered = [(part, self.rows.take(part)) for part in self._row_blocks()]
            for start in range(0, len(kept), step):
                working(f"Comparing the candidates: {start / len(kept):.0%}")
                candidates = self.candidates.take(slice(start, start + step))
                for part, rows in gathered:
                    block = candidates.similarity(rows)
                    torch.minimum(block, self.high[part], out=kept[start : start + step, part])
        except torch.OutOfMemoryError:
            return
        self.kept = kept
