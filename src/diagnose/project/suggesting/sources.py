"""A project's sources of suggestions. A journal says which tables make up each, and so clones merge by union."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache, cached_property

import numpy as np

from diagnose.data.labels import OOD
from diagnose.problems.parts.annotations import Annotation
from diagnose.problems.parts.answers import AnswerRules
from diagnose.problems.parts.suggestions import Suggestion, joined_chances
from diagnose.project.folder import ProjectFolder
from diagnose.project.storage.encryption import SEALED
from diagnose.project.storage.records import SUGGESTIONS, SuggestionsRecord
from diagnose.project.suggesting.stored_tables import SuggestionTable, packed_table, read_table


class TranslatedTable:
    """A stored table in today's classes and ids."""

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


class SourceSuggestions(Mapping[str, Suggestion]):
    """One source's suggestions by item, each made when it is asked for. A later table corrects an earlier one."""

    def __init__(self, name: str, records: Sequence[SuggestionsRecord], folder: ProjectFolder, rules: AnswerRules):
        self.name, self.records, self._folder, self._rules = name, records, folder, rules

    @cached_property
    def _tables(self) -> list[TranslatedTable]:
        """The newest comes first."""
        store, merged = self._folder.history.suggestion_tables, self._folder.merged_ids()
        return [
            TranslatedTable(read_table(store, record["table"]), record["classes_id"], self._rules, merged)
            for record in reversed(self.records)
        ]

    @cached_property
    def _ids(self) -> Mapping[str, object]:
        if len(self._tables) == 1:
            return self._tables[0].rows
        return dict.fromkeys(key for table in self._tables for key in table.rows)

    def __getitem__(self, key: str) -> Suggestion:
        for table in self._tables:
            if key in table.rows:
                return table.suggestion(key, self.name)
        raise KeyError(key)

    def __contains__(self, key: object) -> bool:
        return any(key in table.rows for table in self._tables)

    def __iter__(self) -> Iterator[str]:
        return iter(self._ids)

    def __len__(self) -> int:
        return len(self._ids)


def read_sources(folder: ProjectFolder, rules: AnswerRules) -> dict[str, SourceSuggestions]:
    """Returns the sources, the one that was given last at the end. No table is read yet."""
    return {name: SourceSuggestions(name, records, folder, rules) for name, records in standing_records(folder).items()}


def standing_records(folder: ProjectFolder) -> dict[str, list[SuggestionsRecord]]:
    """Returns the records of each source's tables, oldest first."""
    standing: dict[str, list[SuggestionsRecord]] = {}
    unopened: dict[str, str] = {}  # a clone without the images cannot read the names
    for record in folder.journals.read(SUGGESTIONS):
        name = record["source"]
        if SEALED in record:
            name = unopened.setdefault(str(record.get(SEALED)), f"source {len(unopened) + 1}")
        earlier = standing.pop(name, [])
        if record["table"]:
            standing[name] = [record] if record["replaces"] else [*earlier, record]
    return standing


def store_source(
    folder: ProjectFolder, name: str, suggestions: Sequence[Suggestion], classes_id: str, *, replaces: bool
) -> bool:
    """Journals a table of the source, unless that would change nothing, and returns whether it did."""
    table = packed_table(suggestions)
    standing = [(record["table"], record["classes_id"]) for record in standing_records(folder).get(name, [])]
    folder.history.suggestion_tables.add(table)
    if (standing if replaces else standing[-1:]) == [(table.name, classes_id)]:
        return False
    folder.fix_ids(suggestion.id for suggestion in suggestions)
    record = SuggestionsRecord(id="", source=name, table=table.name, classes_id=classes_id, replaces=replaces)
    folder.append(SUGGESTIONS, [record])
    return True


def remove_source(folder: ProjectFolder, name: str) -> None:
    folder.append(SUGGESTIONS, [SuggestionsRecord(id="", source=name, table="", classes_id="", replaces=True)])
