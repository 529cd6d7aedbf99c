"""The steps that train a network of masks, weigh its doubts and score it."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image

from diagnose.base.blobs import Ref
from diagnose.base.progress import working
from diagnose.base.steps import Step, StepRunner, step
from diagnose.evaluation import mask_scores
from diagnose.imaging.limits import Unreadable
from diagnose.imaging.masks import UNJUDGED
from diagnose.imaging.preprocessing import letterbox, letterbox_mask
from diagnose.imaging.series import Series
from diagnose.learning.encoders.weights import Pretrained
from diagnose.learning.settings import MaskSettings
from diagnose.learning.stepping import resolve_precision
from diagnose.problems.segmentation.head import Unjudged
from diagnose.problems.segmentation.network.fitting import train_segmenter
from diagnose.problems.segmentation.network.items import MaskItems
from diagnose.problems.segmentation.network.segmenter import Segmenter, doubt_of

WORST = 12  # items of which a slice is shown
_SIDE = 256

train_masks = Step("train-masks", train_segmenter, "Learning to outline")


def fit_masks(
    run: StepRunner,
    settings: MaskSettings,
    labeled: MaskItems,
    pool: MaskItems,
    suggested: MaskItems | None = None,
    *,
    seed: int,
    share: float = 1.0,
) -> Ref:
    """Returns the `Segmenter` that is trained on these masks, on suggested ones, and on the pool if it uses that."""
    settings = settings.changed(precision=resolve_precision(settings.precision, run.device))
    pretrained = None
    if settings.pretrained and not labeled.is_volumes:
        pretrained = Pretrained.find(settings.encoder_name, settings.size(0), run.weights_dir)
    used = None if settings.objective == "supervised" else pool
    classes = len(labeled.store.classes)
    return run(
        train_masks,
        settings,
        labeled,
        used,
        classes,
        pretrained=pretrained,
        seed=seed,
        device=run.device,
        share=share,
        suggested=suggested,
    )


@step("Outlining candidates")
def weigh_doubts(segmenter: Segmenter, items: MaskItems, device: torch.device) -> np.ndarray:
    """Returns the network's doubt on each item, or NaN for one that it cannot take."""
    predictor = segmenter.predictor(device)
    doubts = np.full(len(items), np.nan)
    for row in range(len(items)):
        working(f"Outlining candidate {row + 1:,} of {len(items):,}")
        with suppress(Unreadable):
            doubts[row] = doubt_of(predictor.probabilities(predictor.plan.prepare(items.open(row))))
    return doubts


@dataclass(frozen=True)
class MaskScores:
    rows: list[int]  # the items that were scored, which are those in which anything was judged
    figures: np.ndarray  # [rows, classes, mask_scores.FIGURES]
    is_in_millimetres: bool
    worst: list[int]  # rows, for each of which the slice with most errors follows
    images: np.ndarray
    truth: np.ndarray
    predicted: np.ndarray


@step("Scoring the model")
def score_masks(
    segmenter: Segmenter, items: MaskItems, device: torch.device, values: list[int] | None = None
) -> MaskScores:
    """Returns each item's figures, and a slice of those that the network does worst on.

    `values` has today's value for each of the network's, where the classes may have changed since its training.
    """
    predictor = segmenter.predictor(device)
    classes = len(items.store.classes)
    figures: dict[int, np.ndarray] = {}
    shown: dict[int, list[np.ndarray]] = {}
    is_measured = True
    for row in range(len(items)):
        working(f"Scoring mask {row + 1:,} of {len(items):,}")
        image = items.open(row)
        series, grid = image.series, image.grid
        truth, unjudged = items.mask(row, grid), items.unjudged(row)
        if len(unjudged) == classes or (truth == UNJUDGED).all():
            continue
        predicted = predictor.predict_mask(image)
        if values:
            predicted = np.array(values, np.uint8)[predicted]
        figures[row] = mask_scores.score_masks(truth, predicted, classes, grid.spacing.tolist(), unjudged)
        shown[row] = most_different_slice(series, [truth, _as_far_as_judged(predicted, truth, unjudged)])
        is_measured &= grid.affine is not None
    rows = list(figures)
    table = np.reshape(list(figures.values()), (-1, classes, len(mask_scores.FIGURES)))
    worst = [rows[index] for index in np.argsort(mask_scores.case_dice(table), kind="stable")[:WORST]]
    pictures = (np.array([shown[row][part] for row in worst]) for part in range(3))
    return MaskScores(rows, table, is_measured, worst, *pictures)


@step("Scoring suggestions")
def score_suggested_masks(labeled: MaskItems, suggested: MaskItems) -> np.ndarray:
    """Returns [items, classes, FIGURES] for the same items' masks by readers and by a source.

    What the source has left unjudged counts as not found, as does a mask that has no sure place on its series now.
    """
    classes, figures = len(labeled.store.classes), []
    for row in range(len(labeled)):
        working(f"Scoring suggested mask {row + 1:,} of {len(labeled):,}")
        grid = labeled.open(row).grid
        truth, mask = labeled.mask(row, grid), suggested.store.read_if_fitting(suggested.items[row].mask, grid)
        mask = np.zeros_like(truth) if mask is None else np.where(mask == UNJUDGED, np.uint8(0), mask)
        unjudged = {*labeled.unjudged(row), *suggested.unjudged(row)}
        figures.append(mask_scores.score_masks(truth, mask, classes, grid.spacing.tolist(), unjudged))
    return np.array(figures)


def _as_far_as_judged(predicted: np.ndarray, truth: np.ndarray, unjudged: Unjudged) -> np.ndarray:
    """Returns the prediction, with UNJUDGED wherever the truth cannot say whether it is right."""
    is_open = (truth == UNJUDGED) | ((truth == 0) & np.isin(predicted, unjudged))
    return np.where(is_open, np.uint8(UNJUDGED), predicted)


def most_different_slice(series: Series, masks: list[np.ndarray]) -> list[np.ndarray]:
    """Returns the slice on which the last two masks differ most, and each mask on it, letterboxed alike."""
    plane, (one, other) = series.plane, masks[-2:]
    differs = (one != other) & (other != UNJUDGED)
    is_shown = differs if differs.any() else one != UNJUDGED
    number = int(np.argmax([np.count_nonzero(plane.cut(is_shown, index)) for index in range(plane.count)]))
    picture = series.pictures(plane, [number])[0].display()
    cut = (Image.fromarray(plane.cut(mask, number)) for mask in masks)
    in_proportion = (np.asarray(mask.resize(picture.shape[1::-1], Image.Resampling.NEAREST)) for mask in cut)
    return [letterbox(picture, _SIDE), *(letterbox_mask(mask, _SIDE) for mask in in_proportion)]
