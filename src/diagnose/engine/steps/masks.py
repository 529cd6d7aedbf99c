"""The steps that train a network of masks, and run it."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from diagnose.base.files import digest_json
from diagnose.base.progress import working
from diagnose.data.imaging.limits import Unreadable
from diagnose.data.imaging.series import Series
from diagnose.data.masks.grid import Grid, grid_of
from diagnose.data.squares import square, square_mask
from diagnose.data.stack_reading import ItemSource
from diagnose.engine.cache import Workspace
from diagnose.evaluation import outlines
from diagnose.learning.masks.fitting import train_segmenter
from diagnose.learning.masks.segmenter import Outliner, Segmenter, doubt_of
from diagnose.learning.masks.settings import MaskSettings
from diagnose.learning.weights import Pretrained
from diagnose.storage.blobs import Ref
from diagnose.storage.masks import MaskStore

WORST = 12
_SIDE = 256


@dataclass(frozen=True)
class MaskItems:
    """Items that are read from the archive when they are needed, with their masks if they have any."""

    sources: list[ItemSource]
    versions: list[str]
    masks: list[str]
    store: MaskStore
    is_volumes: bool

    def __len__(self) -> int:
        return len(self.sources)

    def open(self, row: int) -> tuple[Series, Grid]:
        series = self.sources[row].open()
        return series, grid_of(series, self.sources[row].archive.files)

    def mask(self, row: int, grid: Grid) -> np.ndarray:
        return self.store.read(self.masks[row], grid)

    def only(self, rows: np.ndarray | list[int], *, with_masks: bool = True) -> Self:
        sources, versions = [self.sources[row] for row in rows], [self.versions[row] for row in rows]
        return replace(self, sources=sources, versions=versions, masks=[self.masks[row] * with_masks for row in rows])

    def plus(self, other: Self) -> Self:
        sources, versions = self.sources + other.sources, self.versions + other.versions
        return replace(self, sources=sources, versions=versions, masks=self.masks + other.masks)

    @property
    def key(self) -> str:
        places = [source.stack and [source.stack.affine, source.stack.offsets] for source in self.sources]
        meaning = [list(self.store.classes), dict(self.store.spellings)] if any(self.masks) else None
        return digest_json([self.versions, places, self.masks, meaning])


@dataclass(frozen=True)
class MaskScores:
    figures: np.ndarray  # [items, classes, outlines.FIGURES]
    is_in_millimetres: bool
    worst: list[int]  # rows, for each of which the slice with most errors follows
    images: np.ndarray
    truth: np.ndarray
    predicted: np.ndarray


def train_masks(
    workspace: Workspace,
    settings: MaskSettings,
    *,
    labeled: MaskItems,
    pool: MaskItems | None,
    pretrained: Pretrained | None,
    seed: int,
) -> Ref:
    classes, device = len(labeled.store.classes), workspace.device
    segmenter = train_segmenter(settings, labeled, pool, classes, pretrained=pretrained, seed=seed, device=device)
    return workspace.store.put(segmenter)


def weigh_doubts(workspace: Workspace, segmenter: Ref, items: MaskItems) -> Ref:
    """NaN for an item that the network cannot take."""
    outliner = Outliner.of(workspace.store.get(segmenter, Segmenter), workspace.device)
    doubts = np.full(len(items), np.nan)
    for row in range(len(items)):
        working(f"Outlining candidate {row + 1:,} of {len(items):,}")
        with suppress(Unreadable):
            doubts[row] = doubt_of(outliner.chances(outliner.plan.prepare(*items.open(row))))
    return workspace.store.put(doubts)


def score_masks(workspace: Workspace, segmenter: Ref, items: MaskItems) -> Ref:
    outliner = Outliner.of(workspace.store.get(segmenter, Segmenter), workspace.device)
    figures, shown, is_measured = [], [], True
    for row in range(len(items)):
        working(f"Scoring mask {row + 1:,} of {len(items):,}")
        series, grid = items.open(row)
        truth, predicted = items.mask(row, grid), outliner.outline(series, grid)
        figures.append(outlines.score_masks(truth, predicted, len(items.store.classes), grid.spacing.tolist()))
        shown.append(_worst_slice(series, truth, predicted))
        is_measured &= grid.affine is not None
    worst = np.argsort(outlines.case_dice(np.array(figures)), kind="stable")[:WORST].tolist()
    pictures = map(np.stack, zip(*(shown[row] for row in worst), strict=True))
    return workspace.store.put(MaskScores(np.array(figures), is_measured, worst, *pictures))


def _worst_slice(series: Series, truth: np.ndarray, predicted: np.ndarray) -> list[np.ndarray]:
    """As squares that lie over each other."""
    from PIL import Image

    plane = series.plane
    errors = [np.count_nonzero(plane.cut(truth, at) != plane.cut(predicted, at)) for at in range(plane.count)]
    number = int(np.argmax(errors))
    picture = series.pictures(plane, [number])[0].display()
    masks = (Image.fromarray(plane.cut(mask, number)) for mask in (truth, predicted))
    in_proportion = (np.asarray(mask.resize(picture.shape[1::-1], Image.Resampling.NEAREST)) for mask in masks)
    return [square(picture, _SIDE), *(square_mask(mask, _SIDE) for mask in in_proportion)]
