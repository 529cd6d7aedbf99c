"""Finds the items that the rows of a kept table speak of. A link goes by the item's id, so it outlives a move."""

from collections import defaultdict
from contextlib import suppress
from functools import cached_property
from itertools import chain
from pathlib import Path

from diagnose.base.errors import UserError
from diagnose.base.files import digest_json
from diagnose.data.identifiers import is_placeholder, salted
from diagnose.data.items import TEST_PREFIX
from diagnose.problems.parts.label_rows import LabelRow, LabelSource
from diagnose.project.columns.dicom import ACCESSION, DicomColumns
from diagnose.project.columns.store import ColumnStore, Links, RowKey, TableOrigin
from diagnose.project.importing.matching import ItemFinder
from diagnose.project.state import State

IdsByName = dict[str, set[str]]
_LONGEST_ID = 12  # digits


def link_anew(state: State, store: ColumnStore) -> bool:
    """Links the rows whose files or patients have come since they were given. Returns whether it had to look."""
    tables = store.tables()
    by_file = [origin for origin in tables if origin.keyed_by == "file"]
    linker, has_looked = RowLinker(state, store), False
    for origin in [*by_file, *(origin for origin in tables if origin not in by_file)]:  # the others lean on those
        if tables[origin] != linker.digest(origin):
            store.save_links(
                origin, linker.link(origin, store.keys(origin), store.links(origin)), linker.digest(origin)
            )
            has_looked = True
    return has_looked


class RowLinker:
    def __init__(self, state: State, store: ColumnStore) -> None:
        self._state, self._store = state, store

    def digest(self, origin: TableOrigin) -> str:
        """Returns a digest of all that the links of this table depend on."""
        if origin.keyed_by == "file":
            return self._files_digest
        state = self._state
        return digest_json(
            [self._files_digest, state.patient_table, state.settings.patient_pattern, self._store.turn()]
        )

    def link(self, origin: TableOrigin, keys: list[RowKey], earlier: Links) -> Links:
        """Returns the ids of each row's items. `earlier` has the links that the first rows had before."""
        earlier = earlier + [[] for _ in keys[len(earlier) :]]
        if origin.keyed_by == "patient":
            return [self._named(key.patient, self._patients) for key in keys]
        if origin.keyed_by == "study":
            return [self._named(key.study, self._studies) for key in keys]
        items = self._state.items
        # A slide's row is asked again, as it may have gained tiles.
        lost = [number for number, ids in enumerate(earlier) if len(ids) != 1 or ids[0] not in items]
        for number, ids in zip(lost, self.of_files(origin, [keys[number] for number in lost]), strict=True):
            earlier[number] = ids or earlier[number]
        return earlier

    def of_files(self, origin: TableOrigin, keys: list[RowKey]) -> Links:
        """Returns the ids of the items that each row names today."""
        prefix, ids = TEST_PREFIX * origin.in_test_folder, {file.path: file.id for file in self._state.files}
        links = [[ids[prefix + key.path]] if not key.id and prefix + key.path in ids else [] for key in keys]
        rows = {  # that are not spelt as their file is, and so take longer
            number: LabelRow("", id=key.id, path=key.path, instance=key.instance, series=key.series)
            for number, key in enumerate(keys)
            if not links[number]
        }
        if not rows:
            return links
        moved_from = Path(origin.moved_from) if origin.moved_from else None
        source = LabelSource("", list(rows.values()), Path(origin.file))
        finder = ItemFinder(self._state, source, moved_from, origin.in_test_folder)
        for number, row in rows.items():
            with suppress(UserError):  # a name that fits several files gives none of them a value
                links[number] = finder.find_all(row)
        return links

    def _named(self, name: str, ids: IdsByName) -> list[str]:
        """Returns the items of a patient or a study. Only if none has this id are leading zeros tried."""
        if is_placeholder(name):
            return []
        padded = map(name.zfill, range(len(name) + 1, _LONGEST_ID + 1)) if name.isdecimal() else ()
        for text in chain([name], padded):  # a spreadsheet drops them
            spellings = {text, text.casefold(), text.upper()}
            spellings |= {salted(self._state.settings.salt, spelling) for spelling in spellings}
            if found := set().union(*(ids.get(spelling, ()) for spelling in spellings)):
                return sorted(found)
        return []

    @cached_property
    def _files_digest(self) -> str:
        return digest_json([file.path + file.id for file in self._state.files])

    @cached_property
    def _patients(self) -> IdsByName:
        """The items of each patient's id, which is salted unless a path or a kept table gave it."""
        ids = self._named_in_tables("patient")
        for key, names in self._state.patients.names.items():
            for name in names:
                ids[name.partition(":")[2].casefold()].add(key)
        for file in self._state.files:
            ids[file.patient].add(file.id)
        return ids

    @cached_property
    def _studies(self) -> IdsByName:
        ids = self._named_in_tables("study")
        for file in self._state.files:
            ids[file.study].add(file.id)
            ids[file.series].add(file.id)
        headers = DicomColumns(self._state.folder, ColumnStore(self._state.folder.local))
        for key, numbers in headers.values(ACCESSION).items():
            for number in numbers:
                ids[number].add(key)
        return ids

    def _named_in_tables(self, role: str) -> IdsByName:
        """Returns the items of each study or patient, by the tables that name files and those too."""
        ids: IdsByName = defaultdict(set)
        for origin in self._store.tables():
            if origin.keyed_by == "file":
                for key, linked in zip(self._store.keys(origin), self._store.links(origin), strict=True):
                    ids[getattr(key, role).casefold()].update(linked)
        return ids
