"""Draws a scenario's start set, pool and test set."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from diagnose.base.errors import UserError, unknown
from diagnose.data.corruptions import corrupt
from diagnose.data.dataset import Corpus, Examples, KnownLabels, ood_target
from diagnose.data.images import ArrayImages
from diagnose.data.scenario import OodSubset, Scenario, Subset
from diagnose.data.sources.catalog import open_source
from diagnose.data.sources.source import Source
from diagnose.imaging.ids import id_array, image_id
from diagnose.imaging.preprocessing import slice_count


@dataclass(frozen=True)
class ScenarioSplit:
    classes: list[str]
    images: ArrayImages
    corpus: Corpus
    start: KnownLabels
    fixed_query: Examples | None
    truth: KnownLabels  # of the whole corpus: only the simulated reader and the oracle may look
    test: Examples
    validation: Examples  # ID images outside all other sets, for developing a method without the test set


def draw_split(scenario: Scenario, data_dir: Path, seed: int) -> ScenarioSplit:
    """Returns sets that share no image. A group that has a test image has no image in any other set."""
    sources = {name: open_source(name, data_dir) for name in scenario.sources}
    sources |= {name: _open_folder(scenario, name, data_dir) for name in scenario.folders}
    return _Draw(scenario, sources, seed).split()


class _Draw:
    def __init__(self, scenario: Scenario, sources: dict[str, Source], seed: int) -> None:
        self.scenario, self.sources, self.random = scenario, sources, np.random.default_rng(seed)
        self.source = self.sources[scenario.id.source]
        self.free = {name: np.ones(source.size("train"), bool) for name, source in self.sources.items()}
        self.pixels: dict[str, np.ndarray] = {}
        train_labels = self.source.column("train", "labels")[_matching(self.source, "train", scenario.id)]
        self.labels = _source_labels(self.source, scenario.id) or np.unique(train_labels).tolist()
        self.classes = scenario.classes or [str(label) for label in self.labels]
        if len(self.labels) < 2 or len(self.classes) != len(self.labels):
            raise UserError(
                f"Scenario {scenario.name} has {len(self.labels)} ID labels and {len(self.classes)} class names. "
                "It needs two or more, and one name each: check id.labels, id.where and classes."
            )
        self.shape = self.source.images("train", np.arange(1)).shape[1:]

    def split(self) -> ScenarioSplit:
        scenario, name = self.scenario, self.scenario.id.source
        test_rows = self._per_class(scenario.id, self._rows(scenario.id, "test"), "test", scenario.test_per_class)
        test = self._take(scenario.id, "test", test_rows)
        if not len(test.ids):
            raise UserError(f"{name} has no test image of scenario {scenario.name}'s ID classes.")
        self.free[name] &= ~self._in_groups("train", "test", np.ones(self.source.size("test"), bool))
        outside_test = self.free[name].copy()
        reserved = self._per_class(scenario.id, self._rows(scenario.id, "train"), "train", None, scenario.id.share)
        query = self._query(reserved)
        others = scenario.off_target
        first_rows = self._rows(others, "train") if others else reserved
        start = self._draw(others or scenario.id, scenario.start_per_class, "start_per_class", first_rows)
        pool = self._draw(scenario.id, scenario.pool_per_class, None, reserved)
        spare, used = self._rows(scenario.id, "train"), outside_test & ~self.free[name]
        if scenario.id.share < 1:
            self.free[name][reserved] = False
        truth = start.joined(pool).joined(query)
        if others:
            rows = self._rows(others, "train")
            rows = rows[np.isin(self.sources[others.source].column("train", "labels")[rows], self.labels)]
            truth = truth.joined(self._take(others, "train", rows[: others.count]))
        for subset in scenario.ood:
            truth = truth.joined(self._ood(subset))
        validation = self._validation(spare, used)
        ids = sorted(self.pixels)
        return ScenarioSplit(
            classes=self.classes,
            images=ArrayImages(id_array(ids), np.stack([self.pixels[key] for key in ids])),
            corpus=Corpus(np.sort(truth.ids)),
            start=start,
            fixed_query=query.examples() if scenario.query else None,
            truth=truth,
            test=test.examples(),
            validation=validation.examples(),
        )

    def _query(self, rows: np.ndarray) -> KnownLabels:
        query, subset = self.scenario.query, self.scenario.id
        if query is None or query.from_each is None:
            return self._draw(subset, query.per_class if query else 0, "query.per_class", rows)
        values = self.source.column("train", query.from_each)[rows]
        chosen = [
            self._per_class(subset, rows[values == value], "train", query.per_class) for value in np.unique(values)
        ]
        return self._take(subset, "train", np.concatenate(chosen))

    def _rows(self, subset: Subset, split: str) -> np.ndarray:
        """The subset's rows that no set has taken, shuffled."""
        keep = _matching(self.sources[subset.source], split, subset)
        return self.random.permutation(np.flatnonzero(keep & self.free[subset.source] if split == "train" else keep))

    def _per_class(
        self, subset: Subset, rows: np.ndarray, split: str, most: int | None, share: float = 1.0
    ) -> np.ndarray:
        labels = self.sources[subset.source].column(split, "labels")[rows]
        by_class = [rows[labels == label] for label in self.labels]
        return np.concatenate([members[: math.ceil(share * len(members))][:most] for members in by_class])

    def _draw(self, subset: Subset, per_class: int | None, exact_key: str | None, rows: np.ndarray) -> KnownLabels:
        """Up to `per_class` images a class; exactly that many if `exact_key` names the setting."""
        chosen = self._per_class(subset, rows[self.free[subset.source][rows]], "train", per_class)
        if exact_key and per_class:
            labels = self.sources[subset.source].column("train", "labels")[chosen]
            for label, name in zip(self.labels, self.classes, strict=True):
                count = int((labels == label).sum())
                if count < per_class:
                    raise UserError(f"{exact_key} is {per_class}, but class {name} has only {count} images for it.")
        return self._take(subset, "train", chosen)

    def _take(self, subset: Subset, split: str, rows: np.ndarray) -> KnownLabels:
        source = self.sources[subset.source]
        if split == "train":
            self.free[subset.source][rows] = False
        targets = [self.labels.index(label) for label in source.column(split, "labels")[rows]]
        return self._register(list(source.images(split, rows)), targets, on_target=subset is self.scenario.id)

    def _ood(self, subset: OodSubset) -> KnownLabels:
        source, rows = self.sources[subset.source], self._rows(subset, "train")
        count = subset.count or len(rows)
        if not len(rows) or (count > len(rows) and not subset.corrupt):
            raise UserError(f"An ood entry asks for {count or 'all'} images of {subset.source}; {len(rows)} are left.")
        variants = np.zeros(count, int)
        if subset.corrupt:
            drawn = self.random.choice(len(rows) * math.ceil(count / len(rows)), count, replace=False)
            variants = drawn // len(rows)
            rows = rows[drawn % len(rows)]
        self.free[subset.source][rows[:count]] = False
        images = [self._conform(pixels) for pixels in source.images("train", rows[:count])]
        if subset.corrupt:
            images = [corrupt(pixels, int(variant)) for pixels, variant in zip(images, variants, strict=True)]
        return self._register(images, [ood_target(len(self.classes))] * count, on_target=False)

    def _validation(self, spare: np.ndarray, used: np.ndarray) -> KnownLabels:
        subset = self.scenario.id
        spare = spare[~self._in_groups("train", "train", used)[spare]]
        official = self._rows(subset, "val")
        official = official[~self._in_groups("val", "train", used)[official]]
        most = self.scenario.test_per_class or 300
        return self._take(subset, "train", self._per_class(subset, spare, "train", most)).joined(
            self._take(subset, "val", self._per_class(subset, official, "val", most))
        )

    def _in_groups(self, split: str, other: str, members: np.ndarray) -> np.ndarray:
        """Which rows of `split` share a group with the `members` of the `other` split."""
        group = self.scenario.id.group
        if group is None:
            return np.zeros(self.source.size(split), bool)
        return np.isin(self.source.column(split, group), self.source.column(other, group)[members])

    def _conform(self, pixels: np.ndarray) -> np.ndarray:
        if pixels.shape == self.shape:
            return pixels
        if slice_count(pixels) > 1 or self.shape[2:] > (3,):
            raise UserError(
                f"Scenario {self.scenario.name} has volumes, so all its sources need ones of the same size."
            )
        picture = Image.fromarray(pixels).convert("RGB" if len(self.shape) == 3 else "L")
        return np.asarray(picture.resize((self.shape[1], self.shape[0]), Image.Resampling.BILINEAR))

    def _register(self, images: list[np.ndarray], targets: list[int], on_target: bool) -> KnownLabels:
        """Drops any image whose pixels an earlier set holds."""
        kept = {}
        for pixels, target in zip(map(self._conform, images), targets, strict=True):
            key = image_id(pixels)
            if key not in self.pixels:
                self.pixels[key], kept[key] = pixels, target
        return KnownLabels(id_array(list(kept)), np.array(list(kept.values()), np.int64), np.full(len(kept), on_target))


def _open_folder(scenario: Scenario, name: str, data_dir: Path) -> Source:
    columns = scenario.columns_of(name) - {"patient"}
    scored = scenario.id.labels if name == scenario.id.source else []
    classes = None if scored is None else {str(label).casefold() for label in scored}
    from diagnose.data.sources.table_source import read_folder  # which a project's round is not to wait for

    return read_folder(scenario.folders[name], data_dir, columns, classes)


def _source_labels(source: Source, subset: Subset) -> list[Any] | None:
    """The subset's labels as the source has them: as numbers, or as text in the table's spelling."""
    if subset.labels is None:
        return None
    held = source.column("train", "labels")
    if held.dtype.kind != "U":
        if odd := next((label for label in subset.labels if not str(label).isdecimal()), None):
            raise UserError(f"The labels of {subset.source} are whole numbers, and {odd!r} is none.")
        return [int(label) for label in subset.labels]
    spellings = {label.casefold(): label for label in np.unique(held).tolist()}
    if odd := next((label for label in map(str, subset.labels) if label.casefold() not in spellings), None):
        raise unknown(f"label in the pool of {subset.source}:", odd, spellings.values())
    return [spellings[str(label).casefold()] for label in subset.labels]


def _matching(source: Source, split: str, subset: Subset) -> np.ndarray:
    keep = np.ones(source.size(split), bool)
    if subset.labels is not None:
        keep &= np.isin(source.column(split, "labels"), _source_labels(source, subset) or [])
    for column, values in subset.where.items():
        keep &= np.isin(source.column(split, column).astype(str), [str(value) for value in values])
    return keep
