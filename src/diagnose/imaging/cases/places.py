"""Where a slice lies in its series, in a form that holds while other slices come and go."""

import numpy as np

from ..series import Series

_ROUNDING = 0.06  # mm, since marks have one decimal


def slice_places(series: Series) -> np.ndarray:
    """Returns each slice's position across its plane, in mm. Frames without positions have their numbers."""
    stack, plane = series.stack, series.plane
    if stack.affine is None or not stack.is_oriented or stack.frame_seconds:
        return np.arange(plane.count, dtype=float)
    affine = np.array(stack.affine)[:3]
    across, rows, columns = (affine[:, axis] for axis in plane.axes)
    normal = np.cross(rows, columns)
    normal *= np.sign(normal[np.abs(normal).argmax()]) / np.linalg.norm(normal)  # the same in any order of the frames
    step = across @ normal
    along = np.sign(step) * np.array(stack.offsets) if stack.offsets else step * np.arange(plane.count)
    return (affine[:, 3] @ normal + along)[:: plane.flips[0]]


def slice_at(places: np.ndarray, place: float) -> int | None:
    """Returns the slice that lies there. Where it has gone, its neighbour does not stand in for it."""
    distances, steps = np.abs(places - place), np.abs(np.diff(places))
    reach = max(steps.min() / 2, _ROUNDING) if len(steps) else _ROUNDING
    return int(distances.argmin()) if distances.min() <= reach else None
