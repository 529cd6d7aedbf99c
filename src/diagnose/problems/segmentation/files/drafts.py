"""A model's drafts, as a reader gets them with a batch."""

from pathlib import Path

import numpy as np
from PIL import Image

from diagnose.imaging.archives.folders import LeftOut, attempt
from diagnose.imaging.contact_sheets import with_mask
from diagnose.imaging.masks.grid import grid_of
from diagnose.imaging.masks.writing import write_mask
from diagnose.imaging.series import Series
from diagnose.problems.parts.project_view import ProjectView
from diagnose.problems.parts.scheme import LabelScheme
from diagnose.problems.segmentation.store import MaskStore


def write_draft(project: ProjectView, key: str, name: str, path: Path, scheme: LabelScheme) -> bool:
    """Returns False if the draft is not on this machine, or its image cannot be read."""
    store = MaskStore(project.store, scheme.classes, scheme.spellings())

    def write(path: Path) -> None:
        source = project.source(key)
        grid = grid_of(source.open(), source.archive.files)
        write_mask(path, store.read(name, grid), grid, len(scheme.classes))

    return store.holds(name) and not isinstance(attempt(write, path), LeftOut)


def with_draft(project: ProjectView, key: str, series: Series, thumbnail: np.ndarray) -> np.ndarray:
    """Returns the thumbnail of the middle slice, tinted where the item's draft has a class."""
    store, name = MaskStore.of(project), project.draft_of(key)
    if not name or not store.holds(name):
        return thumbnail
    mask = store.read(name, grid_of(series, project.source(key).archive.files))
    middle = Image.fromarray(series.plane.cut(mask, series.plane.count // 2))
    return with_mask(thumbnail, np.asarray(middle.resize(thumbnail.shape[1::-1], Image.Resampling.NEAREST)))
