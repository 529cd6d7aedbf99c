"""The images and masks that go to the page and to an editor as files."""

import tempfile
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np
from fastapi import Response

from diagnose.base.errors import UserError
from diagnose.base.files import digest_json
from diagnose.imaging.archives.faults import reading_now
from diagnose.imaging.contact_sheets import png_bytes
from diagnose.imaging.masks import UNJUDGED
from diagnose.imaging.masks.grid import VoxelGrid, grid_of, voxels_of
from diagnose.imaging.masks.slices import SeriesChanged
from diagnose.imaging.masks.writing import write_mask, write_volume
from diagnose.imaging.series import Series, compact
from diagnose.problems.parts.panel import PanelHost
from diagnose.problems.segmentation.page.drawn import DrawnMask
from diagnose.problems.segmentation.store import MaskStore, open_image


def as_download(content: bytes, name: str) -> Response:
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(content, headers=headers, media_type="application/octet-stream")


class EditorFiles:
    """A file holds pixels and geometry, and nothing else of its source's header. The caller checks who may see it."""

    def __init__(self, host: PanelHost) -> None:
        self._host = host
        self._recent = lru_cache(3)(self._read)

    def drawing(self, key: str, name: str) -> bytes:
        """Returns a mask for the page's own editor, blank without a `name`."""
        grid, history = self._grid(key), self._host.project().class_history
        mask = self._mask(key, name) if name else np.zeros(grid.shape, np.uint8)
        return self._packed(key, DrawnMask(mask, grid, history.scheme.classes, history.id))

    def drawing_today(self, key: str, drawing: bytes) -> tuple[bytes, list[str]]:
        """Returns a drawing from before the slices or the classes changed, and notes for its reader."""
        drawn, notes = self._of_today(key, drawing)
        return self._packed(key, drawn), notes

    def drawing_as_file(self, key: str, drawing: bytes, suffix: str) -> bytes:
        drawn, _ = self._of_today(key, drawing)
        return self._as_file(drawn.mask, self._editors_grid(key), suffix)

    def draft(self, key: str) -> str:
        """Returns the name of the item's draft, or nothing if it has none that can be shown."""
        name = self._host.snapshot().draft_of(key)
        if name:
            try:
                self._mask(key, name)
            except UserError:
                return ""
        return name

    def draft_has_foreground(self, key: str) -> bool:
        name = self.draft(key)
        return bool(name and _foreground(self._mask(key, name)).any())

    def suffix(self, key: str) -> str:
        """Returns the kind of file in which the page hands out the item and its mask."""
        is_one_picture = self._grid(key).shape[0] == 1 and not self._host.project().settings.channels
        return ".png" if is_one_picture else ".nii.gz"

    def image(self, key: str, suffix: str) -> bytes:
        """Returns the item as a file, which has all its channels."""
        if suffix == ".png":
            with self._host.opened(key) as series:
                return png_bytes(replace(series.middle, aspect=1.0).display())
        has_channels = bool(self._host.project().settings.channels)
        voxels = self._channels(key) if has_channels else self._voxels(key, in_colour=suffix == ".nrrd")
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "image" + suffix)
            write_volume(file, voxels, self._editors_grid(key))
            return file.read_bytes()

    def mask(self, key: str, name: str, suffix: str, *, marks_unjudged: bool = True) -> bytes:
        """Returns a mask as a file, blank without a `name`. Unjudged voxels that keep their value come back so."""
        grid = self._editors_grid(key)
        mask = self._mask(key, name) if name else np.zeros(grid.shape, np.uint8)
        if not marks_unjudged:
            mask = np.where(mask == UNJUDGED, 0, mask)
        return self._as_file(mask, grid, suffix)

    def _of_today(self, key: str, drawing: bytes) -> tuple[DrawnMask, list[str]]:
        return DrawnMask.unpack(drawing).of_today(self._grid(key), self._host.project().class_history)

    def _packed(self, key: str, drawn: DrawnMask) -> bytes:
        with self._host.opened(key) as series:
            planes = sorted(series.planes, key=lambda plane: plane.name != series.plane.name)
        return drawn.pack(planes, digest_json(self._host.item(key).version))

    def _as_file(self, mask: np.ndarray, grid: VoxelGrid, suffix: str) -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "mask" + suffix)
            write_mask(file, mask, grid, len(self._host.project().settings.classes))
            return file.read_bytes()

    def _voxels(self, key: str, *, in_colour: bool) -> np.ndarray:
        with self._host.opened(key) as series:
            middle = series.middle
            is_colour = in_colour and middle.values.ndim == 3 and series.shape[0] == 1
            return _as_shown(middle.values[None] if is_colour else compact(voxels_of(series)), series)

    def _channels(self, key: str) -> np.ndarray:
        """[frames, rows, columns, channels], in the project's order."""
        project = self._host.project()
        source = project.source_at(self._host.item(key).path)
        with reading_now(source):
            image = open_image(source, project.settings.channels)
            channels = [_as_shown(image.voxels(number), series) for number, series in enumerate(image.channels)]
        return compact(np.stack(channels, -1))

    def _mask(self, key: str, name: str) -> np.ndarray:
        return self._recent(key, name, (self._host.item(key).version, *self._host.project().settings.classes))

    def _read(self, key: str, name: str, _version: tuple[str, ...]) -> np.ndarray:
        try:
            return MaskStore.of(self._host.project()).read(name, self._grid(key))
        except SeriesChanged as error:
            raise UserError(f"This image's mask cannot be shown: {error}.") from None

    def _grid(self, key: str) -> VoxelGrid:
        source = self._host.project().source_at(self._host.item(key).path)
        with self._host.opened(key) as series:
            return grid_of(series, source.archive.files)

    def _editors_grid(self, key: str) -> VoxelGrid:
        """Editors differ in what they make of a gantry's tilt and of units, so both files have neither.

        An image with no orientation is laid right-handed, as 3D Slicer would reverse its slices otherwise.
        """
        grid = self._grid(key)
        return replace(grid, affine=grid.untilted if grid.is_oriented else grid.itk_affine, unit_mm=1.0)


def _as_shown(voxels: np.ndarray, series: Series | None) -> np.ndarray:
    return voxels.max() - voxels if series and series.middle.inverted else voxels


def _foreground(mask: np.ndarray) -> np.ndarray:
    return (mask > 0) & (mask != UNJUDGED)
