"""Makes one answer of the files that outline an image together: one for each structure, or for each lesion."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from diagnose.imaging.limits import Unreadable
from diagnose.imaging.masks import BACKGROUND, IGNORE, UNJUDGED
from diagnose.imaging.masks.grid import VoxelGrid
from diagnose.imaging.masks.layers import BLACK, Contour, MaskLayer, values_in
from diagnose.imaging.masks.values.legend import Legend, MaskValues, folded
from diagnose.problems.segmentation.files.placing import MaskTarget

_PLACE = attrgetter("values.shape", "instance", "frame", "time_point", "states_orientation", "is_cropped", "is_on_grid")


@dataclass(frozen=True)
class MaskFile:
    """What one file holds of one image."""

    name: str
    path: Path
    layers: list[MaskLayer]
    rt_structures: frozenset[str]  # all that it has if it is an RT structure set, also those on other images
    structure: str = ""  # the class that its path names

    @property
    def segments(self) -> set[str]:
        return {name for layer in self.layers for name in layer.names.values()}


class JoinedMask(NamedTuple):
    """The files of one answer, and their layers."""

    files: Sequence[MaskFile]
    layers: list[MaskLayer]
    unknown: tuple[str, ...] = ()  # classes that none of the files speaks of

    @property
    def place(self) -> str:
        first, *others = self.files
        return f"{first.name} and {len(others)} more" if others else first.name


@dataclass
class MaskJoiner:
    """Files that cannot be joined raise `Unreadable`."""

    legend: Legend
    stated: MaskValues
    passed_over: set[str] = field(default_factory=set)  # structures that are no class

    def is_known(self, structure: str) -> bool:
        """Returns whether the name means a class, the background or what nobody has judged."""
        return self.legend.number_of(self.stated.meaning(structure)) is not None

    def class_of(self, structure: str) -> str | None:
        return self.legend.class_of(self.stated.meaning(structure))

    def join_whole(self, target: MaskTarget, files: list[MaskFile], *, are_numbered: bool = False) -> list[JoinedMask]:
        """Returns one answer if the files are numbered or hold different segments, and otherwise one for each."""
        files = [replace(file, layers=self.stated.renamed(file.layers)) for file in files]
        segments = [set(map(folded, file.segments)) - {BACKGROUND, IGNORE} for file in files]
        are_distinct = all(segments) and len(set[str]().union(*segments)) == sum(map(len, segments))
        if len(files) > 1 and are_distinct:
            return [self._join_segments(target, files)]
        if len(files) > 1 and are_numbered:
            numbered = ((file.name, layer) for file in files for layer in self.legend.translate(_solid(file.layers)))
            _flattened(numbered)  # which refuses two outlines of one structure
            return [self._join(target, files)]
        return [self._join(target, [file]) for file in files]

    def join_structures(self, target: MaskTarget, files: Iterable[MaskFile]) -> JoinedMask:
        """Returns the answer in a file for each structure. They are read one by one, as there may be a hundred."""
        done: list[MaskFile] = []
        judged: set[str | None] = set()

        def numbered() -> Iterator[tuple[str, MaskLayer]]:
            for file in files:
                file = replace(file, layers=self.stated.renamed(file.layers))
                done.append(replace(file, layers=[]))
                judged.update([self.class_of(file.structure), *map(self.legend.class_of, file.segments)])
                yield from ((file.name, layer) for layer in self._numbered_by_structure(file))

        layers = [_blank_if_one_voxel(target, self._named(layer)) for layer in _flattened(numbered())]
        return self._completed(target, JoinedMask(done, layers), judged)

    def _join_segments(self, target: MaskTarget, files: list[MaskFile]) -> JoinedMask:
        """Joins files that each name their own structures, as a DICOM segmentation for each organ does."""
        wanted = [file for file in files if file.rt_structures or any(map(self.is_known, file.segments))] or files
        segments = {name for file in wanted for name in file.segments}
        self.passed_over.update(name for file in files for name in file.segments - segments)
        joined = self._join(target, wanted)
        if any(file.rt_structures for file in wanted):
            return joined
        return self._completed(target, joined, set(map(self.legend.class_of, segments)))

    def _join(self, target: MaskTarget, files: list[MaskFile]) -> JoinedMask:
        layers = [layer for file in files for layer in file.layers]
        solid = [_blank_if_one_voxel(target, layer) for layer in _solid(layers)]
        structures = sorted({name for file in files for name in file.rt_structures})
        if not structures:
            return JoinedMask(files, solid)
        # A structure set has the body, the couch and much else that is no class.
        judged = set(map(self.class_of, structures))
        if judged == {None}:
            raise Unreadable(
                f"none of its structures is a class: {', '.join(structures[:20])}. "
                f"Say which are, as in --mask-values '{structures[0]}={self.legend.classes[0]}'"
            )
        self.passed_over.update(name for name in structures if not self.is_known(name))
        judged.update(self.legend.class_of(name) for layer in solid for name in layer.names.values())
        return self._completed(target, JoinedMask(files, solid + self._filled(target.grid, layers)), judged)

    def _filled(self, grid: VoxelGrid, layers: list[MaskLayer]) -> list[MaskLayer]:
        """Returns the voxels within the contours that are of a class."""
        from diagnose.imaging.masks.formats.dicom import filled

        structures: dict[tuple[int, int], list[Contour]] = defaultdict(list)
        for layer in layers:
            number = self.legend.number_of(layer.names[1]) if layer.contours else None
            if layer.contours and number:
                structures[layer.contours[0].structure, number] += layer.contours
        volumes = (filled(contours, grid) * np.uint8(number) for (_, number), contours in structures.items())
        flat = _flattened(("", _layer_on(grid, volume)) for volume in volumes)
        return list(map(self._named, flat or [_layer_on(grid)]))

    def _numbered_by_structure(self, file: MaskFile) -> list[MaskLayer]:
        """Whatever the file outlines gets its structure's number, unless its own segments are named for classes."""
        legend, structure = self.legend, self.stated.meaning(file.structure)
        number = legend.number_of(structure) or 0
        names = {
            value: name
            for value, name in legend.names.items()
            if legend.number_of(name) in (0, UNJUDGED) or (value == BLACK and legend.number_of(name) == number)
        }
        try:
            if any(map(legend.class_of, file.segments)):
                return legend.translate(file.layers)
            self._refuse_a_labelmap(file)
            layers = Legend([structure], names=names).translate(file.layers)
        except Unreadable as error:
            raise Unreadable(f"in {file.name}, {error}") from None
        return [replace(layer, values=np.where(layer.values == 1, np.uint8(number), layer.values)) for layer in layers]

    def _refuse_a_labelmap(self, file: MaskFile) -> None:
        """In a set called liver, case_liver.nii.gz may well hold the liver and its tumours."""
        for layer in file.layers:
            held = [value for value in values_in(layer.values) if value and value not in self.legend.names]
            if len(held) > 1 and held[-1] <= len(self.legend.classes) and not layer.names:
                raise Unreadable("several classes have their numbers, and the name is one class's. Take that out of it")

    def _named(self, layer: MaskLayer) -> MaskLayer:
        """Gives a layer that has the classes' numbers their names too."""
        return replace(layer, names=dict(enumerate([BACKGROUND, *self.legend.classes])) | {UNJUDGED: IGNORE})

    def _completed(self, target: MaskTarget, joined: JoinedMask, judged: set[str | None]) -> JoinedMask:
        """A class without a file is unknown, for an empty file says absent. An earlier outline of it stays."""
        project, classes = target.project, self.legend.classes
        unknown = tuple(name for name in classes if name not in judged)
        if len(unknown) == len(classes):
            raise Unreadable("it outlines none of the classes. Say which it holds with --mask-values")
        label = project.labels.get(target.key)
        if not unknown or label is None or not label.mask or project.reads_wanted(target.key) > 1:
            return joined._replace(unknown=unknown)
        earlier, layers = target.store.read(label.mask, target.grid), list(joined.layers)
        still_unknown = tuple(name for name in unknown if name in label.unjudged(classes))
        kept = [classes.index(name) + 1 for name in unknown if name not in still_unknown]
        if kept:
            layers.append(self._named(_layer_on(target.grid, earlier * np.isin(earlier, [*kept, UNJUDGED]))))
        return JoinedMask(joined.files, layers, still_unknown)


def rt_structures_in(layers: list[MaskLayer]) -> frozenset[str]:
    return frozenset(layer.names[1] for layer in layers if layer.contours is not None)


def _solid(layers: list[MaskLayer]) -> list[MaskLayer]:
    """Returns those that hold voxels, and no contours."""
    return [layer for layer in layers if layer.contours is None]


def _layer_on(grid: VoxelGrid, values: np.ndarray | None = None) -> MaskLayer:
    """Without `values`, the layer is blank."""
    affines = [grid.affine] if grid.is_oriented and grid.affine is not None else []
    values = np.zeros(grid.shape, np.uint8) if values is None else values
    return MaskLayer(values, affines, states_orientation=True, is_on_grid=True)


def _blank_if_one_voxel(target: MaskTarget, layer: MaskLayer) -> MaskLayer:
    """Slicer saves a segmentation with nothing in it as one voxel, at any place."""
    if layer.values.size > 1 or layer.values.any() or not layer.affines:
        return layer
    return replace(_layer_on(target.grid), names=layer.names)


def _flattened(numbered: Iterable[tuple[str, MaskLayer]]) -> list[MaskLayer]:
    """Returns as few layers as their places and overlaps allow. Each comes with its file's name, if it has a file."""
    flat: list[MaskLayer] = []
    for name, layer in numbered:
        is_drawn = layer.values > 0
        drawn = layer.values[is_drawn]
        alike = [each for each in flat if _PLACE(each) == _PLACE(layer) and np.array_equal(each.affines, layer.affines)]
        for other in alike if name else ():
            _refuse_a_second_opinion(name, layer.values, other.values)
        for other in alike:
            under = other.values[is_drawn]
            if ((under == 0) | (under == drawn)).all():
                other.values[is_drawn] = drawn
                break
        else:
            flat.append(replace(layer, values=layer.values.copy()))
    return flat


def _refuse_a_second_opinion(name: str, values: np.ndarray, earlier: np.ndarray) -> None:
    """Two lesions hardly overlap. Two readers' outlines do, and their union is neither's."""
    for number in set(values_in(values)) - {0, UNJUDGED}:
        ours, theirs = values == number, earlier == number
        if np.sum(ours & theirs) * 2 > min(ours.sum(), theirs.sum()) and not np.array_equal(ours, theirs):
            raise Unreadable(
                f"{name} outlines the same structure as another of these files. Keep one, or import each reader's "
                "from a folder of its own, with --reader"
            )
