"""How a picture is searched for boxes. It needs no torch, so exports use it too."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
from PIL import Image

from ....imaging.picture import Picture
from ..boxes import MOST_BOXES, Boxes, areas, overlaps

STRIDE = 8  # pixels of a window along each side of a cell, which can hold one box's centre of each class
LEVEL_STEP = 4  # how much smaller a picture is at each further level
LONGEST_SIDE = 4096  # at which a picture is searched
FAINTEST = 0.15  # the confidence from which a box is reported at all. Fainter ones add next to nothing to the AP
_DUPLICATE = 0.45  # the overlap from which the less confident of two boxes of a class goes
_SLACK = 1.25  # by which the sizes of two levels' boxes overlap


@dataclass(frozen=True)
class BoxPlan:
    """A picture is scaled so that its longer side is `side`, and is seen a square `window` at a time.

    Neighbouring windows share `overlap` pixels, so a box up to that size lies whole in one. Larger boxes are found at
    further `levels`, at each of which the picture is smaller.
    """

    side: int
    window: int
    overlap: int
    levels: int = 1
    usual_side: float | None = None  # where objects keep their size in pixels, only such a picture gets `side`
    thresholds: list[float] | None = None  # for each class, the confidence from which a box is drafted

    def scaled_size(self, size: tuple[int, int], level: int, zoom: float = 1.0) -> np.ndarray:
        """Returns the width and the height at which a picture of this size is searched."""
        longer = min(self.side * max(size) / (self.usual_side or max(size)), LONGEST_SIDE)
        scale = zoom * longer / max(size) / LEVEL_STEP**level
        return np.maximum(1, np.round(np.multiply(size, scale))).astype(int)

    def size_range(self, level: int) -> tuple[float, float]:
        """Returns the least and the greatest longer side of the boxes that are found at a level, in its pixels."""
        least = self.overlap / LEVEL_STEP / _SLACK if level else 0
        return least, self.overlap * _SLACK if level < self.levels - 1 else math.inf

    def starts(self, length: int) -> list[int]:
        """Returns where each window begins along one side. A picture that is shorter than one lies in its middle."""
        if length <= self.window:
            return [(length - self.window) // 2]
        count = math.ceil((length - self.overlap) / (self.window - self.overlap))
        return np.linspace(0, length - self.window, count).round().astype(int).tolist()

    @property
    def usual_windows(self) -> int:
        """How many windows it takes to search a usual picture."""
        return sum(len(self.starts(self.side // LEVEL_STEP**level)) ** 2 for level in range(self.levels))

    def are_sure(self, boxes: Boxes) -> np.ndarray:
        """Returns whether each box reaches its class's threshold."""
        return boxes.confidences >= np.array(self.thresholds)[boxes.classes]

    def sure(self, boxes: Boxes) -> Boxes:
        return boxes.where(self.are_sure(boxes))


def as_image(picture: Picture) -> Image.Image:
    """Returns the picture as a viewer shows it, with square pixels."""
    return Image.fromarray(picture.display())


def cut_window(image: Image.Image, size: np.ndarray, start: np.ndarray, window: int) -> np.ndarray:
    """Returns the window at `start` of the image at this size, as uint8 [3, window, window]. Outside it is black."""
    first, last = np.maximum(start, 0), np.minimum(start + window, size)
    region = np.concatenate([first * image.size / size, last * image.size / size])
    part = image.resize(tuple((last - first).tolist()), Image.Resampling.BILINEAR, tuple(region.tolist()))
    canvas = Image.new("RGB", (window, window))
    canvas.paste(part, tuple((first - start).tolist()))
    return np.array(canvas).transpose(2, 0, 1)


@dataclass(frozen=True)
class BoxFinder:
    """Gives whole pictures to a network of boxes, whether that runs in torch or in ONNX Runtime."""

    plan: BoxPlan
    run: Callable[[np.ndarray], np.ndarray]  # from windows to [n, classes, rows, columns, confidence and 4 corners]

    def find(self, picture: Picture) -> Boxes:
        """Returns the boxes in the upright picture's own pixels, the most confident first."""
        image = as_image(picture)
        found = [boxes for level in range(self.plan.levels) for boxes in self._search(image, level)]
        shares = np.concatenate([boxes.corners for boxes in found]).clip(0, 1)
        boxes = Boxes.of(
            (shares * np.tile(picture.values.shape[1::-1], 2)).round(2),
            np.concatenate([boxes.classes for boxes in found]),
            np.concatenate([boxes.confidences for boxes in found]),
        )
        has_area = areas(boxes.corners) > 0
        return without_duplicates(boxes.where(has_area))

    def _search(self, image: Image.Image, level: int) -> Iterator[Boxes]:
        """Yields each window's boxes, with their corners as shares of the picture's sides."""
        plan, size = self.plan, self.plan.scaled_size(image.size, level)
        least, greatest = plan.size_range(level)
        margin = plan.overlap / 2 - STRIDE / 2  # nearer to its edge, a centre is left to the neighbouring window
        for start in map(np.array, product(*map(plan.starts, size.tolist()))):
            boxes = peak_boxes(self.run(cut_window(image, size, start, plan.window)[None])[0])
            corners, end = boxes.corners + np.tile(start, 2), start + plan.window
            centres, longer = (corners[:, :2] + corners[:, 2:]) / 2, (corners[:, 2:] - corners[:, :2]).max(1)
            first, last = np.where(start > 0, start + margin, 0), np.where(end < size, end - margin, size)
            is_own = (longer >= least) & (longer <= greatest)
            is_own &= np.all((centres >= first) & (centres <= last), axis=1)
            yield Boxes(corners / np.tile(size, 2), boxes.classes, boxes.confidences).where(is_own)


def peak_boxes(cells: np.ndarray) -> Boxes:
    """Returns a box for each cell that is more confident than those around it. They all have a say in its corners."""
    classes, rows, columns = np.nonzero(cells[..., 0] >= FAINTEST)
    padded = np.pad(cells, [(0, 0), (1, 1), (1, 1), (0, 0)])
    around = np.stack([padded[classes, rows + down, columns + right] for down, right in np.ndindex(3, 3)], 1)
    is_peak = around[:, 4, 0] >= around[..., 0].max(1)
    around = around[is_peak].astype(np.float64)
    says = around[..., :1] ** 3
    return Boxes.of((says * around[..., 1:]).sum(1) / says.sum(1), classes[is_peak], around[:, 4, 0])


def without_duplicates(boxes: Boxes) -> Boxes:
    """Returns the most confident boxes, without those that repeat a surer one of their class."""
    boxes = boxes.where(np.argsort(-boxes.confidences, kind="stable")[: 4 * MOST_BOXES])
    is_kept = np.ones(len(boxes), bool)
    for row in range(len(boxes)):
        if is_kept[row]:
            rivals = row + 1 + np.flatnonzero(boxes.classes[row + 1 :] == boxes.classes[row])
            is_kept[rivals] &= overlaps(boxes.corners[row, None], boxes.corners[rivals])[0] < _DUPLICATE
    return boxes.where(np.flatnonzero(is_kept)[:MOST_BOXES])
