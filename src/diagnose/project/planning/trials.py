"""Lets the labels revise a project's plan, by cross-validation over patients. The test set stays closed."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property

import numpy as np

from diagnose.base.devices import gpu_gigabytes
from diagnose.base.errors import UserError
from diagnose.base.progress import announce, warn, working
from diagnose.data.dataset import Corpus
from diagnose.engine.round import Pipeline
from diagnose.engine.runner import Runner
from diagnose.evaluation.patients import paired_difference, patient_folds
from diagnose.learning.plan import Budget, Change, Plan, dearer, open_changes
from diagnose.learning.pooled_probe import z_scores
from diagnose.project.examples import answers_of, head_of, patients_of
from diagnose.project.pixels import images_at, read_view
from diagnose.project.planning.decisions import current_plan, latest_decision, plan_basis, teaching_keys
from diagnose.project.state import State
from diagnose.project.storage.git import is_on_branch
from diagnose.project.storage.records import PLANS, PlanRecord, TrialRecord

_FOLDS = 5
_LEAST_GAIN = 0.02  # in the correlation, for which a dearer plan is worth its time
_MEASURED = 9  # images, whose median size stands for all


def planned_pipeline(state: State, run: Runner, plan: Plan, keys: Sequence[str]) -> Pipeline:
    """Returns the pipeline that trains this plan's model on the sorted `keys`. It sees nothing of the pool."""
    answers = answers_of(state, {key: state.training[key] for key in keys})
    images, corpus = images_at(state, plan.input_size), Corpus(answers.ids, patients=patients_of(state, keys))
    learner, seed = plan.learner(state.settings.learner), state.settings.seed
    return Pipeline.prepare(
        run, images, corpus, answers, head=head_of(state), learner=learner, seed=seed, pooling=plan.pooling
    )


def revise_plan(state: State, run: Runner, *, opens_round: bool) -> None:
    """Tries dearer plans if the labels have reached a new milestone, and journals the outcome. A plan never goes back.

    A GPU counts only for whoever opens a round, so that what `predict` answers does not depend on who asks. For the
    same reason, a plan that a GPU has decided is revised only with one.
    """
    plan, keys, decision = current_plan(state), teaching_keys(state), latest_decision(state)
    changes, slices = open_changes(state.settings.learner, state.settings.plan), state.settings.reading.slices or 1
    budget = Budget(gpu_gigabytes(run.device) if opens_round else 0)
    milestone = budget.milestone(len(keys), slices)
    decided = (decision["gpu_gigabytes"] > 0, decision["milestone"]) if decision else (False, 0)
    if plan is None or not (changes and milestone) or (budget.gpu_gigabytes > 0, milestone) <= decided:
        return
    trials = _Trials(state, run, keys[: budget.most_pictures // slices], budget, plan)  # ids are in a random order
    for change in changes:
        trials.climb(change)
    chosen = trials.plan
    record = PlanRecord(
        id="",
        basis=plan_basis(state),
        milestone=milestone,
        labels=len(trials.keys),
        gpu_gigabytes=budget.gpu_gigabytes,
        encoder=chosen.encoder,
        input_size=chosen.input_size,
        finetune=chosen.finetune,
        trials=trials.records,
    )
    with state.folder.locked():
        state.folder.append(PLANS, [record])
        if is_on_branch(state.folder.root):
            state.folder.commit("Revise the plan")
    if chosen != plan:
        announce(f"The labels favour a new plan for the model: {chosen}.")


class _Trials:
    """Compares the standing plan with dearer ones, all on the same labels and folds."""

    def __init__(self, state: State, run: Runner, keys: list[str], budget: Budget, plan: Plan) -> None:
        self.state, self.run, self.keys, self.budget, self.plan = state, run, keys, budget, plan
        self.patients = patients_of(state, keys)
        self.records: list[TrialRecord] = []

    def climb(self, change: Change) -> None:
        """Takes step after step in this respect, for as long as each is surely better."""
        slices = self.state.settings.reading.slices or 1
        while rival := dearer(self.plan, change, self.budget, side=self._side, slices=slices):
            gain, has_won = self._compare(rival)
            self.records.append(TrialRecord(change=change, to=asdict(rival)[change], gain=gain, won=has_won))
            if not has_won:
                return
            self.plan = rival

    def _compare(self, rival: Plan) -> tuple[float | None, bool]:
        """Returns the rival's gain, if it can be tried here, and whether that is sure and worth having."""
        if len(np.unique(self.patients)) < _FOLDS:
            return None, False
        standing = self._marks(self.plan)
        try:
            gains = self._marks(rival) - standing
        except UserError as error:  # its weights cannot be had, or the encoder takes no other size
            warn(f"The plan stays as it is, since {rival} cannot be tried. {error}")
            return None, False
        gain, least, _ = paired_difference(gains / len(gains), self.patients) or ()
        return round(gain, 3), gain >= _LEAST_GAIN and least > 0

    def _marks(self, plan: Plan) -> np.ndarray:
        """Returns each image's part in the correlation of held-out predictions with the answers.

        That serves every kind of answer, needs no calibration, and is less noisy than counting hits.
        """
        working(f"Trying {plan}")
        pipeline = planned_pipeline(self.state, self.run, plan, self.keys)
        head, answers = pipeline.head, pipeline.answers
        folds = patient_folds(head.strata(answers.targets), self.patients, _FOLDS)
        predictions = head.predict(pipeline.cross_validate(folds, answers.ids, folds, {}))
        return (z_scores(predictions) * z_scores(head.as_numbers(answers.targets))).mean(1)

    @cached_property
    def _side(self) -> int:
        views = (read_view(self.state.source(key), self.state.settings.reading) for key in self.keys[:_MEASURED])
        return int(np.median([max(view.shape[:2]) for view in views]))
