"""A project's model, trained on all labels so far."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from diagnose.base.blobs import Ref
from diagnose.data.labels import OOD
from diagnose.engine.round import Pipeline
from diagnose.engine.runner import Runner
from diagnose.evaluation.forecast import Forecast
from diagnose.imaging.ids import id_array, id_list
from diagnose.learning.gate.gate import Gate
from diagnose.learning.model import Model
from diagnose.learning.predictor import Predictor, oldest_format
from diagnose.problems.classification.learning_curve import Folded, learning_curve
from diagnose.problems.multilabel.head import FindingsHead
from diagnose.problems.scores import AnyScored, Scored, ScoredFindings
from diagnose.problems.segmentation.model import MaskModel, barred_by
from diagnose.problems.segmentation.network.segmenter import Segmenter
from diagnose.project import examples
from diagnose.project.exploring.explorer import Explorer
from diagnose.project.folder import ProjectFolder
from diagnose.project.settings import THUMBNAIL_FOR_SCRATCH
from diagnose.project.state import State
from diagnose.project.updating import update_project
from diagnose.reports.explanation import Explanation
from diagnose.reports.project.agreement import panels_of
from diagnose.reports.project.counts import remember_estimate
from diagnose.reports.project.status import class_warnings, remember_scores
from diagnose.reports.wording import has_overall_score


@dataclass(frozen=True)
class TrainedModel:
    predictor: Predictor | None
    evaluation: dict[str, Any] | None
    labeled: int
    scored: AnyScored | None
    forecast: Forecast | None
    guesses: dict[str, str]  # for the items that have several reads
    explain_mistake: Callable[[str, int], Explanation] | None = None  # of a scored item, and the class in question
    cross_validate: "Callable[[], TrainedModel] | None" = (
        None  # where scores take long, and so are left until asked for
    )


def train_model(folder: ProjectFolder, run: Runner) -> TrainedModel:
    """The model for taking home, without opening a batch."""
    with folder.locked():
        model = ProjectModel(run.uncached(update_project, folder), run, final=True)
        trained = _assessed(model, model.scored)
        picking = ProjectModel(model.state, run) if model.state.settings.final_learner else model
        if picking.has_id_label:  # as the audit counts them
            remember_estimate(model.state, picking.p_id)
    if not (outlines := model.outlines) or trained.scored:
        return trained

    def cross_validate() -> TrainedModel:
        with folder.locked():
            return _assessed(model, outlines.cross_validated())

    return replace(trained, cross_validate=cross_validate)


def _assessed(model: "ProjectModel", scored: AnyScored | None) -> TrainedModel:
    state = model.state
    evaluation = scored.evaluation(state.settings) if scored else None
    forecast = model.forecast() if has_overall_score(evaluation) else None
    if evaluation and forecast:
        evaluation["gain_from_doubling"] = forecast.gain(2)
    if evaluation or not model.outlines:  # or a prediction would wipe out what the last report found
        remember_scores(state, evaluation, state.settings.learner_name if model.outlines else model.steps.learner.name)
    guesses = {} if model.outlines else model.guesses(panels_of(state))

    def explain(key: str, target: int) -> Explanation:
        return model.explorer.explain_mistake(key, target)

    return TrainedModel(model.predictor(), evaluation, len(state.training), scored, forecast, guesses, explain)


def _taught_classes(state: State) -> set[str]:
    """Those that some label names. A network of masks also needs one that has judged the class wholly."""
    labels, classes = state.training.values(), state.settings.classes
    named = {name for each in labels for name in each.classes}
    silences = [set(each.unjudged(classes)) for each in labels if each.mask]
    return named - set.intersection(*silences) if silences else named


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
        self.warnings = class_warnings(settings, _taught_classes(state))
        self.steps = Pipeline.prepare(
            run, images, corpus, head=examples.task_of(state), learner=learner, seed=settings.seed
        )
        self.fitted = self.steps.train(self.steps.build_dataset(run.put(self.answers)))

    @cached_property
    def outputs(self) -> Ref:
        return self.steps.embed_gradients(self.fitted.model)

    @cached_property
    def gated(self) -> Ref:
        return self.steps.fit_gate(self.fitted.dataset, self.outputs)

    @cached_property
    def p_id(self) -> np.ndarray:
        """Of the pool, in the order of its ids."""
        return self.run.get(self.gated.part("p_id"), np.ndarray)

    @cached_property
    def outlines(self) -> MaskModel | None:
        """In a segmentation project that has a mask to train on."""
        if self.state.settings.task != "segmentation" or not self.has_id_label:
            return None
        return MaskModel(self.state, self.steps, self.gated.part("likely"))

    @cached_property
    def thresholds(self) -> list[float] | None:
        """Of the findings. They are set on held-out training labels, and never on the test set."""
        if not isinstance(task := self.steps.head, FindingsHead):
            return None
        logits = self.held_out_logits
        return [0.5] * task.classes if logits is None else task.thresholds(logits, self.answers.targets)

    def predictor(self, *, with_masks: bool = True) -> Predictor | None:
        if not self.has_id_label:
            return None
        settings = self.state.settings
        model = self.run.get(self.fitted.model, Model)
        taught = _taught_classes(self.state)
        if len(taught) == 1 and not settings.has_sets:
            model = model.undecided(settings.classes.index(min(taught)))
        gate = self.run.get(self.gated.part("gate"), Gate)
        return Predictor(
            model,
            gate,
            settings.classes,
            warnings=self.warnings,
            version=oldest_format(model, gate, settings.reading.slices, has_masks=self.outlines is not None),
            no_finding=settings.no_finding if settings.has_sets else None,
            thresholds=self.thresholds,
            segmenter=self.run.get(self.outlines.segmenter, Segmenter) if self.outlines and with_masks else None,
            **settings.reading._asdict(),
        )

    def evaluation(self) -> dict[str, Any] | None:
        return self.scored.evaluation(self.state.settings) if self.scored else None

    @cached_property
    def scored(self) -> AnyScored | None:
        """On the test set if it has labels, or else cross-validated by patient. Masks take too long for the latter."""
        state, on_target = self.state, self.answers.on_target
        if self.outlines:
            return self.outlines.tested
        if state.test and self.has_id_label:
            source, answers = "test", examples.answers_of(state, state.test)
            logits = self.steps.logits(self.fitted.model, answers.ids)
        elif self.has_choice and self.held_out_logits is not None:
            source, answers = "cross-validation", self.answers.where(on_target)
            logits = self.held_out_logits[on_target]
        else:
            return None
        keys, probabilities = id_list(answers.ids), self.steps.head.probabilities(logits)
        patients = examples.patients_of(state, keys)
        if self.thresholds:
            return ScoredFindings(source, keys, probabilities, answers.targets[:, :-1], patients, self.thresholds)
        return Scored(source, keys, probabilities, answers.targets, patients)

    @property
    def has_choice(self) -> bool:
        """Whether the on-target labels differ at all."""
        return len(np.unique(self.answers.targets[self.answers.on_target], axis=0)) > 1

    @cached_property
    def held_out_logits(self) -> np.ndarray | None:
        return self._held_out(list(self.state.training))

    def guesses(self, keys: Iterable[str]) -> dict[str, str]:
        """The label that the model would give each of these items, had it seen no label of their patients."""
        state = self.state
        present = sorted(state.items.keys() & set(keys)) if self.has_id_label else []
        unseen = [key for key in present if key in state.split.barred]
        seen = [key for key in present if key not in state.split.barred]
        found = []
        if unseen:
            found.append((unseen, self.steps.logits(self.fitted.model, id_array(unseen))))
        if seen and (logits := self._held_out(seen)) is not None:
            found.append((seen, logits))
        return {key: label for part, logits in found for key, label in zip(part, self.labels_for(logits), strict=True)}

    def labels_for(self, logits: np.ndarray) -> list[str]:
        """With OOD among them."""
        guesses = examples.guesses_of(self.state, logits, self.thresholds)
        return [
            OOD if is_ood else label for (label, _), is_ood in zip(guesses, self.steps.head.is_ood(logits), strict=True)
        ]

    def fold_of(self, key: str) -> int | None:
        return int(self._folds_of([key])[0]) if key in self.state.training else None

    def without_fold(self, fold: int | None) -> Model:
        stored = self.fitted.model
        if fold is not None:
            folds = self._folds_of(self.state.training)
            stored = self.steps.train_without(fold, self.answers, folds, self._fold_pools.get(fold))
        return self.run.get(stored, Model)

    @cached_property
    def explorer(self) -> Explorer:
        return Explorer(self)

    def forecast(self) -> Forecast | None:
        """Of the balanced accuracy, which only classification goes by."""
        if self.state.settings.task != "classification" or not isinstance(scored := self.scored, Scored):
            return None
        keys = list(self.state.training)
        patients = examples.patients_of(self.state, keys)
        labeled = Folded(self.answers.ids, self.answers.targets, patients, self._folds_of(keys))
        folds = np.full(len(scored.keys), -1) if scored.source == "test" else self._folds_of(scored.keys)
        held_out = Folded(id_array(scored.keys), scored.targets, scored.patients, folds)
        steps, run = self.steps, self.run
        if steps.features is None:
            return None
        sets = {"labeled": run.put(labeled), "scored": run.put(held_out)}
        features = {"features": steps.features, "scored_features": steps.features_of(held_out.ids)}
        curve = run(learning_curve, steps.head, steps.learner.probe_c, **sets, **features, seed=steps.seed)
        return Forecast.fit(len(keys), scored.hits, run.get(curve, np.ndarray), scored.targets, scored.patients)

    def _held_out(self, keys: list[str]) -> np.ndarray | None:
        """`keys` are sorted. With labels of only one patient, nothing can be held out."""
        if len(self._fold_of_patient) < 2:
            return None
        folds = self._folds_of(self.state.training)
        return self.steps.cross_validate(self._fold_pools, self.answers, folds, id_array(keys), self._folds_of(keys))

    @cached_property
    def _fold_pools(self) -> dict[int, Ref]:
        """The unlabelled images of each fold's model, chosen as if that fold were the test set."""
        if not self.steps.learner.uses_pool:
            return {}
        keys, folds = np.array(list(self.state.training)), self._folds_of(self.state.training)
        pools = {}
        for fold in np.unique(folds).tolist():
            barred = id_array(barred_by(self.state, keys[folds == fold].tolist()))
            pools[fold] = self.steps.unlabeled(self.steps.dataset_without(self.answers, barred))
        return pools

    def _folds_of(self, keys: Iterable[str]) -> np.ndarray:
        """Any fold serves for a patient without a label."""
        return np.array([self._fold_of_patient.get(self.state.patients.of(key), 0) for key in keys], int)

    @cached_property
    def _fold_of_patient(self) -> dict[str, int]:
        state = self.state
        folds = self.steps.folds(self.answers, examples.patients_of(state, state.training))
        return dict(zip(map(state.patients.of, state.training), folds.tolist(), strict=True))
