"""How an item is brought to a network of masks, and its answer back. It needs no torch, so exports use it too."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import product

import numpy as np
from PIL import Image
from scipy import ndimage

from ..limits import Unreadable
from ..picture import windowed
from ..preprocessing import letterbox, letterbox_area
from ..series import Series
from .grid import VoxelGrid, voxels_of
from .image import MaskImage
from .symmetry import mirror_images

PatchNetwork = Callable[[np.ndarray], np.ndarray]  # uint8 [n, channels, *patch] to [n, classes + 1, *patch]
MAX_WORKING_VOXELS = 100_000_000
_AT_ONCE = 4  # windows
TISSUE_LEVEL = 0.35  # between black and white, which leaves room for what is nearly three times as bright
_SURENESS, _RIVAL = 8, 0.5  # a piece weighs its probabilities to this power, and stays with this share of the heaviest


@dataclass(frozen=True)
class MaskPlan:
    """A picture is fitted into one square. A volume is resampled to `spacing`, and is seen a `patch` at a time."""

    patch: list[int]
    spacing: list[float] | None = None  # of axial slices, their rows and their columns
    window: list[float] | None = None  # the lowest and highest value of CT; other volumes use their own range
    smallest: list[int] | None = None  # for each class, the voxels below which an island is taken for noise
    channels: int = 1
    of_lesions: bool = False  # then usual tissue lies at TISSUE_LEVEL, and each channel comes with its mirror image
    are_single: list[bool] | None = None  # for each class, whether readers always drew it as one piece

    @property
    def planes(self) -> int:
        """The length of the first axis of what `prepare` gives."""
        return self.channels * (3 if len(self.patch) == 2 else 2 if self.of_lesions else 1)

    def prepare(self, image: MaskImage) -> np.ndarray:
        """Returns uint8: [planes, size, size] of a picture, or [planes, slices, rows, columns] of a volume.

        Each channel is normalised by itself, and a missing one is all zeros.
        """
        if len(image.channels) != self.channels:
            raise Unreadable(f"the model takes {self.channels} channels, and it has {len(image.channels)}")
        prepared = [self._prepared_channel(series, image.grid) if series else None for series in image.channels]
        blank = np.zeros_like(next(each for each in prepared if each is not None))
        planes = np.concatenate([blank if each is None else each for each in prepared])
        if self.of_lesions and self.spacing:
            return np.stack([planes, mirror_images(planes, self.spacing)], 1).reshape(-1, *planes.shape[1:])
        return planes

    def prepare_mask(self, mask: np.ndarray, image: MaskImage) -> np.ndarray:
        """Returns the mask so that it lies exactly over what `prepare` gives."""
        if self.spacing is not None:
            return _zoomed(image.grid.to_standard(mask), self._working_shape(image.grid), order=0)
        canvas = np.zeros(self.patch, np.uint8)
        inside = letterbox_area(image.series.shown().shape, self.patch[0])
        resized = Image.fromarray(mask[0]).resize(canvas[inside].shape[::-1], Image.Resampling.NEAREST)
        canvas[inside] = np.asarray(resized)
        return canvas

    def restore(self, probabilities: np.ndarray, image: MaskImage) -> np.ndarray:
        """Returns the mask for probabilities [classes + 1, ...]. They are resampled, so that its edges stay smooth."""
        probabilities, grid = self._without_islands(probabilities), image.grid
        if self.spacing is None:
            rows, columns = letterbox_area(image.series.shown().shape, self.patch[0])
            return _likeliest(_zoomed(each[rows, columns], grid.shape[1:], order=1) for each in probabilities)[None]
        standard = _likeliest(_zoomed(each, grid.standard_shape, order=1) for each in probabilities)
        return np.ascontiguousarray(grid.from_standard(standard))

    def _prepared_channel(self, series: Series, grid: VoxelGrid) -> np.ndarray:
        if self.spacing is None:
            return letterbox(series.shown(), self.patch[0]).transpose(2, 0, 1)
        shape, voxels = self._working_shape(grid), grid.to_standard(voxels_of(series))
        is_ct = self.window is not None and series.is_ct([voxels[len(voxels) // 2]])
        blur = np.maximum(0, (voxels.shape / shape - 1) / 2)  # against aliasing
        resampled = _zoomed(ndimage.gaussian_filter(voxels, blur) if blur.any() else voxels, shape, order=1)
        low, high = self.window if self.window and is_ct else self._own_range(resampled)
        return windowed(resampled, low, high)[None]

    def _own_range(self, voxels: np.ndarray) -> tuple[float, float]:
        """A lesion is told by its contrast to usual tissue, and the brightest voxels may be its own, or fat."""
        low, high = np.percentile(voxels, (0.5, 99.5)).tolist()
        if low == high:  # a small structure on an empty background
            return float(voxels.min()), float(voxels.max())
        if self.of_lesions:
            tissue = float(np.median(voxels[voxels >= min(voxels.mean(), high)]))
            return low, low + (tissue - low) / TISSUE_LEVEL
        return low, high

    def _working_shape(self, grid: VoxelGrid) -> np.ndarray:
        shape = np.maximum(1, np.round(grid.standard_shape * grid.standard_spacing / self.spacing)).astype(int)
        if np.prod(shape, dtype=float) > MAX_WORKING_VOXELS:
            raise Unreadable(f"at the model's spacing it has more than the limit of {MAX_WORKING_VOXELS:,} voxels")
        return shape

    def _without_islands(self, probabilities: np.ndarray) -> np.ndarray:
        decided, probabilities = probabilities.argmax(0), probabilities.copy()
        for value, least in enumerate(self.smallest or (), 1):
            islands, _ = ndimage.label(decided == value)
            is_small = np.bincount(islands.ravel()) < least
            if self.are_single and self.are_single[value - 1]:
                is_small |= _are_outweighed(islands, probabilities[value])
            is_small[0] = False
            probabilities[value][is_small[islands]] = 0
        return probabilities


def _are_outweighed(islands: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Returns for each island whether another is far more convincing. A false one is often large, and seldom sure."""
    weights = np.bincount(islands.ravel(), probabilities.ravel() ** _SURENESS)
    return weights < _RIVAL * weights[1:].max(initial=0)


def _zoomed(values: np.ndarray, shape: Iterable[int], *, order: int) -> np.ndarray:
    factors = np.divide(list(shape), values.shape)
    return values if (factors == 1).all() else ndimage.zoom(values, factors, None, order, "nearest", grid_mode=True)


def _likeliest(probabilities: Iterable[np.ndarray]) -> np.ndarray:
    """Returns the argmax, class by class, since all of them together may not fit in memory at full size."""
    remaining = iter(probabilities)
    best = next(remaining).copy()
    mask = np.zeros(best.shape, np.uint8)
    for value, each in enumerate(remaining, 1):
        mask[each > best] = value
        np.maximum(best, each, out=best)
    return mask


def slide(network: PatchNetwork, image: np.ndarray, patch: Sequence[int]) -> np.ndarray:
    """Returns probabilities for `image`, [channels, ...]. Windows overlap by half, and count most at their centre."""
    lacking = [max(0, side - length) for side, length in zip(patch, image.shape[1:], strict=True)]
    padded = np.pad(image, [(0, 0), *((count // 2, count - count // 2) for count in lacking)], "edge")
    windows = list(product(*map(_spans, padded.shape[1:], patch)))
    bells = [np.exp(-(np.linspace(-2.5, 2.5, side, dtype=np.float32) ** 2) / 2) for side in patch]
    weights = reduce(np.multiply.outer, bells)
    total: np.ndarray | None = None
    for start in range(0, len(windows), _AT_ONCE):
        batch = [(slice(None), *window) for window in windows[start : start + _AT_ONCE]]
        for window, probabilities in zip(batch, network(np.stack([padded[window] for window in batch])), strict=True):
            if total is None:
                total = np.zeros((len(probabilities), *padded.shape[1:]), np.float32)
            total[window] += probabilities * weights
    assert total is not None
    total /= total.sum(0)
    unpadded = [slice(count // 2, count // 2 + length) for count, length in zip(lacking, image.shape[1:], strict=True)]
    return total[:, *unpadded]


def _spans(length: int, side: int) -> list[slice]:
    count = int(np.ceil((length - side) / max(1, side // 2))) + 1
    return [slice(start, start + side) for start in np.linspace(0, length - side, count).round().astype(int).tolist()]


@dataclass(frozen=True)
class MaskPredictor:
    """Gives whole images to a network of masks, whether that runs in torch or in ONNX Runtime."""

    plan: MaskPlan
    run: Callable[[np.ndarray], np.ndarray]  # from a batch of patches to their probabilities

    def probabilities(self, image: np.ndarray) -> np.ndarray:
        """Returns [classes + 1, *shape] for a whole image, as the plan prepares it."""
        probabilities = slide(self.run, image, self.plan.patch)
        if not self.plan.of_lesions:
            return probabilities
        axes = (1, 2, 3)  # lesions are learnt flipped along each, and the two views err in different places
        flipped = slide(self.run, np.flip(image, axes), self.plan.patch)
        return (probabilities + np.flip(flipped, axes)) / 2

    def predict_mask(self, image: MaskImage) -> np.ndarray:
        """Returns the mask on the item's own grid."""
        return self.plan.restore(self.probabilities(self.plan.prepare(image)), image)
