"""How far labels shrink the posterior variance of a linear head: A-optimal design (MacKay, 1992; Yu et al., 2006).

A ridge regression is a Gaussian process whose kernel is the features' inner product. Its variance depends on which
images are labelled, and not on their answers. So it is known before they are read, and holds for any kind of answer.
"""

import torch
from torch import Tensor

from diagnose.selection.blocks import among, inner

NOISE = 0.1  # the variance of a label, where the head's output has a prior variance of one
OFFSET = 0.1  # the prior variance of the head's bias
_SETTLE_EVERY = 32  # picks, before the rounding errors of the running sums add up


class PosteriorVariance:
    """The weighted sum of the variances of the head's output on some images, which are also the candidates.

    `rows` and `labeled` are features of unit length.
    """

    def __init__(self, rows: Tensor, labeled: Tensor, weights: Tensor) -> None:
        among_labels = among(labeled).add_(OFFSET)
        among_labels.diagonal().add_(NOISE)
        factor = torch.linalg.cholesky(among_labels)
        self._weights = weights.to(rows.dtype)
        # The covariance is the first less the outer product of each row of the second. A label or a pick adds a row.
        self._start = among(rows).add_(OFFSET)
        self._updates = torch.linalg.solve_triangular(factor, inner(labeled, rows).add_(OFFSET), upper=False)
        self._settle()

    def gains(self) -> Tensor:
        """Returns how much each candidate's label would take off the sum."""
        return self._squares / (self._variances + NOISE)

    def shares(self, index: int) -> Tensor:
        """Returns the share of each image's variance that this candidate's label would remove."""
        return self._update(index).square() / self._variances

    def add(self, index: int) -> None:
        """Takes this candidate as labelled, at the cost of one product of the covariance with a vector."""
        update = self._update(index)
        weighted = self._weights * update
        overlap = self._start @ weighted - (self._updates @ weighted) @ self._updates
        self._squares += update.square() * (update @ weighted) - 2 * update * overlap
        self._variances -= update.square()
        self._updates = torch.cat([self._updates, update[None]])
        if len(self._updates) == _SETTLE_EVERY:
            self._settle()

    def _settle(self) -> None:
        """Applies the updates to the whole covariance, and takes the sums afresh."""
        self._start -= inner(self._updates.T, self._updates.T)
        self._updates = self._updates[:0]
        self._variances = self._start.diagonal().double().clone()
        self._squares = (self._start.square() @ self._weights).double()  # of each candidate's covariances, summed

    def _update(self, index: int) -> Tensor:
        covariances = self._start[index] - self._updates[:, index] @ self._updates
        return covariances / (covariances[index] + NOISE).sqrt()
