"""Resampled, mirrored and turned copies, as an index finds them."""

import sqlite3
from contextlib import closing

import nibabel
import numpy as np
import SimpleITK as sitk
from PIL import Image
from scipy.ndimage import gaussian_filter, zoom

from diagnose.data.phantom.archive import write_series
from diagnose.imaging.archives.archive import Archive
from diagnose.imaging.reading import Reading
from diagnose.project.storage.index.database import Index


def texture(seed, shape=(40, 36, 28)):
    values = gaussian_filter(np.random.default_rng(seed).normal(size=shape), 1.5)
    return (500 + 100 * values / values.std()).astype(np.float32)


def linked(index, images):
    index.scan(Archive(images), None)
    paths = {file.version: file.path for file in index.files()}
    return sorted(sorted(paths[version] for version in link) for link in index.copies()[0])


def resampled_by_itk(voxels):
    image = sitk.GetImageFromArray(voxels)
    sides = [2 * side for side in image.GetSize()]
    return sitk.GetArrayFromImage(sitk.Resample(image, sides, outputSpacing=[0.5] * 3))


EDITS = {
    "twice": lambda voxels: zoom(voxels, 2, order=1),
    "itk": resampled_by_itk,
    "half": lambda voxels: zoom(voxels, 0.5, order=1),
    "mirrored": lambda voxels: voxels[::-1],
    "turned": np.rot90,
    "reversed": lambda voxels: voxels[:, :, ::-1],
    "mirrored-twice": lambda voxels: zoom(voxels[::-1], 2, order=1),
    "slices-twice": lambda voxels: zoom(voxels, (2, 2, 1), order=1),
}


def test_copies_of_volumes_are_found_among_new_files_and_nothing_else(tmp_path):
    (images := tmp_path / "images").mkdir()
    index = Index(tmp_path, sizes=[112], reading=Reading(slices=7, unit="series"), salt="")
    for seed, name in enumerate(EDITS):
        nibabel.Nifti1Image(texture(seed), np.eye(4)).to_filename(images / f"{name}-a.nii")
    assert linked(index, images) == []
    for seed, (name, edit) in enumerate(EDITS.items()):
        nibabel.Nifti1Image(edit(texture(seed)), np.eye(4)).to_filename(images / f"{name}-b.nii")
    related = zoom(0.8 * texture(3) + 0.6 * texture(99), 2, order=1)  # as another sequence of the same head is
    nibabel.Nifti1Image(related, np.eye(4)).to_filename(images / "related.nii")
    assert linked(index, images) == sorted([f"{name}-a.nii", f"{name}-b.nii"] for name in EDITS)


def test_a_series_and_its_conversion_with_thinner_slices_are_copies(tmp_path):
    write_series(tmp_path / "images/series", texture(0, (12, 32, 32)).astype("i2"), SeriesInstanceUID="1.2")
    image = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(tmp_path / "images/series")))
    sitk.WriteImage(sitk.Expand(image, [1, 1, 3]), tmp_path / "images/thin.nii")
    index = Index(tmp_path, sizes=[112], reading=Reading(slices=7, unit="series"), salt="")
    assert linked(index, tmp_path / "images") == [["series", "thin.nii"]]


def test_mr_with_negative_values_is_a_copy_of_its_conversion_which_passes_for_ct(tmp_path):
    voxels = (2 * texture(0, (12, 32, 32)) - 1000).astype("i2")
    write_series(tmp_path / "images/series", voxels, SeriesInstanceUID="1.2", Modality="MR")
    files = sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(tmp_path / "images/series"))
    sitk.WriteImage(sitk.ReadImage(files), tmp_path / "images/phase.nii")
    index = Index(tmp_path, sizes=[112], reading=Reading(slices=7, unit="series"), salt="")
    assert linked(index, tmp_path / "images") == [["phase.nii", "series"]]


def test_an_index_with_the_former_fingerprints_finds_mirrored_copies(tmp_path):
    (images := tmp_path / "images").mkdir()
    picture = (texture(0)[..., 0] / 4).astype(np.uint8)
    Image.fromarray(picture).save(images / "a.png")
    Image.fromarray(picture[::-1]).save(images / "b.png")
    index = Index(tmp_path, sizes=[112], reading=Reading(), salt="")
    index.scan(Archive(images), None)
    with closing(sqlite3.connect(index.path)) as database:
        database.executescript(
            "CREATE TABLE fingerprints AS SELECT version, code, is_compared FROM hashes;"
            "DROP TABLE hashes; DELETE FROM copies; INSERT INTO copies VALUES ('gone', 'gone too');"
        )
    assert linked(index, images) == [["a.png", "b.png"]]
