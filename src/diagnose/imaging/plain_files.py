"""Writes an item in a plain format, with none of its header."""

import gzip
import io
from collections.abc import Iterator

import numpy as np

from .cases.case import Case
from .cases.series_case import SeriesCase
from .contact_sheets import png_bytes
from .series import Series, compact
from .slides.cases import SlideCase, TileCase


def plain_files(case: Case) -> Iterator[tuple[str, bytes]]:
    """Yields what follows the item's name in the path of each of its files, and the content.

    A study and a slide get a folder. Views are only numbered, as their names may come from a header. Of a slide only
    the tiles of tissue are written, since its file holds the label with the patient's name.
    """
    if isinstance(case, TileCase):
        yield ".png", png_bytes(case.shown())
    elif isinstance(case, SlideCase):
        for number, tile in enumerate(case.parts()):
            yield f"/{case.box(number).x}_{case.box(number).y}.png", png_bytes(tile)
    else:
        assert isinstance(case, SeriesCase)
        channels = [f"_{name}" for name in case.reading.channels] or [""]
        for number, view in enumerate(case.views, 1):
            start = f"/view{number}" if case.reading.unit == "study" else ""
            for channel, series in zip(channels, view.channels, strict=True):
                if series:
                    suffix, content = plain_file(series)
                    yield start + channel + suffix, content


def plain_file(series: Series) -> tuple[str, bytes]:
    """Returns a suffix and the content: NIfTI for a volume, TIFF for a clip or another stack, and PNG for a picture."""
    stack, count = series.stack, series.shape[0]
    if count == 1:
        return ".png", png_bytes(series.shown())
    voxels = np.stack([compact(series.frame(number).values) for number in range(count)])
    if stack.affine and not stack.frame_seconds and voxels.ndim == 3:
        return ".nii.gz", _nifti(voxels, np.array(stack.affine), stack.offsets, is_oriented=stack.is_oriented)
    import tifffile

    content = io.BytesIO()
    tifffile.imwrite(content, voxels, photometric="rgb" if voxels.ndim == 4 else "minisblack", compression="zlib")
    return ".tif", content.getvalue()


def _nifti(voxels: np.ndarray, affine: np.ndarray, offsets: list[float] | None, *, is_oriented: bool) -> bytes:
    import nibabel
    from scipy.interpolate import make_interp_spline

    if offsets:  # NIfTI has one step. With the usual one, a gap is filled and the other slices stay as they are
        count = round(offsets[-1] / np.median(np.diff(offsets))) + 1
        evenly = np.linspace(0, offsets[-1], min(count, 2 * len(offsets)))
        affine[:3, 0] *= (len(offsets) - 1) / (len(evenly) - 1)
        weights = make_interp_spline(offsets, np.eye(len(offsets)), k=1)(evenly).astype(np.float32)
        voxels = np.tensordot(weights, voxels, 1)
    image = nibabel.Nifti1Image(voxels.T, affine[:, [2, 1, 0, 3]])
    image.header.set_xyzt_units("mm")
    if not is_oriented:
        image.set_sform(None, code=0)
    return gzip.compress(image.to_bytes(), 1, mtime=0)
