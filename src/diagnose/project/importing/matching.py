"""Finds the item that a row of labels means."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path

from diagnose.base.errors import UserError
from diagnose.base.text import bullets, first_few
from diagnose.data.identifiers import salted
from diagnose.data.items import OUR_ID, TEST_PREFIX
from diagnose.data.paths import PathMatcher, is_located
from diagnose.data.tables import plain_number
from diagnose.imaging.archives.folders import folder_of
from diagnose.imaging.groups.names import stem_of
from diagnose.problems.parts.annotations import Annotation
from diagnose.problems.parts.label_rows import LabelRow, LabelSource
from diagnose.project.batches import Pick
from diagnose.project.state import State
from diagnose.project.storage.index.database import Member

_NO_ROWS = LabelSource("", [])


class ItemFinder:
    """Goes by our id, or else by the path, or else by a UID. `source` has the rows that it will be asked for.

    `in_test_folder` makes the paths those of the folder of test images.
    """

    def __init__(
        self, state: State, source: LabelSource = _NO_ROWS, moved_from: Path | None = None, in_test_folder: bool = False
    ) -> None:
        self.state, self.source, self.moved_from, self.in_test_folder = state, source, moved_from, in_test_folder
        # A clone that lacks the images knows those that were picked or labelled.
        mentions: list[Pick | Annotation] = [pick for record in state.rounds for pick in record.picks]
        mentions += [reads.standing[-1] for reads in state.reads.values()]
        self.paths = {mention.id: mention.path for mention in mentions}
        self.paths |= {key: item.path for key, item in state.items.items()}
        self._named_ids = {row.id.lower() for row in source.rows}
        self._ids = {mention.path: mention.id for mention in mentions if mention.id not in state.items}
        self._ids |= {file.path: file.id for file in state.files}
        self._test_folder = state.folder.test_images if state.items else None
        self._merged = state.folder.merged_ids()
        self._series = _SeriesNames(state)
        self._guesses: set[str] = set()  # folders that were taken for the images' former place
        self._spread: list[str] = []  # rows that were given to several stacks

    @property
    def notes(self) -> list[str]:
        """What the user should know of the rows that were found so far."""
        heading = "These rows name a series that was split, and went to its largest stacks"
        guesses = [f"{folder} was taken for the image folder's former place." for folder in sorted(self._guesses)]
        return guesses + ([f"{heading}:\n{bullets(self._spread)}"] if self._spread else [])

    def find_all(self, row: LabelRow) -> list[str]:
        """Returns the row's items. One that names a whole series, which was split, means each of its largest stacks."""
        key = self.find(row)
        if key not in self._series.groups:
            return [key] if key else []
        keys = self._series.groups[key]
        if self.state.settings.unit == "tile":  # all have the slide's patient and its further columns
            if row.label:
                raise UserError("it gives a whole slide a label. Name a tile as FILE#x,y, or start a project of slides")
            return keys
        self._spread.append(f"{row.place}: {first_few([self.paths[stack] for stack in keys])}")
        return keys

    def find(self, row: LabelRow) -> str | None:
        """Returns the id of the row's item, or the name of a group of stacks, or None."""
        key = self._merged.get(row.id.lower(), row.id.lower())
        if key in self.paths:
            by_path = self._ids.get(row.path, key)
            if by_path != key and by_path in self._named_ids and row.path != self.paths[key]:
                raise UserError("its id and its path name different images. Was one column sorted alone?")
            return key
        if OUR_ID.fullmatch(key):
            return None  # the file at that path has other pixels than those that were labelled
        by_uid = None if row.path else self._by_series(row.series)
        if by_uid:  # such a table's `id` is only its own numbering
            return by_uid
        name = row.path or row.series or row.id
        by_name = self._by_path(name) or self._by_path(plain_number(name))
        if not by_name and self.state.settings.channels:  # as its mask is called
            by_name = self._by_path(stem_of(name))
        return by_name or self._by_instance(row.instance or name) or self._by_series(row.series or name)

    def describe_miss(self, row: LabelRow, *, suggest: bool) -> str:
        """Returns why the row names no item. `suggest` adds a mend, which can be slow to find."""
        name = row.path or row.id or row.instance or row.series
        message = f"{row.place}: no readable image is {name[:200]!r}"
        if reason := self._left_out.get(name.replace("\\", "/")):
            return f"{message}. That file was left out: {reason}"
        if not self.state.items:
            return f"{message}. A clone knows paths only from its images: run `diagnose link` first"
        if suggest and self._series.is_series and any(path.startswith(f"{name.rstrip('/')}/") for path in self._ids):
            several = self.state.settings.reading.nouns[1]
            return f"{message}. That folder holds several {several}; name one of them"
        if suggest and is_located(name):
            return f"{message}. If the image folder was there once, give its former place with --moved-from"
        close = self.nearest(name) if suggest and name and not (row.instance or row.series) else ""
        return f"{message}. The nearest is {close!r}" if close else message

    def nearest(self, name: str) -> str:
        """Returns the path of the image whose name is most like this one."""
        return self._matcher.nearest(name)

    def _by_path(self, name: str) -> str | None:
        if name.startswith(TEST_PREFIX):
            return self._all_ids.get(name)
        if path := self._matcher.match(name.rstrip("/\\")):
            self._guesses.update(self._matcher.guessed_folders)
            return self._matcher.ids[path]
        return None if self.in_test_folder else self._by_place_in_test_folder(name)

    def _by_place_in_test_folder(self, name: str) -> str | None:
        tests, images = self._test_folder, self._matcher.root
        if tests is None or images is None:
            return None
        file = (images / name).resolve()
        if not file.is_relative_to(tests.resolve()):
            return None
        return self._all_ids.get(TEST_PREFIX + file.relative_to(tests.resolve()).as_posix())

    def _by_instance(self, uid: str) -> str | None:
        return self._by_uid(uid, self._instances, "images have this SOPInstanceUID")

    def _by_series(self, uid: str) -> str | None:
        return self._by_uid(uid, self._series.by_uid, "series or studies have this UID")

    def _by_uid(self, uid: str, keys_by_uid: dict[str, set[str]], ambiguity: str) -> str | None:
        keys = keys_by_uid.get(salted(self.state.settings.salt, uid), set())
        if len(keys) > 1:
            raise UserError(f"several different {ambiguity}. Give their paths")
        return next(iter(keys), None)

    @cached_property
    def _left_out(self) -> dict[str, str]:
        return self.state.folder.index.problems()

    @cached_property
    def _instances(self) -> dict[str, set[str]]:
        if self._series.is_series:
            return self._series.by(lambda member: member.instance)
        instances: dict[str, set[str]] = {}
        for file in self.state.files:
            if file.instance:
                instances.setdefault(file.instance, set()).add(file.id)
        return instances

    @cached_property
    def _all_ids(self) -> dict[str, str]:
        return self._series.by_path | self._ids

    @cached_property
    def _matcher(self) -> PathMatcher:
        folder = self.state.folder
        ids = {
            path.removeprefix(TEST_PREFIX): key
            for path, key in self._all_ids.items()
            if path.startswith(TEST_PREFIX) == self.in_test_folder
        }
        root, former = self._test_folder, None
        if not self.in_test_folder:
            root, former = folder.images if self.state.items else None, folder.local_setting("former_images")
        former_places = [str(place) for place in (self.moved_from, former) if place]
        table_folder = self.source.file.parent if self.source.file else Path()
        matcher = PathMatcher(ids, root=root, table_folder=table_folder, former_places=former_places)
        matcher.survey(row.path or row.id for row in self.source.rows)
        return matcher


class _SeriesNames:
    """The other names by which a table may call a series, case, study or slide: any of its files, its folder, or a UID.

    Each leads to an item's id, or to a key of `groups`. In a project of single pictures there are none.
    """

    def __init__(self, state: State) -> None:
        self._index = state.folder.index
        self._reading = state.settings.reading
        self.is_series = self._reading.has_parts or self._reading.unit == "tile"
        self._files = {file.path: file for file in state.files} if self.is_series else {}
        self.groups: dict[str, list[str]] = {}  # the largest stacks, where a name stands for several

    @cached_property
    def by_path(self) -> dict[str, str]:
        """A folder that holds several series is the name of none."""
        named = self._sharing(lambda member: member.path)
        for folder, members in self._sharing(lambda member: folder_of(member.path)).items():
            if folder.strip("/") and len({member.family for member in members}) == 1:
                named.setdefault(folder, members)
        return {name: self._key(members) for name, members in named.items()}

    @cached_property
    def by_uid(self) -> dict[str, set[str]]:
        if not self._reading.is_grouped:
            return self.by(lambda member: self._files[member.stack].series)
        keys = self.by(lambda member: self._files[member.stack].study)
        for uid, path in self._index.series_uids():
            keys[uid].add(self._files[path].id)
        return keys

    @cached_property
    def _members(self) -> list[Member]:
        return self._index.members()

    def by(self, name: Callable[[Member], str]) -> dict[str, set[str]]:
        """Returns the series of each UID that `name` reads off a file. Badly anonymised series can share one."""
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
        most = max(frames.values())
        largest = sorted(key for key, count in frames.items() if count == most)
        name = "+" + " ".join(largest)
        self.groups[name] = largest
        return name


def keys_of(state: State, name: str) -> list[str]:
    """Returns the ids of the items that a table would mean by `name`."""
    row = LabelRow("", id=name)
    return ItemFinder(state, LabelSource("", [row])).find_all(row)


def keys_of_all(state: State, names: list[str]) -> list[str]:
    """Returns the ids of the items that the names mean, and refuses a name that means none."""
    rows = [LabelRow("", id=name) for name in names]
    finder = ItemFinder(state, LabelSource("", rows))
    meant = {row.id: finder.find_all(row) for row in rows}
    if strangers := [name for name, keys in meant.items() if not keys]:
        raise UserError(f"No image has the id or path {strangers[0]!r}.")
    return [key for name in names for key in meant[name]]


def annotations_of(state: State, name: str) -> list[Annotation]:
    """Returns the annotations of the item that a table would mean by `name`, or that once had this path."""
    keys = keys_of(state, name)
    meant = {*keys, name, *state.folder.journals.ids_once_at(name)}
    annotations = [annotation for annotation in state.annotations if annotation.id in meant or annotation.path == name]
    if not annotations and not keys:
        raise UserError(f"No image has the id or path {name!r}.")
    return annotations
