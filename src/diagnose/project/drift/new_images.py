"""The images to judge: a sample of another folder or PACS, or some of the project's own items."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Self, TypeVar

import numpy as np

from diagnose.data.items import Item, gather_items
from diagnose.imaging.archives.archive import Archive, Place
from diagnose.imaging.archives.folders import LeftOut, Listing, folder_of, matching, read_each
from diagnose.imaging.archives.opening import open_archive
from diagnose.imaging.groups.joining import join_stacks
from diagnose.imaging.headers import Header
from diagnose.imaging.slides.headers import slide_header, slide_key
from diagnose.imaging.stacks import series_key, split_series
from diagnose.project.importing.study_tables import studies_to_predict
from diagnose.project.patients import Patients, group_copies
from diagnose.project.settings import ProjectSettings
from diagnose.project.state import State
from diagnose.project.storage.index.database import Index

T = TypeVar("T")
MOST_PICTURES, MOST_SERIES = 500, 100
_MOST_TILED = 30  # slides, since each of their tiles is read


@dataclass(frozen=True)
class NewImages:
    items: dict[str, Item]  # by their sorted ids
    patients: Patients
    index: Path  # which has their thumbnails
    is_sample: bool = False
    left_out: dict[str, str] = field(default_factory=dict)  # the reason for each file

    @classmethod
    def among(cls, state: State, keys: Sequence[str]) -> Self:
        """Returns these items of the project, or a sample of them."""
        chosen = sampled(keys, _most(state.settings), state.settings.seed)
        items = {key: state.items[key] for key in sorted(chosen)}
        return cls(items, state.patients, state.folder.index.path, is_sample=len(chosen) < len(keys))

    @classmethod
    def read(cls, place: Place, state: State, scratch: Path, table: Path | None = None) -> Self:
        """Returns a sample of the items there, read as the project reads its own. Their index is kept in `scratch`.

        `table` gives each file its study.
        """
        settings = state.settings
        archive = open_archive(place, scratch, settings.pacs)
        listing = archive.list([state.folder.root])
        paths = sorted(listing.files.keys() - matching(listing.files, settings.not_images))
        studies = studies_to_predict(state.folder, archive, paths, table)
        chosen = _files_of_some(archive, paths, settings, studies)
        index = Index(
            scratch,
            sizes=settings.input_sizes,
            reading=settings.reading,
            salt=settings.salt,
            studies_of=lambda *_: studies,
        )
        index.scan_listed(archive, Listing({path: listing.files[path] for path in chosen}, listing.failed))
        items = gather_items(index.files())
        patients = Patients(items, {}, settings, group_copies(items, *index.copies()))
        keys = sampled(list(items), MOST_PICTURES, settings.seed) if settings.unit == "tile" else list(items)
        is_sample = len(chosen) < len(paths) or len(keys) < len(items)
        return cls({key: items[key] for key in sorted(keys)}, patients, index.path, is_sample, index.problems())

    def without(self, keys: Sequence[str]) -> Self:
        return replace(self, items={key: self.items[key] for key in sorted(self.items.keys() - keys)})


def sampled(values: Sequence[T], most: int, seed: int) -> list[T]:
    """Returns at most so many of the values, in random order."""
    return [values[row] for row in np.random.default_rng(seed).permutation(len(values))[:most]]


def _most(settings: ProjectSettings) -> int:
    return MOST_SERIES if settings.reading.has_parts else MOST_PICTURES


def _files_of_some(archive: Archive, paths: list[str], settings: ProjectSettings, studies: dict[str, str]) -> list[str]:
    """Returns the files of a sample of the items, or for tiles those of a sample of the slides."""
    reading, seed = settings.reading, settings.seed
    if reading.tile_microns:
        most = MOST_SERIES if reading.has_parts else _MOST_TILED
        return _files_of_some_series(archive, paths, seed, most, partial(slide_header, archive.files), slide_key)
    if reading.is_grouped:
        return _files_of_some_cases(archive, paths, settings, studies)
    if reading.has_parts:
        return _files_of_some_series(archive, paths, seed, MOST_SERIES, archive.files.header, series_key)
    return sampled(paths, MOST_PICTURES, seed)


def _files_of_some_cases(
    archive: Archive, paths: list[str], settings: ProjectSettings, studies: dict[str, str]
) -> list[str]:
    """A case's channels and a study's views may lie in any folders, so all headers are read."""
    if len(paths) <= MOST_SERIES:
        return paths
    families: dict[str, dict[str, Header]] = defaultdict(dict)
    for chunk in read_each(archive.files.header, paths, archive.threads):
        for path, header in chunk.items():
            if not isinstance(header, LeftOut) and header.is_image:
                families[series_key(path, header)][path] = header
    stacks = [stack for headers in families.values() for stack in split_series(headers)]
    groups = join_stacks(stacks, settings.reading, studies).groups
    others = sampled(groups, len(groups), settings.seed)[MOST_SERIES:]
    return sorted(set(paths).difference(*(group.layout.files for group in others)))


def _files_of_some_series(
    archive: Archive,
    paths: list[str],
    seed: int,
    most: int,
    header_of: Callable[[str], Header],
    key_of: Callable[[str, Header], str],
) -> list[str]:
    """Only headers tell which files belong together, so they are read a folder at a time, until there are enough."""
    if len(paths) <= most:
        return paths
    by_folder, by_series, others = defaultdict(list), defaultdict(list), []
    for path in paths:
        by_folder[folder_of(path)].append(path)
    for files in sampled(list(by_folder.values()), len(by_folder), seed):
        for chunk in read_each(header_of, files, archive.threads):
            for path, header in chunk.items():
                if isinstance(header, LeftOut) or not header.is_image:
                    others.append(path)  # the scan says what is wrong with them
                else:
                    by_series[key_of(path, header)].append(path)
        if len(by_series) > most:
            break
    return [path for files in sampled(list(by_series.values()), most, seed) for path in files] + others
