"""Finds out whether a source's masks or boxes help the network, on labels that neither network in the trial has seen.

It costs at most two trainings of half the steps. Its labels are the earliest, so later rounds find it in the cache.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import islice
from statistics import fmean, stdev

import numpy as np

from diagnose.data.labels import is_turned_away
from diagnose.evaluation.patients import patient_folds
from diagnose.problems.parts.annotations import Annotation
from diagnose.problems.parts.draft_contest import DraftContest, lead
from diagnose.problems.parts.model import ModelView, TrainingView

Suggested = Mapping[str, Annotation]  # a source's answers that have a file, by item
# Trains on the labels of some items and on suggestions, and returns its closeness to the labels of some others.
TrainAndScore = Callable[[list[str], Suggested, list[str]], dict[str, float]]

MOST_SUGGESTED = 100  # that a network is trained on
_ENOUGH_LIKELY = 30  # of those, from which none is needed that the gate has not accepted
_ALL_UP_TO = 8  # labels. Beyond that, the trial is held again whenever they have doubled
_FOLDS = 3
_LEAST_SPREAD = 0.03  # of the gains, which one or two held-out labels cannot show


class DrawnTrial:
    def __init__(self, project: TrainingView, fitted: ModelView, train_and_score: TrainAndScore) -> None:
        self.project, self.fitted, self._train_and_score = project, fitted, train_and_score
        self.contest = DraftContest(project)

    @cached_property
    def source(self) -> str | None:
        """The best source that has drawn on images without a label, unless it is plainly wrong."""
        related = (source for source in self.contest.sources if not self.contest.is_unrelated(source))
        return next((source for source in related if self._suggested(source, self.project.pool, most=1)), None)

    @cached_property
    def helps(self) -> bool:
        """Whether that source is to be trained on. With the labels of one patient, it has to be nearly right."""
        if self.source is None:
            return False
        if not self._held_out:
            return self.contest.is_nearly_right(self.source)
        return self._is_ahead_of_network or self._wins_trial

    def suggested(self, tested: Sequence[str] = ()) -> Suggested:
        """Returns the suggestions that a network is to train on, which is to be scored on these items."""
        if self.source is None or not self.helps:
            return {}
        likely = self.fitted.likely_without(tested) if tested else self.fitted.likely
        pool = self._of_other_patients(self.project.pool, tested)
        chosen = self._suggested(self.source, sorted(set(likely).intersection(pool)))
        if len(chosen) < _ENOUGH_LIKELY:  # a gate that knows few labels accepts little
            others = (key for key in pool if key not in chosen)
            chosen |= self._suggested(self.source, others, most=MOST_SUGGESTED - len(chosen))
        return chosen

    def held_out_closeness(self) -> dict[str, float]:
        """Returns how close a network like the project's comes to the labels that were held out."""
        if not self._held_out:
            return {}
        return self._with_suggestions if self.helps and not self._is_ahead_of_network else self._without_suggestions

    @cached_property
    def _is_ahead_of_network(self) -> bool:
        """Whether the source itself is nearly right, and better than labels alone teach. That spares a training."""
        assert self.source is not None
        if not self.contest.is_nearly_right(self.source):
            return False
        ahead_by = lead(self.contest.showings_of(self.source), self.contest.as_the_models(self._without_suggestions))
        return ahead_by is not None and ahead_by > 0

    @property
    def _wins_trial(self) -> bool:
        """Whether the mean gain is larger than its standard error."""
        before, after = self._without_suggestions, self._with_suggestions
        gains = [after[key] - before[key] for key in before]
        if not gains:
            return False
        spread = max(_LEAST_SPREAD, stdev(gains) if len(gains) > 1 else 0)
        return fmean(gains) > spread / math.sqrt(len(gains))

    @cached_property
    def _without_suggestions(self) -> dict[str, float]:
        return self._train_and_score(self._taught, {}, self._held_out)

    @cached_property
    def _with_suggestions(self) -> dict[str, float]:
        """Neither the gate nor later labels choose these suggestions, or every round would hold the trial again."""
        assert self.source is not None
        taught = set(self._taught)
        others = (key for key in self._of_other_patients(self.project.corpus, self._held_out) if key not in taught)
        suggested = self._suggested(self.source, others)
        return self._train_and_score(self._taught, suggested, self._held_out)

    @cached_property
    def _earliest(self) -> list[str]:
        training = self.project.training
        keys = sorted((key for key in training if training[key].mask), key=lambda key: training[key].seq)
        count = len(keys) if len(keys) <= _ALL_UP_TO else 2 ** int(math.log2(len(keys)))
        return sorted(keys[:count])

    @cached_property
    def _held_out(self) -> list[str]:
        patients = self.fitted.patients_of(self._earliest)
        if len(np.unique(patients)) < 2:
            return []
        folds = patient_folds(np.zeros(len(patients), int), patients, _FOLDS)
        return np.array(self._earliest)[folds == 0].tolist()

    @property
    def _taught(self) -> list[str]:
        return sorted(set(self._earliest).difference(self._held_out))

    def _of_other_patients(self, keys: Sequence[str], tested: Sequence[str]) -> list[str]:
        if not tested:
            return list(keys)
        patients = self.fitted.patients_of([*tested, *keys])
        are_others = ~np.isin(patients[len(tested) :], patients[: len(tested)])
        return [key for key, is_other in zip(keys, are_others.tolist(), strict=True) if is_other]

    def _suggested(self, source: str, keys: Iterable[str], most: int = MOST_SUGGESTED) -> dict[str, Annotation]:
        """Returns the first that the source has drawn on and takes for usable. Ids are digests, so that is a sample."""
        suggestions = self.project.suggestions[source]
        p_ids = ((key, suggestions[key].p_id) for key in keys if key in suggestions)
        usable = (key for key, p_id in p_ids if p_id is None or not is_turned_away(p_id))
        return dict(islice(((key, answer) for key in usable if (answer := self.contest.suggested(source, key))), most))
