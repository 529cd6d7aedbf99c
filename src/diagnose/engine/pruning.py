"""Measures and prunes a cache. It deletes only files that the cache itself names, and so never labels or history."""

import re
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from diagnose.base.blobs import BLOB_NAME

_RECORD = re.compile(r"[a-z-]+-[0-9a-f]{32}")
_SHARD = re.compile(r"[0-9a-f]{32}\.npy")
_PARTIAL = re.compile(r"\.[0-9a-f]{16}\.partial")
_GRACE_SECONDS = 3600  # a running job may hold a blob that no record names yet


@dataclass(frozen=True)
class _Entry:
    """A result, or one encoder's features: files that are used together."""

    used: float
    files: set[Path]


def _files(root: Path, pattern: str, name: re.Pattern[str]) -> list[Path]:
    return [path for path in root.glob(pattern) if name.fullmatch(path.name) and path.is_file()]


def _parts(root: Path) -> dict[str, list[Path]]:
    return {
        "task records": _files(root, "results/*", _RECORD),
        "arrays and weights": _files(root, "blobs/*/*", BLOB_NAME),
        "pretrained features": _files(root, "features/**/*", _SHARD),
        "interrupted writes": [
            path for part in ("blobs", "features") for path in _files(root, f"{part}/**/.*", _PARTIAL)
        ],
    }


def cache_size(root: Path) -> dict[str, int]:
    """Returns the bytes that each part of the cache takes."""
    return {name: sum(path.stat().st_size for path in paths) for name, paths in _parts(root).items()}


def prune_to(root: Path, *, days: float | None, gigabytes: float | None) -> int:
    """Prunes by limits in a user's units, and returns the bytes freed."""
    return prune(root, None if days is None else days * 86400, None if gigabytes is None else int(gigabytes * 1e9))


def prune(root: Path, unused_for: float | None = None, max_bytes: int | None = None) -> int:
    """Removes results, least recently used first, that are older than `unused_for` seconds or over `max_bytes`.

    Returns the bytes freed.
    """
    records, blobs, shards, partials = _parts(root).values()
    status = {path: path.stat() for path in (*records, *blobs, *shards, *partials)}
    by_name = {path.name: path for path in blobs}
    entries = []
    for record in records:  # of any format, since only the names of blobs are read
        named = by_name.keys() & BLOB_NAME.findall(record.read_text())
        entries.append(_Entry(status[record].st_mtime, {record, *(by_name[name] for name in named)}))
    for folder in {shard.parent for shard in shards}:
        entries.append(_Entry(folder.stat().st_mtime, {shard for shard in shards if shard.parent == folder}))
    users = Counter(path for entry in entries for path in entry.files)
    now = time.time()
    grace = 0 if max_bytes == 0 else _GRACE_SECONDS
    doomed = {path for path in status if not users[path] and now - status[path].st_mtime >= grace}
    kept = sum(status[path].st_size for path in status.keys() - doomed)
    for entry in sorted(entries, key=lambda entry: entry.used):
        is_old = unused_for is not None and now - entry.used >= unused_for
        if is_old or (max_bytes is not None and kept > max_bytes):
            users.subtract(entry.files)
            freed = {path for path in entry.files if not users[path]}
            doomed |= freed
            kept -= sum(status[path].st_size for path in freed)
    for path in doomed:
        path.unlink(missing_ok=True)
    return sum(status[path].st_size for path in doomed)
