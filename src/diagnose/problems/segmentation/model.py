"""The model of masks: a U-Net, beside which the round's head only tells junk."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from diagnose.base.blobs import Ref
from diagnose.base.progress import warn, working
from diagnose.evaluation.mask_scores import case_dice
from diagnose.evaluation.patients import patient_folds
from diagnose.imaging.limits import Unreadable
from diagnose.problems.parts.answer_store import PackedAnswer
from diagnose.problems.parts.model import Modelling
from diagnose.problems.parts.networks import ProblemNetwork
from diagnose.problems.segmentation.network.items import MOST_OF_POOL, affordable, items_of, reading_items
from diagnose.problems.segmentation.network.segmenter import Segmenter
from diagnose.problems.segmentation.network.steps import WORST, MaskScores, fit_masks, score_masks, weigh_doubts
from diagnose.problems.segmentation.scores import HeldOutMasks
from diagnose.problems.segmentation.store import pack_mask

_FOLDS = 3


class MaskModelling(Modelling):
    cross_validates_slowly = True
    learner_name = "segmentation"
    can_guess = True  # a pick gets its P(ID), and its draft stands for the guess

    @cached_property
    def keys(self) -> list[str]:
        """The training items that have a mask."""
        return [key for key, label in self.project.training.items() if label.mask]

    @cached_property
    def segmenter(self) -> Ref:
        """The network of all masks, which is trained when it is first needed."""
        return self._train(self.keys, self.fitted.likely)

    def networks(self) -> dict[str, ProblemNetwork]:
        return {"masks": self.fitted.run.get(self.segmenter, Segmenter)}

    def taught_classes(self) -> set[str]:
        """Returns the classes that some mask holds, and that some mask has judged wholly."""
        classes, training = self.project.settings.classes, self.project.training
        never_judged = set(classes).intersection(*(training[key].unjudged(classes) for key in self.keys))
        return super().taught_classes() - never_judged if self.keys else super().taught_classes()

    def doubts(self, budget: int) -> np.ndarray:
        """Returns the network's doubt on a sample of the likely-ID images, and NaN for the rest of the pool."""
        run, likely = self.fitted.run, self.fitted.likely
        sample = affordable(items_of(self.project, likely[: max(MOST_OF_POOL, 3 * budget)]), 3 * budget)
        with reading_items():
            doubts = run.get(run(weigh_doubts, self.segmenter, sample, run.device), np.ndarray)
        doubt_of = dict(zip(likely, doubts.tolist(), strict=False))
        return np.array([doubt_of.get(key, np.nan) for key in self.project.pool])

    def drafts(self, keys: Sequence[str]) -> dict[str, PackedAnswer]:
        """Returns the network's mask for each item that it can take."""
        project, run = self.project, self.fitted.run
        predictor = run.get(self.segmenter, Segmenter).predictor(run.device)
        items, drafts = items_of(project, keys), {}
        with reading_items():
            for row, key in enumerate(keys):
                working(f"Drafting mask {row + 1:,} of {len(keys):,}")
                try:
                    image = items.open(row)
                    drafts[key] = pack_mask(predictor.predict_mask(image), image.grid, project.settings.classes)
                except Unreadable as error:
                    warn(f"{project.items[key].path} has no draft: {error}.")
        return drafts

    def tested(self) -> HeldOutMasks | None:
        return self._held_out_masks("test", [(list(self.project.test), self.segmenter)])

    def cross_validated(self) -> HeldOutMasks | None:
        """Each fold's network gets half the steps, or this would take three times the training."""
        run, settings = self.fitted.run, self.project.settings
        keys, patients = np.array(self.keys), self.fitted.patients_of(self.keys)
        if len(np.unique(patients)) < 2:
            return None
        folds = patient_folds(np.zeros(len(patients), int), patients, _FOLDS)
        parts = []
        for fold in np.unique(folds):
            run.stage = f"fold {fold + 1}"
            tested, others = keys[folds == fold].tolist(), keys[folds != fold].tolist()
            pool = [] if settings.masks.objective == "supervised" else self.fitted.likely_without(tested)
            parts.append((tested, self._train(others, pool, share=0.5)))
        run.stage = ""
        return self._held_out_masks("cross-validation", parts)

    def held_out_labels(self, keys: Iterable[str]) -> dict[str, str]:
        """Returns none, since the head knows nothing of the classes."""
        return {}

    def _train(self, keys: list[str], likely: list[str], share: float = 1.0) -> Ref:
        settings, labeled = self.project.settings.masks, items_of(self.project, keys)
        pool = affordable(items_of(self.project, likely[:MOST_OF_POOL]))
        with reading_items():
            return fit_masks(self.fitted.run, settings, labeled, pool, seed=self.fitted.seed, share=share)

    def _held_out_masks(self, source: str, parts: list[tuple[list[str], Ref]]) -> HeldOutMasks | None:
        """Each of the `parts` is some items, with the network that never saw them."""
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
