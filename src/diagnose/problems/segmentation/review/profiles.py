"""Figures that have one value for each slice of a plane."""

import numpy as np

from diagnose.imaging.masks import UNJUDGED
from diagnose.imaging.series import Plane


def as_shown(voxels: np.ndarray, plane: Plane) -> np.ndarray:
    """Returns a view of the voxels as the plane's slices, rows and columns."""
    first, second, third = plane.flips
    return voxels.transpose(plane.axes)[::first, ::second, ::third]


def is_outlined(mask: np.ndarray) -> np.ndarray:
    return (mask > 0) & (mask != UNJUDGED)


def peaks(profile: np.ndarray, count: int, apart: int) -> list[int]:
    """Returns up to `count` slices whose value is above 0, the highest first, and at least `apart` from each other."""
    remaining, found = profile.astype(float), list[int]()
    while len(found) < count and remaining.max() > 0:
        found.append(int(remaining.argmax()))
        remaining[max(0, found[-1] - apart + 1) : found[-1] + apart] = 0
    return found
