"""Marks a model that finds boxes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from diagnose.evaluation.box_scores import mean_ap50_parts
from diagnose.problems.detection.held_out import HeldOutBoxes, beside_label
from diagnose.problems.detection.network.detector import Detector
from diagnose.problems.detection.network.items import items_of
from diagnose.problems.detection.network.steps import found_boxes
from diagnose.problems.detection.outputs import BOXES
from diagnose.problems.detection.pictures import MarkedPicture, with_boxes
from diagnose.problems.detection.scored_boxes import ScoredImage, detections_by_class
from diagnose.problems.detection.store import BoxStore
from diagnose.problems.parts.drawn_marking import DrawnMarking
from diagnose.problems.parts.marking import Candidate, Marks
from diagnose.problems.parts.scores import ScoredItems
from diagnose.problems.parts.suggestions import Suggestion


class BoxMarking(DrawnMarking):
    change_means = "Mended: fewer of its boxes are missed or false than before. Broken: more are."
    overlay_legend = (
        "From the left: the reader's boxes, the earlier model's and today's. A false one has a white frame."
    )

    def mark(self, model: Candidate) -> Marks:
        images = self._scored(model, self.keys)
        parts = mean_ap50_parts(detections_by_class(images), self.patients)
        return Marks([image.summary for image in images], np.array([image.mistakes for image in images]), parts)

    def beside(self, scored: ScoredItems, suggestions: Sequence[Suggestion]) -> tuple[ScoredItems, ScoredItems]:
        """The source's doubtful boxes count by their confidence. Neither is scored on a class that it is silent on."""
        assert isinstance(scored, HeldOutBoxes)
        store, of_model, of_source = BoxStore.of(self.project), [], []
        for image, suggestion in zip(scored.images, suggestions, strict=True):
            is_judged = image.is_judged & ~np.isin(self.classes, list(suggestion.answer.unjudged(self.classes)))
            (boxes, _), are_sure = store.scored(suggestion.answer.mask)
            of_model.append(ScoredImage.of_shown(image.truth, image.predicted, is_judged, image.is_shown))
            of_source.append(ScoredImage.of_shown(image.truth, boxes, is_judged, are_sure))
        return replace(scored, images=np.array(of_model, object)), replace(scored, images=np.array(of_source, object))

    def parts(self, scored: ScoredItems) -> np.ndarray:
        assert isinstance(scored, HeldOutBoxes)
        return mean_ap50_parts(detections_by_class(list(scored.images)), self.patients)

    def overlays(self, key: str, before: Candidate, today: Candidate) -> list[np.ndarray]:
        picture = MarkedPicture(self.project, key)
        earlier, later = (self._scored(model, [key])[0] for model in (before, today))
        return [with_boxes(picture.pixels, later.truth, picture.size), *map(picture.of_model, (earlier, later))]

    def _scored(self, model: Candidate, keys: list[str]) -> list[ScoredImage]:
        """The model's boxes get today's classes. A merged class goes by the lowest threshold of its members."""
        run, detector = self.fitted.run, model.networks[BOXES]
        assert isinstance(detector, Detector)
        places = np.array([self.classes.index(name) if name in self.classes else -1 for name in model.meanings])
        own = np.array(detector.plan.thresholds)
        thresholds = [own[places == place].min(initial=1) for place in range(len(self.classes))]
        images = []
        for key, found in zip(keys, found_boxes(run, run.put(detector), items_of(self.project, keys)), strict=True):
            found = replace(found, classes=places[found.classes])
            images.append(beside_label(self.project, key, found.where(found.classes >= 0), thresholds))
        return images
