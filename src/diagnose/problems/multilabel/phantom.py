"""Gives the phantom findings."""

import numpy as np

from diagnose.data.labels import BAR
from diagnose.data.phantom import PhantomTruth, with_ellipse

# How often each finding is there, its centre and half-axes (across and down), and its brightness.
_FINDINGS = {
    "gas": (0.4, (-0.35, -0.4), (0.22, 0.2), 0),
    "fluid": (0.3, (0.7, 0.1), (0.16, 0.45), 200),
    "metal": (0.12, (-0.55, 0.25), (0.16, 0.16), 255),
}


class FindingPhantom(PhantomTruth):
    classes = tuple(_FINDINGS)
    has_volumes = False

    def paint(self, pixels: np.ndarray, organ: str, random: np.random.Generator) -> tuple[np.ndarray, str]:
        present = [name for name, (chance, *_) in _FINDINGS.items() if random.random() < chance]
        for name in present:
            _, centre, axes, brightness = _FINDINGS[name]
            pixels = with_ellipse(pixels, random.normal(centre, 0.05), axes * random.uniform(0.8, 1.2, 2), brightness)
        return pixels, BAR.join(present) or "No Finding"
