"""Draws the windows that the head is trained on: moved, zoomed, turned and recoloured, each with its boxes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from PIL import Image

from diagnose.problems.detection.boxes import Boxes, areas
from diagnose.problems.detection.network.items import BoxItems
from diagnose.problems.detection.network.plan import BoxPlan, as_image, cut_window
from diagnose.problems.detection.network.planning import Turns
from diagnose.problems.detection.store import StoredBoxes

_ZOOM, _STRETCH = 1.2, 1.08
_SHIFT = 0.08  # of a window, past the picture's edge
_AROUND_A_BOX = 0.6  # the share of windows that are chosen to hold a box, of each class equally often
_MOSTLY_SEEN = 0.6  # the share of a box within the window, below which it counts neither way
_KEPT_BYTES = 400e6  # of decoded pictures


class TrainingWindow(NamedTuple):
    pixels: np.ndarray  # uint8 [3, window, window]
    boxes: Boxes  # in its pixels
    cut_off: Boxes  # of which it shows too little to judge
    unjudged: tuple[int, ...]  # classes


class WindowSampler:
    def __init__(self, items: BoxItems, answers: Sequence[StoredBoxes], plan: BoxPlan, turns: Turns, seed: int) -> None:
        self.items, self.answers, self.plan, self.turns = items, answers, plan, turns
        self.random = np.random.default_rng(seed)
        self.rows_by_class: dict[int, list[int]] = {}
        for row, answer in enumerate(answers):
            for place in np.unique(answer.boxes.classes).tolist():
                self.rows_by_class.setdefault(place, []).append(row)
        self.image = lru_cache(max(2, int(_KEPT_BYTES / (4 * (_ZOOM * plan.side) ** 2))))(self._image)

    def draw(self) -> TrainingWindow:
        random, plan = self.random, self.plan
        row, focus = self._choose()
        image, answer = self.image(row), self.answers[row]
        picture_size = image.info["size"]
        shares = answer.boxes.corners / np.tile(answer.size, 2)
        level = int(random.integers(plan.levels)) if focus is None else self._level_of(shares[focus], picture_size)
        size = plan.scaled_size(picture_size, level, _ZOOM ** random.uniform(-1, 1))
        size = np.ceil(size * _STRETCH ** random.uniform(-1, 1, 2)).astype(int)
        corners = shares * np.tile(size, 2)
        start = self._start(size, None if focus is None else corners[focus])
        pixels = self._recoloured(image, cut_window(image, size, start, plan.window))
        pixels, corners = self._turned(pixels, corners - np.tile(start, 2))

        seen = replace(answer.boxes, corners=corners.clip(0, plan.window))
        seen_share = areas(seen.corners) / areas(corners)
        is_sought = (corners[:, 2:] - corners[:, :2]).max(1) <= _ZOOM * plan.size_range(level)[1]
        whole, cut_off = seen_share >= _MOSTLY_SEEN, (seen_share > 0) & (seen_share < _MOSTLY_SEEN)
        return TrainingWindow(
            pixels, seen.where(is_sought & whole), seen.where(is_sought & cut_off), self.items.unjudged(row)
        )

    def _image(self, row: int) -> Image.Image:
        """Returns the picture no larger than it is ever needed. Its own size stays with it, for the plan."""
        image = as_image(self.items.picture(row))
        own_size = image.size
        needed = np.minimum(self.plan.scaled_size(own_size, 0, _ZOOM), own_size)
        image = image.resize(tuple(needed.tolist()), Image.Resampling.BILINEAR)
        image.info["size"] = own_size
        return image

    def _choose(self) -> tuple[int, int | None]:
        """Returns an item, and any box of it that the window is to hold. So a rare class is met often enough."""
        random = self.random
        if not self.rows_by_class or random.random() > _AROUND_A_BOX:
            return int(random.integers(len(self.answers))), None
        place = int(random.choice(list(self.rows_by_class)))
        row = int(random.choice(self.rows_by_class[place]))
        return row, int(random.choice(np.flatnonzero(self.answers[row].boxes.classes == place)))

    def _level_of(self, shares: np.ndarray, picture_size: tuple[int, int]) -> int:
        plan, sides = self.plan, shares[2:] - shares[:2]
        fitting = (n for n in range(plan.levels) if (sides * plan.scaled_size(picture_size, n)).max() <= plan.overlap)
        return next(fitting, plan.levels - 1)

    def _start(self, size: np.ndarray, held: np.ndarray | None) -> np.ndarray:
        window = self.plan.window
        shift = np.minimum(_SHIFT * window, size // 4)
        first, last = np.minimum(size - window, 0) - shift, np.maximum(size - window, 0) + shift
        if held is not None:
            ends = np.sort([held[2:] - window, held[:2]], 0)
            first, last = ends.clip(first, last)
        return self.random.uniform(first, last).round().astype(int)

    def _recoloured(self, image: Image.Image, pixels: np.ndarray) -> np.ndarray:
        """Stains, lamps and exposures differ. Grey stays grey, and the black around a picture stays black."""
        random = self.random
        tint = random.uniform(0.95, 1.05, (3, 1)) if image.mode == "RGB" else np.ones((3, 1))
        levels = random.uniform(0.85, 1.15) * tint * np.linspace(0, 1, 256) ** (1.3 ** random.uniform(-1, 1))
        tables = (255 * levels.clip(0, 1)).round().astype(np.uint8)
        return np.stack([table[plane] for table, plane in zip(tables, pixels, strict=True)])

    def _turned(self, pixels: np.ndarray, corners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        window, (mirror, upturn, transpose) = self.plan.window, self.random.random(3) < 0.5
        if mirror and self.turns.mirror:
            pixels, corners = pixels[:, :, ::-1], corners[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [window, 0, window, 0]
        if upturn and self.turns.rotate:
            pixels, corners = pixels[:, ::-1], corners[:, [0, 3, 2, 1]] * [1, -1, 1, -1] + [0, window, 0, window]
        if transpose and self.turns.rotate:
            pixels, corners = pixels.swapaxes(1, 2), corners[:, [1, 0, 3, 2]]
        return np.ascontiguousarray(pixels), corners
