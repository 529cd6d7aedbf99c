"""Paints small things into the phantom's pictures, and writes their true boxes."""

from pathlib import Path

import numpy as np

from diagnose.data.phantom import PhantomTruth, with_ellipse
from diagnose.problems.detection.files.formats import voc
from diagnose.problems.detection.files.listing import ListedBox, ListedImage
from diagnose.problems.detection.store import ImageSize

_BRIGHTNESS = {"nodule": 255, "cyst": 0}
_COUNTS = (0.2, 0.35, 0.25, 0.2)  # the chances of no thing, of one, and so on
_PLACES = np.array([(across, down) for across in (-0.4, 0, 0.4) for down in (-0.45, -0.05, 0.33)])  # within the body


class BoxPhantom(PhantomTruth):
    """Up to three bright nodules and dark cysts, none of which touch. One picture in five has nothing."""

    classes = tuple(_BRIGHTNESS)
    has_volumes = False

    def __init__(self) -> None:
        self._painted: list[ListedBox] = []  # into the last picture

    def paint(self, pixels: np.ndarray, organ: str, random: np.random.Generator) -> tuple[np.ndarray, str]:
        self._painted = []
        count = random.choice(len(_COUNTS), p=_COUNTS)
        for place in random.permutation(_PLACES)[:count]:
            name = self.classes[random.integers(len(self.classes))]
            centre, axes = place + random.uniform(-0.04, 0.04, 2), random.uniform(0.09, 0.15, 2)
            rows, columns = np.nonzero(with_ellipse(np.zeros_like(pixels), centre, axes, 1))
            self._painted.append(ListedBox(name, (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1)))
            pixels = with_ellipse(pixels, centre, axes, _BRIGHTNESS[name])
        return pixels, organ

    def save(self, folder: Path, name: str, label: str, mask: np.ndarray, affine: np.ndarray | None = None) -> str:
        file = f"truth/{Path(name).stem}.xml"
        voc.write_file(folder / file, ListedImage(name, self._painted, ImageSize(*mask.shape[:0:-1])))
        return file
