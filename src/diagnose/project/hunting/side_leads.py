"""What points to a class beside the pixels: each source of suggestions, and the columns of the user's tables.

Only numbers leave this module, so no text gets into a reason, a record or Prefect.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial

import numpy as np

from diagnose.problems.parts.label_rows import YES_NO
from diagnose.problems.parts.suggestions import Suggestion
from diagnose.project.columns.keeping import current_columns
from diagnose.project.columns.values import Values
from diagnose.project.columns.words import words_of
from diagnose.project.hunting.tally import is_hit, is_miss
from diagnose.project.hunting.text import ClassName, WordShares, name_words, telling_words, word_score
from diagnose.project.state import State
from diagnose.selection.hunting.leads import Lead, telling

SUGGESTIONS, COLUMNS, LEARNT_WORDS = "the suggestions", "its name in the tables", "the words that its cases share"
TRUST_IN_SUGGESTIONS, _TRUST_IN_NAME, _TRUST_IN_WORDS = 0.7, 0.8, 0.4  # at first
_SAMPLE = 2000  # texts, by which it is told how common a word is
_MOST_CASES = 100  # patients, from whose texts words are learnt
_PROSE_WORDS = 3  # in a column's usual cell


def side_leads(state: State, target: str) -> list[Lead]:
    """Returns the leads, on `state.pool` and on `state.training`."""
    if not state.pool:
        return []
    known = current_columns(state)
    columns = {name: known[name] for name in known.of_tables}
    leads = [*_suggested(state, target), *_named(state, target, columns), *_learnt(state, target, columns)]
    return telling(leads)


def _lead(state: State, name: str, value_of: Callable[[str], float], first_trust: float) -> Lead:
    on_pool, on_reads = (np.array([value_of(key) for key in keys], float) for keys in (state.pool, state.training))
    return Lead.of(name, on_pool, on_reads, first_trust)


def _suggested(state: State, target: str) -> Iterator[Lead]:
    for source in state.suggestions.values():
        yield _lead(state, SUGGESTIONS, partial(_belief, source, target), TRUST_IN_SUGGESTIONS)


def _belief(source: Mapping[str, Suggestion], target: str, key: str) -> float:
    """Silence counts as a no, since a source may list nothing but its cases."""
    suggestion = source.get(key)
    if suggestion is None:
        return 0.0
    if target in suggestion.probabilities:
        usable = float(suggestion.answer.on_target) if suggestion.p_id is None else suggestion.p_id
        return suggestion.probabilities[target] * usable
    if not is_hit(suggestion.answer, target):
        return 0.0
    return 1.0 if suggestion.confidence is None else suggestion.confidence


def _named(state: State, target: str, columns: dict[str, Values]) -> Iterator[Lead]:
    """A cell may name the class, or the column itself is called so, and holds a yes, a no or a score."""
    name = ClassName(target, [other for other in state.settings.classes if other != target])
    for header, values in columns.items():
        of_cell = cache(_verdict if name_words(header) == name.words else name.mention)
        found = {key: max(map(of_cell, cells)) for key, cells in values.items()}
        if any(found.values()):
            yield _lead(state, COLUMNS, defaultdict(float, found).__getitem__, _TRUST_IN_NAME)


def _verdict(cell: str) -> float:
    try:
        number = float(cell)
    except ValueError:
        return float(YES_NO.get(cell.casefold(), False))
    if number == -1:  # CheXpert's "uncertain"
        return 0.5
    return number if math.isfinite(number) else 0.0


def _learnt(state: State, target: str, columns: dict[str, Values]) -> Iterator[Lead]:
    """A case's own score is by words that were learnt without its patient."""
    prose = [values for values in columns.values() if _is_prose(values)]
    hits = [key for key, label in state.training.items() if is_hit(label, target)]
    if not prose or len(hits) < 2:
        return

    def text_of(key: str) -> str:
        return "\n".join(cell for values in prose for cell in values.get(key, ()))

    cases: dict[str, set[str]] = {}
    for key in hits:
        patient = state.patients.of(key)
        if text_of(key) and (patient in cases or len(cases) < _MOST_CASES):
            cases.setdefault(patient, set()).update(words_of(text_of(key)).difference(name_words(target)))
    misses = [key for key, label in state.training.items() if is_miss(label, target)]
    # Ids are digests, so the first are a random sample.
    sample, missed = (filter(None, map(text_of, keys[:_SAMPLE])) for keys in (state.pool, misses))
    usual = WordShares(list(map(words_of, sample)), list(map(words_of, missed)))

    @cache
    def words_without(patient: str | None) -> dict[str, float]:
        return telling_words([words for other, words in cases.items() if other != patient], usual)

    def score(key: str) -> float:
        patient = state.patients.of(key)
        return word_score(text_of(key), words_without(patient if patient in cases else None))

    if words_without(None):
        yield _lead(state, LEARNT_WORDS, score, _TRUST_IN_WORDS)


def _is_prose(values: Values) -> bool:
    lengths = [len(values[key][0].split()) for key in sorted(values)[:_SAMPLE]]
    return bool(lengths) and sum(lengths) >= _PROSE_WORDS * len(lengths)
