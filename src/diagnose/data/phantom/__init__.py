"""Synthetic CT-like slices. No real anatomy is in them: they exist so that everything runs offline."""

import shutil
from functools import cache
from pathlib import Path

import numpy as np

CLASSES = ("liver", "kidney", "spleen", "bladder")
AXIAL, CORONAL, SAGITTAL = range(3)
_FIRST_ANSWERS = 4
_COUNTS = {"train": (2000, 600, 600), "val": (200, 0, 0), "test": (600, 0, 0)}

# An organ is an ellipse (half-axes) with a bite (centre, radius) taken out of it, at a mean brightness.
_ORGANS = (
    ((0.50, 0.36), (0.42, 0.36, 0.36), 0.60),
    ((0.28, 0.42), (0.22, 0.00, 0.17), 0.70),
    ((0.36, 0.48), (-0.30, 0.00, 0.40), 0.64),
    ((0.36, 0.32), (0.00, 0.00, 0.00), 0.56),
)


def phantom_slice(organ: int, view: int, random: np.random.Generator, size: int = 28) -> tuple[np.ndarray, np.ndarray]:
    """Returns a uint8 slice and its mask (0 background, 1 the organ, 2 bone)."""
    y, x = np.mgrid[-1 : 1 : size * 1j, -1 : 1 : size * 1j]

    def ellipse(u: np.ndarray, v: np.ndarray, width: float, height: float) -> np.ndarray:
        edge = (1 - np.hypot(u / width, v / height)) * min(width, height) * size
        return (1 + np.tanh(edge)) / 2

    def paint(shape: np.ndarray, brightness: float) -> None:
        canvas[:] += shape * (brightness - canvas)

    canvas = np.zeros((size, size))
    width, height = ((0.98, 0.86), (0.90, 3.0), (0.70, 3.0))[view] * random.uniform(0.92, 1.08, 2)
    body = ellipse(x, y, width, height)
    paint(body, random.uniform(0.28, 0.38))
    for _ in range(random.integers(1, 4)):
        u, v = random.uniform(-0.7, 0.7, 2)
        paint(body * ellipse(x - u, y - v, *random.uniform(0.07, 0.16, 2)), random.uniform(0.05, 0.65))

    axes, (bite_u, bite_v, bite), brightness = _ORGANS[organ]
    turn = random.normal(0, 0.45)
    zoom = random.uniform(0.8, 1.2)
    shift_x, shift_y = random.normal(0, 0.11, 2)
    moved_x = (x - shift_x) / zoom
    moved_y = (y + 0.1 - shift_y) / zoom / (1, 1.3, 1.3)[view]
    u = moved_x * np.cos(turn) + moved_y * np.sin(turn)
    v = moved_y * np.cos(turn) - moved_x * np.sin(turn)
    shape = body * ellipse(u, v, *axes * random.uniform(0.88, 1.12, 2))
    if bite:
        shape *= 1 - ellipse(u - bite_u, v - bite_v, bite, bite)
    paint(shape, brightness + random.normal(0, 0.06))

    if view == AXIAL:
        bone = ellipse(x - random.normal(0, 0.04), y - 0.66, 0.17, 0.15)
    else:
        column = ellipse(x - (-0.62, 0.52)[view - 1], y, 0.13, 3.0)
        bone = column * (np.sin(y * 12 + random.uniform(0, 2 * np.pi)) > -0.4)
    paint(bone, 0.95)
    noisy = canvas + body * random.normal(0, random.uniform(0.02, 0.06), canvas.shape)
    mask = np.where(bone > 0.5, 2, shape > 0.5)
    return (noisy.clip(0, 1) * 255).round().astype(np.uint8), mask.astype(np.uint8)


@cache
def phantom_arrays() -> dict[str, np.ndarray]:
    """Returns the whole set in MedMNIST's layout, with `view` and `masks` beside the labels."""
    random = np.random.default_rng(0)
    arrays: dict[str, np.ndarray] = {}
    for split, counts in _COUNTS.items():
        views = np.repeat(np.arange(3), counts)
        labels = np.arange(len(views)) % len(CLASSES)
        slices = [phantom_slice(int(label), int(view), random) for label, view in zip(labels, views, strict=True)]
        images, masks = zip(*slices, strict=True)
        columns = {"images": np.stack(images), "masks": np.stack(masks), "labels": labels[:, None], "view": views}
        arrays |= {f"{split}_{name}": values for name, values in columns.items()}
    return arrays


class PhantomTruth:
    """What the images show, and their true answers. Each problem has its own, and by default it is the organ."""

    classes: tuple[str, ...] = CLASSES
    has_volumes = True

    def paint(self, pixels: np.ndarray, organ: str, random: np.random.Generator) -> tuple[np.ndarray, str]:
        """Returns the picture with whatever a reader is to judge in it, and its label."""
        return pixels, organ

    def save(self, folder: Path, name: str, label: str, mask: np.ndarray, affine: np.ndarray | None = None) -> str:
        """Returns an ID image's cell in the table of true answers. An answer that is a file is written first."""
        return label

    def first_answers(self, folder: Path, cells: list[str], name: str) -> Path | None:
        """Copies a few of the answer files that the `cells` name, for a project to start from. Returns their folder."""
        for file in cells[:_FIRST_ANSWERS]:
            copy = folder / name / file.removeprefix("truth/")
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(folder / file, copy)
        return folder / name if cells else None


def with_ellipse(pixels: np.ndarray, centre: np.ndarray, axes: np.ndarray, brightness: int) -> np.ndarray:
    """Returns the picture with a lesion. Its centre and half-axes are across and down, in a picture from −1 to 1."""
    y, x = np.mgrid[-1 : 1 : len(pixels) * 1j, -1 : 1 : len(pixels) * 1j]
    is_inside = np.hypot((x - centre[0]) / axes[0], (y - centre[1]) / axes[1]) < 1
    return np.where(is_inside, np.uint8(brightness), pixels)
