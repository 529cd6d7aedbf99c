"""Cosine similarities, in blocks, from the factors of an embedding."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from diagnose.selection.blocks import block_rows, in_blocks, inner
from diagnose.selection.embedding import Embedding, Index


@dataclass(frozen=True)
class Factors:
    """Unit vectors `weights[i] ⊗ [features[i], bias]`. Their similarity is the cosine, or (cosine + 1) / 2."""

    embedding: Embedding
    weights: Tensor  # [n, c]: the residual over the length of [features, bias]; c is 1 for plain features
    bias: float
    shifted: bool = False

    @classmethod
    def of(cls, embedding: Embedding, shifted: bool = False) -> "Factors":
        norms = embedding.norms[:, None]
        if embedding.residuals is None:
            return cls(embedding, torch.where(norms > 0, 1 / norms, 0), 0.0, shifted)
        return cls(embedding, embedding.residuals / torch.hypot(norms, norms.new_ones(1)), 1.0, shifted)

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def device(self) -> torch.device:
        return self.weights.device

    def take(self, index: Index = slice(None)) -> "Factors":
        """These images with their features gathered, ready for repeated products."""
        gathered = Embedding(self.embedding.features(index), self.embedding.norms[index])
        return replace(self, embedding=gathered, weights=self.weights[index])

    def view(self, index: Tensor) -> "Factors":
        return replace(self, embedding=self.embedding.subset(index), weights=self.weights[index])

    def join(self, other: "Factors") -> "Factors":
        embedding = self.take().embedding.join(other.take().embedding)
        return replace(self, embedding=embedding, weights=torch.cat([self.weights, other.weights]))

    def diagonal(self) -> Tensor:
        """Each image's similarity to itself, exactly: a zero row has a cosine of 0."""
        cosine = ((self.embedding.norms > 0) | (self.bias > 0)).double()
        return (cosine + 1) / 2 if self.shifted else cosine

    def similarity(self, other: "Factors", dtype: torch.dtype | None = None) -> Tensor:
        """[len(self), len(other)], all at once."""
        dtype = dtype or self.weights.dtype
        bias = other.weights.new_full((len(other),), self.bias, dtype=dtype)
        block = inner(self.embedding.features().to(dtype), other.embedding.features().to(dtype), bias)
        block *= self.weights.to(dtype) @ other.weights.to(dtype).T
        return block.add_(1).div_(2) if self.shifted else block

    def nearest(self, others: "Factors") -> Tensor:
        """Each image's largest similarity to any of `others`; −∞ if there are none."""
        width = block_rows(self.device) // 2
        columns = [others.take(slice(start, start + width)) for start in range(0, len(others), width)]

        def largest(part: slice) -> Tensor:
            rows = self.take(part)
            best = rows.weights.new_full((len(rows),), -torch.inf)
            for column in columns:
                best = torch.maximum(best, rows.similarity(column).amax(1))
            return best

        return in_blocks(len(self), largest, self.device, doing="Comparing with the labels")

    def combine(self, others: "Factors", coefficients: Tensor) -> Tensor:
        """`similarity(others) @ coefficients`, [n, k], at a cost that does not grow with n × len(others).

        The weighted sum of the others' vectors is one small [c, d] matrix for each of the k columns.
        """
        dtype, columns, classes = self.weights.dtype, coefficients.shape[1], self.weights.shape[1]
        if len(others) <= columns * classes:
            near, small = others.take(), coefficients.to(dtype)
            return in_blocks(len(self), lambda part: self.take(part).similarity(near) @ small, self.device)
        mixed = (coefficients.double()[:, :, None] * others.weights.double()[:, None, :]).flatten(1)
        matrices = (mixed.T @ others.embedding.features().double()).view(columns, classes, -1)
        cosine = self.project(matrices.to(dtype), (self.bias * mixed.sum(0)).view(columns, classes).to(dtype))
        return (cosine + coefficients.sum(0).to(dtype)) / 2 if self.shifted else cosine

    def project(self, matrices: Tensor, offsets: Tensor) -> Tensor:
        """[n, k]: `weights · (matrix @ features + offset)` for each of k matrices [c, d] and offsets [c]."""
        stacked = matrices.flatten(0, 1).contiguous()

        def products(part: slice) -> Tensor:
            by_class = inner(self.embedding.features(part), stacked, offsets.flatten()).unflatten(1, offsets.shape)
            return by_class.mul_(self.weights[part, None, :]).sum(2)

        return in_blocks(len(self), products, self.device, block_rows(self.device) * (4 if len(stacked) < 64 else 1))
