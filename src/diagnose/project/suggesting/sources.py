"""A project's sources of suggestions. A journal says which tables make up each, and so clones merge by union."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from diagnose.problems.parts.answers import AnswerRules
from diagnose.problems.parts.suggestions import Suggestion
from diagnose.project.folder import ProjectFolder
from diagnose.project.storage.encryption import SEALED
from diagnose.project.storage.records import SUGGESTIONS, SuggestionsRecord

if TYPE_CHECKING:
    from diagnose.project.suggesting.translating import TranslatedTable


class SourceSuggestions(Mapping[str, Suggestion]):
    """One source's suggestions by item, each made when it is asked for. A later table corrects an earlier one."""

    def __init__(self, name: str, records: Sequence[SuggestionsRecord], folder: ProjectFolder, rules: AnswerRules):
        self.name, self.records, self._folder, self._rules = name, records, folder, rules

    @cached_property
    def _tables(self) -> list["TranslatedTable"]:
        """The newest comes first. A command that reads no table is spared importing NumPy."""
        from diagnose.project.suggesting.stored_tables import read_table
        from diagnose.project.suggesting.translating import TranslatedTable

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
    from diagnose.project.suggesting.stored_tables import packed_table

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
