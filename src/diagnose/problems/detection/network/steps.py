"""The steps that train a network of boxes, and run it on a project's items."""

from dataclasses import dataclass

import numpy as np
import torch

from diagnose.base.blobs import Ref
from diagnose.base.progress import working
from diagnose.base.steps import Step, StepRunner, step
from diagnose.learning.encoders.weights import Pretrained
from diagnose.learning.settings import BoxSettings
from diagnose.learning.stepping import resolve_precision
from diagnose.problems.detection.boxes import Boxes
from diagnose.problems.detection.network.detector import Detector
from diagnose.problems.detection.network.fitting import train_detector
from diagnose.problems.detection.network.items import BoxItems
from diagnose.problems.parts.reading import reading_items

train_boxes = Step("train-boxes", train_detector, "Learning to find boxes")


def fit_boxes(
    run: StepRunner,
    settings: BoxSettings,
    labeled: BoxItems,
    suggested: BoxItems | None = None,
    *,
    seed: int,
    share: float = 1.0,
) -> Ref:
    """Returns the `Detector` that is trained on these answers, and on any suggested ones."""
    settings = settings.changed(precision=resolve_precision(settings.precision, run.device))
    pretrained = Pretrained.find(settings.encoder_name, 0, run.weights_dir)  # at a size that is yet to be planned
    with reading_items():
        return run(
            train_boxes, settings, labeled, pretrained, seed=seed, device=run.device, share=share, suggested=suggested
        )


@dataclass(frozen=True)
class FoundBoxes:
    """The boxes of several items, one item after the other."""

    boxes: Boxes
    counts: np.ndarray


@step("Finding boxes")
def find_boxes(detector: Detector, items: BoxItems, device: torch.device) -> FoundBoxes:
    finder, found = detector.finder(device), []
    for row in range(len(items)):
        working(f"Finding boxes: {row + 1:,} of {len(items):,}")
        found.append(finder.find(items.picture(row)))
    boxes = Boxes(
        np.concatenate([each.corners for each in found]),
        np.concatenate([each.classes for each in found]),
        np.concatenate([each.confidences for each in found]),
    )
    return FoundBoxes(boxes, np.array([len(each) for each in found]))


def found_boxes(run: StepRunner, detector: Ref, items: BoxItems) -> list[Boxes]:
    """Returns each item's boxes, however faint."""
    if not len(items):
        return []
    with reading_items():
        found = run.get(run(find_boxes, detector, items, run.device), FoundBoxes)
    ends = np.cumsum(found.counts)
    return [found.boxes.where(np.arange(end - count, end)) for end, count in zip(ends, found.counts, strict=True)]
