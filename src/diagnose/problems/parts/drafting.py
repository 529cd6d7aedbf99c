"""The model of a problem whose answers are drawn: a network of its own, beside which the round's head tells junk."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from diagnose.base.blobs import Ref
from diagnose.base.progress import announce
from diagnose.evaluation.patients import patient_folds
from diagnose.problems.parts.answer_store import PackedAnswer
from diagnose.problems.parts.drawn_trial import DrawnTrial, Suggested
from diagnose.problems.parts.model import Modelling
from diagnose.problems.parts.scores import ScoredItems

_FOLDS = 3
_FOLD_SHARE = 0.5  # of the steps, or cross-validation would take three times the training
_HELD_OUT_WEIGHT = 0.632  # against the score on the training labels, as in Efron's estimator

HeldOutPart = tuple[list[str], Ref]  # some items, with a network that never saw their patients


class DraftingModelling(Modelling, ABC):
    cross_validates_slowly = True
    can_guess = True  # a pick gets its P(ID), and its draft stands for the guess

    @abstractmethod
    def fit(self, keys: list[str], suggested: Suggested, tested: Sequence[str], share: float) -> Ref:
        """Returns the network of these items' answers, after this share of its steps. It must not see `tested`."""

    @abstractmethod
    def own_drafts(self, keys: Sequence[str]) -> dict[str, PackedAnswer]:
        """Returns the network's answer on each item that it can take."""

    @abstractmethod
    def closeness(self, scored: Any) -> list[float]:
        """Returns how far each of the answers from `answers_on` agrees with its label, as the rules measure that."""

    @abstractmethod
    def sample_doubts(self, likely: list[str], budget: int) -> np.ndarray:
        """Returns the network's doubt on as many of the first of these items as it can look at in good time."""

    @abstractmethod
    def answers_on(self, source: str, parts: list[HeldOutPart]) -> ScoredItems | None:
        """Returns the networks' answers on their parts, unless none of those can be scored."""

    @cached_property
    def keys(self) -> list[str]:
        """The training items that have an answer file."""
        return [key for key, label in self.project.training.items() if label.mask]

    @cached_property
    def trained(self) -> Ref:
        """The network of all answers, which is trained when it is first needed."""
        suggested = self.trial.suggested()
        if suggested:
            announce(f"The network also learns from suggestions on {self.project.settings.counted(len(suggested))}.")
        elif self.project.suggestions:
            announce("The network learns from no suggestions, since the labels do not show that they help.")
        return self.fit(self.keys, suggested, (), 1.0)

    @cached_property
    def trial(self) -> DrawnTrial:
        return DrawnTrial(self.project, self.fitted, self._train_and_score)

    def drafts(self, keys: Sequence[str]) -> dict[str, PackedAnswer]:
        return self.trial.contest.drafts(keys, self.own_drafts(keys), self._expected_closeness)

    def _expected_closeness(self) -> dict[str, float]:
        """It lies between that of the trial's weaker network, and its own on the same labels, which it has seen."""
        held_out = self.trial.held_out_closeness()
        seen = self._closeness_on(list(held_out), self.trained)
        return {key: _HELD_OUT_WEIGHT * held_out[key] + (1 - _HELD_OUT_WEIGHT) * seen[key] for key in seen}

    def _closeness_on(self, keys: list[str], network: Ref) -> dict[str, float]:
        scored = self.answers_on("trial", [(keys, network)]) if keys else None
        return dict(zip(scored.keys, self.closeness(scored), strict=True)) if scored else {}

    def _train_and_score(self, keys: list[str], suggested: Suggested, tested: list[str]) -> dict[str, float]:
        run = self.fitted.run
        stage, run.stage = run.stage, "trial of the suggestions"
        closeness = self._closeness_on(tested, self.fit(keys, suggested, tested, _FOLD_SHARE))
        run.stage = stage
        return closeness

    def taught_classes(self) -> set[str]:
        """Returns the classes that some answer holds, and that some answer has judged wholly."""
        classes, training = self.project.settings.classes, self.project.training
        never_judged = set(classes).intersection(*(training[key].unjudged(classes) for key in self.keys))
        return super().taught_classes() - never_judged if self.keys else super().taught_classes()

    def doubts(self, budget: int) -> np.ndarray:
        """Returns the network's doubt on a sample of the likely-ID images, and NaN for the rest of the pool."""
        likely = self.fitted.likely  # ids are digests, so the first are a random sample
        doubt_of = dict(zip(likely, self.sample_doubts(likely, budget).tolist(), strict=False))
        return np.array([doubt_of.get(key, np.nan) for key in self.fitted.pool])

    def tested(self) -> ScoredItems | None:
        return self.answers_on("test", [(list(self.project.test), self.trained)])

    def cross_validated(self) -> ScoredItems | None:
        run, keys, patients = self.fitted.run, np.array(self.keys), self.fitted.patients_of(self.keys)
        if len(np.unique(patients)) < 2:
            return None
        folds = patient_folds(np.zeros(len(patients), int), patients, _FOLDS)
        parts = []
        for fold in np.unique(folds):
            run.stage = f"fold {fold + 1}"
            tested, others = keys[folds == fold].tolist(), keys[folds != fold].tolist()
            parts.append((tested, self.fit(others, self.trial.suggested(tested), tested, _FOLD_SHARE)))
        run.stage = ""
        return self.answers_on("cross-validation", parts)

    def held_out_labels(self, keys: Iterable[str]) -> dict[str, str]:
        """Returns none, since the head knows nothing of the classes."""
        return {}
