"""A project's model, trained on all labels so far."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from diagnose.actions.updating import update_project
from diagnose.engine.round import Round
from diagnose.engine.runner import Runner
from diagnose.evaluation.assessment import assess_classes
from diagnose.learning.gate import Gate
from diagnose.learning.model import Model
from diagnose.learning.predictor import FORMAT_FOR_PICTURES, MODEL_FORMAT, Predictor
from diagnose.project import examples
from diagnose.project.folder import ProjectFolder
from diagnose.project.settings import THUMBNAIL_FOR_SCRATCH
from diagnose.project.state import State
from diagnose.project.status import class_warnings, remember_scores
from diagnose.storage.blobs import Ref


@dataclass(frozen=True)
class Trained:
    predictor: Predictor | None
    evaluation: dict[str, Any] | None
    labeled: int


def train_model(folder: ProjectFolder, run: Runner) -> Trained:
    """The model for taking home, without opening a batch."""
    with folder.locked():
        state = run.uncached(update_project, folder)
        model = ProjectModel(state, run, final=True)
        evaluation = model.evaluation()
        remember_scores(state, evaluation, model.steps.learner.name)
        return Trained(model.predictor(), evaluation, len(state.training))


class ProjectModel:
    """Fits the round's model when it is made. The `final` one is for taking home, not for picking."""

    def __init__(self, state: State, run: Runner, *, final: bool = False) -> None:
        settings = state.settings
        learner = settings.final_learner if final and settings.final_learner else settings.learner
        images = examples.thumbnails_of(state, learner.size(THUMBNAIL_FOR_SCRATCH))
        corpus = run.put(examples.corpus_of(state))
        self.state, self.run = state, run
        self.answers = examples.answers_of(state, state.training)
        self.has_id_label = bool(self.answers.on_target.any())
        self.warnings = class_warnings(settings.classes, (each.label for each in state.training.values()))
        self.steps = Round(run, images, corpus, task=examples.task_of(state), learner=learner, seed=settings.seed)
        self.fitted = self.steps.fit(self.steps.build_dataset(run.put(self.answers)))

    @cached_property
    def outputs(self) -> Ref:
        return self.steps.embed(self.fitted.model)

    @cached_property
    def gated(self) -> Ref:
        return self.steps.gate(self.fitted.dataset, self.outputs)

    @cached_property
    def p_id(self) -> np.ndarray:
        """Of the pool, in the order of its ids."""
        return self.run.get(self.gated.part("p_id"), np.ndarray)

    def predictor(self) -> Predictor | None:
        if not self.has_id_label:
            return None
        settings = self.state.settings
        model = self.run.get(self.fitted.model, Model)
        gate = self.run.get(self.gated.part("gate"), Gate)
        version = MODEL_FORMAT if settings.unit == "series" else FORMAT_FOR_PICTURES
        return Predictor(
            model, gate, settings.classes, warnings=self.warnings, version=version, **settings.reading._asdict()
        )

    def evaluation(self) -> dict[str, Any] | None:
        """On the test set if it has labels, or else cross-validated by patient."""
        state, on_target = self.state, self.answers.on_target
        if state.test and self.has_id_label:
            test = examples.answers_of(state, state.test)
            logits = self.steps.logits(self.fitted.model, test.ids)
            return self._assess(logits, test.targets, examples.patients_of(state, state.test), "test")
        targets = self.answers.targets[on_target]
        if len(np.unique(targets)) < 2 or self.held_out_logits is None:
            return None
        patients = examples.patients_of(state, state.training)[on_target]
        return self._assess(self.held_out_logits[on_target], targets, patients, "cross-validation")

    @cached_property
    def held_out_logits(self) -> np.ndarray | None:
        patients = examples.patients_of(self.state, self.state.training)
        return self.steps.cross_validate(self.fitted, self.answers, patients) if patients.any() else None

    def _assess(self, logits: np.ndarray, targets: np.ndarray, patients: np.ndarray, source: str) -> dict[str, Any]:
        probabilities = self.steps.task.probabilities(logits)
        return assess_classes(
            probabilities, targets, patients=patients, classes=self.state.settings.classes, source=source
        )
