"""What a model sees of a stack: a few slices, side by side in the channels of one picture."""

from collections.abc import Sequence

import numpy as np

from .picture import in_proportion, linear_bounds, windowed
from .reading import CT_WINDOWS, Reading, Window
from .series import Series

DEFAULT_CT_WINDOWS = (CT_WINDOWS["soft-tissue"], CT_WINDOWS["brain"], (0, 2000))  # the last spans lung to bone


def model_view(series: Series, reading: Reading) -> np.ndarray:
    """Returns uint8 [h, w, 3 × slices], or a lone picture as it is shown.

    A volume's own window is passed over, since its NIfTI conversion has none.
    """
    stack, plane = series.stack, series.plane
    if len(stack.frames) == 1 and not stack.is_oriented:
        return series.shown()
    values = series.slices(plane, series.spread(reading.slices or 1) if plane.count > 1 else [0])
    ct_windows = reading.ct_windows or ([reading.ct_window] if reading.ct_window else [])
    shown = as_channels(values, ct_windows, is_ct=series.is_ct(values))
    is_inverted = not stack.is_oriented and series.middle.inverted
    aspect = plane.aspect or series.middle.aspect
    return np.concatenate([in_proportion(255 - pixels if is_inverted else pixels, aspect) for pixels in shown], 2)


def as_channels(
    slices: Sequence[np.ndarray], ct_windows: Sequence[Window] = (), *, is_ct: bool = False
) -> list[np.ndarray]:
    """Returns each slice as uint8 [h, w, 3]. CT has a window in each channel, other grey values one for all slices."""
    if slices[0].ndim == 3 and slices[0].dtype == np.uint8:
        return list(slices)
    if is_ct:
        windows = list(ct_windows or DEFAULT_CT_WINDOWS)
        bounds = [linear_bounds(window) for window in (windows + windows[-1:] * 2)[:3]]
        return [np.stack([windowed(pixels, *pair) for pair in bounds], 2) for pixels in slices]
    sample = np.stack(slices)
    low, high = np.percentile(sample, (0.5, 99.5)).tolist()
    if low == high:  # a small lesion on an empty ground
        low, high = float(sample.min()), float(sample.max())
    shown = (np.atleast_3d(windowed(pixels, low, high)) for pixels in slices)
    return [np.broadcast_to(pixels, (*pixels.shape[:2], 3)).copy() for pixels in shown]
