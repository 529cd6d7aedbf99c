"""Reads files as a model's items, and runs the model on them. Exported models carry this file."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import islice
from typing import NamedTuple, TypeVar

import numpy as np

from ...base.progress import warn, working
from ...base.text import bullets
from ...imaging.archives.folders import LeftOut, read_each
from ...imaging.archives.items import ReadSeries, name_stacks, read_series, stack_files
from ...imaging.cases.case import Case, Layout
from ...imaging.cases.describing import deciding_parts
from ...imaging.cases.opening import open_case, open_series
from ...imaging.cases.series_case import SeriesCase
from ...imaging.files import Files
from ...imaging.groups.decoding import read_group
from ...imaging.groups.found import LACKING, first_file, lacking_channels, no_channel
from ...imaging.groups.joining import join_stacks
from ...imaging.headers import Header
from ...imaging.limits import Unreadable
from ...imaging.preprocessing import as_stack, letterbox
from ...imaging.reading import Reading
from ...imaging.series import Series
from ...imaging.slides.items import SlideReader
from ...imaging.stacks import Stack, series_key, split_series
from ...problems.parts.outputs import PredictedItem
from .running import ModelAnswer, RunningModel

T = TypeVar("T")


class ItemPixels(NamedTuple):
    path: str  # of its first file, or the name of a case or a study
    stack: Stack | None  # None for a file that is taken as one picture
    pixels: np.ndarray  # its overview
    layout: Layout | None = None


class ItemReader:
    """Gives each item's overview, fitted into a square if there is a `size`."""

    def __init__(
        self, files: Files, reading: Reading, size: int | None, threads: int, studies: Mapping[str, str] | None = None
    ) -> None:
        """`studies` has the study of each file that a table names."""
        self.files, self.reading, self.size, self.threads = files, reading, size, threads
        self.studies = studies or {}
        self.left_out: dict[str, str] = {}  # the reason for each file
        self.not_images: list[str] = []
        self._unasked: list[Stack] = []  # which still count when the others are named

    def read(self, paths: Sequence[str], neighbours: Iterable[str] = ()) -> Iterator[ItemPixels]:
        """Yields the items in `paths`. Of the `neighbours`, only those are read that complete one of those."""
        if self.reading.tile_microns:
            return self._read_slides(paths, neighbours)
        if self.reading.is_grouped:
            return self._read_groups(set(paths), sorted({*paths, *neighbours}))
        if self.reading.slices:
            return self._read_series(set(paths), sorted({*paths, *neighbours}))
        return (ItemPixels(path, None, pixels) for path, pixels in self._each(self._picture_input, paths))

    def predict(self, items: Iterator[ItemPixels], model: RunningModel) -> Iterator[PredictedItem]:
        """Yields the model's predictions on the items that `read` gave."""
        predicted = self._predict(items, model)
        if not self.reading.slices or self.reading.is_grouped or self.reading.tile_microns:
            return predicted
        series = list(predicted)  # which can be named only once all are known
        stacks = [*(item.stack for item in series if item.stack), *self._unasked]
        names = name_stacks(dict(enumerate(map(stack_files, stacks))))
        return (replace(item, path=names[index]) for index, item in enumerate(series))

    def case(self, item: ItemPixels) -> Case:
        """Opens an item that `read` gave."""
        return open_case(self.files, item.path, item.stack, item.layout, self.reading)

    def _predict(self, items: Iterator[ItemPixels], model: RunningModel) -> Iterator[PredictedItem]:
        done = 0
        while batch := list(islice(items, 1 if model.parts else model.batch_size)):
            cases = [cache(partial(self.case, item)) for item in batch]
            try:
                answers = model.answers(np.stack([item.pixels for item in batch]), cases)
            except (Unreadable, FileNotFoundError) as error:  # in a part that the overview did not need
                self.left_out[batch[0].path] = str(error)
                continue
            done += len(batch)
            working(f"Predicting: {done:,} done")
            yield from map(self._predicted, batch, answers, cases)

    def _predicted(self, item: ItemPixels, answer: ModelAnswer, case: Callable[[], Case]) -> PredictedItem:
        path, stack, layout, files = item.path, item.stack, item.layout, self.files
        names = []
        if answer.evidence is not None:
            names = list(map(case().name, deciding_parts(answer.evidence)))
            self.left_out |= case().damaged
        return PredictedItem(
            path=path,
            predictions=answer.predictions,
            p_id=answer.p_id,
            files=files,
            stack=stack,
            open=partial(open_series, files, path, stack, self.reading.ct_window, layout),
            open_case=partial(open_case, files, path, stack, layout, self.reading),
            layout=layout,
            evidence=answer.evidence,
            decided_by="; ".join(names),
        )

    def _read_series(self, asked: set[str], paths: list[str]) -> Iterator[ItemPixels]:
        families = self._families(paths)
        self.left_out = {path: reason for path, reason in self.left_out.items() if path in asked}
        by_first_file = {}
        for headers in families:
            if asked.isdisjoint(headers):
                self._unasked += split_series(headers)
            else:
                by_first_file[min(headers)] = headers

        def read(first_file: str) -> ReadSeries[np.ndarray]:
            return read_series(self.files, by_first_file[first_file], self.reading.ct_window, self._series_input)

        for _, family in self._each(read, list(by_first_file)):
            self.left_out |= family.damaged | family.refused
            for stack, pixels in family.stacks:
                if asked.isdisjoint(stack.files):
                    self._unasked.append(stack)
                else:
                    yield ItemPixels(stack.files[0], stack, pixels)

    def _read_groups(self, asked: set[str], paths: list[str]) -> Iterator[ItemPixels]:
        stacks = [stack for headers in self._families(paths) for stack in split_series(headers)]
        grouping = join_stacks(stacks, self.reading, self.studies)
        unmatched = dict.fromkeys(map(first_file, grouping.unmatched), no_channel(self.reading))
        self.left_out = {path: reason for path, reason in (self.left_out | unmatched).items() if path in asked}
        for files, reason in grouping.unclear:
            self.left_out |= dict.fromkeys(sorted(asked.intersection(files))[:1], reason)
        wanted = [group for group in grouping.groups if not asked.isdisjoint(group.layout.files)]
        if lacking := lacking_channels(wanted, self.reading):
            warn(f"{LACKING}:\n{bullets(lacking)}")
        groups = dict(wanted)

        def read(name: str) -> tuple[ItemPixels | None, dict[str, str]]:
            decoded, damaged = read_group(self.files, groups[name], self.reading, self._case_input)
            item = ItemPixels(name, decoded.layout.reference, decoded.result, decoded.layout) if decoded else None
            return item, damaged

        for _, (item, damaged) in self._each(read, list(groups)):
            self.left_out |= damaged
            if item:
                yield item

    def _read_slides(self, paths: Sequence[str], neighbours: Iterable[str]) -> Iterator[ItemPixels]:
        reader = SlideReader(self.files, self.reading, self.threads, self._fitted, self.left_out, self.not_images)
        return (ItemPixels(layout.path, None, pixels, layout) for layout, pixels in reader.read(paths, neighbours))

    def _families(self, paths: list[str]) -> list[dict[str, Header]]:
        """Returns the files' headers, in groups that each belong to one series."""
        families: dict[str, dict[str, Header]] = defaultdict(dict)
        for number, (path, header) in enumerate(self._each(self.files.header, paths)):
            if number % 256 == 0:
                working(f"Reading headers: {number:,} of {len(paths):,} files")
            if header.is_image:
                families[series_key(path, header)][path] = header
        return list(families.values())

    def _picture_input(self, path: str) -> np.ndarray:
        return self._fitted(self.files.picture(path, self.reading.ct_window).display())

    def _series_input(self, series: Series) -> np.ndarray:
        return self._case_input(SeriesCase.of(series, self.reading))

    def _case_input(self, case: Case) -> np.ndarray:
        return as_stack(self._fitted(case.overview()), self.reading.pictures)

    def _fitted(self, pixels: np.ndarray) -> np.ndarray:
        return letterbox(pixels, self.size) if self.size else pixels

    def _each(self, read: Callable[[str], T], paths: Sequence[str]) -> Iterator[tuple[str, T]]:
        for chunk in read_each(read, paths, self.threads):
            for path, result in chunk.items():
                if not isinstance(result, LeftOut):
                    yield path, result
                elif result.reason:
                    self.left_out[path] = result.reason
                else:
                    self.not_images.append(path)
