"""A project's model, trained on all labels so far."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Self

import numpy as np

from diagnose.base.blobs import Ref
from diagnose.data.dataset import KnownLabels
from diagnose.engine.round import Fitted, Pipeline
from diagnose.engine.runner import Runner
from diagnose.imaging.ids import id_array, id_list
from diagnose.learning.gate.gate import Gate
from diagnose.learning.model import Model
from diagnose.problems.parts.model import ProblemModel
from diagnose.problems.stored_model import StoredModel
from diagnose.project import examples
from diagnose.project.settings import THUMBNAIL_FOR_SCRATCH
from diagnose.project.state import State


class ProjectModel:
    """The encoder, the head and the gate, which every problem has. All that differs between them is `problem`'s."""

    def __init__(self, state: State, pipeline: Pipeline, answers: KnownLabels, fitted: Fitted) -> None:
        self.state, self.pipeline, self.fitted = state, pipeline, fitted
        self.run, self.head, self.learner, self.seed = pipeline.run, pipeline.head, pipeline.learner, pipeline.seed
        self.answers = answers  # of `state.training`
        self.has_id_label = bool(answers.on_target.any())

    @classmethod
    def fit(cls, state: State, run: Runner, *, final: bool = False) -> Self:
        """Builds the dataset and trains, and returns the model. The `final` one is for taking home, not for picking."""
        settings = state.settings
        learner = settings.final_learner if final and settings.final_learner else settings.learner
        images = examples.thumbnails_of(state, learner.size(THUMBNAIL_FOR_SCRATCH))
        corpus = run.put(examples.corpus_of(state))
        answers = examples.answers_of(state, state.training)
        head = examples.head_of(state)
        pipeline = Pipeline.prepare(run, images, corpus, head=head, learner=learner, seed=settings.seed)
        dataset = pipeline.build_dataset(run.put(answers))
        return cls(state, pipeline, answers, pipeline.train(dataset))

    @cached_property
    def problem(self) -> ProblemModel:
        """The model as its problem uses it. Until there is an ID label, no problem has anything to add."""
        problem = self.state.settings.problem
        kind = problem.model if self.has_id_label else ProblemModel
        return kind(self.state, self, problem.output)

    @property
    def warnings(self) -> list[str]:
        """What whoever uses the model's answers must know."""
        return self.state.settings.scoring.label_warnings(self.problem.taught_classes())

    @cached_property
    def outputs(self) -> Ref:
        """The corpus's features and logits."""
        return self.pipeline.embed_gradients(self.fitted.model)

    @cached_property
    def gated(self) -> Ref:
        """The gate, and what it makes of the pool."""
        return self.pipeline.fit_gate(self.fitted.dataset, self.outputs)

    @cached_property
    def p_id(self) -> np.ndarray:
        """Each pool image's probability of being ID, in the order of the ids."""
        return self.run.get(self.gated.part("p_id"), np.ndarray)

    @cached_property
    def likely(self) -> list[str]:
        """The pool's likely-ID items."""
        return id_list(self.run.get(self.gated.part("likely"), np.ndarray))

    def stored(self, *, with_networks: bool = True) -> StoredModel | None:
        """Returns the model to take home, or None while there is no ID label."""
        if not self.has_id_label:
            return None
        model = self.run.get(self.fitted.model, Model)
        return StoredModel(
            problem=self.state.settings.problem,
            classifier=model.with_last_layer(self.head.hedged(model.last_layer, self.answers.targets)),
            gate=self.run.get(self.gated.part("gate"), Gate),
            reading=self.state.settings.reading,
            output=self.problem.output,
            networks=self.problem.networks() if with_networks else {},
            warnings=self.warnings,
        )

    def features(self, keys: Sequence[str] | None = None) -> Ref | None:
        """Returns the pretrained `Features` of the sorted `keys`, or of the corpus. A network from scratch has none."""
        return self.pipeline.features if keys is None else self.pipeline.features_of(id_array(keys))

    def logits(self, keys: Sequence[str]) -> np.ndarray:
        """Returns the model's logits for the sorted `keys`, in the corpus or not."""
        return self.pipeline.logits(self.fitted.model, id_array(keys))

    def patients_of(self, keys: Iterable[str]) -> np.ndarray:
        """Returns a number for each item, which it shares with the others of its patient."""
        return examples.patients_of(self.state, keys)

    # Models that have seen nothing of some patients.

    @cached_property
    def held_out_logits(self) -> np.ndarray | None:
        """The cross-validated logits of the training items. With labels of only one patient, there are none."""
        return self._cross_validated(list(self.state.training))

    def unbiased_logits(self, keys: Iterable[str]) -> dict[str, np.ndarray]:
        """Returns each item's logits by a model that saw no label of its patient, where such a model can be had."""
        present = sorted(self.state.items.keys() & set(keys)) if self.has_id_label else []
        unseen = [key for key in present if key in self.state.split.barred]
        seen = [key for key in present if key not in self.state.split.barred]
        logits = dict(zip(unseen, self.logits(unseen), strict=True)) if unseen else {}
        cross_validated = self._cross_validated(seen) if seen else None
        if cross_validated is not None:
            logits.update(zip(seen, cross_validated, strict=True))
        return logits

    def likely_without(self, tested: Sequence[str]) -> list[str]:
        """Returns the likely-ID pool of a model that is to be scored on these items."""
        return id_list(self.run.get(self.pipeline.likely(self._dataset_without(tested)), np.ndarray))

    def folds_of(self, keys: Iterable[str]) -> np.ndarray:
        """Returns each item's fold. Any fold serves for a patient without a label."""
        return np.array([self._fold_of_patient.get(self.state.patients.of(key), 0) for key in keys], int)

    def fold_of(self, key: str) -> int | None:
        """Returns the fold of a training item, and None for any other."""
        return int(self.folds_of([key])[0]) if key in self.state.training else None

    def without_fold(self, fold: int | None) -> Model:
        """Returns the model that has not seen this fold, or for None the model of all labels."""
        model = self.fitted.model
        if fold is not None:
            folds = self.folds_of(self.state.training)
            model = self.pipeline.train_without(fold, self.answers, folds, self._fold_pools.get(fold))
        return self.run.get(model, Model)

    def _cross_validated(self, keys: list[str]) -> np.ndarray | None:
        if len(self._fold_of_patient) < 2:
            return None
        folds = self.folds_of(self.state.training)
        return self.pipeline.cross_validate(self._fold_pools, self.answers, folds, id_array(keys), self.folds_of(keys))

    @cached_property
    def _fold_pools(self) -> dict[int, Ref]:
        """The unlabelled images of each fold's model, chosen as if that fold were the test set."""
        if not self.learner.uses_pool:
            return {}
        keys, folds = np.array(list(self.state.training)), self.folds_of(self.state.training)
        return {
            fold: self.pipeline.unlabeled(self._dataset_without(keys[folds == fold].tolist()))
            for fold in np.unique(folds).tolist()
        }

    def _dataset_without(self, tested: Sequence[str]) -> Ref:
        """It lacks all items of these items' patients, with their copies, and whatever many patients share."""
        patients = self.state.patients
        names = set(map(patients.of, tested))
        barred = [key for key in self.state.corpus if patients.of(key) in names or key in patients.shared]
        return self.pipeline.dataset_without(self.answers, id_array(barred))

    @cached_property
    def _fold_of_patient(self) -> dict[str, int]:
        training = self.state.training
        folds = self.pipeline.folds(self.answers, self.patients_of(training))
        return dict(zip(map(self.state.patients.of, training), folds.tolist(), strict=True))
