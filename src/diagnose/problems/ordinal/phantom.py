"""Gives the phantom a dark lesion that grows with the grade. Neighbouring grades overlap."""

import numpy as np

from diagnose.data.phantom import PhantomTruth, with_ellipse


class GradePhantom(PhantomTruth):
    classes = ("none", "mild", "moderate", "severe")
    has_volumes = False

    def paint(self, pixels: np.ndarray, organ: str, random: np.random.Generator) -> tuple[np.ndarray, str]:
        grade = int(random.integers(len(self.classes)))
        radius = max(0.01, random.normal(0.11 * grade, 0.03))
        centre = random.normal(0, 0.1, 2)
        return with_ellipse(pixels, centre, np.array([radius, radius]), 10), self.classes[grade]
