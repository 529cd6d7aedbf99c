"""What the phantom's images show, and their true answers. Each kind of problem has its own."""

from pathlib import Path

import numpy as np

from diagnose.data.phantom import CLASSES


class PhantomTruth:
    """By default, the answer is the organ that the image shows."""

    classes: tuple[str, ...] = CLASSES
    has_volumes = True

    def paint(self, pixels: np.ndarray, organ: str, random: np.random.Generator) -> tuple[np.ndarray, str]:
        """Returns the picture with whatever a reader is to judge in it, and its label."""
        return pixels, organ

    def save(self, folder: Path, name: str, label: str, mask: np.ndarray, affine: np.ndarray | None = None) -> str:
        """Returns an ID image's cell in the table of true answers. An answer that is a file is written first."""
        return label

    def first_answers(self, folder: Path, cells: list[str]) -> Path | None:
        """Copies a few answer files for a project to start from, and returns their folder."""
        return None


def with_ellipse(pixels: np.ndarray, centre: np.ndarray, axes: np.ndarray, brightness: int) -> np.ndarray:
    """Returns the picture with a lesion. Its centre and half-axes are across and down, in a picture from −1 to 1."""
    y, x = np.mgrid[-1 : 1 : len(pixels) * 1j, -1 : 1 : len(pixels) * 1j]
    is_inside = np.hypot((x - centre[0]) / axes[0], (y - centre[1]) / axes[1]) < 1
    return np.where(is_inside, np.uint8(brightness), pixels)
