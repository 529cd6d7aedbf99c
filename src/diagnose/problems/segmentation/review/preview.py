"""A small picture of an item with a mask on it."""

import numpy as np
from PIL import Image

from diagnose.imaging.contact_sheets import side_by_side, with_mask
from diagnose.imaging.masks.grid import grid_of
from diagnose.imaging.preprocessing import fit
from diagnose.imaging.series import Series
from diagnose.problems.parts.project_view import ProjectView
from diagnose.problems.segmentation.review.profiles import as_shown, is_outlined, peaks
from diagnose.problems.segmentation.store import MaskStore

_SMALL_ONES = 3  # further slices, in a row below the fullest


def mask_preview(project: ProjectView, key: str, name: str, series: Series, thumbnail: np.ndarray) -> np.ndarray:
    """Returns the thumbnail, tinted by the stored mask. A volume shows the slices that hold most of that instead."""
    if not name:
        return thumbnail
    stored = MaskStore.of(project).read_if_fitting(name, grid_of(series, project.source(key).archive.files))
    return thumbnail if stored is None else with_mask_on(series, thumbnail, stored)


def with_mask_on(series: Series, thumbnail: np.ndarray, stored: np.ndarray) -> np.ndarray:
    """Returns the same of a mask on the series' own grid."""
    mask = as_shown(stored, series.plane)
    if len(mask) == 1:
        return _tinted(thumbnail, mask[0])
    numbers = _fullest_slices(mask)
    pictures = [picture.display() for picture in series.pictures(series.plane, numbers)]
    side = max(thumbnail.shape[:2])
    large = _tinted(fit(pictures[0], side), mask[numbers[0]])
    others = zip(pictures[1:], numbers[1:], strict=True)
    small = [_tinted(fit(picture, side // _SMALL_ONES), mask[number]) for picture, number in others]
    names = [str(number + 1) for number in numbers]
    rows = [side_by_side([large], names[:1], columns=1)]
    if small:
        rows.append(side_by_side(small, names[1:], columns=_SMALL_ONES))
    width = max(row.shape[1] for row in rows)
    return np.concatenate([np.pad(row, [(0, 0), (0, width - row.shape[1]), (0, 0)]) for row in rows])


def _fullest_slices(mask: np.ndarray) -> list[int]:
    """Returns the fullest slice, and then in their order the next fullest that are not its near neighbours."""
    areas = np.array([np.count_nonzero(is_outlined(each)) for each in mask])
    apart = max(1, int(np.count_nonzero(areas)) // (2 * _SMALL_ONES))
    fullest, *others = peaks(areas, 1 + _SMALL_ONES, apart) or [len(mask) // 2]
    return [fullest, *sorted(others)]


def _tinted(picture: np.ndarray, mask: np.ndarray) -> np.ndarray:
    resized = Image.fromarray(np.ascontiguousarray(mask)).resize(picture.shape[1::-1], Image.Resampling.NEAREST)
    return with_mask(picture, np.asarray(resized))
