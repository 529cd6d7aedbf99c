"""CT is told by its modality, and only without one by its values."""

import nibabel
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from diagnose.imaging.archives.archive import Archive
from diagnose.imaging.archives.items import read_series
from diagnose.imaging.reading import Reading
from helpers import overview, write_dicom


def volume(low, high):
    values = gaussian_filter(np.random.default_rng(0).random((3, 24, 24)), 1)
    return (low + (values - values.min()) / np.ptp(values) * (high - low)).astype("i2")


def seen(folder):
    """[slices, h, w, 3] of the folder's one series."""
    archive = Archive(folder)
    headers = {path: archive.files.header(path) for path in archive.list().files}
    ((_, view),) = read_series(
        archive.files, headers, None, lambda series: overview(series, Reading(slices=3, unit="series"))
    ).stacks
    return np.stack(np.split(view, 3, 2))


def between(values, low, high):
    return ((values - low) / (high - low) * 255).clip(0, 255)


@pytest.mark.parametrize(
    "modality, low, high, is_ct",
    [
        ("PT", -200, 9000, False),
        ("PT", -200, 900, False),
        ("MR", -1000, 1000, False),
        ("CT", -20, 90, True),
        ("CT", 0, 400, True),
        ("CT", 0, 2000, False),  # it has lost its intercept
        ("CT", -1000, 1000, True),
        ("OT", -1000, 1000, True),
        ("", 0, 1000, False),
    ],
)
def test_the_modality_decides(tmp_path, modality, low, high, is_ct):
    values = volume(low, high)
    for at, frame in enumerate(values):
        place = {"ImagePositionPatient": [0, 0, 5 * at], "ImageOrientationPatient": [1, 0, 0, 0, 1, 0]}
        write_dicom(tmp_path / f"{at}.dcm", frame, Modality=modality, SeriesInstanceUID="1.2", **place)
    ends = (-160, 239) if is_ct else np.percentile(values, (0.5, 99.5))
    np.testing.assert_allclose(seen(tmp_path)[..., 0], between(values, *ends), atol=0.51)


@pytest.mark.parametrize("high, is_ct", [(3071, True), (9000, False)])
def test_without_a_modality_values_beyond_bone_are_no_ct(tmp_path, high, is_ct):
    nibabel.Nifti1Image(volume(-200, high).T, np.diag([-1.0, -1, 5, 1])).to_filename(tmp_path / "a.nii")
    view = seen(tmp_path)
    assert (view[..., 0] != view[..., 2]).any() == is_ct
