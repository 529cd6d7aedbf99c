"""A stack's slices in a standard orientation. Frames are decoded as they are needed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from .files import Files, Frames
from .headers import PICTURE, Header
from .limits import NotAnImage, Unreadable, check_size
from .picture import Picture, aspect_of, linear_bounds
from .reading import CT_WINDOWS, Window, evenly_spread
from .stacks import Stack

# Where the slice number, the row and the column of each plane increase, as radiologists view it.
PLANES = {"axial": ("S", "P", "L"), "coronal": ("P", "I", "L"), "sagittal": ("L", "I", "P")}
_THICK = 1.27  # no usual ratio of spacings, so rounding never decides
_FEWEST_TO_REFORMAT = 8
_AIR, _BELOW_FAT, _FAT, _DENSEST = -800, -200, -60, 3100  # Hounsfield units
_UNSHIFTED_FAT = 900
_NO_MODALITY = ("", "OT", "SC")  # "other" and "secondary capture", which converters write


class BadFrame(Unreadable):
    """One of a stack's files is at fault."""

    def __init__(self, path: str, reason: str) -> None:
        super().__init__(reason)
        self.path = path


@dataclass(frozen=True)
class Plane:
    name: str
    axes: tuple[int, ...]  # the stack's axis for slices, for rows and for columns
    flips: tuple[int, ...]  # of each of those: 1 or -1
    count: int
    aspect: float | None = None  # None leaves each frame its own
    letters: dict[str, str] | None = None  # the patient's direction at the left, right, top and bottom

    def cut(self, voxels: np.ndarray, number: int) -> np.ndarray:
        """Returns a slice of an array that has the stack's shape, such as a mask, turned as it is shown."""
        first, second, third = self.flips
        return np.ascontiguousarray(voxels.transpose(self.axes)[::first, ::second, ::third][number])


class Series:
    def __init__(
        self, open_file: Callable[[str], Frames], stack: Stack, ct_window: Window | None = None, *, keep: bool = False
    ) -> None:
        """With `keep`, every decoded frame is held, so that a viewer can cut across them again and again."""
        self.stack, self.ct_window = stack, ct_window
        self.shape = (len(stack.frames), *stack.header.shape)
        check_size(self.shape[1], self.shape[2], self.shape[0])
        self.has_lossy_jpeg = False  # among the frames that were decoded so far
        self._open = open_file
        self._recent: dict[int, Picture] = {}
        self._kept: dict[int, np.ndarray] | None = {} if keep else None

    @classmethod
    def of_picture(cls, files: Files, path: str, ct_window: Window | None) -> "Series":
        """Returns a series of one frame, for a file that is taken as one picture."""
        picture = files.picture(path, ct_window)
        stack = Stack([(path, 0)], Header(PICTURE, picture.values.shape[:2]))
        return cls(lambda _path: lambda _index: picture, stack, ct_window)

    @property
    def is_picture(self) -> bool:
        """Whether it is one frame with no place in the patient, such as a radiograph or a photo."""
        return self.shape[0] == 1 and not self.stack.is_oriented

    def frame(self, number: int) -> Picture:
        """Returns a frame as it is stored, before any turning."""
        if number in self._recent:
            return self._recent[number]
        path, index = self.stack.frames[number]
        try:
            picture = self._decode(self._open(path), index)
        except (Unreadable, NotAnImage) as error:
            raise BadFrame(path, str(error) or "it is no image any more") from None
        self.has_lossy_jpeg |= picture.is_lossy_jpeg
        if len(self._recent) < 16 and picture.values.size < 1 << 21:
            self._recent[number] = picture
        return picture

    @cached_property
    def middle(self) -> Picture:
        return self.frame(self.shape[0] // 2)

    def is_ct(self, slices: Sequence[np.ndarray]) -> bool:
        """Tells whether its values are Hounsfield units. The modality decides, and without one these `slices` do."""
        middle = self.middle
        if middle.modality in _NO_MODALITY:
            return is_hounsfield(slices)
        if middle.modality != "CT" or min(values.min() for values in slices) < 0:
            return middle.modality == "CT"
        is_screenshot = middle.stored.itemsize == 1
        lacks_intercept = _share_above(slices, _UNSHIFTED_FAT) > 0.2  # so that air is 0, and water 1024
        return not (is_screenshot or lacks_intercept or self.stack.header.is_localizer)

    @cached_property
    def plane(self) -> Plane:
        """The plane that the model sees, and that the page opens with.

        It follows from the geometry alone, so it is the same in any format and axis order: across a thin slab or thick
        slices, and otherwise axial.
        """
        stack = self.stack
        if stack.affine is None or not stack.is_oriented:
            aspect = None if stack.affine is None else aspect_of(*self._spacing[1:])
            return Plane("frames", (0, 1, 2), (1, 1, 1), self.shape[0], aspect)
        by_axis = {plane.axes[0]: plane for plane in self._standard_planes()}
        counts, steps = np.array(self.shape), self._spacing
        if stack.offsets or stack.frame_seconds:
            return by_axis[0]
        if 3 * counts.min() < np.median(counts):
            return by_axis[int(counts.argmin())]
        if steps.max() > _THICK * np.median(steps):
            return by_axis[int(steps.argmax())]
        return self._standard_planes()[0]

    @cached_property
    def planes(self) -> list[Plane]:
        """The planes to offer: all three for a regular volume. Cuts across tilted or uneven slices are distorted."""
        stack = self.stack
        if not stack.is_oriented or stack.offsets or stack.frame_seconds or min(self.shape) < _FEWEST_TO_REFORMAT:
            return [self.plane]
        directions = np.array(stack.affine)[:3, :3] / self._spacing
        return self._standard_planes() if np.allclose(directions.T @ directions, np.eye(3), atol=0.01) else [self.plane]

    def slices(self, plane: Plane, numbers: Sequence[int]) -> list[np.ndarray]:
        """Returns the values of these slices, each [h, w] or [h, w, 3]."""
        across, *others = plane.axes
        places = [number if plane.flips[0] > 0 else plane.count - 1 - number for number in numbers]
        if across == 0:
            cuts = [self._values(place) for place in places]
        else:
            lines = np.stack([self._values(frame).take(places, across - 1) for frame in range(self.shape[0])])
            cuts = list(np.moveaxis(lines, across, 0))
        turned = [cut.swapaxes(0, 1) if others[0] > others[1] else cut for cut in cuts]
        return [np.ascontiguousarray(cut[:: plane.flips[1], :: plane.flips[2]]) for cut in turned]

    def pictures(self, plane: Plane, numbers: Sequence[int]) -> list[Picture]:
        """Returns these slices all in one window, so that brightness holds still while scrolling."""
        template = replace(self._in_shared_window, aspect=plane.aspect or self.middle.aspect)
        return [replace(template, stored=values, values=values) for values in self.slices(plane, numbers)]

    def shown(self) -> np.ndarray:
        """Returns the middle slice as uint8."""
        return self.pictures(self.plane, [self.plane.count // 2])[0].display()

    def spread(self, count: int) -> list[int]:
        """Returns the numbers of the slices of `plane` at the centres of `count` equal parts of its length."""
        offsets = self.stack.offsets
        if not offsets:
            return evenly_spread(count, self.plane.count)
        along = np.array(offsets) if self.plane.flips[0] > 0 else offsets[-1] - np.array(offsets[::-1])
        return [int(np.abs(along - (part + 0.5) / count * offsets[-1]).argmin()) for part in range(count)]

    @cached_property
    def _in_shared_window(self) -> Picture:
        """The middle frame's window, or else one that suits the values."""
        middle = self.middle
        if self.is_picture:
            return middle
        if middle.is_lost_in_window:
            return middle.in_fitted_window()
        if middle.has_window or middle.values.dtype == np.uint8:
            return middle
        frames = [self.frame(number) for number in evenly_spread(3, self.shape[0])]
        if self.is_ct([frame.values for frame in frames]):
            low, high = linear_bounds(self.ct_window or CT_WINDOWS["soft-tissue"])
        else:
            low, high = min(frame.low for frame in frames), max(frame.high for frame in frames)
        return replace(middle, low=low, high=high)

    @cached_property
    def _spacing(self) -> np.ndarray:
        from nibabel.affines import voxel_sizes

        return voxel_sizes(np.array(self.stack.affine))

    def _standard_planes(self) -> list[Plane]:
        from nibabel.orientations import axcodes2ornt, io_orientation, ornt_transform

        affine = np.array(self.stack.affine)
        planes = []
        for name, codes in PLANES.items():
            change = ornt_transform(io_orientation(affine), axcodes2ornt(codes))
            axes = tuple(np.argsort(change[:, 0]).tolist())
            flips = [int(change[axis, 1]) for axis in axes]
            flips[0] = 1 if self.stack.frame_seconds else flips[0]  # time runs forward
            down, right = (affine[:3, axes[axis]] * flips[axis] for axis in (1, 2))
            sides = {"left": -right, "right": right, "top": -down, "bottom": down}
            letters = {side: letters_of(direction) for side, direction in sides.items()}
            aspect = aspect_of(self._spacing[axes[1]], self._spacing[axes[2]]) or 1.0
            planes.append(Plane(name, axes, tuple(flips), self.shape[axes[0]], aspect, letters))
        return planes

    def _values(self, number: int) -> np.ndarray:
        if self._kept is None:
            return self.frame(number).values
        if number not in self._kept:
            self._kept[number] = compact(self.frame(number).values)
        return self._kept[number]

    def _decode(self, frames: Frames, index: int) -> Picture:
        tiles, (_, rows, columns) = self.stack.header.tiles, self.shape
        picture = frames(0 if tiles else index)
        if tiles:
            top, left = index // tiles * rows, index % tiles * columns
            tile = slice(top, top + rows), slice(left, left + columns)
            return replace(picture, stored=picture.stored[tile], values=picture.values[tile])
        if self.shape[0] > 1 and picture.values.shape[:2] != (rows, columns):
            raise Unreadable("it has changed since its header was read")
        return picture


def opener(files: Files, ct_window: Window | None) -> Callable[[str], Frames]:
    """Returns a function that opens a file, and keeps the last one open for its further frames and stacks."""
    return lru_cache(1)(lambda path: files.frames(path, ct_window))


def is_hounsfield(slices: Sequence[np.ndarray]) -> bool:
    """Tells CT by its values, as NIfTI has no modality.

    CT reaches down to fat or air, and only metal is denser than bone. PET and MR, where negative, mostly reach higher.
    Fractions that reach far below fat, though not to air, are a map such as MR's of the field.
    """
    lowest = min(float(values.min()) for values in slices)
    if slices[0].ndim != 2 or not -40_000 < lowest < _FAT:
        return False
    if _AIR < lowest < _BELOW_FAT and any((values % 1).any() for values in slices):
        return False
    return _share_above(slices, _DENSEST) < 0.01


def _share_above(slices: Sequence[np.ndarray], limit: float) -> float:
    return float(np.mean([np.mean(values > limit) for values in slices]))


def compact(values: np.ndarray) -> np.ndarray:
    """Returns the values as int16 where that loses nothing, as for most CT and MR."""
    if values.dtype != np.float32:
        return values
    short = values.clip(-32768, 32767).astype(np.int16)
    return short if np.array_equal(short, values) else values


def letters_of(direction: np.ndarray) -> str:
    """Returns a direction's letters, such as `LP`: the main one first, then any that is over a quarter of it."""
    sizes = np.abs(direction) / np.linalg.norm(direction)
    return "".join(("RAS" if direction[axis] > 0 else "LPI")[axis] for axis in np.argsort(-sizes) if sizes[axis] > 0.25)
