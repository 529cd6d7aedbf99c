"""Gathers the suggestions that steer a batch, and names the images that a round must see for them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import islice

import numpy as np

from diagnose.engine.steps.selection import SelectionRequest
from diagnose.imaging.ids import id_array
from diagnose.problems.parts.annotations import Annotation
from diagnose.problems.parts.suggestions import Suggestion
from diagnose.project.examples import head_of
from diagnose.project.state import State
from diagnose.project.teaching.lessons import answered
from diagnose.selection.steering.advice import Advice

_SAMPLE = 1500
_LOOKED_THROUGH = 4000  # of a source's suggestions
_OF_A_CLASS = 8  # images that a round sees of each suggested class, since a sample may miss a rare one


def wanted_for_suggestions(state: State, portion: int) -> list[str]:
    """Returns items that a model should see, though they may lie beyond its sample of the pool.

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


def advice_on(state: State, pool: Sequence[str], request: SelectionRequest) -> Advice | None:
    """Returns what the sources say of the labels and of the sorted `pool`, if there are any.

    Of a large pool it takes a sample, which shows what junk is like, and each source's first usable images.
    """
    if not state.suggestions:
        return None
    offered = pool if request.among is None else sorted(set(pool).intersection(request.among))
    usable = (each.id for source in state.suggestions.values() for each in _first(source, offered))
    keys = sorted({*state.training, *pool[:_SAMPLE], *offered[:_SAMPLE], *usable})
    sources = enumerate(state.suggestions.values())
    found = [(number, row, source[key]) for number, source in sources for row, key in enumerate(keys) if key in source]

    labels = list(state.training.values())
    label_kinds, kinds = np.split(_kinds(state, [*labels, *(each.answer for _, _, each in found)]), [len(labels)])
    junk = np.full((len(state.suggestions), len(keys)), np.nan, np.float32)
    said = np.zeros((*junk.shape, kinds.shape[1]), np.float32)
    for (number, row, suggestion), has in zip(found, kinds, strict=True):
        junk[number, row], said[number, row] = _junk(suggestion), _chances(suggestion, has, state.settings.classes)
    on_target = np.array([label.on_target for label in labels], bool)
    return Advice(id_array(keys), junk, said, id_array(list(state.training)), on_target, label_kinds)


def _first(source: Mapping[str, Suggestion], keys: Sequence[str]) -> list[Suggestion]:
    """Returns the first of its suggestions of a usable image. Ids are digests, so those are a random sample."""
    covered = set(source)
    return list(islice(answered(source, (key for key in keys if key in covered)), _LOOKED_THROUGH))


def _chances(suggestion: Suggestion, has: np.ndarray, classes: Sequence[str]) -> np.ndarray:
    """Returns how sure it is of each kind, of which its answer `has` some."""
    sure = has * suggestion.sureness
    if not (suggestion.probabilities and suggestion.answer.on_target):
        return sure
    return np.array([suggestion.probabilities.get(name, chance) for name, chance in zip(classes, sure, strict=True)])


def _kinds(state: State, answers: Sequence[Annotation]) -> np.ndarray:
    """Returns [answers, kinds], with 1 for each class that an answer has. The kinds of a number are ranges of it."""
    classes, head = state.settings.classes, head_of(state)
    on_target = np.array([answer.on_target for answer in answers], bool)
    if classes:
        has = np.array([name in answer.classes for answer in answers for name in classes], bool)
        has = has.reshape(-1, len(classes))
    else:
        strata = head.strata(head.targets(answers, classes))
        has = strata[:, None] == np.unique(strata[on_target])
    return (has & on_target[:, None]).astype(np.float32)


def _junk(suggestion: Suggestion) -> float:
    if suggestion.p_id is not None:
        return 1 - suggestion.p_id
    return float(not suggestion.answer.on_target)
