"""The steps that train a network of masks, and weigh its doubts."""

from contextlib import suppress

import numpy as np
import torch

from diagnose.base.blobs import Ref
from diagnose.base.progress import working
from diagnose.base.steps import Step, StepRunner, step
from diagnose.imaging.limits import Unreadable
from diagnose.learning.encoders.weights import Pretrained
from diagnose.learning.settings import LearnerSettings
from diagnose.learning.stepping import resolve_precision
from diagnose.problems.segmentation.items import MaskItems
from diagnose.problems.segmentation.network.fitting import train_segmenter
from diagnose.problems.segmentation.network.segmenter import MaskPredictor, Segmenter, doubt_of

train_masks = Step("train-masks", train_segmenter, "Learning to outline")


def fit_masks(run: StepRunner, settings: LearnerSettings, labeled: MaskItems, pool: MaskItems, *, seed: int) -> Ref:
    """Returns the `Segmenter` that is trained on these masks, and on the pool if its objective uses that."""
    settings = settings.changed(precision=resolve_precision(settings.precision, run.device))
    pretrained = None
    if settings.pretrained and not labeled.is_volumes:
        pretrained = Pretrained.find(settings.encoder_name, settings.size(0), run.weights_dir)
    used = None if settings.objective == "supervised" else pool
    classes = len(labeled.store.classes)
    return run(train_masks, settings, labeled, used, classes, pretrained=pretrained, seed=seed, device=run.device)


@step("Outlining candidates")
def weigh_doubts(segmenter: Segmenter, items: MaskItems, device: torch.device) -> np.ndarray:
    """Returns the network's doubt on each item, or NaN for one that it cannot take."""
    predictor = MaskPredictor.of(segmenter, device)
    doubts = np.full(len(items), np.nan)
    for row in range(len(items)):
        working(f"Outlining candidate {row + 1:,} of {len(items):,}")
        with suppress(Unreadable):
            doubts[row] = doubt_of(predictor.probabilities(predictor.plan.prepare(*items.open(row))))
    return doubts
