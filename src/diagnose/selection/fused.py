"""Facility location's gains as one Triton kernel, so that no block of similarities is written to memory."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from diagnose.base.devices import current
from diagnose.selection.kernel import Factors

# Triton compiles the annotations too, and knows only its own types.
_TILE, _DEPTH, _STRIPE = 64, 32, 4096


@triton.jit
def _product(
    left: tl.tensor,
    right: tl.tensor,
    i: tl.tensor,
    j: tl.tensor,
    n: tl.tensor,
    m: tl.tensor,
    width: tl.constexpr,
    depth: tl.constexpr,
) -> tl.tensor:
    """Rows i of `left` [n, width] times rows j of `right` [m, width]."""
    total = tl.zeros((i.shape[0], j.shape[0]), tl.float32)
    for start in range(0, width, depth):
        k = start + tl.arange(0, depth)
        a = tl.load(left + i[:, None] * width + k[None, :], (i[:, None] < n) & (k[None, :] < width), 0.0)
        b = tl.load(right + j[None, :] * width + k[:, None], (j[None, :] < m) & (k[:, None] < width), 0.0)
        total = tl.dot(a, b, total, input_precision="tf32x3")
    return total


@triton.jit
def _gains(
    features: tl.tensor,
    factors: tl.tensor,
    row_features: tl.tensor,
    row_factors: tl.tensor,
    limits: tl.tensor,
    out: tl.tensor,
    n: tl.tensor,
    m: tl.tensor,
    bias: tl.constexpr,
    shifted: tl.constexpr,
    width: tl.constexpr,
    classes: tl.constexpr,
    tile: tl.constexpr,
    depth: tl.constexpr,
    stripe: tl.constexpr,
) -> None:
    """One tile of candidates against one stripe of rows. `limits` is [m, 3]: low, high and weight."""
    i = tl.program_id(0).to(tl.int64) * tile + tl.arange(0, tile)
    total = tl.zeros((tile,), tl.float32)
    for start in range(0, stripe, tile):
        j = tl.program_id(1).to(tl.int64) * stripe + start + tl.arange(0, tile)
        similarity = _product(features, row_features, i, j, n, m, width, depth) + bias
        similarity *= _product(factors, row_factors, i, j, n, m, classes, 16)
        if shifted:
            similarity = (similarity + 1) / 2
        low = tl.load(limits + 3 * j, j < m, 0.0)[None, :]
        high = tl.load(limits + 3 * j + 1, j < m, 0.0)[None, :]
        weight = tl.load(limits + 3 * j + 2, j < m, 0.0)[None, :]
        total += tl.sum((tl.minimum(tl.maximum(similarity, low), high) - low) * weight, 1)
    tl.store(out + tl.program_id(1).to(tl.int64) * n + i, total, i < n)


def fused_gains(candidates: Factors, rows: Factors, low: Tensor, high: Tensor, weights: Tensor) -> Tensor:
    n, m = len(candidates), len(rows)
    stripe = min(_STRIPE, max(_TILE, triton.next_power_of_2(m)))
    out = torch.zeros(triton.cdiv(m, stripe), n, device=low.device)
    if n and m:
        parts = [part for side in (candidates, rows) for part in (side.embedding.features(), side.weights)]
        arrays = [part.float().contiguous() for part in (*parts, torch.stack([low, high, weights], 1))]
        shape = {"width": parts[0].shape[1], "classes": parts[1].shape[1], "tile": _TILE, "depth": _DEPTH}
        launch = _gains[triton.cdiv(n, _TILE), len(out)]
        with current(low.device):
            launch(*arrays, out, n, m, bias=rows.bias, shifted=rows.shifted, stripe=stripe, **shape)
    return out.double().sum(0)
