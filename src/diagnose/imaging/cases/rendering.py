"""What a model sees of a series' slices. All are in one window, which a few evenly spread ones decide."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from ..picture import in_proportion, linear_bounds, windowed
from ..reading import CT_WINDOWS, DEFAULT_SLICES, Reading
from ..series import Series

DEFAULT_CT_WINDOWS = (CT_WINDOWS["soft-tissue"], CT_WINDOWS["brain"], (0, 2000))  # the last spans lung to bone
Bounds = tuple[float, float]


class SliceRenderer:
    """A volume's own window is passed over, since its NIfTI conversion has none. A lone picture is seen as shown."""

    def __init__(self, series: Series, reading: Reading) -> None:
        self.series, self.reading = series, reading

    def pictures(self, numbers: Sequence[int]) -> Iterator[np.ndarray]:
        """Yields these slices of the series' plane, each as uint8 [h, w, 3]. A lone grey picture is [h, w]."""
        series = self.series
        if series.is_picture:
            yield from (series.shown() for _ in numbers)
            return
        is_inverted = not series.stack.is_oriented and series.middle.inverted
        aspect = series.plane.aspect or series.middle.aspect
        for values in self._values(numbers):
            pixels = self._windowed(values)
            yield in_proportion(255 - pixels if is_inverted else pixels, aspect)

    def _values(self, numbers: Sequence[int]) -> Iterator[np.ndarray]:
        series, sample = self.series, self._sample
        others = [number for number in numbers if number not in sample]
        if others and series.plane.axes[0]:  # a cut across the frames decodes them all, so all are cut at once
            sample = sample | dict(zip(others, series.slices(series.plane, others), strict=True))
        return (sample[number] if number in sample else series.slices(series.plane, [number])[0] for number in numbers)

    @cached_property
    def _sampled(self) -> list[int]:
        count = self.reading.slices if self.reading.unit == "series" else None
        return self.series.spread(count or DEFAULT_SLICES) if self.series.plane.count > 1 else [0]

    @cached_property
    def _sample(self) -> dict[int, np.ndarray]:
        return dict(zip(self._sampled, self.series.slices(self.series.plane, self._sampled), strict=True))

    @cached_property
    def _bounds(self) -> list[Bounds]:
        """CT has a window for each colour, and other grey values one for all three."""
        slices, reading = [self._sample[number] for number in self._sampled], self.reading
        if self.series.is_ct(slices):
            windows = list(reading.ct_windows or ([reading.ct_window] if reading.ct_window else DEFAULT_CT_WINDOWS))
            return [linear_bounds(window) for window in (windows + windows[-1:] * 2)[:3]]
        sample = np.stack(slices)
        low, high = np.percentile(sample, (0.5, 99.5)).tolist()
        if low == high:  # a small lesion on an empty ground
            low, high = float(sample.min()), float(sample.max())
        return [(low, high)]

    def _windowed(self, values: np.ndarray) -> np.ndarray:
        if values.ndim == 3 and values.dtype == np.uint8:
            return values
        if len(self._bounds) > 1:
            return np.stack([windowed(values, *pair) for pair in self._bounds], 2)
        return in_colour(windowed(values, *self._bounds[0]))


def in_colour(pixels: np.ndarray) -> np.ndarray:
    """Returns a grey or a colour picture as [h, w, 3]."""
    return np.broadcast_to(np.atleast_3d(pixels), (*pixels.shape[:2], 3)).copy()
