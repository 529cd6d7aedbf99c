"""Keeps an item's id although the digest of its pixels changes.

A stack's digest changes when a slice arrives, and a case's or a study's with each channel or view. So before the
project says anything of one, it journals the id with marks of a few frames. From then on, the item with most of those
marks has it. The digest of a lossy JPEG changed with the decoder, and the journal of former ids says which digests are
one image's.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

from diagnose.data.items import gather_items
from diagnose.project.storage.index.database import Index
from diagnose.project.storage.records import IdentityRecord


class Identities:
    """The `items` under the ids that they keep. `merged` gives that id for each other that an item has gone by."""

    def __init__(self, index: Index, series: list[IdentityRecord], former_ids: list[IdentityRecord]) -> None:
        self._index = index
        self._marks: dict[str, set[str]] = defaultdict(set)  # of each journalled series, the oldest first
        for record in series:
            self._marks[record["id"]].update(record["marks"])
        aliases, files = _aliases(former_ids), index.files()
        self.merged: dict[str, str] = {}
        self._marked: set[str] = set()
        if not (self._marks or aliases or index.reading.has_parts):  # each picture goes by its digest
            self._ids: dict[str, str] = {}
            self.items = gather_items(files)
            return
        by_pixels = defaultdict(list)
        for digest in {file.id for file in files}:
            by_pixels[aliases.get(digest, digest)].append(digest)
        holders = index.holders_of(set().union(*self._marks.values()))
        self._marked = set().union(*holders.values())
        claimed: dict[str, str] = {}
        for key, digest in self._claims(holders, lambda mark: by_pixels.get(aliases.get(mark, mark), ())).items():
            # Two clones may each have met the series at another stage. The later id then stands for the earlier.
            first = claimed.setdefault(digest, key)
            if first != key:
                self.merged[key] = first
        self._ids = {
            digest: claimed.get(digest) or self.merged.get(alias, alias)
            for alias, digests in by_pixels.items()
            for digest in digests
        }
        for other, alias in aliases.items():
            key = self._ids[min(by_pixels[alias])] if alias in by_pixels else alias
            if other != key and other not in self._marks:
                self.merged[other] = key
        self.items = gather_items(
            file if self._ids[file.id] == file.id else file._replace(id=self._ids[file.id]) for file in files
        )

    def _claims(self, holders: dict[str, list[str]], with_pixels: Callable[[str], Iterable[str]]) -> dict[str, str]:
        """Returns the digest that has most of each journalled id's marks. Of equals, the least contested wins."""
        votes = {}
        for key, marks in self._marks.items():
            votes[key] = Counter(digest for mark in marks for digest in holders.get(mark, ()))
            for mark in marks:  # its pixels, which survive a new anonymisation
                votes[key].update(with_pixels(mark))
        wanted = Counter(digest for counts in votes.values() for digest in counts)
        return {
            key: min((-count, wanted[digest], digest) for digest, count in counts.items())[2]
            for key, counts in votes.items()
            if counts
        }

    def unrecorded(self, ids: Iterable[str]) -> list[IdentityRecord]:
        """Returns what the journal of series lacks on these items, and on its own whose pixels or UIDs have changed."""
        wanted = {*ids, *self._marks}
        unsure = {
            digest: key
            for digest, key in self._ids.items()
            if key in wanted and (digest not in self._marks.get(key, ()) or digest not in self._marked)
        }
        marks = self._index.marks_of(unsure) if unsure else {}
        records = [
            IdentityRecord(id=unsure[digest], marks=[digest, *marks.get(digest, ())]) for digest in sorted(unsure)
        ]
        return [record for record in records if not self._marks.get(record["id"], set()).issuperset(record["marks"])]


def _aliases(former_ids: list[IdentityRecord]) -> dict[str, str]:
    """Returns the id that each digest goes by. Where clones have chosen differently, the oldest record stands."""
    aliases: dict[str, str] = {}
    for record in former_ids:
        key = next((aliases[digest] for digest in record["marks"] if digest in aliases), record["id"])
        for digest in record["marks"]:
            aliases.setdefault(digest, key)
    return aliases
