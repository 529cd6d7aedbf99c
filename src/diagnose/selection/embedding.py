"""Images as vectors: plain features, or last-layer gradients kept as their two factors."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from diagnose.base.errors import UserError
from diagnose.selection.blocks import in_blocks

Index = Tensor | slice


@dataclass(frozen=True)
class Embedding:
    """n images. The gradient of image i is `magnitude[i] * residuals[i] ⊗ [features[i], 1]`; it is never built.

    The features are not copied, so they may be memory-mapped.
    """

    storage: Tensor  # [m, d]
    norms: Tensor  # [n], of the features
    rows: Tensor | None = None  # [n], where each image is in `storage`; None if they are the same
    logits: Tensor | None = None  # [n, c]
    labels: Tensor | None = None  # [n]
    residuals: Tensor | None = None  # [n, c], unit length
    log_magnitudes: Tensor | None = None  # [n], kept as logarithms since they underflow in a fitted network

    @classmethod
    def from_features(
        cls, features: Any, labels: Any = None, *, rows: Any = None, device: torch.device | None = None
    ) -> "Embedding":
        """`features` is [n, d], NumPy or torch. `rows` picks images from it without copying.

        With a `device` the features stay where they are, and each block goes there when it is needed.
        """
        storage = _matrix(features, "features")
        device = device or storage.device
        chosen = None if rows is None else as_tensor(rows).to(device, torch.long)
        count = len(storage if chosen is None else chosen)
        unmeasured = cls(storage, torch.empty(count, dtype=storage.dtype, device=device), chosen)
        norms = unmeasured.map_features(lambda block: torch.linalg.vector_norm(block, dim=1))
        _refuse_non_finite(norms[:, None], "features")
        return cls(storage, norms, chosen, labels=None if labels is None else _labels(labels, count, device))

    @classmethod
    def from_gradients(
        cls, features: Any, logits: Any, labels: Any = None, *, rows: Any = None, device: torch.device | None = None
    ) -> "Embedding":
        """Gradients of the cross-entropy for a last linear layer, at `labels` or else at the predicted class.

        With `labels` as [n, c] of 1, 0 and −1 for unknown, each output is a yes or no, and their losses are summed.
        """
        plain = cls.from_features(features, labels, rows=rows, device=device)
        scores = _matrix(logits, "logits").to(plain.device)
        if len(scores) != len(plain) or scores.shape[1] < 2:
            raise UserError(
                f"logits must have one row an image and two or more columns: got {tuple(scores.shape)} "
                f"for {len(plain)} images."
            )
        _refuse_non_finite(scores, "logits")
        classes = scores.argmax(1) if plain.labels is None else plain.labels
        if classes.ndim == 2 and (classes.shape != scores.shape or (classes.abs() > 1).any()):
            raise UserError(f"labels with a column for each output must be {tuple(scores.shape)} of 1, 0 and -1.")
        factor = summed_residual_factor if classes.ndim == 2 else residual_factor
        if classes.ndim == 1 and len(outside := ((classes < 0) | (classes >= scores.shape[1])).nonzero()):
            row = int(outside[0])
            raise UserError(f"Row {row} has label {int(classes[row])}, but the logits have {scores.shape[1]} columns.")
        residuals = torch.empty_like(scores, dtype=plain.dtype)
        log_magnitudes = torch.empty(len(scores), dtype=torch.float64, device=plain.device)
        for start in range(0, len(scores), 1 << 14):
            part = slice(start, start + (1 << 14))
            residuals[part], log_magnitudes[part] = factor(scores[part], classes[part])
        return replace(plain, logits=scores, labels=classes, residuals=residuals, log_magnitudes=log_magnitudes)

    def __len__(self) -> int:
        return len(self.norms)

    @property
    def device(self) -> torch.device:
        return self.norms.device

    @property
    def dtype(self) -> torch.dtype:
        return self.norms.dtype

    @property
    def width(self) -> int:
        return self.storage.shape[1]

    def features(self, index: Index = slice(None)) -> Tensor:
        where = index if self.rows is None else self.rows[index]
        if isinstance(where, slice):
            block = self.storage[where]
        else:
            block = self.storage.index_select(0, where.to(self.storage.device))
        return block.to(self.device, torch.promote_types(block.dtype, torch.float32))

    def map_features(self, function: Callable[[Tensor], Tensor]) -> Tensor:
        """A row-wise function of the features, computed in blocks."""
        return in_blocks(len(self), lambda part: function(self.features(part)), self.device)

    def log_lengths(self) -> Tensor:
        """Of the gradients."""
        assert self.log_magnitudes is not None, "the strategy must declare Need.GRADIENTS"
        return self.log_magnitudes + self.norms.double().square().log1p() / 2

    def subset(self, index: Tensor) -> "Embedding":
        per_image = ("norms", "logits", "labels", "residuals", "log_magnitudes")
        parts = {name: value[index] for name in per_image if (value := getattr(self, name)) is not None}
        return replace(self, rows=index if self.rows is None else self.rows[index], **parts)

    def without_gradients(self) -> "Embedding":
        return replace(self, residuals=None, log_magnitudes=None)

    def to(self, device: torch.device) -> "Embedding":
        return replace(self, **{name: value.to(device) for name, value in vars(self).items() if value is not None})

    def join(self, other: "Embedding") -> "Embedding":
        shared = {
            name: torch.cat([value, getattr(other, name)])
            for name, value in vars(self).items()
            if name not in ("storage", "rows") and value is not None and getattr(other, name) is not None
        }
        return Embedding(torch.cat([self.features(), other.features()]), rows=None, **shared)


def residual_factor(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Direction and log-length of `p − e_y`, from `(1 − p_y)·(softmax(logits without y) − e_y)`, which stays exact
    where p itself has rounded to one-hot."""
    logits, column = logits.double(), labels[:, None]
    others = logits.scatter(1, column, -torch.inf)
    log_rest = others.logsumexp(1)
    direction = others.softmax(1).scatter_(1, column, -1.0)
    length = torch.linalg.vector_norm(direction, dim=1)
    log_wrong = log_rest - torch.logaddexp(log_rest, logits.gather(1, column)[:, 0])
    return direction / length[:, None], log_wrong + length.log()


def summed_residual_factor(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Direction and log-length of `sigmoid(logits) − labels`, which is 0 for an unknown label."""
    signs = 1.0 - 2 * labels.clamp(min=0)
    log_sizes = torch.nn.functional.logsigmoid(signs * logits.double()).masked_fill(labels < 0, -torch.inf)
    log_length = (2 * log_sizes).logsumexp(1) / 2
    return signs * (log_sizes - log_length[:, None]).exp().nan_to_num(), log_length


def as_tensor(values: Any) -> Tensor:
    if isinstance(values, Tensor):
        return values.detach()
    array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise UserError(f"Expected numbers, but got an array of {array.dtype}.")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # a read-only map is fine: nothing writes to it
        return torch.from_numpy(array.copy() if min(array.strides, default=0) < 0 else array)


def _matrix(values: Any, name: str) -> Tensor:
    matrix = as_tensor(values)
    if matrix.ndim != 2 or matrix.shape[1] == 0:
        raise UserError(f"{name} must be a matrix with one row an image, but has shape {tuple(matrix.shape)}.")
    return matrix


def _labels(values: Any, count: int, device: torch.device) -> Tensor:
    labels = as_tensor(values)
    labels = labels if labels.ndim == 2 and len(labels) == count and labels.shape[1] > 1 else labels.reshape(-1)
    if len(labels) != count or (labels != labels.long()).any():
        raise UserError(f"labels must be {count} whole numbers, one an image.")
    return labels.to(device, torch.long)


def _refuse_non_finite(matrix: Tensor, name: str) -> None:
    bad = (~matrix.isfinite().all(1)).nonzero()
    if len(bad):
        raise UserError(
            f"Row {int(bad[0])} of the {name} holds a NaN, an infinite value or one too large to square "
            f"({len(bad)} such rows in all). Remove or repair it."
        )
