"""Compares a plan with dearer ones, by cross-validation over patients."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field

import numpy as np
import torch

from diagnose.base.errors import UserError
from diagnose.base.progress import announce, warn
from diagnose.engine.round import Pipeline
from diagnose.evaluation.patients import paired_difference, patient_folds
from diagnose.learning.plan import Budget, Change, Plan, TriedChange, dearer
from diagnose.learning.pooled_probe import z_scores

_FOLDS = 5
_LEAST_GAIN = 0.02  # in the correlation, for which a dearer plan is worth its time


@dataclass
class PlanTrials:
    """All plans are tried on the same labels and folds."""

    pipeline_of: Callable[[Plan], Pipeline]  # whose answers are those labels
    patients: np.ndarray  # of the labels
    budget: Budget
    side: int  # of the images as they are stored
    slices: int = 1
    trials: list[TriedChange] = field(default_factory=list)

    def best(self, plan: Plan, changes: Sequence[Change]) -> Plan:
        """Takes step after step in each respect, for as long as each is surely better. Returns where that ends."""
        for change in changes:
            while rival := dearer(plan, change, self.budget, side=self.side, slices=self.slices):
                gain, has_won = self._compare(rival, plan)
                self.trials.append(TriedChange(change=change, to=asdict(rival)[change], gain=gain, won=has_won))
                if not has_won:
                    break
                plan = rival
        return plan

    def _compare(self, rival: Plan, plan: Plan) -> tuple[float | None, bool]:
        """Returns the rival's gain, if it can be tried, and whether that is sure and worth having."""
        if len(np.unique(self.patients)) < _FOLDS:
            return None, False
        announce(f"Trying a dearer plan on {len(self.patients):,} labels: {rival}.")
        standing = self._marks(plan)
        try:
            gains = self._marks(rival) - standing
        except (UserError, torch.OutOfMemoryError) as error:  # such as weights that cannot be had
            warn(f"The plan could not try {rival}. {error}")
            return None, False
        estimate = paired_difference(gains / len(gains), self.patients)
        assert estimate is not None
        gain, least, _ = estimate
        return round(gain, 3), gain >= _LEAST_GAIN and least > 0

    def _marks(self, plan: Plan) -> np.ndarray:
        """Returns each image's part in the correlation of held-out predictions with the answers.

        That serves every kind of answer, needs no calibration, and is less noisy than counting hits.
        """
        pipeline = self.pipeline_of(plan)
        head, answers = pipeline.head, pipeline.answers
        folds = patient_folds(head.strata(answers.targets), self.patients, _FOLDS)
        predictions = head.predict(pipeline.cross_validate(folds, answers.ids, folds, {}))
        return (z_scores(predictions) * z_scores(head.as_numbers(answers.targets))).mean(1)
