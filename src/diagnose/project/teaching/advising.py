"""Gathers the suggestions that steer a batch, and names the images that a round must see for them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import islice

import numpy as np

from diagnose.imaging.ids import id_array
from diagnose.problems.parts.annotations import Annotation
from diagnose.problems.parts.suggestions import Suggestion
from diagnose.project.examples import head_of
from diagnose.project.state import State
from diagnose.project.teaching.lessons import answered
from diagnose.selection.steering.advice import Advice

_LOOKED_THROUGH = 5000  # of a source's suggestions. Ids are digests, so the first are a random sample
_OF_A_CLASS = 8  # images that a round sees of each suggested class, since a sample may miss a rare one


def wanted_for_suggestions(state: State, portion: int) -> list[str]:
    """Returns items that a round should see, though they may lie beyond its sample of the pool.

    `portion` is how many somebody may be asked to wait for. Those of a source that covers the pool are in the sample.
    """
    labels = len(state.training)
    usable = min(portion // 3 + labels // 2, 2 * portion) // max(len(state.suggestions), 1)
    wanted, of_classes = [], dict[str, int]()
    for source in state.suggestions.values():
        counts: Counter[str] = Counter()
        for place, suggestion in enumerate(_first(source, state.corpus)):
            classes = suggestion.answer.classes if state.settings.classes else ()
            counts.update(classes)
            if place < usable:
                wanted.append(suggestion.id)
            elif (rank := min(map(counts.__getitem__, classes), default=np.inf)) <= _OF_A_CLASS:
                of_classes[suggestion.id] = int(rank)
    return wanted + sorted(of_classes, key=of_classes.__getitem__)[: portion // 3]


def _first(source: Mapping[str, Suggestion], corpus: Sequence[str]) -> list[Suggestion]:
    covered = set(source)
    return list(islice(answered(source, (key for key in corpus if key in covered)), _LOOKED_THROUGH))


def advice_on(state: State, pool: Sequence[str]) -> Advice:
    """Returns what the sources say of the labelled items and of this part of the pool."""
    # Of a large pool, the first few thousand of each source, and whatever was asked for beyond them.
    sources = [{key: source[key] for key in (*state.training, *pool) if key in source} for source in _sources(state)]
    keys = sorted({*pool, *state.training})
    row_of = {key: row for row, key in enumerate(keys)}
    labels = list(state.training.values())
    suggestions = [suggestion for source in sources for suggestion in source.values()]
    kinds = _kinds(state, [*labels, *(suggestion.answer for suggestion in suggestions)])
    label_kinds, kinds = kinds[: len(labels)], kinds[len(labels) :]
    for row, suggestion in zip(kinds, suggestions, strict=True):
        row *= suggestion.sureness
        if suggestion.probabilities and suggestion.answer.on_target:
            row[:] = [suggestion.probabilities.get(name, said) for name, said in zip(state.settings.classes, row, strict=True)]

    numbers = np.repeat(np.arange(len(sources)), [len(source) for source in sources])
    rows = [row_of[suggestion.id] for suggestion in suggestions]
    junk = np.full((len(sources), len(keys)), np.nan, np.float32)
    said = np.zeros((*junk.shape, kinds.shape[1]), np.float32)
    junk[numbers, rows], said[numbers, rows] = list(map(_junk, suggestions)), kinds
    on_target = np.array([label.on_target for label in labels], bool)
    return Advice(id_array(keys), junk, said, id_array(list(state.training)), on_target, label_kinds)


def _sources(state: State) -> list[Mapping[str, Suggestion]]:
    return list(state.suggestions.values())


def _kinds(state: State, answers: Sequence[Annotation]) -> np.ndarray:
    """Returns [answers, kinds], with 1 for each class that an answer has. The kinds of a number are ranges of it."""
    classes, head = state.settings.classes, head_of(state)
    on_target = np.array([answer.on_target for answer in answers], bool)
    if classes:
        has = np.array([[name in answer.classes for name in classes] for answer in answers]).reshape(-1, len(classes))
    else:
        strata = head.strata(head.targets(answers, classes))
        has = strata[:, None] == np.unique(strata[on_target])
    return (has & on_target[:, None]).astype(np.float32)


def _junk(suggestion: Suggestion) -> float:
    if suggestion.p_id is not None:
        return 1 - suggestion.p_id
    return float(not suggestion.answer.on_target)
