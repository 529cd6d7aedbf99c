"""The other names by which a table may call a series: any of its files, its folder, or its UID."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property

from diagnose.imaging.archives.folders import folder_of
from diagnose.project.state import State
from diagnose.project.storage.index.database import Member


class SeriesNames:
    """Each name leads to an item's id, or to a key of `groups`. In a project of single pictures there are none."""

    def __init__(self, state: State) -> None:
        self._index = state.folder.index
        self.is_series = state.settings.unit == "series"
        self._files = {file.path: file for file in state.files} if self.is_series else {}
        self.groups: dict[str, list[str]] = {}  # the largest stacks, where a name stands for several

    @cached_property
    def by_path(self) -> dict[str, str]:
        """A folder that holds several series is the name of none."""
        folders = self._sharing(lambda member: folder_of(member.path))
        named = {
            folder: members for folder, members in folders.items() if folder.strip("/") and _is_one_series(members)
        }
        return {
            name: self._key(members) for name, members in (named | self._sharing(lambda member: member.path)).items()
        }

    @cached_property
    def by_instance(self) -> dict[str, set[str]]:
        return self._by(lambda member: member.instance)

    @cached_property
    def by_uid(self) -> dict[str, set[str]]:
        return self._by(lambda member: self._files[member.stack].series)

    @cached_property
    def _members(self) -> list[Member]:
        return self._index.members()

    def _by(self, name: Callable[[Member], str]) -> dict[str, set[str]]:
        """Badly anonymised series can share a UID, which then leads to several."""
        grouped: dict[str, set[str]] = defaultdict(set)
        for members in self._sharing(lambda member: f"{member.family} {name(member)}").values():
            if uid := name(members[0]):
                grouped[uid].add(self._key(members))
        return grouped

    def _sharing(self, name: Callable[[Member], str]) -> dict[str, list[Member]]:
        grouped = defaultdict(list)
        for member in self._members:
            grouped[name(member)].append(member)
        return grouped

    def _key(self, members: Iterable[Member]) -> str:
        frames = {file.id: file.frames for file in (self._files[member.stack] for member in members)}
        if len(frames) == 1:
            return next(iter(frames))
        largest = sorted(key for key, count in frames.items() if count == max(frames.values()))
        name = "+" + " ".join(largest)
        self.groups[name] = largest
        return name


def _is_one_series(members: list[Member]) -> bool:
    return len({member.family for member in members}) == 1
