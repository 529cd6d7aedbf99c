"""The images and masks that go to an editor as files, and the masks that come back."""

import re
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from diagnose.base.errors import UserError
from diagnose.data.items import Item
from diagnose.imaging.contact_sheets import png_bytes
from diagnose.imaging.masks import UNJUDGED
from diagnose.imaging.masks.grid import VoxelGrid, grid_of, voxels_of
from diagnose.imaging.masks.slices import SeriesChanged
from diagnose.imaging.masks.writing import colour_of, split_suffix, write_mask, write_volume
from diagnose.imaging.series import compact
from diagnose.labeling.messages import Answer, FromPage
from diagnose.labeling.pixels import find_slice
from diagnose.labeling.session import LabelingSession
from diagnose.problems.segmentation.files.importing import images_named, read_one_mask
from diagnose.problems.segmentation.files.reader import MaskReader
from diagnose.project.pixels import source_of

_OPACITY = 110
_OUR_NAME = re.compile(r"i[0-9a-f]{20}")


class MaskFiles:
    """A file holds pixels and geometry, and nothing else of its source's header. The caller checks who may see it."""

    def __init__(self, session: LabelingSession) -> None:
        self.session, self.folder = session, session.folder
        self._recent = lru_cache(3)(self._read)

    def overlay(self, key: str, name: str, plane_name: str | None, number: int | None) -> tuple[bytes, list[int]]:
        """A clear PNG to lay over a slice, and the first and the last slice that have any of the mask."""
        mask = self._mask(key, name)
        with self.session.pixels.reading(self.session.item(key)) as series:
            plane, number = find_slice(series, plane_name, number)
        palette = np.array([(0, 0, 0, 0), *((*colour_of(value), _OPACITY) for value in range(1, 256))], np.uint8)
        is_outlined = (mask > 0) & (mask != UNJUDGED)
        drawn = np.flatnonzero(np.ravel(is_outlined.any(plane.axes[1:]))[:: plane.flips[0]]).tolist()
        return png_bytes(palette[plane.cut(mask, number)]), drawn[:1] + drawn[-1:]

    def has_outline(self, key: str, name: str) -> bool:
        return bool(name) and not np.isin(self._mask(key, name), (0, UNJUDGED)).all()

    def draft(self, key: str) -> str:
        """The name of the item's draft, or nothing if it has none that can be shown."""
        name = self.session.now().draft_of(key)
        if name:
            try:
                self._mask(key, name)
            except UserError:
                return ""
        return name

    def suffix(self, key: str) -> str:
        return ".png" if self._grid(self.session.item(key)).shape[0] == 1 else ".nii.gz"

    def image(self, key: str, suffix: str) -> bytes:
        item = self.session.item(key)
        grid = self._for_editors(item)
        with self.session.pixels.reading(item) as series, tempfile.TemporaryDirectory() as folder:
            middle = series.middle
            if suffix == ".png":
                return png_bytes(replace(middle, aspect=1.0).display())
            is_colour = middle.values.ndim == 3 and grid.shape[0] == 1 and suffix == ".nrrd"
            voxels = middle.values[None] if is_colour else compact(voxels_of(series))
            write_volume(
                file := Path(folder, "image" + suffix), voxels.max() - voxels if middle.inverted else voxels, grid
            )
            return file.read_bytes()

    def mask(self, key: str, name: str, suffix: str, *, marks_unjudged: bool = True) -> bytes:
        """Without a `name` it is blank. Unjudged voxels that keep their value come back as unjudged."""
        grid = self._for_editors(self.session.item(key))
        with tempfile.TemporaryDirectory() as folder:
            mask = self._mask(key, name) if name else np.zeros(grid.shape, np.uint8)
            if not marks_unjudged:
                mask = np.where(mask == UNJUDGED, 0, mask)
            write_mask(file := Path(folder, "mask" + suffix), mask, grid, len(self.folder.settings.classes))
            return file.read_bytes()

    def take(
        self,
        reader: str,
        page: FromPage,
        answer: Answer,
        *,
        file_name: str,
        content: bytes,
        names: Mapping[int, str],
        refusal_if_empty: str = "",
    ) -> dict[str, Any]:
        """Records a file as the reader's mask. `names` are those of its values, if the sender says."""
        self.session.item(answer.id)
        state = self.session.now()
        named = _OUR_NAME.search(file_name)
        by_name = {named[0]} if named else images_named(state, file_name)
        if by_name and answer.id not in by_name:
            raise UserError(f"By its name, {file_name} is the mask of another image. Rename it if it is this one's.")
        masks = MaskReader(state, names)
        # The page shows no file names, so a mask that has its photo's name was drawn on the photo's own file.
        masks.placer.is_drawn_upright = bool(named) or not by_name
        with tempfile.TemporaryDirectory() as folder:
            (file := Path(folder, "mask" + split_suffix(file_name)[1])).write_bytes(content)
            try:
                drawn = read_one_mask(masks, file_name, answer.id, file)
            except UserError as error:
                raise UserError(f"This mask cannot be taken: {error}.") from None
        if refusal_if_empty and drawn.mask and not drawn.mask.classes:
            raise UserError(refusal_if_empty)
        if names and drawn.mask:  # an editor has no segment for a class that came while it was open
            judged = {*map(masks.legend.class_of, names.values()), *drawn.mask.classes}
            unoffered = state.class_history.unjudged_by(0) - judged
            drawn = replace(drawn, unknown=tuple(sorted(unoffered.union(drawn.unknown))))
        saved = self.session.answer(reader, page, [answer.model_copy(update={"label": drawn.label})], drawn)
        untouched = ["This is the model's draft, unchanged."] * (drawn.draft_dice == 1)
        return saved | {"notes": untouched + masks.notes}

    def _mask(self, key: str, name: str) -> np.ndarray:
        item = self.session.item(key)
        return self._recent(key, name, (item.version, *self.folder.settings.classes))

    def _read(self, key: str, name: str, _version: tuple[str, ...]) -> np.ndarray:
        try:
            return self.folder.masks.read(name, self._grid(self.session.item(key)))
        except SeriesChanged as error:
            raise UserError(f"This image's mask cannot be shown: {error}.") from None

    def _grid(self, item: Item) -> VoxelGrid:
        with self.session.pixels.reading(item) as series:
            return grid_of(series, source_of(self.folder, item.path).archive.files)

    def _for_editors(self, item: Item) -> VoxelGrid:
        """They differ in what they make of a gantry's tilt and of units, so both files have neither.

        An image with no orientation is laid right-handed, as 3D Slicer would reverse its slices otherwise.
        """
        grid = self._grid(item)
        return replace(grid, affine=grid.squared if grid.is_oriented else grid.as_itk_lays_it, unit_mm=1.0)
