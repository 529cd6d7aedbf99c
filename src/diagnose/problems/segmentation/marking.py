"""Marks a model that outlines."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from diagnose.evaluation.mask_scores import case_dice
from diagnose.evaluation.patients import patient_shares
from diagnose.imaging.contact_sheets import with_mask
from diagnose.problems.parts.drawn_marking import DrawnMarking
from diagnose.problems.parts.marking import Candidate, Marks
from diagnose.problems.parts.reading import reading_items
from diagnose.problems.parts.scores import ScoredItems
from diagnose.problems.parts.suggestions import Suggestion
from diagnose.problems.segmentation.network.items import items_of
from diagnose.problems.segmentation.network.segmenter import Segmenter
from diagnose.problems.segmentation.network.steps import (
    MaskScores,
    most_different_slice,
    score_masks,
    score_suggested_masks,
)
from diagnose.problems.segmentation.outputs import MASKS
from diagnose.problems.segmentation.scores import HeldOutMasks

_LEAST_DICE = 0.05


class MaskMarking(DrawnMarking):
    change_means = f"Mended: its Dice has risen by over {_LEAST_DICE}. Broken: it has fallen so much."
    overlay_legend = (
        "From the left: the reader's mask, the earlier model's and today's. Of a volume, this is the slice on which "
        "the two models differ most."
    )

    def mark(self, model: Candidate) -> Marks:
        run, items = self.fitted.run, items_of(self.project, self.keys)
        with reading_items():
            scored = run(score_masks, run.put(model.networks[MASKS]), items, run.device, self._values(model))
        dice = case_dice(run.get(scored, MaskScores).figures)
        return Marks([f"Dice {value:.2f}" for value in dice], 1 - dice, self._parts(dice))

    def beside(self, scored: ScoredItems, suggestions: Sequence[Suggestion]) -> tuple[ScoredItems, ScoredItems]:
        """Neither is scored on a class of which the source says nothing."""
        assert isinstance(scored, HeldOutMasks)
        answers = {suggestion.id: suggestion.answer for suggestion in suggestions}
        labeled, suggested = items_of(self.project, self.keys), items_of(self.project, self.keys, answers)
        with reading_items():
            figures = self.fitted.run.get(self.fitted.run(score_suggested_masks, labeled, suggested), np.ndarray)
        of_model = scored.figures.copy()
        for row in range(len(suggested)):
            of_model[row, [value - 1 for value in suggested.unjudged(row)]] = np.nan
        return replace(scored, figures=of_model), replace(scored, figures=figures, worst={})

    def parts(self, scored: ScoredItems) -> np.ndarray:
        assert isinstance(scored, HeldOutMasks)
        return self._parts(case_dice(scored.figures))

    def _parts(self, dice: np.ndarray) -> np.ndarray:
        shares = patient_shares(self.patients)
        return dice * shares / shares.sum()

    def least_change(self, before: Marks) -> float:
        return _LEAST_DICE

    def overlays(self, key: str, before: Candidate, today: Candidate) -> list[np.ndarray]:
        items, masks = items_of(self.project, [key]), []
        with reading_items():
            image = items.open(0)
            for model in (before, today):
                network = model.networks[MASKS]
                assert isinstance(network, Segmenter)
                mask = network.predictor(self.fitted.run.device).predict_mask(image)
                masks.append(np.array(self._values(model), np.uint8)[mask])
            picture, *shown = most_different_slice(image.series, [items.mask(0, image.grid), *masks])
        return [with_mask(picture, mask) for mask in shown]

    def _values(self, model: Candidate) -> list[int]:
        """Today's value for each one in the model's masks. A class that is none any more becomes background."""
        return [0, *(self.classes.index(name) + 1 if name in self.classes else 0 for name in model.meanings)]
