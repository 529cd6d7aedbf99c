"""The steps that a live project's flows share."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from diagnose.data.images import id_array
from diagnose.flows.round import Rounds
from diagnose.jobs import Machine
from diagnose.learning.assessment import assess, patient_folds
from diagnose.learning.gate import Gate
from diagnose.learning.model import Model, Outputs
from diagnose.learning.predictor import Predictor
from diagnose.project.planning import live_sets
from diagnose.project.state import State
from diagnose.project.store import Ref
from diagnose.tasks.embedding import embed
from diagnose.tasks.runner import Runner


class Live:
    """A project's model, trained on all labels so far. The `final` one is for taking home, not for picking."""

    def __init__(self, state: State, machine: Machine, final: bool = False) -> None:
        project, settings = state.project, state.settings
        self.state, self.sets = state, live_sets(state)
        self.weights_dir: Path | None = machine.weights_dir or project.folder("weights")
        self.run = run = Runner(machine.changed(weights_dir=self.weights_dir), project.cache)
        pixels = state.index.thumbnails()
        learner = settings.final_learner if final and settings.final_learner else settings.learner
        self.rounds = Rounds(run, pixels, run.put(self.sets.corpus), learner, len(settings.classes), settings.seed)
        self.fitted = self.rounds.fit(run.put(self.sets.answers))
        self.has_id_label = bool(self.sets.answers.on_target.any())

    @cached_property
    def outputs(self) -> Outputs:
        return self.run.get(self.rounds.outputs(self.fitted), Outputs)

    @cached_property
    def gated(self) -> Ref:
        return self.rounds.gate(self.fitted)

    @cached_property
    def p_id(self) -> np.ndarray:
        """Of the pool, in the order of its ids."""
        return self.run.get(self.gated.part("p_id"), np.ndarray)

    def predictor(self) -> Predictor:
        model, gate = self.run.get(self.fitted.model, Model), self.run.get(self.gated.part("gate"), Gate)
        return Predictor(model, gate, self.state.settings.classes, self.state.settings.ct_window)

    def evaluation(self) -> dict[str, Any] | None:
        """On the test set if it has labels, or else cross-validated by patient."""
        classes, test, answers = self.state.settings.classes, self.sets.test, self.sets.answers
        if len(test) and self.has_id_label:
            return assess(self._logits(self.fitted.model, test.ids), test.targets, classes, "test")
        if len(np.unique(answers.targets[answers.on_target])) < 2 or (logits := self.held_out_logits) is None:
            return None
        return assess(logits[answers.on_target], answers.targets[answers.on_target], classes, "cross-validation")

    @cached_property
    def held_out_logits(self) -> np.ndarray | None:
        """For each labelled image, from a model that saw no label of its patient."""
        answers, settings = self.sets.answers, self.state.settings
        if len(np.unique(self.sets.patients)) < 2:
            return None
        folds = patient_folds(answers.targets, self.sets.patients, 5 if self.rounds.learner.name == "probe" else 3)
        logits = np.zeros((len(folds), len(settings.classes) + 1), np.float32)
        for fold in np.unique(folds):
            self.run.stage = f"fold {fold + 1}"
            model = self.rounds.train(self.run.put(answers.where(folds != fold).examples()), self.fitted.unlabeled)
            logits[folds == fold] = self._logits(model, answers.ids)[folds == fold]
        self.run.stage = ""
        return logits

    def _logits(self, model: Ref, ids: np.ndarray) -> np.ndarray:
        stored = self.run.put(id_array(ids))
        return self.run.get(
            self.run(embed, model, stored, self.rounds.pixels, self.rounds.features_of(stored)), Outputs
        ).logits
