"""Chooses between the model's draft and those that sources suggest, by which has come closest to the readers' answers.

Only training labels have a say. Each is set against drafts that were made before it was given.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from itertools import islice
from statistics import fmean
from typing import NamedTuple, Protocol

from diagnose.problems.parts.annotations import Annotation
from diagnose.problems.parts.answer_files import AnswerFiles
from diagnose.problems.parts.answer_store import PackedAnswer
from diagnose.problems.parts.drawn_answers import DISPUTED_BELOW, DrawnAnswers
from diagnose.problems.parts.project_view import Draft, ProjectView
from diagnose.problems.parts.suggestions import Suggestions

FLATTERY = 0.05  # how much closer an answer is taken to lie to the draft that it began as
_LATEST_FOR_A_SOURCE, _LATEST_FOR_THE_MODEL = 30, 10  # labels. The model improves, so its older drafts say little
_FEWEST_COMPARED = 3  # labels, below which a held-out network stands in for the model's drafts
_UNRELATED = 0.3  # a source that comes no closer to what readers have drawn is not worth a trial
_NEARLY_RIGHT = 0.9
_FEW_LABELS = 10


class SuggestedView(ProjectView, Protocol):
    """A project with its sources of suggestions."""

    @property
    def training(self) -> Mapping[str, Annotation]: ...
    @property
    def suggestions(self) -> Suggestions: ...
    @property
    def answer_files(self) -> AnswerFiles: ...


class Showing(NamedTuple):
    """How a contender did on one labelled item."""

    closeness: float  # to the label, from 0 to 1
    is_flattered: bool  # the label began as this contender's draft


Showings = Mapping[str, Showing]  # by item


def lead(one: Showings, other: Showings) -> float | None:
    """Returns how much closer `one` comes to the labels that both have met, or None if there are none.

    Where some labels began as the one's draft and some as the other's, the two kinds count alike, and the flattery
    cancels out. Until then, an allowance is taken off, so that a close rival gets its turn.
    """
    gaps: dict[int, list[float]] = {-1: [], 0: [], 1: []}  # by whom the label flatters
    for key in one.keys() & other.keys():
        gaps[one[key].is_flattered - other[key].is_flattered].append(one[key].closeness - other[key].closeness)
    if gaps[1] and gaps[-1]:
        balanced = (fmean(gaps[1]) + fmean(gaps[-1])) / 2
        corrected = [balanced] * (len(gaps[1]) + len(gaps[-1]))
    else:
        corrected = [gap - side * FLATTERY for side in (1, -1) for gap in gaps[side]]
    return fmean(corrected + gaps[0]) if corrected or gaps[0] else None


class DraftContest:
    def __init__(self, project: SuggestedView) -> None:
        assert isinstance(project.rules, DrawnAnswers)
        self.project, self.rules = project, project.rules
        self.showings_of = cache(self._showings_of)

    def drafts(
        self,
        keys: Sequence[str],
        of_model: Mapping[str, PackedAnswer],
        held_out: Callable[[], Mapping[str, float]] = dict,
    ) -> dict[str, PackedAnswer]:
        """Returns the better draft of each item that has any. `held_out` may train a network to learn its closeness."""
        drafts, beats_model = dict(of_model), cache(lambda source: self._beats_model(source, held_out))
        for key in keys:
            source = next((source for source in self.sources if self.suggested(source, key)), None)
            if source is not None and (key not in of_model or beats_model(source)):
                name = self.project.suggestions[source][key].answer.mask
                draft = self.project.answer_files.as_draft(name)
                drafts[key] = replace(draft, suggestion=name, of_model=of_model.get(key))
        return drafts

    @cached_property
    def sources(self) -> list[str]:
        """Their names, the best first. Where the labels cannot tell, that is the one that was given last."""
        ranked: list[str] = []
        for source in self.project.suggestions:
            beaten = (place for place, other in enumerate(ranked) if self._is_no_worse(source, other))
            ranked.insert(next(beaten, len(ranked)), source)
        return ranked

    def suggested(self, source: str, key: str) -> Annotation | None:
        """Returns what the source has drawn on the item, if its file is on this machine."""
        suggestion = self.project.suggestions[source].get(key)
        name = suggestion.answer.mask if suggestion else ""
        return suggestion.answer if suggestion and name and self.project.store.holds(name) else None

    def is_unrelated(self, source: str) -> bool:
        """Returns whether it misses nearly all that readers have drawn, of the classes that it speaks of."""
        drawn = (key for key in self.showings_of(source) if self.project.training[key].present)
        pairs = ((self.project.training[key], self.project.suggestions[source][key].answer) for key in drawn)
        found = [self.rules.closeness(label, answer.mask, answer.named) for label, answer in pairs]
        known = [closeness for closeness in found if closeness is not None]
        return bool(known) and fmean(known) < _UNRELATED

    def is_nearly_right(self, source: str) -> bool:
        """Returns whether it needs no further proof. Less says little: upside down, one lung covers 0.7 of another."""
        closeness = self._mean_closeness(source)
        return closeness is not None and closeness >= _NEARLY_RIGHT

    def as_the_models(self, closeness: Mapping[str, float]) -> Showings:
        """Returns the showings of any network of the project's. Its drafts are much like those of the others."""
        began = {key for key, draft in self._began_as.items() if not draft.suggestion}
        return {key: Showing(value, key in began) for key, value in closeness.items()}

    def _beats_model(self, source: str, held_out: Callable[[], Mapping[str, float]]) -> bool:
        own, of_model = self.showings_of(source), self._closeness_of_model
        if own and len(own.keys() & of_model.keys()) < _FEWEST_COMPARED and not self.is_unrelated(source):
            of_model = {**held_out(), **of_model}
        ahead_by = lead(own, self.as_the_models(of_model))
        if ahead_by is None:
            return len(self._latest) < _FEW_LABELS and self.is_nearly_right(source)
        return ahead_by > 0

    def _is_no_worse(self, source: str, other: str) -> bool:
        ahead_by = lead(self.showings_of(source), self.showings_of(other))
        if ahead_by is not None:
            return ahead_by >= 0
        one, another = (self._mean_closeness(each) for each in (source, other))
        return (DISPUTED_BELOW if one is None else one) >= (DISPUTED_BELOW if another is None else another)

    def _mean_closeness(self, source: str) -> float | None:
        showings = self.showings_of(source).values()
        return fmean(each.closeness - FLATTERY * each.is_flattered for each in showings) if showings else None

    def _showings_of(self, source: str) -> Showings:
        showings = {}
        answers = ((key, answer) for key in self._latest if (answer := self.suggested(source, key)))
        for key, answer in islice(answers, _LATEST_FOR_A_SOURCE):
            closeness = self.rules.closeness(self.project.training[key], answer.mask)
            if closeness is not None:
                is_flattered = key in self._began_as and self._began_as[key].suggestion == answer.mask
                showings[key] = Showing(closeness, is_flattered)
        return showings

    @cached_property
    def _closeness_of_model(self) -> dict[str, float]:
        """That of its latest drafts, whether or not readers were shown them."""
        drafted = {draft.id: name for draft in self.project.all_drafts if (name := draft.by_the_model)}
        keys = islice((key for key in self._latest if key in drafted), _LATEST_FOR_THE_MODEL)
        found = {key: self.rules.closeness(self.project.training[key], drafted[key]) for key in keys}
        return {key: closeness for key, closeness in found.items() if closeness is not None}

    @cached_property
    def _began_as(self) -> dict[str, Draft]:
        drafts, training = {draft.id: draft for draft in self.project.all_drafts}, self.project.training
        return {key: drafts[key] for key in self._latest if key in drafts and training[key].draft_dice is not None}

    @cached_property
    def _latest(self) -> list[str]:
        """The training items that have an answer file, the last to be answered first."""
        training = self.project.training
        return sorted((key for key in training if training[key].mask), key=lambda key: -training[key].seq)
