"""Makes one answer of the files that outline an image together: one for each structure, or for each lesion."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter
from pathlib import Path

import numpy as np

from diagnose.base.errors import UserError
from diagnose.imaging.limits import Unreadable
from diagnose.imaging.masks import UNJUDGED
from diagnose.imaging.masks.formats.challenge_folders import BACKGROUND, IGNORE
from diagnose.imaging.masks.formats.colours import BLACK, values_in
from diagnose.imaging.masks.formats.reading import Contour, Layer
from diagnose.imaging.masks.grid import VoxelGrid
from diagnose.imaging.masks.legend import Legend, MaskValues, folded
from diagnose.problems.segmentation.files.reader import MaskReader
from diagnose.problems.segmentation.store import MaskStore


@dataclass(frozen=True)
class MaskPart:
    """What one file holds of one image."""

    name: str
    path: Path
    layers: list[Layer]
    structure: str = ""  # the class that its path names
    listed: frozenset[str] = frozenset()  # all structures of an RT structure set, also those on other images


@dataclass
class Outline:
    """One answer, as it goes to the reader of masks."""

    place: str
    files: list[Path]
    layers: list[Layer]
    unknown: tuple[str, ...] = ()  # classes that none of its files speaks of


@dataclass
class Joiner:
    reader: MaskReader
    stated: MaskValues
    passed_over: set[str] = field(default_factory=set)  # structures that are no class

    @property
    def legend(self) -> Legend:
        return self.reader.legend

    def is_known(self, structure: str) -> bool:
        return self.legend.number_of(self.stated.meaning(structure)) is not None

    def of_whole_files(self, key: str, parts: list[MaskPart], *, are_numbered: bool = False) -> list[Outline]:
        """One answer if they are numbered or hold different segments. Otherwise each is an answer of its own."""
        parts = [replace(part, layers=self.stated.applied(part.layers)) for part in parts]
        segments = [set(map(folded, _segments(part))) - {BACKGROUND, IGNORE} for part in parts]
        are_distinct = all(segments) and len(set[str]().union(*segments)) == sum(map(len, segments))
        try:
            if are_numbered and len(parts) > 1 and not are_distinct:
                _packed((part.name, layer) for part in parts for layer in self._numbered(part))  # which checks them
            if are_distinct and len(parts) > 1:
                return [self._of_segment_files(key, parts)]
            groups = [parts] if are_numbered else [[part] for part in parts]
            return [self._outline(key, group) for group in groups]
        except Unreadable as error:
            raise UserError(str(error)) from None

    def of_structures(self, key: str, parts: Iterable[MaskPart]) -> Outline:
        """Of a file for each structure. They are read one by one, as there may be a hundred volumes."""
        read: list[MaskPart] = []
        judged: set[str | None] = set()

        def layers() -> Iterator[tuple[str, Layer]]:
            for part in parts:
                part = replace(part, layers=self.stated.applied(part.layers))
                read.append(replace(part, layers=[]))
                judged.update(map(self.legend.class_of, [self.stated.meaning(part.structure), *_segments(part)]))
                yield from ((part.name, layer) for layer in self._of_structure(part))

        try:
            packed = [self._on_image(key, self._with_names(layer)) for layer in _packed(layers())]
            return self._completed(key, Outline(place_of(read), [part.path for part in read], packed), judged)
        except Unreadable as error:
            raise UserError(str(error)) from None

    def _of_segment_files(self, key: str, parts: list[MaskPart]) -> Outline:
        """Of files that each name their own structures, as a DICOM segmentation for each organ does."""
        known = [part for part in parts if part.listed or any(map(self.is_known, _segments(part)))] or parts
        self.passed_over.update(set[str]().union(*map(_segments, parts)).difference(*map(_segments, known)))
        outline = self._outline(key, known)
        judged = {self.legend.class_of(name) for part in known for name in _segments(part)}
        return outline if any(part.listed for part in known) else self._completed(key, outline, judged)

    def _outline(self, key: str, parts: list[MaskPart]) -> Outline:
        layers = [layer for part in parts for layer in part.layers]
        solid = [self._on_image(key, layer) for layer in layers if layer.contours is None]
        outline = Outline(place_of(parts), [part.path for part in parts], solid)
        listed = {name for part in parts for name in part.listed}
        if not listed:
            return outline
        # A structure set has the body, the couch and much else that is no class.
        judged = {self.legend.class_of(self.stated.meaning(name)) for name in listed}
        if judged == {None}:
            names = sorted(listed)
            raise Unreadable(
                f"none of its structures is a class: {', '.join(names[:20])}. "
                f"Say which are, as in --mask-values '{names[0]}={self.legend.classes[0]}'"
            )
        self.passed_over.update(name for name in listed if not self.is_known(name))
        outline.layers = solid + self._filled(self.reader.placer.grid(key), layers)
        named = {self.legend.class_of(name) for layer in solid for name in layer.names.values()}
        return self._completed(key, outline, judged | named)

    def _filled(self, grid: VoxelGrid, layers: list[Layer]) -> list[Layer]:
        from diagnose.imaging.masks.formats.rtstruct import filled

        structures: dict[tuple[int, int], list[Contour]] = defaultdict(list)
        for layer in layers:
            if layer.contours and (number := self.legend.number_of(layer.names[1])):
                structures[layer.contours[0].structure, number] += layer.contours
        volumes = (filled(contours, grid) * np.uint8(number) for (_, number), contours in structures.items())
        packed = _packed(("", _on_grid(volume, grid)) for volume in volumes)
        return list(map(self._with_names, packed or [_on_grid(np.zeros(grid.shape, np.uint8), grid)]))

    def _numbered(self, part: MaskPart) -> list[Layer]:
        return self.legend.translate([layer for layer in part.layers if layer.contours is None])

    def _of_structure(self, part: MaskPart) -> list[Layer]:
        """With its class's number for whatever it outlines, unless its own segments are named for classes."""
        legend, structure = self.legend, self.stated.meaning(part.structure)
        number = legend.number_of(structure) or 0
        names = {
            value: name
            for value, name in legend.names.items()
            if legend.number_of(name) in (0, UNJUDGED) or (value == BLACK and legend.number_of(name) == number)
        }
        try:
            if any(map(legend.class_of, _segments(part))):
                return legend.translate(part.layers)
            self._refuse_a_labelmap(part)
            layers = Legend([structure], names=names).translate(part.layers)
        except Unreadable as error:
            raise Unreadable(f"in {part.name}, {error}") from None
        return [replace(each, values=np.where(each.values == 1, np.uint8(number), each.values)) for each in layers]

    def _refuse_a_labelmap(self, part: MaskPart) -> None:
        """In a set called liver, case_liver.nii.gz may well hold the liver and its tumours."""
        for layer in part.layers:
            held = [value for value in values_in(layer.values) if value and value not in self.legend.names]
            if len(held) > 1 and held[-1] <= len(self.legend.classes) and not layer.names:
                raise Unreadable("several classes have their numbers, and the name is one class's. Take that out of it")

    def _with_names(self, layer: Layer) -> Layer:
        """Of a layer that has the classes' numbers."""
        names = dict(enumerate([BACKGROUND, *self.legend.classes])) | {UNJUDGED: IGNORE}
        return replace(layer, names=names)

    def _on_image(self, key: str, layer: Layer) -> Layer:
        """Slicer saves a segmentation with nothing in it as one voxel, at any place."""
        if layer.values.size > 1 or layer.values.any() or not layer.affines:
            return layer
        grid = self.reader.placer.grid(key)
        return replace(_on_grid(np.zeros(grid.shape, np.uint8), grid), names=layer.names)

    def _completed(self, key: str, outline: Outline, judged: set[str | None]) -> Outline:
        """A class without a file is unknown, for an empty file says absent. An earlier outline of it stays."""
        state, classes = self.reader.state, self.legend.classes
        outline.unknown = tuple(name for name in classes if name not in judged)
        if len(outline.unknown) == len(classes):
            raise Unreadable("it outlines none of the classes. Say which it holds with --mask-values")
        label = state.labels.get(key)
        if not outline.unknown or label is None or not label.mask or state.reads_wanted(key) > 1:
            return outline
        grid = self.reader.placer.grid(key)
        earlier = MaskStore.of(state).read(label.mask, grid)
        kept = [classes.index(name) + 1 for name in outline.unknown if name not in label.unjudged(classes)]
        if kept:
            outline.layers.append(self._with_names(_on_grid(earlier * np.isin(earlier, [*kept, UNJUDGED]), grid)))
        outline.unknown = tuple(name for name in outline.unknown if name in label.unjudged(classes))
        return outline


def place_of(parts: Sequence[MaskPart]) -> str:
    return parts[0].name if len(parts) == 1 else f"{parts[0].name} and {len(parts) - 1} more"


def _segments(part: MaskPart) -> set[str]:
    return {name for layer in part.layers for name in layer.names.values()}


def _on_grid(values: np.ndarray, grid: VoxelGrid) -> Layer:
    affines = [grid.affine] if grid.is_oriented and grid.affine is not None else []
    return Layer(values, affines, states_orientation=True, is_on_grid=True)


def _packed(named: Iterable[tuple[str, Layer]]) -> list[Layer]:
    """In as few layers as their places and overlaps allow. They have the classes' numbers, and their files' names."""
    packed: list[Layer] = []
    for name, layer in named:
        is_drawn = layer.values > 0
        drawn = layer.values[is_drawn]
        alike = [other for other in packed if _lies_alike(other, layer)]
        for other in alike if name else ():
            _refuse_a_second_opinion(name, layer.values, other.values)
        for other in alike:
            under = other.values[is_drawn]
            if ((under == 0) | (under == drawn)).all():
                other.values[is_drawn] = drawn
                break
        else:
            packed.append(replace(layer, values=layer.values.copy()))
    return packed


def _lies_alike(first: Layer, second: Layer) -> bool:
    place = attrgetter(
        "values.shape", "instance", "frame", "time_point", "states_orientation", "is_cropped", "is_on_grid"
    )
    return place(first) == place(second) and np.array_equal(first.affines, second.affines)


def _refuse_a_second_opinion(name: str, values: np.ndarray, earlier: np.ndarray) -> None:
    """Two lesions hardly overlap. Two readers' outlines do, and their union is neither's."""
    for number in set(values_in(values)) - {0, UNJUDGED}:
        ours, theirs = values == number, earlier == number
        if np.sum(ours & theirs) * 2 > min(ours.sum(), theirs.sum()) and not np.array_equal(ours, theirs):
            raise Unreadable(
                f"{name} outlines the same structure as another of these files. Keep one, or import each reader's "
                "from a folder of its own, with --reader"
            )
