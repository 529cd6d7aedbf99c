"""A volume's mirror image about the body's own midline, which shows at each voxel what lies on the other side."""

import numpy as np
from scipy import ndimage

_TURNS = np.radians(np.arange(-12, 13, 2))  # by which a head may lie askew in the slices
_SLICES = 12  # on which the midline is looked for


def mirror_images(channels: np.ndarray, spacing: list[float]) -> np.ndarray:
    """Returns axial volumes, [channels, slices, rows, columns], with left and right swapped about one midline."""
    steps = np.array(spacing[1:])
    sample = channels[:, :: -(-channels.shape[1] // _SLICES)].sum(0, dtype=np.float32)
    sample -= sample.mean()
    _, shift, turn = max((*_best_column(_moved(sample, _turning(turn), 0, steps)), turn) for turn in _TURNS)
    across = _turning(turn)[:, 1]
    mirroring = np.eye(2) - 2 * np.outer(across, across)
    return np.stack([_moved(channel, mirroring, 2 * shift * steps[1] * across, steps) for channel in channels])


def _turning(turn: float) -> np.ndarray:
    return np.array([[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]])


def _best_column(volume: np.ndarray) -> tuple[float, float]:
    """How well the volume fits its mirror image about the best column, and how far that lies from the middle.

    The fits about all columns at once are the convolution of each row with itself.
    """
    columns = volume.shape[2]
    fits = np.fft.irfft((np.fft.rfft(volume, 2 * columns) ** 2).sum((0, 1)))
    return float(fits.max()), float(fits.argmax() - columns + 1) / 2


def _moved(volume: np.ndarray, linear: np.ndarray, shift: np.ndarray | float, steps: np.ndarray) -> np.ndarray:
    """Each voxel takes the value at `linear @ place + shift`, in millimetres from the middle of its slice."""
    in_voxels, middle = linear * steps / steps[:, None], (np.array(volume.shape[1:]) - 1) / 2
    offset = middle - in_voxels @ middle + shift / steps
    return np.stack([ndimage.affine_transform(each, in_voxels, offset, order=1, mode="nearest") for each in volume])
