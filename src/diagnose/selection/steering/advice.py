"""Suggestions as the arrays by which a batch is steered."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Advice:
    """What each source says of the pool and of the labelled images. A kind is a class, or a range of a number."""

    ids: np.ndarray  # sorted
    junk: np.ndarray  # [sources, images]: how sure it is that the image is junk, and NaN where it is silent
    kinds: np.ndarray  # [sources, images, kinds]: how sure it is that the image is of each kind

    # What the readers say.
    labeled: np.ndarray  # ids
    is_usable: np.ndarray
    labeled_kinds: np.ndarray  # [labels, kinds], of 0 and 1
