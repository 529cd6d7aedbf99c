"""The model of boxes: a light head on a pretrained encoder."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np

from diagnose.base.blobs import Ref
from diagnose.problems.detection.held_out import HeldOutBoxes, beside_label
from diagnose.problems.detection.joining import class_agreements
from diagnose.problems.detection.network.detector import Detector
from diagnose.problems.detection.network.items import items_of
from diagnose.problems.detection.network.plan import BoxPlan
from diagnose.problems.detection.network.steps import fit_boxes, found_boxes
from diagnose.problems.detection.outputs import BOXES
from diagnose.problems.detection.picks import doubts_for_work
from diagnose.problems.detection.store import image_size, pack_boxes
from diagnose.problems.parts.answer_store import PackedAnswer
from diagnose.problems.parts.drafting import DraftingModelling, HeldOutPart
from diagnose.problems.parts.drawn_trial import Suggested
from diagnose.problems.parts.junk_head import JunkHead
from diagnose.problems.parts.networks import ProblemNetwork

_MOST_WINDOWS = 150  # that are searched for the sake of the picks


class BoxJunkHead(JunkHead):
    subject = "boxes"


class BoxModelling(DraftingModelling):
    learner_name = "detection"
    gate_leeway = 2.0  # a refused image loses all its boxes, and what is to be found may be just what makes it unusual

    @property
    def detector(self) -> Detector:
        return self.fitted.run.get(self.trained, Detector)

    def networks(self) -> dict[str, ProblemNetwork]:
        return {BOXES: self.detector}

    def fit(self, keys: list[str], suggested: Suggested, tested: Sequence[str], share: float) -> Ref:
        labeled, of_source = items_of(self.project, keys), items_of(self.project, list(suggested), suggested)
        run, settings = self.fitted.run, self.project.settings.boxes
        return fit_boxes(run, settings, labeled, of_source or None, seed=self.fitted.seed, share=share)

    def closeness(self, scored: HeldOutBoxes) -> list[float]:
        agreements = (class_agreements(image.truth, image.predicted.where(image.is_shown)) for image in scored.images)
        return [fmean(by_class.values() or [1]) for by_class in agreements]

    def sample_doubts(self, likely: list[str], budget: int) -> np.ndarray:
        plan = self.detector.plan
        sample = items_of(self.project, likely[: max(_MOST_WINDOWS // plan.usual_windows, 2 * budget)])
        return doubts_for_work(found_boxes(self.fitted.run, self.trained, sample), plan)

    def own_drafts(self, keys: Sequence[str]) -> dict[str, PackedAnswer]:
        """Returns each item's sure boxes."""
        project, plan = self.project, self.detector.plan
        found = found_boxes(self.fitted.run, self.trained, items_of(project, keys))
        return {
            key: pack_boxes(plan.sure(boxes), image_size(project, key), project.settings.classes)
            for key, boxes in zip(keys, found, strict=True)
        }

    def answers_on(self, source: str, parts: list[HeldOutPart]) -> HeldOutBoxes | None:
        project, run = self.project, self.fitted.run
        keys, images = [key for part, _ in parts for key in part], []
        for part, detector in parts:
            thresholds = run.get(detector.part("plan"), BoxPlan).thresholds
            found = found_boxes(run, detector, items_of(project, part))
            images += [beside_label(project, *answer, thresholds) for answer in zip(part, found, strict=True)]
        return HeldOutBoxes.of(project, source, keys, self.fitted.patients_of(keys), images)
