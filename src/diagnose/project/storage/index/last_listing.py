"""Tells at a glance that no file of a large folder has come, gone or moved since the last scan."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from diagnose.base.files import stamp, write_json
from diagnose.imaging.archives.folders import Listing

MANY_FILES = 20_000  # of which a scan takes a third of a second
_FILE = "listing.json"
_FORMAT = 1


def note_listing(index: Path, place: object, ignored: Sequence[str], listing: Listing) -> None:
    """Notes the times of the folders that have just been scanned into this index, if they hold many files."""
    path = index.with_name(_FILE)
    if len(listing.files) < MANY_FILES or listing.failed or not listing.folders:
        return path.unlink(missing_ok=True)
    write_json(path, {"version": _FORMAT, "of": _of(index, place, ignored), "folders": listing.folders})


def is_as_listed(index: Path, place: object, ignored: Sequence[str]) -> bool:
    """A folder's time changes with its entries. It does not when a file is edited in place."""
    with suppress(OSError, ValueError):
        noted = json.loads(index.with_name(_FILE).read_text("utf-8"))
        if noted["version"] == _FORMAT and noted["of"] == _of(index, place, ignored):
            return all(os.stat(f"{place}/{name}").st_mtime_ns == time for name, time in noted["folders"].items())
    return False


def _of(index: Path, place: object, ignored: Sequence[str]) -> list[object]:
    return [index.name, list(stamp(index)), str(place), list(ignored)]
