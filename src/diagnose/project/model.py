"""A project's model, trained on all labels so far, and its scores."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from diagnose.base.blobs import Ref
from diagnose.engine.round import Pipeline
from diagnose.engine.runner import Runner
from diagnose.evaluation.forecast import Forecast
from diagnose.evaluation.gate_scores import score_gate
from diagnose.evaluation.patients import patient_folds
from diagnose.imaging.ids import id_array, id_list, positions
from diagnose.learning.gate.gate import Gate
from diagnose.learning.model import Model, Outputs
from diagnose.learning.settings import LearnerSettings
from diagnose.problems.parts.model import Modelling
from diagnose.problems.parts.scores import Evaluation, ScoredItems
from diagnose.problems.stored_model import StoredModel
from diagnose.project.embeddings.places import copies_root
from diagnose.project.evidence import corner_warnings, supports_id_count
from diagnose.project.examples import answers_of, corpus_of, head_of, patients_of
from diagnose.project.folder import ProjectFolder
from diagnose.project.hunting.tally import hunt_warnings
from diagnose.project.pixels import thumbnails_of
from diagnose.project.planning.decisions import current_plan, teaching_keys
from diagnose.project.planning.revising import encode_labels_first, planned_pipeline, revise_plan
from diagnose.project.sampling.features import raise_count
from diagnose.project.sampling.sample import (
    ID_SHARE_OF_A_BATCH,
    MOST_GROWTHS,
    grown,
    seen_by_round,
    seen_steadily,
    seen_whole,
)
from diagnose.project.sampling.seen import Seen
from diagnose.project.settings import THUMBNAIL_FOR_SCRATCH
from diagnose.project.state import State
from diagnose.project.teaching.advising import advice_on
from diagnose.project.teaching.lessons import taught
from diagnose.project.teaching.trust import is_taught, trust_in_sources
from diagnose.project.updating import update_project


class ProjectModel:
    """The encoder, the head and the gate, which every problem has. All that differs between them is in `modelling`.

    The pool is seen through the learner of `pipeline`, which gives the gate and the picks. Answers come from the model
    of `answering`, which follows the project's plan.
    """

    opens_round = False  # only then may the plan count on a GPU

    # `assess` finds these.
    scored: ScoredItems | None = None
    evaluation: Evaluation | None = None
    forecast: Forecast | None = None

    def __init__(self, state: State, pipeline: Pipeline, seen: Seen, *, final: bool = False) -> None:
        self.state, self.pipeline, self.seen = state, pipeline, seen
        self.run, self.head, self.learner, self.seed = pipeline.run, pipeline.head, pipeline.learner, pipeline.seed
        self.answers = pipeline.answers  # of `state.training`
        self.has_id_label = bool(self.answers.on_target.any())
        self.is_final = final
        pipeline.advice = partial(advice_on, state, seen.pool)
        problem = state.settings.problem
        modelling = problem.model if self.has_id_label else Modelling  # until then, no problem has anything to add
        self.modelling = modelling(state, self, problem.output)

    @classmethod
    def seeing(cls, state: State, run: Runner, seen: Seen, *, final: bool = False) -> Self:
        """Returns the model before any of its steps has run. The `final` one is for taking home, not for picking."""
        learner, seed = _learner(state, final=final), state.settings.seed
        images = thumbnails_of(state, learner.size(THUMBNAIL_FOR_SCRATCH))
        corpus, answers, head = corpus_of(state, seen), answers_of(state, state.training), head_of(state)
        encode_labels_first(state, run)
        copies = copies_root(state.folder)
        pipeline = Pipeline.prepare(
            run, images, corpus, answers, head=head, learner=learner, seed=seed, embeddings=copies
        )
        raise_count(state, run, learner, len(seen.corpus))
        return cls(state, pipeline, seen, final=final)

    @classmethod
    def prepare(cls, state: State, run: Runner, *, also: Iterable[str] = (), budget: int | None = None) -> Self:
        """Returns the next round's model. Of a large pool it sees a sample, and `also` these items.

        The sample grows, a few times at most, while it has too few ID images to fill a batch.
        """
        if state.replayed:
            return cls.seeing(state, run, Seen.recorded(state, state.replayed))
        budget = budget or state.settings.budget
        model = cls.seeing(state, run, seen_by_round(state, run, budget, also))
        for _ in range(MOST_GROWTHS):
            if not model.lacks_id_images(budget):
                break
            model = cls.seeing(state, run, grown(state, run, model.seen))
        return model

    @classmethod
    def fit(
        cls, state: State, run: Runner, *, final: bool = False, also: Iterable[str] = (), whole: bool = False
    ) -> Self:
        """Returns a trained model for use between rounds. Only a `whole` one waits for all of a large pool."""
        seen = seen_whole(state, run) if whole else seen_steadily(state, run, _learner(state, final=final), also)
        model = cls.seeing(state, run, seen, final=final)
        model.pipeline.train()
        return model

    def lacks_id_images(self, budget: int) -> bool:
        """Returns whether it sees only a sample, and too few ID images in that for a batch of this size."""
        if self.seen.is_whole or not self.has_id_label:
            return False
        return len(self.run.get(self.pipeline.likely(), np.ndarray)) < ID_SHARE_OF_A_BATCH * budget

    @cached_property
    def answering(self) -> Pipeline:
        """The pipeline of the model to take home. Without a plan, that is the pool's own."""
        if not self.has_id_label:
            return self.pipeline
        revise_plan(self.state, self.run, opens_round=self.opens_round)
        plan = current_plan(self.state)
        if plan is None:
            return self.pipeline
        planned = planned_pipeline(self.state, self.run, plan, teaching_keys(self.state))
        return taught(self.state, planned, plan, lambda: self.likely)

    @property
    def spares_folds(self) -> bool:
        """Whether it goes uncalibrated, as a round would otherwise train a network for each fold for that alone."""
        return not self.is_final and self.answering.learner.name != "probe" and bool(self.state.test)

    @property
    def warnings(self) -> list[str]:
        """What whoever uses the model's answers must know."""
        of_classes = self.state.settings.scoring.label_warnings(self.modelling.taught_classes())
        return of_classes + corner_warnings(self.state) + hunt_warnings(self.state)

    @cached_property
    def outputs(self) -> Outputs:
        """The corpus's features and logits, by the pool's learner."""
        return self.run.get(self.pipeline.outputs(), Outputs)

    @property
    def pool_model(self) -> Model:
        """The model through which the pool is seen."""
        return self.run.get(self.pipeline.train(), Model)

    @property
    def gate(self) -> Gate:
        gate = self.run.get(self.pipeline.fit_gate().part("gate"), Gate)
        if not self.modelling.gate_leeway:
            return gate
        outputs = self.outputs
        junk = outputs.rows(self.answers.ids[~self.answers.on_target])
        return gate.widened(self.modelling.gate_leeway, outputs.features, junk, outputs.lengths)

    def p_id_in_corpus(self, keys: Sequence[str]) -> np.ndarray:
        """Returns the gate's P(ID) for items of the corpus, in any order. It looks at no image."""
        outputs = self.outputs
        return self.gate.p_id(outputs.features, outputs.rows(id_array(keys)), outputs.lengths)

    def p_id_of(self, keys: Sequence[str]) -> np.ndarray:
        """Returns the gate's P(ID) for the sorted `keys`, in the corpus or not."""
        if not len(keys):
            return np.zeros(0, np.float32)
        outputs = self.run.get(self.pipeline.outputs_of(id_array(keys)), Outputs)
        return self.gate.p_id(outputs.features, np.arange(len(keys)), outputs.lengths)

    @property
    def id_remaining(self) -> int | None:
        """The estimated number of the pool's ID images, or None while the labels support no count."""
        if not (self.has_id_label and supports_id_count(self.state)):
            return None
        return self.seen.id_remaining(
            self.state, self.run.get(self.pipeline.fit_gate().part("probabilities"), np.ndarray)
        )

    @property
    def pool(self) -> list[str]:
        """The part of the pool that it sees."""
        return self.seen.pool

    @cached_property
    def likely(self) -> list[str]:
        """The likely-ID items of the pool that it sees. The first are a random sample."""
        return id_list(self.run.get(self.pipeline.fit_gate().part("likely"), np.ndarray))

    @property
    def likely_at_random(self) -> tuple[list[str], int]:
        """Those of them that are in the random sample, and how many of the whole pool they stand for."""
        sample = [key for key in self.likely if key <= self.seen.up_to]
        return sample, round(len(sample) * self.seen.scale)

    @cached_property
    def picked(self) -> set[str]:
        return self.state.picked

    def features(self, keys: Sequence[str] | None = None) -> Ref | None:
        """Returns the pretrained `Features` of the sorted `keys`, or of the corpus. A network from scratch has none."""
        return self.pipeline.features if keys is None else self.pipeline.features_of(id_array(keys))

    def logits(self, keys: Sequence[str]) -> np.ndarray:
        """Returns the model's logits for the sorted `keys`, in the corpus or not."""
        return self.answering.logits(id_array(keys))

    def deciding_marks(self, keys: Sequence[str]) -> dict[str, list[str]]:
        """Returns the marks of the parts that moved the answer most, for the sorted `keys` that have several."""
        pipeline, marks = self.answering, {}
        if pipeline.all_parts:
            deciding = self.run.get(pipeline.outputs_of(id_array(keys)).part("deciding"), np.ndarray)
            for key, numbers in zip(keys, deciding.tolist(), strict=True):
                with pipeline.all_parts.cases.opened(key) as case:
                    if case.count > 1:
                        marks[key] = [case.mark(number) for number in numbers if number >= 0]
        return marks

    def patients_of(self, keys: Iterable[str]) -> np.ndarray:
        return patients_of(self.state, keys)

    # The model to take home, and its scores.

    @cached_property
    def stored(self) -> StoredModel | None:
        """The model as its file has it. There is none without an ID label."""
        return replace(self.without_networks(), networks=self.modelling.networks()) if self.has_id_label else None

    def without_networks(self) -> StoredModel:
        """Returns the stored model without its problem's further networks, which are then not trained."""
        return StoredModel(
            problem=self.state.settings.problem,
            classifier=self.without_fold(None),
            gate=self.gate,
            pool_model=None if self.answering is self.pipeline else self.pool_model,
            reading=self.state.settings.reading,
            output=self.modelling.output,
            calibration=self.modelling.calibration,
            case_scores=self.modelling.case_scores,
            warnings=self.warnings,
        )

    def assess(self, *, thorough: bool = False) -> None:
        """Scores the model on held-out items, and has the project remember that."""
        state, modelling, scoring = self.state, self.modelling, self.state.settings.scoring
        self.scored = modelling.scored(thorough=thorough)
        self.evaluation = self.evaluate(self.scored) if self.scored else None
        # A forecast goes by how labels alone teach, and so would promise too much beside suggestions.
        if self.scored and scoring.score(self.evaluation) and not is_taught(self.answering):
            learning_curve = partial(modelling.learning_curve, self.scored)
            self.forecast = scoring.forecast(self.scored, len(state.training), learning_curve)
        if self.evaluation and self.forecast:
            self.evaluation["gain_from_doubling"] = self.forecast.gain(2)
        if self.evaluation or not modelling.cross_validates_slowly:  # or `predict` would wipe out a report's scores
            state.remember_scores(self.evaluation, modelling.learner_name)

    def evaluate(self, scored: ScoredItems) -> Evaluation:
        """Returns the scores of these answers, with the gate's if there is a test set.

        The gate is not cross-validated: picks are made among the images that it accepts, and so would flatter it.
        """
        evaluation, tested = self.state.settings.scoring.evaluate(scored), self.state.test_with_junk
        if tested:
            is_usable = np.array([label.on_target for label in tested.values()])
            evaluation["gate"] = score_gate(self.p_id_of(list(tested)), is_usable, self.patients_of(tested))
        if trust := trust_in_sources(self.state, self.answering):
            evaluation["suggestions"] = trust
        return evaluation

    def with_all_scores(self) -> Self:
        """Returns the model with the scores that take long, and so were left until they are asked for."""
        if not self.scored and self.modelling.cross_validates_slowly:
            with self.state.folder.locked():
                self.assess(thorough=True)
        return self

    # Models that have seen nothing of some patients.

    @cached_property
    def held_out_logits(self) -> np.ndarray | None:
        """The cross-validated logits of the training items. With labels of only one patient, there are none.

        A planned model never looks at junk, whose rows are zero.
        """
        taught = self.answering.answers.ids
        logits = self._cross_validated(self.answering, id_list(taught))
        if logits is None:
            return None
        of_all = np.zeros((len(self.answers.ids), self.head.outputs), np.float32)
        of_all[positions(self.answers.ids, taught)] = logits
        return of_all

    @cached_property
    def held_out_pool_logits(self) -> np.ndarray | None:
        """Those of the pool's learner, which has learnt from the junk too."""
        return self._cross_validated(self.pipeline, list(self.state.training))

    @cached_property
    def held_out_p_id(self) -> np.ndarray | None:
        """Each training item's P(ID) by a gate that saw nothing of its patient. One patient's labels give none."""
        if len(self._fold_of_patient) < 2:
            return None
        return self.pipeline.cross_validate_gate(self.folds_of(self.state.training))

    def unbiased_logits(self, keys: Iterable[str]) -> dict[str, np.ndarray]:
        """Returns each item's logits by a model that saw no label of its patient, where such a model can be had."""
        present = sorted(self.state.items.keys() & set(keys) - self.state.unembedded) if self.has_id_label else []
        with self.state.folder.locked():  # a report asks after the training, and the thumbnails must stay meanwhile
            logits = self._unbiased(self.pipeline, present)
            usable = [key for key, row in logits.items() if not self.head.is_ood(row[None])]
            return logits | self._unbiased(self.answering, usable)  # a planned model calls nothing junk

    def likely_without(self, tested: Sequence[str]) -> list[str]:
        """Returns the likely-ID pool of a model that is to be scored on these items."""
        return id_list(self.run.get(self._pipeline_without(tested).likely(), np.ndarray))

    def folds_of(self, keys: Iterable[str]) -> np.ndarray:
        """Returns each item's fold. Any fold serves for a patient without a label."""
        return np.array([self._fold_of_patient.get(self.state.patients.of(key), 0) for key in keys], int)

    def without_fold(self, fold: int | None) -> Model:
        """Returns the model that has not seen this fold, or for None the model of all labels."""
        pipeline = self.answering
        if fold is None:
            return self.run.get(pipeline.train(), Model)
        held_out = self.folds_of(id_list(pipeline.answers.ids)) == fold
        return self.run.get(pipeline.train_without(held_out, self._fold_pools.get(fold)), Model)

    def _unbiased(self, pipeline: Pipeline, keys: list[str]) -> dict[str, np.ndarray]:
        unseen = [key for key in keys if key in self.state.split.barred]
        seen = [key for key in keys if key not in self.state.split.barred]
        logits = dict(zip(unseen, pipeline.logits(id_array(unseen)), strict=True)) if unseen else {}
        cross_validated = self._cross_validated(pipeline, seen) if seen else None
        if cross_validated is not None:
            logits.update(zip(seen, cross_validated, strict=True))
        return logits

    def _cross_validated(self, pipeline: Pipeline, keys: list[str]) -> np.ndarray | None:
        folds = self.folds_of(id_list(pipeline.answers.ids))
        if len(np.unique(folds)) < 2:
            return None
        return pipeline.cross_validate(folds, id_array(keys), self.folds_of(keys), self._fold_pools)

    @cached_property
    def _fold_pools(self) -> dict[int, Ref | None]:
        """The unlabelled images of each fold's model, chosen as if that fold were the test set."""
        if not self.learner.uses_pool:
            return {}
        keys, folds = np.array(list(self.state.training)), self.folds_of(self.state.training)
        tested = {fold: keys[folds == fold].tolist() for fold in np.unique(folds).tolist()}
        return {fold: self._pipeline_without(tested[fold]).unlabeled() for fold in tested}

    def _pipeline_without(self, tested: Sequence[str]) -> Pipeline:
        """It lacks all items of these items' patients, with their copies, and whatever many patients share."""
        patients = self.state.patients
        names = set(map(patients.of, tested))
        barred = [key for key in self.seen.corpus if patients.of(key) in names or key in patients.shared]
        return self.pipeline.without(id_array(barred))

    @cached_property
    def _fold_of_patient(self) -> dict[str, int]:
        """A learner that is slower than the probe gets fewer folds."""
        training, strata = self.state.training, self.head.strata(self.answers.targets)
        folds = patient_folds(strata, self.patients_of(training), 5 if self.learner.name == "probe" else 3)
        return dict(zip(map(self.state.patients.of, training), folds.tolist(), strict=True))


def _learner(state: State, *, final: bool) -> LearnerSettings:
    settings = state.settings
    return settings.final_learner if final and settings.final_learner else settings.learner


def train_model(folder: ProjectFolder, run: Runner) -> ProjectModel:
    """Takes in what is new, and returns the model to take home with its scores. It opens no batch."""
    with folder.locked():
        state = run.uncached(update_project, folder)
        model = ProjectModel.fit(state, run, final=True)
        model.assess()
        if model.stored:  # whose further networks are trained here, under the lock
            picking = ProjectModel.fit(state, run) if state.settings.final_learner else model
            if picking.seen.is_whole or state.remembered_estimate() is None:  # or an audit's would be lost
                state.remember_estimate(picking.id_remaining)  # as the audit counts them
    return model
