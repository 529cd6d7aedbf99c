"""Finds the item that a row of labels means."""

import re
from functools import cached_property
from pathlib import Path

from diagnose.base.errors import UserError
from diagnose.data.identifiers import salted
from diagnose.data.items import TEST_PREFIX
from diagnose.data.paths import PathMatcher, is_located
from diagnose.data.tables import plain_number
from diagnose.problems.annotations import Annotation
from diagnose.problems.label_rows import LabelRow, LabelSource
from diagnose.project.batches import Pick
from diagnose.project.importing.series_names import SeriesNames
from diagnose.project.state import State

_OUR_ID = re.compile(r"i[0-9a-f]{20}")


class ItemFinder:
    """By our id, or else by path, or else by a UID. `in_test_folder` makes the paths those of that folder."""

    def __init__(self, state: State, source: LabelSource, *, moved_from: Path | None, in_test_folder: bool) -> None:
        self.state, self.source, self.moved_from, self.in_test_folder = state, source, moved_from, in_test_folder
        known: list[Pick | Annotation] = [
            *(pick for record in state.rounds for pick in record.picks),
            *(reads.standing[-1] for reads in state.reads.values()),
        ]
        self.paths = {each.id: each.path for each in known} | {key: item.path for key, item in state.items.items()}
        self._named_ids = {row.id.lower() for row in source.rows}
        self._ids = {each.path: each.id for each in known if each.id not in state.items}
        self._ids |= {file.path: file.id for file in state.files}
        self._test_folder = state.folder.test_images if state.items else None
        self._merged = state.folder.merged_ids()
        self._series = SeriesNames(state)
        self.notes: set[str] = set()
        self.spread: list[str] = []  # rows that were given to several stacks

    def find_all(self, row: LabelRow) -> list[str]:
        """A row that names a whole series, which was split, means each of its largest stacks."""
        key = self.find(row)
        if key not in self._series.groups:
            return [key] if key else []
        keys = self._series.groups[key]
        self.spread.append(f"{row.place}: {', '.join(self.paths[each] for each in keys[:4])}{', …' * (len(keys) > 4)}")
        return keys

    def find(self, row: LabelRow) -> str | None:
        if (key := self._merged.get(row.id.lower(), row.id.lower())) in self.paths:
            by_path = self._ids.get(row.path, key)
            if by_path != key and by_path in self._named_ids and row.path != self.paths[key]:
                raise UserError("its id and its path name different images. Was one column sorted alone?")
            return key
        if _OUR_ID.fullmatch(key):
            return None  # the file at that path has other pixels than those that were labelled
        if not row.path and (by_uid := self._by_series(row.series)):  # such a table's `id` is only its own numbering
            return by_uid
        name = row.path or row.series or row.id
        found = self._by_path(name) or self._by_path(plain_number(name))
        return found or self._by_instance(row.instance or name) or self._by_series(row.series or name)

    def describe_miss(self, row: LabelRow, *, suggest: bool) -> str:
        name = row.path or row.id or row.instance or row.series
        message = f"{row.place}: no readable image is {name[:200]!r}"
        if reason := self._left_out.get(name.replace("\\", "/")):
            return f"{message}. That file was left out: {reason}"
        if not self.state.items:
            return f"{message}. A clone knows paths only from its images: run `diagnose link` first"
        if suggest and self._series.is_series and any(path.startswith(f"{name.rstrip('/')}/") for path in self._ids):
            return f"{message}. That folder holds several series; name one of them"
        if suggest and is_located(name):
            return f"{message}. If the image folder was there once, give its former place with --moved-from"
        close = self.nearest(name) if suggest and name and not (row.instance or row.series) else ""
        return f"{message}. The nearest is {close!r}" if close else message

    def nearest(self, name: str) -> str:
        """The path of the image whose name is most like this one."""
        return self._matcher.nearest(name)

    def _by_path(self, name: str) -> str | None:
        if name.startswith(TEST_PREFIX):
            return self._all_ids.get(name)
        if path := self._matcher.match(name.rstrip("/\\")):
            for folder, guessed in self._matcher.folders.items():
                if guessed and self._matcher.may_guess:
                    self.notes.add(f"{folder} was taken for the image folder's former place.")
            return self._matcher.ids[path]
        return None if self.in_test_folder else self._by_place_in_test_folder(name)

    def _by_place_in_test_folder(self, name: str) -> str | None:
        tests, images = self._test_folder, self._matcher.root
        if tests is None or images is None or not (file := (images / name).resolve()).is_relative_to(tests.resolve()):
            return None
        return self._all_ids.get(TEST_PREFIX + file.relative_to(tests.resolve()).as_posix())

    def _by_instance(self, uid: str) -> str | None:
        keys = self._instances.get(salted(self.state.settings.salt, uid), set())
        if len(keys) > 1:
            raise UserError("several different images have this SOPInstanceUID. Give their paths")
        return next(iter(keys), None)

    def _by_series(self, uid: str) -> str | None:
        keys = self._series.by_uid.get(salted(self.state.settings.salt, uid), set())
        if len(keys) > 1:
            raise UserError("several different series have this SeriesInstanceUID. Give their paths")
        return next(iter(keys), None)

    @cached_property
    def _left_out(self) -> dict[str, str]:
        return self.state.folder.index.problems()

    @cached_property
    def _instances(self) -> dict[str, set[str]]:
        if self.state.settings.unit == "series":
            return self._series.by_instance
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
        former = self.moved_from, None if self.in_test_folder else folder.local_setting("former_images")
        matcher = PathMatcher(
            ids,
            root=self._test_folder if self.in_test_folder else folder.images if self.state.items else None,
            table_folder=self.source.file.parent if self.source.file else Path(),
            former_places=[str(place) for place in former if place],
        )
        matcher.survey(row.path or row.id for row in self.source.rows)
        return matcher


def finder_of(state: State, *, in_test_folder: bool = False) -> ItemFinder:
    """Returns a finder for names that stand in no table."""
    return ItemFinder(state, LabelSource("", []), moved_from=None, in_test_folder=in_test_folder)


def keys_of(state: State, name: str) -> list[str]:
    """Of the item that a table would mean by `name`."""
    row = LabelRow("", id=name)
    return ItemFinder(state, LabelSource("", [row]), moved_from=None, in_test_folder=False).find_all(row)


def keys_of_all(state: State, names: list[str]) -> list[str]:
    """A name that means no item is refused."""
    rows = [LabelRow("", id=name) for name in names]
    finder = ItemFinder(state, LabelSource("", rows), moved_from=None, in_test_folder=False)
    found = [finder.find_all(row) for row in rows]
    if stray := next((name for name, keys in zip(names, found, strict=True) if not keys), None):
        raise UserError(f"No image has the id or path {stray!r}.")
    return [key for keys in found for key in keys]


def annotations_of(state: State, name: str) -> list[Annotation]:
    """Of the item that a table would mean by `name`, or that once had this path."""
    keys = keys_of(state, name)
    meant = {*keys, name, *state.folder.journals.ids_once_at(name)}
    found = [each for each in state.annotations if each.id in meant or each.path == name]
    if not found and not keys:
        raise UserError(f"No image has the id or path {name!r}.")
    return found
