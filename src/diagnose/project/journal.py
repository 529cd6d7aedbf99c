"""Append-only records in git, one file for each writer, so that clones merge by union."""

import json
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import FileLock

from diagnose.errors import UserError
from diagnose.files import write

Record = dict[str, Any]


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


class Journal:
    """`seq` is one more than the highest that the writer had seen, so a correction wins whatever the clocks say."""

    def __init__(self, folder: Path, lock: Path, writer: Callable[[], str]) -> None:
        self.folder, self._lock, self._writer = folder, lock, writer

    def read(self) -> list[Record]:
        """Oldest first."""
        records: list[tuple[int, str, int, Record]] = []
        for path in sorted(self.folder.glob("*.jsonl")):
            for number, line in enumerate(path.read_bytes().splitlines(), 1):
                if line.strip():
                    try:
                        record = json.loads(line)
                        records.append((record["seq"], record["time"], len(records), record))
                    except (ValueError, KeyError, TypeError):
                        raise UserError(
                            f"Line {number} of {path} is damaged. Repair it, or restore it from git."
                        ) from None
        return [entry[-1] for entry in sorted(records)]

    def latest(self) -> dict[str, Record]:
        return {record["id"]: record for record in self.read()}

    def append(self, records: Iterable[Record]) -> None:
        """All or nothing, and on disk when it returns. The file is replaced whole, so no line is ever torn."""
        if not (records := list(records)):
            return
        self._lock.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self._lock):
            stamp = {"time": now(), "seq": 1 + max((record["seq"] for record in self.read()), default=0)}
            path = self.folder / f"{self._writer()}.jsonl"
            lines = path.read_bytes().splitlines() if path.exists() else []
            lines += [
                json.dumps({**record, **{k: record.get(k, v) for k, v in stamp.items()}}).encode() for record in records
            ]
            write(path, b"\n".join(lines) + b"\n", durable=True)
