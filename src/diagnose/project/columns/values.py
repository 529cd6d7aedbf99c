"""What the columns say of each item."""

from collections.abc import Iterator, Mapping
from functools import cached_property

from diagnose.base.errors import UserError, nearest
from diagnose.base.text import first_few
from diagnose.data.tables import header_key
from diagnose.project.columns.dicom import FIELDS, KEYWORDS, DicomColumns
from diagnose.project.columns.store import ColumnStore, Links, TableOrigin
from diagnose.project.folder import ProjectFolder

Values = dict[str, tuple[str, ...]]  # by item id. An item has several if several rows or files speak of it


class Columns(Mapping[str, Values]):
    """The values of each column, for the items that are here and have one. A column is read when it is asked for.

    Names that differ only in letter case, spaces or dashes are one. For each item, the latest table counts, and
    without one the DICOM header.
    """

    def __init__(self, folder: ProjectFolder, store: ColumnStore | None = None) -> None:
        self._folder, self._store = folder, store or ColumnStore(folder.local)
        self._dicom = DicomColumns(folder, ColumnStore(folder.local))
        self._read: dict[str, Values] = {}
        self._links: dict[TableOrigin, Links] = {}

    def __getitem__(self, name: str) -> Values:
        key = header_key(name)
        if key not in self._spellings:
            raise KeyError(name)
        if key not in self._read:
            values = self._from_tables(key)
            self._read[key] = values | self._dicom.values(KEYWORDS[key], values) if key in KEYWORDS else values
        return self._read[key]

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and header_key(name) in self._spellings

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def spelling(self, name: str) -> str:
        """Returns the column's name as its table has it, and refuses one that no table has."""
        if name in self:
            return self._spellings[header_key(name)]
        if not self:
            raise UserError(
                f"Unknown column {name!r}: this machine has been given no table. "
                "Add one with `diagnose columns PROJECT TABLE`."
            )
        close = self._spellings[nearest(header_key(name), self._spellings)]
        known = ", ".join(self) if len(self) <= 30 else first_few(list(self))
        raise UserError(f"Unknown column {name!r}. Did you mean {close!r}? The columns are: {known}.")

    @cached_property
    def _in_tables(self) -> list[tuple[TableOrigin, str]]:
        return self._store.names()

    @cached_property
    def of_tables(self) -> list[str]:
        """The names of those that come from a table. Only they can hold any text."""
        return list({header_key(name): name for _, name in self._in_tables}.values())

    @cached_property
    def _names(self) -> list[str]:
        keys = set(map(header_key, self.of_tables))
        return self.of_tables + [name for name in FIELDS if header_key(name) not in keys and self._dicom.are_there]

    @cached_property
    def _spellings(self) -> dict[str, str]:
        """By each key that a column answers to."""
        return (KEYWORDS if self._dicom.are_there else {}) | {header_key(name): name for name in self.of_tables}

    def _from_tables(self, wanted: str) -> Values:
        values: Values = {}
        for origin, name in self._in_tables:
            if header_key(name) == wanted:
                values |= self._from_table(origin, name)
        return values

    def _from_table(self, origin: TableOrigin, name: str) -> Values:
        if origin not in self._links:
            self._links[origin] = self._store.links(origin)
        items, merged = self._folder.items(), self._folder.merged_ids()
        values: Values = {}
        for linked, cell in zip(self._links[origin], self._store.cells(origin, name), strict=False):
            new = (cell,) if isinstance(cell, str) else tuple(cell)
            for key in linked if cell else ():
                key = merged.get(key, key)
                if key in items:
                    values[key] = tuple(dict.fromkeys(values[key] + new)) if key in values else new
        return values
