"""Synthetic CT-like volumes. No real anatomy is in them: they exist so that series can be tried offline."""

from functools import cache

import numpy as np

from diagnose.data.phantom import CLASSES

AIR = -1000
_COUNTS = {"train": (300, 150, 150), "val": (40, 0, 0), "test": (160, 0, 0)}  # axial, coronal and sagittal
# Each organ's centre and half-axes (up, back and to the patient's left), and its density.
_ORGANS = (
    ((0.2, -0.1, -0.25), (0.7, 0.42, 0.48), 110),
    ((0.0, 0.2, 0.3), (0.55, 0.24, 0.2), 170),
    ((0.25, 0.1, 0.35), (0.5, 0.4, 0.26), 130),
    ((-0.25, -0.2, 0.0), (0.45, 0.32, 0.36), 95),
)


def phantom_volume(
    organ: int, random: np.random.Generator, shape: tuple[int, int, int] = (16, 32, 32)
) -> tuple[np.ndarray, np.ndarray]:
    """Returns axial slices from the feet up, as int16 Hounsfield units, and their mask (1 the organ, 2 bone)."""
    z, y, x = np.meshgrid(*(np.linspace(-1, 1, side, dtype=np.float32) for side in shape), indexing="ij", sparse=True)

    def ellipsoid(centre: np.ndarray | tuple, axes: np.ndarray | tuple) -> np.ndarray:
        terms = (((place - middle) / half) ** 2 for place, middle, half in zip((z, y, x), centre, axes, strict=True))
        distance = np.sqrt(sum(terms))
        return ((1 - distance) * min(axes) * shape[2] / 2 + 0.5).clip(0, 1).astype(np.float32)

    def paint(region: np.ndarray, density: float) -> None:
        canvas[:] += region * (density - canvas)

    canvas = np.full(shape, AIR, np.float32)
    outline = np.array([9, 0.8, 0.94]) * random.uniform(0.92, 1.04, 3)
    body, inside = ellipsoid((0, 0, 0), outline), ellipsoid((0, 0, 0), outline * 0.9)
    paint(body, -90)
    paint(inside, random.uniform(15, 45))
    for _ in range(random.integers(2, 6)):
        blob = ellipsoid(random.uniform(-0.7, 0.7, 3), random.uniform(0.08, 0.25, 3))
        paint(inside * blob, random.uniform(-200, 160))
    centre, axes, density = _ORGANS[organ]
    region = inside * ellipsoid(random.normal(centre, 0.13), axes * random.uniform(0.75, 1.2, 3))
    paint(region, random.normal(density, 25))
    bone = ellipsoid((0, 0.55, random.normal(0, 0.03)), (9, 0.14, 0.15)) * (np.sin(z * 9 + random.uniform(0, 6)) > -0.7)
    paint(bone, 700)
    canvas += body * random.standard_normal(shape, np.float32) * random.uniform(6, 18)
    return canvas.round().astype(np.int16), np.where(bone > 0.5, 2, region > 0.5).astype(np.uint8)


def in_view(volume: np.ndarray, view: int) -> np.ndarray:
    """Returns the volume cut axially, coronally or sagittally."""
    return (volume, volume[::-1].transpose(1, 0, 2), volume[::-1].transpose(2, 0, 1))[view]


@cache
def volume_arrays() -> dict[str, np.ndarray]:
    """Returns the whole set in the layout of MedMNIST's 3D sets, with `view` beside the labels."""
    random = np.random.default_rng(0)
    arrays: dict[str, np.ndarray] = {}
    for split, counts in _COUNTS.items():
        views = np.repeat(np.arange(3), counts)
        labels = np.arange(len(views)) % len(CLASSES)
        cubes = (phantom_volume(int(label), random, (28, 28, 28))[0] for label in labels)
        volumes = np.stack([in_view(cube, int(view)) for cube, view in zip(cubes, views, strict=True)])
        shown = ((volumes + 160) * np.float32(255 / 400)).clip(0, 255).round().astype(np.uint8)  # as soft tissue
        arrays |= {f"{split}_images": shown, f"{split}_labels": labels[:, None], f"{split}_view": views}
    return arrays
