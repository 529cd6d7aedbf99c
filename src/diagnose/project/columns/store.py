"""Keeps the tables that were given, beside the index. Unlike the index, no scan can rebuild this file."""

import json
import sqlite3
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Literal, NamedTuple

from diagnose.base.errors import UserError

COLUMNS_FORMAT = 1

# A column is one JSON list with a cell for each row of its table, so a condition reads no other column.
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS tables (turn INTEGER PRIMARY KEY AUTOINCREMENT, origin UNIQUE, linked_for);
CREATE TABLE IF NOT EXISTS keys (origin PRIMARY KEY, json);
CREATE TABLE IF NOT EXISTS links (origin PRIMARY KEY, json);
CREATE TABLE IF NOT EXISTS columns (origin, name, json, PRIMARY KEY (origin, name));
CREATE TABLE IF NOT EXISTS headers (file PRIMARY KEY, json) WITHOUT ROWID;
PRAGMA user_version = {COLUMNS_FORMAT};
COMMIT;
"""

KeyedBy = Literal["file", "study", "patient"]
Cells = list[str | list[str]]  # one for each row. Lines with one key make one row, which has a list where they differ
Links = list[list[str]]  # the ids of each row's items


class TableOrigin(NamedTuple):
    """Where a table was, and how its rows are meant. A table that comes again from there corrects the earlier one."""

    file: str
    keyed_by: KeyedBy
    in_test_folder: bool = False
    moved_from: str | None = None


class RowKey(NamedTuple):
    """The cells by which a row names its items."""

    id: str = ""
    path: str = ""
    instance: str = ""
    series: str = ""
    study: str = ""
    patient: str = ""

    def name(self, keyed_by: KeyedBy) -> str:
        return self.path or self.instance or self.series or self.id if keyed_by == "file" else getattr(self, keyed_by)


class ColumnStore:
    """Each table's columns, its rows' keys, and the items to which those were linked. And some DICOM fields."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / "columns.sqlite"

    def tables(self) -> dict[TableOrigin, str]:
        """Returns the tables, the latest last, each with a digest of the items among which its rows were looked for."""
        rows = self._query("SELECT origin, linked_for FROM tables ORDER BY turn")
        return {TableOrigin(*json.loads(origin)): linked_for for origin, linked_for in rows}

    def turn(self) -> int:
        """Returns a number that rises with each table that is given."""
        return max((turn for (turn,) in self._query("SELECT turn FROM tables")), default=0)

    def names(self) -> list[tuple[TableOrigin, str]]:
        """Returns each column with its table, those of the latest table last."""
        rows = self._query("SELECT origin, name FROM columns JOIN tables USING (origin) ORDER BY turn, columns.rowid")
        return [(TableOrigin(*json.loads(origin)), name) for origin, name in rows]

    def keys(self, origin: TableOrigin) -> list[RowKey]:
        return list(map(RowKey._make, self._list("SELECT json FROM keys WHERE origin = ?", json.dumps(origin))))

    def links(self, origin: TableOrigin) -> Links:
        return self._list("SELECT json FROM links WHERE origin = ?", json.dumps(origin))

    def cells(self, origin: TableOrigin, name: str) -> Cells:
        """Rows that the table gained when it no longer had this column are left off the end."""
        return self._list("SELECT json FROM columns WHERE origin = ? AND name = ?", json.dumps(origin), name)

    def save(
        self, origin: TableOrigin, keys: list[RowKey], columns: Mapping[str, Cells], links: Links, linked_for: str
    ) -> None:
        """Makes it the latest table. Its other columns stay, so its former rows must come first, in their order."""
        table = json.dumps(origin)
        with self._connection() as database:
            database.execute("REPLACE INTO tables (origin, linked_for) VALUES (?, ?)", (table, linked_for))
            database.execute("REPLACE INTO keys VALUES (?, ?)", (table, json.dumps(keys)))
            database.execute("REPLACE INTO links VALUES (?, ?)", (table, json.dumps(links)))
            rows = ((table, name, json.dumps(cells)) for name, cells in columns.items())
            database.executemany("REPLACE INTO columns VALUES (?, ?, ?)", rows)

    def save_links(self, origin: TableOrigin, links: Links, linked_for: str) -> None:
        """Does nothing if another command has given the table more rows meanwhile."""
        table = json.dumps(origin)
        with self._connection() as database:
            update = "UPDATE links SET json = ? WHERE origin = ? AND json_array_length(json) = ?"
            if database.execute(update, (json.dumps(links), table, len(links))).rowcount:
                database.execute("UPDATE tables SET linked_for = ? WHERE origin = ?", (linked_for, table))

    def drop(self, columns: Collection[tuple[TableOrigin, str]]) -> None:
        """Erases these columns, and the keys of a table that has no other."""
        with self._connection() as database:
            database.execute("PRAGMA secure_delete = ON")
            rows = [(json.dumps(origin), name) for origin, name in columns]
            database.executemany("DELETE FROM columns WHERE origin = ? AND name = ?", rows)
            for part in ("keys", "links"):
                database.execute(f"DELETE FROM {part} WHERE origin NOT IN (SELECT origin FROM columns)")

    def header_names(self) -> set[str]:
        return {file for (file,) in self._query("SELECT file FROM headers")}

    def header_values(self, keyword: str) -> dict[str, str | None]:
        return dict(self._query("SELECT file, json_extract(json, ?) FROM headers", f"$.{keyword}"))

    def save_headers(self, headers: Mapping[str, Mapping[str, str]]) -> None:
        with self._connection() as database:
            rows = ((file, json.dumps(fields)) for file, fields in headers.items())
            database.executemany("REPLACE INTO headers VALUES (?, ?)", rows)

    def keep_only_headers(self, files: Collection[str]) -> None:
        self._query("DELETE FROM headers WHERE file NOT IN (SELECT value FROM json_each(?))", json.dumps(list(files)))

    def _list(self, query: str, *values: str) -> list:
        rows = self._query(query, *values)
        return json.loads(rows[0][0]) if rows else []

    def _query(self, query: str, *values: str) -> list[tuple]:
        if not self.path.exists():
            return []
        with self._connection() as database:
            return database.execute(query, values).fetchall()

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        """Yields a connection whose changes are made all at once, or not at all."""
        self.path.parent.mkdir(exist_ok=True)
        try:
            with closing(sqlite3.connect(self.path, timeout=60)) as database, database:
                (version,) = database.execute("PRAGMA user_version").fetchone()
                if version > COLUMNS_FORMAT:
                    raise UserError(f"A later release has written {self.path}. Upgrade diagnose.")
                if version == 0:
                    database.executescript(_SCHEMA)
                yield database
        except sqlite3.DatabaseError as error:
            raise UserError(
                f"The store of columns failed: {error}. Free some disk space, or else delete {self.path}. "
                "The tables that are still in their place are then read again."
            ) from None
