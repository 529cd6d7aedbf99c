"""The steps that train a network of masks, and run it."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch

from diagnose.base.blobs import Ref
from diagnose.base.errors import UserError
from diagnose.base.files import digest_json
from diagnose.base.progress import working
from diagnose.base.steps import StepRunner, step
from diagnose.evaluation import mask_scores
from diagnose.imaging.archives.archive import ItemSource
from diagnose.imaging.limits import Unreadable
from diagnose.imaging.masks import UNJUDGED
from diagnose.imaging.masks.grid import VoxelGrid, grid_of
from diagnose.imaging.masks.slices import SeriesChanged
from diagnose.imaging.preprocessing import letterbox, letterbox_mask
from diagnose.imaging.series import Series
from diagnose.learning.encoders.weights import Pretrained
from diagnose.learning.mask_settings import MaskSettings
from diagnose.learning.stepping import resolve_precision
from diagnose.problems.segmentation.head import Unjudged
from diagnose.problems.segmentation.network.fitting import train_segmenter
from diagnose.problems.segmentation.network.segmenter import MaskPredictor, Segmenter, doubt_of
from diagnose.problems.segmentation.store import MaskStore

WORST = 12
_SIDE = 256


@dataclass(frozen=True)
class MaskItems:
    """Items that are read from the archive when they are needed, with their masks if they have any."""

    sources: list[ItemSource]
    versions: list[str]
    masks: list[str]
    silences: list[Unjudged]  # of each mask
    store: MaskStore
    is_volumes: bool

    def __len__(self) -> int:
        return len(self.sources)

    def open(self, row: int) -> tuple[Series, VoxelGrid]:
        series = self.sources[row].open()
        return series, grid_of(series, self.sources[row].archive.files)

    def mask(self, row: int, grid: VoxelGrid) -> np.ndarray:
        try:
            return self.store.read(self.masks[row], grid)
        except SeriesChanged as error:
            raise UserError(f"{self.sources[row].path}: {error}.") from None

    def unjudged(self, row: int) -> Unjudged:
        return self.silences[row]

    def only(self, rows: np.ndarray | list[int]) -> Self:
        return replace(
            self,
            sources=[self.sources[row] for row in rows],
            versions=[self.versions[row] for row in rows],
            masks=[self.masks[row] for row in rows],
            silences=[self.silences[row] for row in rows],
        )

    def without_masks(self) -> Self:
        return replace(self, masks=[""] * len(self), silences=[()] * len(self))

    def plus(self, other: Self) -> Self:
        return replace(
            self,
            sources=self.sources + other.sources,
            versions=self.versions + other.versions,
            masks=self.masks + other.masks,
            silences=self.silences + other.silences,
        )

    @property
    def key(self) -> str:
        places = [source.stack and [source.stack.affine, source.stack.offsets] for source in self.sources]
        meaning = [list(self.store.classes), dict(self.store.spellings)] if any(self.masks) else None
        return digest_json([self.versions, places, self.masks, self.silences, meaning])


@dataclass(frozen=True)
class MaskScores:
    rows: list[int]  # the items that were scored, which are those in which anything was judged
    figures: np.ndarray  # [rows, classes, outlines.FIGURES]
    is_in_millimetres: bool
    worst: list[int]  # rows, for each of which the slice with most errors follows
    images: np.ndarray
    truth: np.ndarray
    predicted: np.ndarray


def fit_masks(run: StepRunner, settings: MaskSettings, labeled: MaskItems, pool: MaskItems, *, seed: int) -> Ref:
    """Returns the `Segmenter` that is trained on these masks, and on the pool if its objective uses that."""
    settings = settings.changed(precision=resolve_precision(settings.precision, run.device))
    pretrained = None
    if settings.pretrained and not labeled.is_volumes:
        pretrained = Pretrained.find(settings.encoder_name, settings.input_size, run.weights_dir)
    used = None if settings.objective == "supervised" else pool
    return run(train_masks, settings, labeled=labeled, pool=used, pretrained=pretrained, seed=seed, device=run.device)


@step("Learning to outline")
def train_masks(
    settings: MaskSettings,
    *,
    labeled: MaskItems,
    pool: MaskItems | None,
    pretrained: Pretrained | None,
    seed: int,
    device: torch.device,
) -> Segmenter:
    classes = len(labeled.store.classes)
    return train_segmenter(settings, labeled, pool, classes, pretrained=pretrained, seed=seed, device=device)


@step("Outlining candidates")
def weigh_doubts(segmenter: Segmenter, items: MaskItems, device: torch.device) -> np.ndarray:
    """NaN for an item that the network cannot take."""
    outliner = MaskPredictor.of(segmenter, device)
    doubts = np.full(len(items), np.nan)
    for row in range(len(items)):
        working(f"Outlining candidate {row + 1:,} of {len(items):,}")
        with suppress(Unreadable):
            doubts[row] = doubt_of(outliner.chances(outliner.plan.prepare(*items.open(row))))
    return doubts


@step("Scoring the model")
def score_masks(segmenter: Segmenter, items: MaskItems, device: torch.device) -> MaskScores:
    outliner = MaskPredictor.of(segmenter, device)
    classes = len(items.store.classes)
    figures: dict[int, np.ndarray] = {}
    shown: dict[int, list[np.ndarray]] = {}
    is_measured = True
    for row in range(len(items)):
        working(f"Scoring mask {row + 1:,} of {len(items):,}")
        series, grid = items.open(row)
        truth, unjudged = items.mask(row, grid), items.unjudged(row)
        if len(unjudged) == classes or (truth == UNJUDGED).all():
            continue
        predicted = outliner.outline(series, grid)
        figures[row] = mask_scores.score_masks(truth, predicted, classes, grid.spacing.tolist(), unjudged)
        shown[row] = _worst_slice(series, truth, _as_far_as_judged(predicted, truth, unjudged))
        is_measured &= grid.affine is not None
    rows, table = list(figures), np.reshape(list(figures.values()), (-1, classes, len(mask_scores.FIGURES)))
    worst = [rows[at] for at in np.argsort(mask_scores.case_dice(table), kind="stable")[:WORST]]
    pictures = (np.array([shown[row][part] for row in worst]) for part in range(3))
    return MaskScores(rows, table, is_measured, worst, *pictures)


def _as_far_as_judged(predicted: np.ndarray, truth: np.ndarray, unjudged: Unjudged) -> np.ndarray:
    """UNJUDGED wherever the truth cannot say whether the prediction is right."""
    is_open = (truth == UNJUDGED) | ((truth == 0) & np.isin(predicted, unjudged))
    return np.where(is_open, np.uint8(UNJUDGED), predicted)


def _worst_slice(series: Series, truth: np.ndarray, predicted: np.ndarray) -> list[np.ndarray]:
    """As squares that lie over each other."""
    from PIL import Image

    plane = series.plane
    is_wrong = (truth != predicted) & (predicted != UNJUDGED)
    is_shown = is_wrong if is_wrong.any() else truth != UNJUDGED
    number = int(np.argmax([np.count_nonzero(plane.cut(is_shown, at)) for at in range(plane.count)]))
    picture = series.pictures(plane, [number])[0].display()
    masks = (Image.fromarray(plane.cut(mask, number)) for mask in (truth, predicted))
    in_proportion = (np.asarray(mask.resize(picture.shape[1::-1], Image.Resampling.NEAREST)) for mask in masks)
    return [letterbox(picture, _SIDE), *(letterbox_mask(mask, _SIDE) for mask in in_proportion)]
