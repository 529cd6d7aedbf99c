"""How a round's model answers a problem: its guesses, doubts and drafts, and its answers on held-out items."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol

import numpy as np

from diagnose.base.blobs import Ref
from diagnose.base.steps import StepRunner
from diagnose.data.dataset import KnownLabels
from diagnose.data.labels import OOD
from diagnose.evaluation.sensitivity import CaseScores
from diagnose.imaging.ids import id_list
from diagnose.learning.calibration.fitting import Calibration
from diagnose.learning.head import Head
from diagnose.learning.settings import LearnerSettings
from diagnose.problems.parts.annotations import Annotation
from diagnose.problems.parts.answer_store import PackedAnswer
from diagnose.problems.parts.draft_contest import DraftContest, SuggestedView
from diagnose.problems.parts.networks import ProblemNetwork
from diagnose.problems.parts.outputs import Guess, OutputFormat
from diagnose.problems.parts.scheme import ProblemSettings
from diagnose.problems.parts.scores import HeldOut, ScoredItems


class TrainingView(SuggestedView, Protocol):
    """A project with its split. The keys of each set are sorted."""

    @property
    def settings(self) -> ProblemSettings: ...
    @property
    def corpus(self) -> Sequence[str]: ...
    @property
    def test(self) -> Mapping[str, Annotation]: ...
    @property
    def pool(self) -> Sequence[str]: ...


class ModelView(Protocol):
    """What a problem may know of a `ProjectModel`, which says what each member returns."""

    head: Head
    learner: LearnerSettings
    seed: int
    answers: KnownLabels

    @property
    def run(self) -> StepRunner: ...
    @property
    def pool(self) -> list[str]: ...
    @property
    def likely(self) -> list[str]: ...
    @property
    def likely_at_random(self) -> tuple[list[str], int]: ...
    @property
    def held_out_logits(self) -> np.ndarray | None: ...
    @property
    def held_out_p_id(self) -> np.ndarray | None: ...
    @property
    def held_out_pool_logits(self) -> np.ndarray | None: ...
    @property
    def spares_folds(self) -> bool: ...
    @property
    def picked(self) -> set[str]: ...

    def p_id_of(self, keys: Sequence[str]) -> np.ndarray: ...
    def logits(self, keys: Sequence[str]) -> np.ndarray: ...
    def unbiased_logits(self, keys: Iterable[str]) -> dict[str, np.ndarray]: ...
    def likely_without(self, tested: Sequence[str]) -> list[str]: ...
    def features(self, keys: Sequence[str] | None = None) -> Ref | None: ...
    def patients_of(self, keys: Iterable[str]) -> np.ndarray: ...
    def folds_of(self, keys: Iterable[str]) -> np.ndarray: ...


class Modelling:
    """What a problem makes of the encoder, head and gate. The default suits any answer that the head gives by itself.

    A problem that needs a further network trains it when it is first asked for, as a step on `fitted.run`. A problem's
    own class is used only once the project has an ID label.
    """

    cross_validates_slowly = False  # if so, only a report waits for that
    gate_leeway = 0.0  # how much farther off an image may lie before it is refused, in spreads of the ID images

    def __init__(self, project: TrainingView, fitted: ModelView, output: type[OutputFormat]) -> None:
        self.project, self.fitted = project, fitted
        self.plain_output = output.of(project.settings)  # which has learnt nothing from the labels

    # The model to take home.

    @property
    def learner_name(self) -> str:
        """The name under which the model's scores are remembered."""
        return self.fitted.learner.name

    @property
    def calibration(self) -> Calibration | None:
        """What makes the head's logits those of probabilities that hold, where it gives any."""
        return None

    @property
    def output(self) -> OutputFormat:
        """What turns the predictions into a label."""
        return self.plain_output

    @property
    def case_scores(self) -> dict[str, CaseScores]:
        """What it takes to choose each class's threshold for a wanted sensitivity."""
        return {}

    def predict(self, logits: np.ndarray) -> np.ndarray:
        """Returns the predictions that the stored model makes of these logits."""
        return self.fitted.head.predict(self.calibration.apply(logits) if self.calibration else logits)

    def networks(self) -> dict[str, ProblemNetwork]:
        """Returns the trained networks that the model needs besides its head, by name."""
        return {}

    def taught_classes(self) -> set[str]:
        """Returns the classes that the model can have learnt."""
        return {name for label in self.project.training.values() for name in label.classes}

    # The next batch.

    def doubts(self, budget: int) -> np.ndarray | None:
        """Returns how unsure the model is of each of `fitted.pool`, or None to leave that to the head."""
        return None

    @property
    def can_guess(self) -> bool:
        """Whether picks are worth a guess, which takes two different answers to learn from."""
        return len({label.label for label in self.project.training.values()} - {OOD}) > 1

    def guesses(self, logits: np.ndarray) -> list[Guess]:
        """Returns the label that the model gives each image if that is ID, and how sure it is."""
        return [self.output.guess(predictions) for predictions in self.predict(logits).tolist()]

    def rough_labels(self, pool_logits: np.ndarray) -> list[str]:
        """Returns the labels that the pool's own learner gives, for more images than the model could look at."""
        return [self._pool_output.guess(row).label for row in self.fitted.head.predict(pool_logits).tolist()]

    @property
    def _pool_output(self) -> OutputFormat:
        return self.plain_output

    def drafts(self, keys: Sequence[str]) -> dict[str, PackedAnswer]:
        """Returns the answer files that readers of these items may start from: by default, suggested ones."""
        return DraftContest(self.project).drafts(keys, {}) if self.project.answer_files.option else {}

    # Answers on items of whose patients the model has seen no label.

    def scored(self, *, thorough: bool = False) -> ScoredItems | None:
        """Returns the answers on the test set, or else cross-validated ones if those are quick or it is `thorough`."""
        if not self.fitted.answers.on_target.any():
            return None
        tested = self.tested() if self.project.test else None
        if tested is None and (thorough or not self.cross_validates_slowly):
            return self.cross_validated()
        return tested

    def tested(self) -> ScoredItems | None:
        """Returns the answers on the test set, which must have labels."""
        test = self.project.test
        targets = self.fitted.head.targets(list(test.values()), self.project.settings.classes)
        return self.held_out("test", list(test), targets, self.fitted.logits(list(test)))

    def cross_validated(self) -> ScoredItems | None:
        """Returns the answers on the ID training labels, by folds of patients. Labels that are all alike give none."""
        on_target = self.fitted.answers.on_target
        answers = self.fitted.answers.where(on_target)
        if len(np.unique(answers.targets, axis=0)) < 2 or self.fitted.held_out_logits is None:
            return None
        logits = self.fitted.held_out_logits[on_target]
        return self.held_out("cross-validation", id_list(answers.ids), answers.targets, logits)

    def held_out_labels(self, keys: Iterable[str]) -> dict[str, str]:
        """Returns the label or `ood` that the model would give each item, had it seen no label of its patient."""
        logits_of = self.fitted.unbiased_logits(keys)
        if not logits_of:
            return {}
        logits = np.stack(list(logits_of.values()))
        answers = zip(logits_of, self.guesses(logits), self.fitted.head.is_ood(logits), strict=True)
        return {key: OOD if is_ood else guess.label for key, guess, is_ood in answers}

    def learning_curve(self, scored: ScoredItems) -> np.ndarray | None:
        """Returns how models of parts of the labels fare on the scored items, if the problem forecasts its score."""
        return None

    def held_out(self, source: str, keys: list[str], targets: np.ndarray, logits: np.ndarray) -> HeldOut:
        """Returns the answers that follow from these logits."""
        return HeldOut(source, keys, self.fitted.patients_of(keys), targets, self.predict(logits), self.output)
