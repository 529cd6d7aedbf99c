"""Work on a large matrix one block of rows at a time."""

from collections.abc import Callable

import torch
from torch import Tensor

from diagnose.base.progress import working

_ONEDNN_MIN_WORK = 1 << 24
_BAND = 320


def block_rows(device: torch.device) -> int:
    """A CPU block stays in cache; a GPU block is large enough to hide the launches."""
    return 2048 if device.type == "cpu" else 1 << 17


def in_blocks(
    count: int, compute: Callable[[slice], Tensor], device: torch.device, size: int | None = None, doing: str = ""
) -> Tensor:
    """`compute` over consecutive slices, joined. A block that runs out of GPU memory is halved and tried again.

    `doing` names the work in progress messages.
    """
    size = size or block_rows(device)
    result, start = None, 0
    while start < count or result is None:
        part = slice(start, min(start + size, count))
        if doing and start:
            working(f"{doing}: {start / count:.0%}")
        try:
            values = compute(part)
        except torch.OutOfMemoryError:
            if size == 1:
                raise
            size //= 2
            continue
        if result is None:
            if part.stop == count:
                return values
            result = values.new_empty((count, *values.shape[1:]))
        result[part], start = values, part.stop
    return result


def among(rows: Tensor) -> Tensor:
    """`rows @ rows.T`. It is symmetric, so only its lower half is computed."""
    products = rows.new_empty(len(rows), len(rows))
    for start in range(0, len(rows), _BAND):
        end = start + _BAND
        band = inner(rows[start:], rows[start:end])
        products[start:, start:end], products[start:end, start:] = band, band.T
    return products


def inner(left: Tensor, right: Tensor, offset: Tensor | None = None) -> Tensor:
    """`left @ right.T + offset`. Large float32 products go to oneDNN, since MKL is slow on AMD processors."""
    if (
        left.device.type == "cpu"
        and left.dtype == right.dtype == torch.float32
        and left.numel() * len(right) >= _ONEDNN_MIN_WORK
        and hasattr(torch.ops.mkldnn, "_linear_pointwise")
    ):
        return torch.ops.mkldnn._linear_pointwise(left.contiguous(), right.contiguous(), offset, "none", [], "")
    return torch.nn.functional.linear(left, right, offset)
