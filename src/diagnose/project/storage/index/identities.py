"""Keeps a series' id while its files come and go.

A stack's own id is a digest of its pixels, so it changes when a slice arrives. Before the project says anything of a
series, it journals that id with marks of a few frames. From then on, the stack with most of those marks has it.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable

from diagnose.data.items import IndexedFile
from diagnose.project.storage.index.series import SeriesIndex
from diagnose.project.storage.journal import Record


class Identities:
    def __init__(self, journal: list[Record], index: SeriesIndex) -> None:
        self._index = index
        self._marks: dict[str, set[str]] = defaultdict(set)  # of each journalled id, the oldest first
        for record in journal:
            self._marks[record["id"]].update(record["marks"])
        files = index.files()
        present = {file.id for file in files}
        holders = index.holders_of({mark for marks in self._marks.values() for mark in marks})
        self._marked = {own for owns in holders.values() for own in owns}
        claimed: dict[str, str] = {}
        # Two clones may each have met the series at another stage. The later id then stands for the earlier.
        self.merged: dict[str, str] = {}
        for key, marks in self._marks.items():
            votes = Counter(own for mark in marks for own in holders.get(mark, ()))
            votes.update(marks & present)  # its pixels, which survive a new anonymisation
            if votes:
                first = claimed.setdefault(min(votes, key=lambda own: (-votes[own], own)), key)
                self.merged |= {key: first} if first != key else {}
        self._current = {own: claimed.get(own) or self.merged.get(own, own) for own in present}
        self.files: list[IndexedFile] = [file._replace(id=self._current[file.id]) for file in files]

    def unrecorded(self, ids: Iterable[str]) -> list[Record]:
        """What the journal lacks on these items, and on those that it has and whose pixels or UIDs have changed."""
        wanted = {*ids, *self._marks}
        unsure = {
            own: key
            for own, key in self._current.items()
            if key in wanted and (own not in self._marks.get(key, ()) or own not in self._marked)
        }
        marks = self._index.marks_of(unsure) if unsure else {}
        records: list[Record] = [
            {"id": key, "marks": [own, *marks.get(own, ())]} for own, key in sorted(unsure.items())
        ]
        return [record for record in records if not self._marks.get(record["id"], set()).issuperset(record["marks"])]
