"""Writes an item in a plain format, with none of its header."""

import gzip
import io

import numpy as np

from .contact_sheets import png_bytes
from .preprocessing import fit
from .series import Series, compact

_MONTAGE_SLICES, _MONTAGE_TILE = 25, 384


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


def montage(series: Series) -> np.ndarray:
    """Returns evenly spread slices in one picture, row by row, for a tool that shows no stack."""
    numbers = sorted(set(series.spread(min(series.plane.count, _MONTAGE_SLICES))))
    tiles = [fit(picture.display(), _MONTAGE_TILE) for picture in series.pictures(series.plane, numbers)]
    columns = int(np.ceil(np.sqrt(len(tiles))))
    tiles += [np.zeros_like(tiles[0])] * (-len(tiles) % columns)
    return np.vstack([np.hstack(tiles[start : start + columns]) for start in range(0, len(tiles), columns)])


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
