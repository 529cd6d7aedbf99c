"""The model of masks: a U-Net, beside which the round's head only tells junk."""

from collections.abc import Sequence

import numpy as np

from diagnose.base.blobs import Ref
from diagnose.base.progress import warn, working
from diagnose.evaluation.mask_scores import case_dice
from diagnose.imaging.limits import Unreadable
from diagnose.problems.parts.answer_store import PackedAnswer
from diagnose.problems.parts.drafting import DraftingModelling, HeldOutPart
from diagnose.problems.parts.drawn_trial import Suggested
from diagnose.problems.parts.networks import ProblemNetwork
from diagnose.problems.parts.reading import reading_items
from diagnose.problems.segmentation.network.items import MOST_OF_POOL, affordable, items_of
from diagnose.problems.segmentation.network.segmenter import Segmenter
from diagnose.problems.segmentation.network.steps import WORST, MaskScores, fit_masks, score_masks, weigh_doubts
from diagnose.problems.segmentation.review.doubt import draft_with_doubts
from diagnose.problems.segmentation.scores import HeldOutMasks


class MaskModelling(DraftingModelling):
    learner_name = "segmentation"

    def networks(self) -> dict[str, ProblemNetwork]:
        return {"masks": self.fitted.run.get(self.trained, Segmenter)}

    def sample_doubts(self, likely: list[str], budget: int) -> np.ndarray:
        run = self.fitted.run
        sample = affordable(items_of(self.project, likely[: max(MOST_OF_POOL, 3 * budget)]), 3 * budget)
        with reading_items():
            return run.get(run(weigh_doubts, self.trained, sample, run.device), np.ndarray)

    def own_drafts(self, keys: Sequence[str]) -> dict[str, PackedAnswer]:
        """Returns the network's mask for each item that it can take."""
        project, run = self.project, self.fitted.run
        predictor = run.get(self.trained, Segmenter).predictor(run.device)
        items, drafts = items_of(project, keys), {}
        with reading_items():
            for row, key in enumerate(keys):
                working(f"Drafting mask {row + 1:,} of {len(keys):,}")
                try:
                    drafts[key] = draft_with_doubts(predictor, items.open(row), project.settings.classes)
                except Unreadable as error:
                    warn(f"{project.items[key].path} has no draft: {error}.")
        return drafts

    def fit(self, keys: list[str], suggested: Suggested, tested: Sequence[str], share: float) -> Ref:
        settings, labeled = self.project.settings.masks, items_of(self.project, keys)
        likely = []
        if settings.objective != "supervised":
            likely = self.fitted.likely_without(tested) if tested else self.fitted.likely
        pool = affordable(items_of(self.project, likely[:MOST_OF_POOL]))
        run, of_source = self.fitted.run, items_of(self.project, list(suggested), suggested)
        of_source = of_source.only(np.arange(len(affordable(of_source))))
        with reading_items():
            return fit_masks(run, settings, labeled, pool, of_source or None, seed=self.fitted.seed, share=share)

    def closeness(self, scored: HeldOutMasks) -> list[float]:
        return case_dice(scored.figures).tolist()

    def answers_on(self, source: str, parts: list[HeldOutPart]) -> HeldOutMasks | None:
        run = self.fitted.run
        keys: list[str] = []
        tables, slices, unit = [], {}, "mm"
        for part, segmenter in parts:
            with reading_items():
                scores = run.get(run(score_masks, segmenter, items_of(self.project, part), run.device), MaskScores)
            keys += [part[row] for row in scores.rows]
            tables.append(scores.figures)
            for index, row in enumerate(scores.worst):
                slices[part[row]] = scores.images[index], scores.truth[index], scores.predicted[index]
            if not scores.is_in_millimetres:
                unit = "pixels"
        if not keys:
            return None
        figures = np.concatenate(tables)
        worst = {keys[row]: slices[keys[row]] for row in np.argsort(case_dice(figures), kind="stable")[:WORST]}
        return HeldOutMasks(source, keys, self.fitted.patients_of(keys), figures, unit, worst)
