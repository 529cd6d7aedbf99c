"""Where the gate draws its line, by what its two mistakes cost.

A p_id below one half is always the verdict `ood`. So the line is drawn by adding a leniency to the log-odds of ID.
"""

import numpy as np
import scipy
import torch
from torch import Tensor

REFUSAL_COST = 1.5  # of refusing one usable image in a hundred, where letting one junk image in a hundred pass costs 1
# Labels are picked among the accepted images, so they cannot vouch for a line that lies far from those.
MOST_LENIENCY = 3.0
MOST_WITH_LOOKALIKES = 1.5  # where junk lies close by, and the odds change slowly
_SURE, _ANY_SHIFT = 1e-6, 40.0


def fit_leniency(held_out: np.ndarray, is_id: np.ndarray, id_share: float, most: float) -> float:
    """Returns the cheapest leniency up to `most`, from the labels' P(ID) by fits without their patients.

    `id_share` is that of all images, which the picks do not show.
    """
    if is_id.all():  # no junk is known that a lenient gate would let through
        return most
    log_odds = scipy.special.logit(held_out.astype(float).clip(_SURE, 1 - _SURE))

    def excess(shift: float) -> float:
        return float(scipy.special.expit(log_odds + shift).sum() - is_id.sum())

    # The gate is wary of images that no label resembles. This shift makes it expect as many ID labels as there are.
    wariness = scipy.optimize.brentq(excess, -_ANY_SHIFT, _ANY_SHIFT)
    break_even = scipy.special.logit(np.clip(id_share, _SURE, 1 - _SURE)) - np.log(REFUSAL_COST)
    return float(np.clip(wariness - break_even, 0, most))


def lenient(p_id: Tensor, leniency: Tensor) -> Tensor:
    """Returns the probabilities with the `leniency` added to their log-odds."""
    raised = p_id * torch.exp(leniency)
    return raised / (raised + (1 - p_id))
