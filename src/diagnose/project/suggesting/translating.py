"""Reads a stored table of suggestions in today's classes and ids."""

from collections.abc import Mapping
from functools import cache

import numpy as np

from diagnose.data.labels import OOD
from diagnose.problems.parts.annotations import Annotation
from diagnose.problems.parts.answers import AnswerRules
from diagnose.problems.parts.suggestions import Suggestion, joined_chances
from diagnose.project.suggesting.stored_tables import SuggestionTable


class TranslatedTable:
    def __init__(self, table: SuggestionTable, classes_id: str, rules: AnswerRules, merged: Mapping[str, str]) -> None:
        self.table, self.classes_id, self.rules = table, classes_id, rules
        self.made_for = rules.history.list_of(classes_id, 0)
        self.is_of_today = self.made_for == rules.history.today
        self.answer = cache(self._answer)
        self.rows = {merged.get(key, key): row for key, row in table.rows.items()} if merged else table.rows
        if not self.is_of_today:
            is_valid = np.array([rules.is_valid(self.answer(code)) for code in range(len(table.answers))])
            if not is_valid.all():  # as when a class that no reader had used was taken out of params.yaml
                is_kept = is_valid[table.codes].tolist()
                self.rows = {key: row for key, row in self.rows.items() if is_kept[row]}

    def suggestion(self, key: str, source: str) -> Suggestion:
        row = self.rows[key]
        confidence, p_id, probabilities = self.table.numbers_in(row)
        answer = self.answer(int(self.table.codes[row]))
        suggestion = Suggestion(key, source, answer, confidence, probabilities, p_id)
        return suggestion if self.is_of_today or not probabilities else as_meant(suggestion, self.made_for, self.rules)

    def _answer(self, code: int) -> Annotation:
        answer, meanings = self.table.answer(code), self.rules.history.meanings(self.made_for)
        if not answer.mask:  # a finding that was taken out of params.yaml leaves the others standing
            answer = answer._replace(present=tuple(name for name in answer.present if name.casefold() in meanings))
        return self.rules.translate(answer._replace(classes_id=self.classes_id))


def as_meant(suggestion: Suggestion, made_for: int, rules: AnswerRules) -> Suggestion:
    """Returns it with its probabilities in today's classes. They were given in those of the list `made_for`."""
    given, meanings = suggestion.probabilities, rules.history.meanings(made_for)
    chances = joined_chances(given, meanings, is_exclusive=bool(rules.exclusive_classes))
    p_id, confidence, label = suggestion.p_id, suggestion.confidence, suggestion.answer.label
    if OOD in chances:  # a class that has become junk
        usable = max(0, 1 - chances.pop(OOD))
        p_id = usable * (1 if p_id is None else p_id)
        chances = {name: min(1, chance / usable) for name, chance in chances.items()} if usable > 1e-5 else {}
    if rules.exclusive_classes and sum(meanings.get(name.casefold()) == label for name in given) > 1:
        confidence = chances.get(label, confidence)
    return suggestion._replace(confidence=confidence, probabilities=chances, p_id=p_id)
