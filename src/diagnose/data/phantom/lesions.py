"""Gives the phantoms findings and grades."""

import numpy as np

from diagnose.data.phantom import CLASSES as ORGANS
from diagnose.problems.outputs import BAR

CLASSES = {
    "classification": ORGANS,
    "ordinal": ("none", "mild", "moderate", "severe"),
    "multilabel": ("gas", "fluid", "metal"),
    "segmentation": ("organ", "bone"),
}
# How often each finding is there, its centre and half-axes (across and down), and its brightness.
_FINDINGS = {
    "gas": (0.4, (-0.35, -0.4), (0.22, 0.2), 0),
    "fluid": (0.3, (0.7, 0.1), (0.16, 0.45), 200),
    "metal": (0.12, (-0.55, 0.25), (0.16, 0.16), 255),
}


def with_findings(pixels: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, str]:
    found = [name for name, (chance, *_) in _FINDINGS.items() if random.random() < chance]
    for name in found:
        _, centre, axes, brightness = _FINDINGS[name]
        pixels = _painted(pixels, random.normal(centre, 0.05), axes * random.uniform(0.8, 1.2, 2), brightness)
    return pixels, BAR.join(found) or "No Finding"


def with_grade(pixels: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, str]:
    """A dark lesion that grows with the grade. Neighbouring grades overlap."""
    grade = int(random.integers(len(CLASSES["ordinal"])))
    radius = max(0.01, random.normal(0.11 * grade, 0.03))
    return _painted(pixels, random.normal(0, 0.1, 2), np.array([radius, radius]), 10), CLASSES["ordinal"][grade]


def _painted(pixels: np.ndarray, centre: np.ndarray, axes: np.ndarray, brightness: int) -> np.ndarray:
    y, x = np.mgrid[-1 : 1 : len(pixels) * 1j, -1 : 1 : len(pixels) * 1j]
    return np.where(np.hypot((x - centre[0]) / axes[0], (y - centre[1]) / axes[1]) < 1, np.uint8(brightness), pixels)
