"""Labels a folder or a PACS with a trained model."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch

from diagnose.base.errors import UserError
from diagnose.base.progress import working
from diagnose.base.text import bullets, counted
from diagnose.imaging.archives.archive import Archive, ItemSource
from diagnose.imaging.archives.folders import LeftOut, read_each
from diagnose.imaging.archives.items import ReadSeries, StackFiles, name_stacks, read_series, stack_files
from diagnose.imaging.headers import Header
from diagnose.imaging.preprocessing import as_stack, letterbox
from diagnose.imaging.reading import Reading
from diagnose.imaging.series import Series
from diagnose.imaging.stacks import Stack, series_key
from diagnose.imaging.views import model_view
from diagnose.learning.networks import batch_size
from diagnose.learning.predictor import Predictor
from diagnose.problems.outputs import answer_of, gated_answer

T = TypeVar("T")


@dataclass(frozen=True)
class Predictions:
    columns: list[str]
    rows: list[dict[str, Any]]
    left_out: dict[str, str]  # the reason for each file
    sources: dict[str, ItemSource] = field(default_factory=dict)  # of each row's path

    @property
    def notes(self) -> list[str]:
        lines = [f"{path}: {reason}" for path, reason in self.left_out.items()]
        return [f"Left out {counted(len(lines), 'file')}:\n{bullets(lines)}"] if lines else []


def predict_archive(
    predictor: Predictor, archive: Archive, device: torch.device, weights_dir: Path | None
) -> Predictions:
    listing = archive.list()
    module = predictor.module(weights_dir).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    columns = ["path", "label", "confidence", "p_id", *(f"probability:{name}" for name in predictor.classes)]
    found = Predictions(columns, [], dict(listing.failed))
    reader = ModelViews(archive, predictor.reading, predictor.model.input_size, found.left_out)
    reader.stacks = [] if predictor.segmenter else None
    inputs = (reader.series if predictor.slices else reader.pictures)(sorted(listing.files))
    while batch := list(islice(inputs, batch_size(predictor.model.input_size, predictor.slices or 1, device))):
        names, pixels = zip(*batch, strict=True)
        with torch.inference_mode():
            probabilities, p_ids = module(torch.from_numpy(np.stack(pixels)).to(device))
        for name, chances, p_id in zip(names, probabilities.tolist(), p_ids.tolist(), strict=True):
            answer = answer_of(chances, predictor.classes, predictor.thresholds, predictor.no_finding)
            cells = [name, *gated_answer(answer, p_id), None if math.isnan(p_id) else p_id, *chances]
            found.rows.append(dict(zip(columns, cells, strict=not predictor.segmenter)))
        working(f"Predicting: {len(found.rows):,} done")
    if not found.rows:
        first = next((f" The first file left out is {path}: {why}." for path, why in found.left_out.items()), "")
        raise UserError(f"There is no readable image in {archive.place}.{first}")
    if predictor.slices:
        for row, path in zip(found.rows, name_stacks(dict(enumerate(reader.holdings))).values(), strict=True):
            row["path"] = path
    for row, stack in zip_longest(found.rows if predictor.segmenter else [], reader.stacks or []):
        found.sources[row["path"]] = ItemSource(archive, row["path"], predictor.ct_window, stack)
    found.rows.sort(key=lambda row: row["path"])
    if isinstance(archive.place, str):
        columns.append("address")
        for row in found.rows:
            row["address"] = archive.locate(row["path"])
    return found


class ModelViews:
    """Yields each item's first file and the model's input, at `size` if given. What fails goes into `left_out`."""

    def __init__(self, archive: Archive, reading: Reading, size: int | None, left_out: dict[str, str]) -> None:
        self.archive, self.left_out = archive, left_out
        self.reading, self.size = reading, size
        self.holdings: list[StackFiles] = []  # of the series so far, which can be named only once all are known
        self.stacks: list[Stack] | None = None  # of those, if they are to be read again

    def pictures(self, paths: list[str]) -> Iterator[tuple[str, np.ndarray]]:
        files = self.archive.files
        return self._each(lambda path: self._sized(files.picture(path, self.reading.ct_window).display()), paths)

    def series(self, paths: list[str]) -> Iterator[tuple[str, np.ndarray]]:
        families: dict[str, dict[str, Header]] = defaultdict(dict)
        for number, (path, header) in enumerate(self._each(self.archive.files.header, paths)):
            if number % 256 == 0:
                working(f"Reading headers: {number:,} of {len(paths):,} files")
            if header.is_image:
                families[series_key(path, header)][path] = header
        by_first = {min(headers): headers for headers in families.values()}

        def read(first: str) -> ReadSeries[np.ndarray]:
            return read_series(self.archive.files, by_first[first], self.reading.ct_window, self._input)

        for _, found in self._each(read, list(by_first)):
            self.left_out |= found.damaged | found.refused
            for stack, pixels in found.stacks:
                self.holdings.append(stack_files(stack))
                if self.stacks is not None:
                    self.stacks.append(stack)
                yield stack.files[0], pixels

    def _input(self, series: Series) -> np.ndarray:
        return as_stack(self._sized(model_view(series, self.reading)), self.reading.slices or 1)

    def _sized(self, pixels: np.ndarray) -> np.ndarray:
        return letterbox(pixels, self.size) if self.size else pixels

    def _each(self, read: Callable[[str], T], paths: list[str]) -> Iterator[tuple[str, T]]:
        for chunk in read_each(read, paths, self.archive.threads):
            for path, result in chunk.items():
                if not isinstance(result, LeftOut):
                    yield path, result
                elif result.reason:
                    self.left_out[path] = result.reason
