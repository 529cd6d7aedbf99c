"""Append-only records, one file for each writer, so that clones merge by union.

Each line is kept twice: in the working tree, from where git shares it, and in a backup inside git's own folder, which
no clean, stash or checkout touches. Reading takes the union of the two.
"""

import json
import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path

from filelock import FileLock

from diagnose.base.errors import UserError
from diagnose.base.files import stamp, write
from diagnose.project.storage.encryption import identity
from diagnose.project.storage.git import is_on_branch, private_folder
from diagnose.project.storage.records import Record

JOURNAL_FORMAT = 3


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


class Journal:
    """One journal's records, in the order of their `seq`. A journal that is not `shared` is kept in the backup alone.

    `seq` is above any that the writer had seen, so a correction wins whatever the clocks say. It is also at least the
    time in milliseconds, so that of two writers who had not seen each other the later wins.
    """

    def __init__(self, root: Path, name: str, *, shared: bool = True) -> None:
        self.root, self.name, self.shared = root, name, shared
        self._mutex = threading.RLock()
        self._parsed: dict[bytes, tuple[str, Record]] = {}  # each line's identity and record
        self._records: dict[str, Record] = {}  # by their identity, oldest first
        self._stamps: dict[Path, tuple[int, ...]] = {}  # of the files that those were read from

    def read(self) -> list[Record]:
        """Returns the records, oldest first."""
        with self._mutex:
            self._catch_up()
            return list(self._records.values())

    def superseded(self) -> list[Record]:
        """Returns earlier forms of its records that some file still holds, until `restore` drops them."""
        with self._mutex:
            self._catch_up()
            return [record for key, record in self._parsed.values() if self._records.get(key) is not record]

    def append(self, records: Iterable[Record], writer: str) -> None:
        """Adds all the records or none. They are on disk when it returns."""
        records = list(records)
        if not records:
            return
        with self._writing() as (backup, *shared):
            newest = next(reversed(self._records.values()), {"seq": 0})
            seq = max(newest["seq"] + 1, time.time_ns() // 1_000_000)
            added = [{"time": now(), **record, "seq": seq, "version": JOURNAL_FORMAT} for record in records]
            by_line = {_line(record): (identity(record), record) for record in sorted(added, key=_order)}
            _extend(backup / f"{writer}.jsonl", list(by_line), durable=True)
            for folder in shared:
                with suppress(OSError):  # the records are safe already, and `restore` makes up for this
                    _extend(folder / f"{writer}.jsonl", list(by_line), durable=False)
            self._parsed.update(by_line)
            self._records.update(by_line.values())
            self._stamps |= {path: stamped for path, stamped in self._find_files().items() if path.stem == writer}

    def restore(self, more: dict[str, list[bytes]] | None = None) -> None:
        """Makes both copies hold each record once, in its newest form. `more` has further lines, by file name."""
        more = more or {}
        with self._writing() as folders:
            for name in {path.name for path in self._stamps}.union(more):
                held = [_whole_lines(folder / name) for folder in self._folders()]
                wanted = self._newest((line, folders[0] / name) for line in chain(*held, more.get(name, []))).values()
                for folder, lines in zip(folders, held, strict=False):
                    if set(lines) != set(wanted):
                        write(folder / name, b"\n".join([*wanted, b""]), durable=True)

    def upgrade(self, change: Callable[[Record], Record | None]) -> None:
        """Replaces each record for which `change` gives another form. That must have the same identity."""
        newer: dict[str, list[bytes]] = defaultdict(list)
        with self._writing():
            for path in self._stamps:
                for line in _whole_lines(path):
                    key, record = self._parse(line, path)
                    changed = change(record) if self._records.get(key) is record else None
                    if changed:
                        newer[path.name].append(_line(changed | {"version": JOURNAL_FORMAT}))
        self.restore(newer)

    def _newest(self, lines: Iterable[tuple[bytes, Path]]) -> dict[str, bytes]:
        """One line for each identity. Clones that upgraded a record apart all choose the same of its forms."""
        ranked: dict[str, tuple[int, bytes]] = {}
        for line, path in lines:
            key, record = self._parse(line, path)
            rank = record.get("version", 1), line
            ranked[key] = max(rank, ranked.get(key, rank))
        return {key: line for key, (_, line) in ranked.items()}

    def _parse(self, line: bytes, path: Path) -> tuple[str, Record]:
        if line not in self._parsed:
            record = _parse(line, path)
            self._parsed[line] = identity(record), record
        return self._parsed[line]

    def _folders(self) -> list[Path]:
        backup = private_folder(self.root) / self.name
        return [backup, self.root / self.name] if self.shared else [backup]

    @contextmanager
    def _writing(self) -> Iterator[list[Path]]:
        """The folders to write to. A checked-out tag is left as it is, or git would refuse to switch back."""
        folders = self._folders()
        folders[0].mkdir(parents=True, exist_ok=True)
        with self._mutex, FileLock(folders[0] / "lock"):
            self._catch_up()
            yield folders if is_on_branch(self.root) else folders[:1]

    def _find_files(self) -> dict[Path, tuple[int, ...]]:
        paths = [path for folder in self._folders() for path in folder.glob("*.jsonl")]
        return {path: stamp(path) for path in sorted(paths, key=lambda path: path.name)}

    def _catch_up(self) -> None:
        stamps = self._find_files()
        if stamps == self._stamps:
            return
        lines = {line: path for path in stamps for line in _whole_lines(path)}
        records = {key: self._parsed[line][1] for key, line in self._newest(lines.items()).items()}
        self._parsed = {line: self._parsed[line] for line in lines}
        self._records = dict(sorted(records.items(), key=lambda pair: _order(pair[1])))
        self._stamps = stamps


def _line(record: Record) -> bytes:
    return json.dumps(record).encode()


def _order(record: Record) -> tuple[int, str]:
    return record["seq"], record["time"]


def _parse(line: bytes, path: Path) -> Record:
    try:
        record = json.loads(line)
        _order(record)
    except (ValueError, KeyError, TypeError):
        number = [text.strip() for text in path.read_bytes().splitlines()].index(line) + 1
        raise UserError(f"Line {number} of {path} is damaged. Repair it, or restore it from git.") from None
    if record.get("version", 1) > JOURNAL_FORMAT:
        raise UserError(
            f"{path} has format {record['version']}; this release reads up to {JOURNAL_FORMAT}. Upgrade diagnose."
        )
    return record


def _whole_lines(path: Path) -> list[bytes]:
    """A last line that stops short was cut off as it was written, and so was never acknowledged."""
    try:
        lines = path.read_bytes().split(b"\n")
    except FileNotFoundError:
        return []
    try:
        json.loads(lines[-1])
    except ValueError:
        lines.pop()
    return [line for line in map(bytes.strip, lines) if line]


def _extend(path: Path, lines: list[bytes], *, durable: bool) -> None:
    """One line is appended, at a cost that does not grow with the file. Several replace the file in one step."""
    if len(lines) == 1 and path.exists() and path.stat().st_size:
        with path.open("r+b") as stream:
            stream.seek(-1, os.SEEK_END)
            if stream.read(1) == b"\n":
                stream.write(lines[0] + b"\n")
                stream.flush()
                return os.fsync(stream.fileno()) if durable else None
    write(path, b"\n".join([*_whole_lines(path), *lines, b""]), durable=True)
