"""Schur complements from the labels' Gram matrix, at a cost for each image that does not grow with the labels.

With the labels' vectors as the rows of Φ, and M = λ(ΦᵀΦ + λI)⁻¹, an image's complement is λ + φᵀMφ (Woodbury).
"""

import torch
from scipy.linalg import helmert
from torch import Tensor

from diagnose.selection.blocks import block_rows, in_blocks, inner
from diagnose.selection.kernel import Factors
from diagnose.selection.settings import SelectionSettings

_BAND = 64
_LEAST_RIDGE = 0.1  # below it, float32 does not invert the Gram matrix well enough


class Gram:
    """The kernel given one set of labels. An image's vector is `weights ⊗ [features, bias]`."""

    def __init__(self, labels: Factors, ridge: float) -> None:
        self.ridge = ridge
        self.basis = _basis(labels)
        weights, features = self._parts(labels)
        classes, width = weights.shape[1], features.shape[1]
        self.pairs = torch.tril_indices(classes, classes, device=labels.device)
        gram = features.new_zeros(classes, width, classes, width)
        columns = features.T.contiguous()
        for a, b in self.pairs.T.tolist():  # Cholesky reads only the lower half
            gram[a, :, b] = inner(columns * (weights[:, a] * weights[:, b]), columns)
        gram = gram.view(classes * width, -1)
        gram.diagonal().add_(ridge)
        self.factor = torch.linalg.cholesky(gram)

    @staticmethod
    def pays(labels: Factors, settings: SelectionSettings) -> bool:
        """Whether it applies, and needs fewer products than the labels' own kernel."""
        classes, width = len(_basis(labels)), labels.embedding.width
        is_cheaper = classes * (classes + 1) * width**2 * 0.6 < len(labels) * (len(labels) + 2 * width)
        is_plain = settings.eta == settings.nu == 1 and not labels.shifted
        return is_cheaper and is_plain and settings.ridge >= _LEAST_RIDGE

    def complements(self, pool: Factors) -> Tensor:
        """[pool, 1]. φᵀMφ is a sum of quadratic forms in the features, one for each pair of classes. Both the pairs and
        the forms are symmetric, so it takes a quarter of the products."""
        bands = self._triangular_forms()

        def quadratic(part: slice) -> Tensor:
            weights, features = self._parts(pool.take(part))
            forms = features.new_zeros(len(features), self.pairs.shape[1], 1)
            for rows, band in bands:
                products = inner(features[:, : rows.stop], band).unflatten(1, (forms.shape[1], -1))
                forms += products @ features[:, rows, None]
            return (forms[:, :, 0] * weights[:, self.pairs[0]] * weights[:, self.pairs[1]]).sum(1, keepdim=True)

        found = in_blocks(len(pool), quadratic, pool.device, block_rows(pool.device) // 4, "Comparing with the labels")
        return self.ridge + found.double()

    def vector(self, image: Factors) -> Tensor:
        weights, features = self._parts(image)
        return torch.outer(weights[0], features[0]).flatten()

    def unexplained(self, vector: Tensor) -> Tensor:
        """Mφ."""
        half = torch.linalg.solve_triangular(self.factor, vector[:, None], upper=False)
        return self.ridge * torch.linalg.solve_triangular(self.factor.T, half, upper=True)[:, 0]

    def _parts(self, images: Factors) -> tuple[Tensor, Tensor]:
        features = torch.nn.functional.pad(images.embedding.features(), (0, 1), value=images.bias)
        return images.weights @ self.basis.T, features

    def _triangular_forms(self) -> list[tuple[slice, Tensor]]:
        """Each band of rows of all the forms, as [pairs × rows, columns up to the diagonal]."""
        classes = len(self.basis)
        width = len(self.factor) // classes
        inverse = torch.cholesky_inverse(self.factor).mul_(self.ridge).reshape(classes, width, classes, width)
        forms = inverse[self.pairs[0], :, self.pairs[1]]
        forms[self.pairs[0] != self.pairs[1]] *= 2
        forms = forms.tril() + forms.mT.tril(-1)
        rows = [slice(max(stop - _BAND, 0), stop) for stop in range(width, 0, -_BAND)]
        return [(band, forms[:, band, : band.stop].flatten(0, 1).contiguous()) for band in rows]


class GramPicks:
    """The Cholesky factor's columns for the picks, each as one vector that a pool image is multiplied by."""

    def __init__(self, gram: Gram) -> None:
        self.gram = gram
        self.directions = gram.factor.new_empty(0, len(gram.factor))

    def extend(self, pick: Factors) -> bool:
        vector = self.gram.vector(pick)
        direction = self.gram.unexplained(vector) - (self.directions @ vector) @ self.directions
        complement = self.gram.ridge + vector @ direction
        self.directions = torch.cat([self.directions, (direction / complement.sqrt())[None]])
        return True

    def keep(self, count: int) -> None:
        self.directions = self.directions[:count]

    def columns(self, pool: Factors, first: int) -> Tensor:
        basis = self.gram.basis
        matrices = basis.T @ self.directions[first:].unflatten(1, (len(basis), -1))
        return pool.project(matrices[:, :, :-1], pool.bias * matrices[:, :, -1])[:, :, None]


def _basis(images: Factors) -> Tensor:
    """A residual sums to zero, so it has one dimension fewer than there are outputs."""
    outputs = images.weights.shape[1]
    return images.weights.new_tensor(helmert(outputs) if outputs > 1 else [[1.0]])
