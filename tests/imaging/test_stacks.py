"""Frames are put in stacks. The oracles are dcm2niix's conversions, and SimpleITK's reader of series."""

import itertools
import shutil
from collections import defaultdict

import nibabel
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
import tifffile
from PIL import Image

from diagnose.data.phantom.archive import CORONAL, write_series
from diagnose.imaging.files import Files
from diagnose.imaging.limits import Unreadable
from diagnose.imaging.plain_files import plain_file
from diagnose.imaging.reading import Reading
from diagnose.imaging.series import Series, opener
from diagnose.imaging.stacks import series_key, split_series
from helpers import SHARED, needs_real_data, overview

VOXELS = np.random.default_rng(0).integers(-1000, 1000, (10, 12, 14)).astype("i2")
READING = Reading(slices=7, unit="series")


def read(place):
    """Each stack of a folder or a file."""
    root = place if place.is_dir() else place.parent
    files, families = Files(root), defaultdict(dict)
    for file in sorted(place.rglob("*")) if place.is_dir() else [place]:
        if file.is_file() and (header := files.header(path := str(file.relative_to(root)))).is_image:
            families[series_key(path, header)][path] = header
    return [Series(opener(files, None), stack) for headers in families.values() for stack in split_series(headers)]


def voxels(series):
    return np.stack([series.frame(number).values for number in range(series.shape[0])])


def as_nifti(series):
    return nibabel.Nifti1Image(voxels(series).T, np.array(series.stack.affine)[:, [2, 1, 0, 3]])


def write(folder, volume=VOXELS, each=lambda number: {}, **fields):
    """`each` gives the fields that differ between slices."""
    paths = write_series(folder, volume, **{"SeriesInstanceUID": "1.2.3", **fields})
    for number, path in enumerate(paths):
        dataset = pydicom.dcmread(path)
        dataset.update({"SOPInstanceUID": pydicom.uid.generate_uid(entropy_srcs=[str(path)]), **each(number)})
        dataset.save_as(path)
    return paths


@pytest.mark.parametrize("seed", range(5))
def test_order_and_geometry_are_simpleitks_whatever_the_names_and_numbers(tmp_path, seed):
    random = np.random.default_rng(seed)
    across, down, _ = np.linalg.qr(random.normal(size=(3, 3)))[0].T
    order = random.permutation(len(VOXELS))
    paths = write(
        tmp_path, each=lambda at: {"InstanceNumber": order[at]}, orientation=tuple(np.r_[across, down].round(7))
    )
    for path, name in zip(paths, random.permutation(len(paths)), strict=True):
        path.rename(tmp_path / f"IM{name}")
    (series,) = read(tmp_path)
    sitk.WriteImage(sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(tmp_path)), tmp_path / "itk.nii")
    expected = nibabel.load(tmp_path / "itk.nii")
    assert np.array_equal(voxels(series), VOXELS) and np.array_equal(expected.dataobj, VOXELS.T)
    np.testing.assert_allclose(as_nifti(series).affine, expected.affine, atol=2e-3)
    assert len(series.planes) == 3


@pytest.mark.parametrize(
    "second, reason",
    [
        ({"EchoTime": 20}, "echo or image type"),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "P"]}, "echo or image type"),
        ({"AcquisitionNumber": 2}, "time point"),
        ({"TemporalPositionIdentifier": 2}, "time point"),
        ({"orientation": CORONAL}, "size, direction or kind"),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]}, "size, direction or kind"),
    ],
)
def test_what_is_no_single_stack_is_split(tmp_path, second, reason):
    write(tmp_path / "a")
    write(tmp_path / "b", VOXELS + 1, **second)
    found = sorted(read(tmp_path), key=lambda series: series.stack.files)
    assert [series.stack.split_by for series in found] == [reason] * 2
    assert np.array_equal(voxels(found[0]), VOXELS) and np.array_equal(voxels(found[1]), VOXELS + 1)


def test_two_passes_a_little_apart_are_not_shuffled_together(tmp_path):
    write(tmp_path / "a", AcquisitionNumber=1)
    write(tmp_path / "b", VOXELS + 1, lambda at: {"ImagePositionPatient": [0, 0, 32 * at + 1]}, AcquisitionNumber=2)
    assert [(series.shape[0], series.stack.split_by) for series in read(tmp_path)] == [(10, "acquisition")] * 2


def test_a_repeated_slice_or_a_copy_of_the_files_adds_nothing(tmp_path):
    write(tmp_path / "a")
    shutil.copytree(tmp_path / "a", tmp_path / "copy")
    write(tmp_path / "resent", VOXELS[:1] + 1, AcquisitionNumber=2)
    (series,) = read(tmp_path)
    assert np.array_equal(voxels(series), VOXELS) and len(series.stack.spare) == 11


def test_with_missing_slices_the_model_sees_even_distances(tmp_path):
    for path in write(tmp_path)[1:5]:
        path.unlink()
    (series,) = read(tmp_path)
    assert series.stack.offsets == [0, 160, 192, 224, 256, 288] and len(series.planes) == 1
    assert series.spread(3) == [0, 1, 3]  # at 48, 144 and 240 mm
    (tmp_path / "even.nii.gz").write_bytes(plain_file(series)[1])
    even = nibabel.load(tmp_path / "even.nii.gz")
    assert even.header.get_zooms()[2] == 32 and np.array_equal(even.dataobj[..., 5:].T, VOXELS[5:])
    np.testing.assert_allclose(even.dataobj[..., 1].T, 0.8 * VOXELS[0] + 0.2 * VOXELS[5], atol=0.01)


def test_a_tilted_gantry_shears_the_affine(tmp_path):
    cosines = (1, 0, 0, 0, 0.8, -0.6)
    write(tmp_path, each=lambda at: {"ImagePositionPatient": [5, 6, 3 * at]}, orientation=cosines, PixelSpacing=[1, 2])
    (series,) = read(tmp_path)
    corner = np.array([5, 6, 27]) + 11 * np.array(cosines[3:]) + 13 * 2 * np.array(cosines[:3])
    np.testing.assert_allclose((np.array(series.stack.affine) @ [9, 11, 13, 1])[:3], corner * [-1, -1, 1])
    assert [plane.name for plane in series.planes] == ["axial"] and series.plane.letters["top"] == "AS"


def test_frames_at_one_position_are_a_clip_and_radiographs_stay_apart(tmp_path):
    write(tmp_path / "cine", each=lambda at: {"ImagePositionPatient": [0, 0, 0], "TriggerTime": 40 * (9 - at)})
    write(tmp_path / "numbered", orientation=None, SeriesInstanceUID="1.2.4")
    write(tmp_path / "views", VOXELS[:2], orientation=None, SeriesInstanceUID="1.2.5", Modality="DX")
    cine, numbered, *views = read(tmp_path)
    assert np.array_equal(voxels(cine), VOXELS[::-1]) and cine.stack.frame_seconds == 0.04
    assert np.array_equal(voxels(numbered), VOXELS) and numbered.plane.letters is None
    assert [series.shape[0] for series in views] == [1, 1]


def test_patients_who_share_a_series_uid_are_not_mixed(tmp_path):
    write(tmp_path / "a", PatientID="a")
    write(tmp_path / "b", VOXELS[:7], PatientID="b")
    assert [(series.shape[0], series.stack.split_by) for series in read(tmp_path)] == [(10, ""), (7, "")]


def test_the_planes_are_as_radiologists_view_them(tmp_path):
    marked = np.zeros_like(VOXELS)
    marked[-1, 0, 0] = 1000  # at the head, in front and on the patient's right
    write(tmp_path, marked)
    (series,) = read(tmp_path)
    found = {
        plane.name: np.argwhere(np.stack(series.slices(plane, range(plane.count)))).tolist() for plane in series.planes
    }
    assert found == {"axial": [[9, 0, 0]], "coronal": [[0, 0, 0]], "sagittal": [[0, 0, 0]]}
    assert ["".join(plane.letters.values()) for plane in series.planes] == ["RLAP", "RLSI", "APSI"]
    assert [plane.aspect for plane in series.planes] == pytest.approx([14 / 12, 14 / 10, 12 / 10], abs=1e-4)


@pytest.mark.parametrize("values, step, plane", [(VOXELS, 25, "axial"), (VOXELS + 1000, 60, "coronal")])
def test_the_model_sees_the_same_in_every_format_and_axis_order(tmp_path, values, step, plane):
    place = lambda at: {"ImagePositionPatient": [0, step * at, 0]}  # noqa: E731
    write(tmp_path / "dicom", values, place, orientation=CORONAL, WindowCenter=7, WindowWidth=90)
    (series,) = read(tmp_path / "dicom")
    assert series.plane.name == plane
    expected = overview(series, READING)
    orders = itertools.product(itertools.permutations(range(3)), itertools.product((1, -1), repeat=3))
    for (axes, flips), suffix in zip(
        orders, itertools.cycle([".nii", ".nii.gz", ".nrrd", ".mha", ".mhd"]), strict=False
    ):
        nibabel.save(as_nifti(series).as_reoriented(np.c_[axes, flips]), tmp_path / "turned.nii")
        sitk.WriteImage(sitk.ReadImage(tmp_path / "turned.nii"), tmp_path / f"a{suffix}")
        assert np.array_equal(overview(*read(tmp_path / f"a{suffix}"), READING), expected)


def test_each_ct_window_is_a_channel(tmp_path):
    write(tmp_path, PixelSpacing=[1, 1])
    windows = ((-600, 1500), (40, 400), (400, 1800))
    view = overview(*read(tmp_path), Reading(None, 2, windows, "series"))
    for channel, (number, (centre, width)) in enumerate(itertools.product((2, 7), windows)):
        expected = (((VOXELS[number] - (centre - 0.5)) / (width - 1) + 0.5) * 255).clip(0, 255)
        np.testing.assert_allclose(view[..., channel], expected, atol=0.51)


def test_tiff_stacks_and_time_points_in_one_file(tmp_path):
    pages = [Image.fromarray(page) for page in VOXELS.astype("u2")]
    pages[0].save(tmp_path / "pages.tif", save_all=True, append_images=[*pages[1:], pages[0].resize((3, 3), 0)])
    assert np.array_equal(voxels(*read(tmp_path / "pages.tif")), VOXELS.astype("u2"))
    both = np.stack([VOXELS, VOXELS + 1])
    tifffile.imwrite(tmp_path / "time.tif", both, imagej=True, metadata={"axes": "TZYX"})
    nibabel.save(nibabel.Nifti1Image(both.T, np.eye(4)), tmp_path / "time.nii.gz")
    sitk.WriteImage(sitk.JoinSeries([sitk.GetImageFromArray(each) for each in both]), tmp_path / "time.nrrd")
    nibabel.save(nibabel.Nifti1Pair(both.T, np.eye(4)), tmp_path / "time.hdr")
    for name in ("time.tif", "time.nii.gz", "time.nrrd", "time.hdr"):
        assert np.array_equal([voxels(series) for series in read(tmp_path / name)], both)


def test_a_volume_past_the_limit_is_refused_from_its_header(tmp_path):
    header = nibabel.Nifti1Header()
    header.set_data_shape((1024, 1024, 600))
    (tmp_path / "a.nii").write_bytes(header.binaryblock + bytes(4))
    (tmp_path / "a.nrrd").write_text(
        "NRRD0004\ntype: short\ndimension: 3\nsizes: 1024 1024 600\nendian: little\nencoding: raw\n\n"
    )
    (enhanced,) = write(tmp_path, VOXELS[:1], lambda _: {"Rows": 1024, "Columns": 1024, "NumberOfFrames": 600})
    for name in ("a.nii", "a.nrrd", enhanced.name):
        with pytest.raises(Unreadable, match="1024 × 1024 × 600 voxels, more than the limit of 600,000,000"):
            Files(tmp_path).header(name)


@needs_real_data
@pytest.mark.parametrize(
    "folder, conversions",
    [
        ("mr_sagittal", ["5001_Product_EPI_Sag_Ascending.nii.gz"]),
        ("mr_fieldmap", ["2_gre_field_mapping_PMUlog.nii"]),
        ("mr_mosaic", ["6_ax_asc_35sl.nii"]),
        ("mr_enhanced/Siemens", ["Siemens_REST1_w_SMS_PF7-8_6.nii"]),
        ("mr_enhanced/Philips", ["Philips_WIP_B0_NS_801_e1.nii", "Philips_WIP_B0_NS_801_e2_fieldmaphz.nii"]),
    ],
)
def test_real_mr_volumes_are_dcm2niixs(folder, conversions):
    paths = [SHARED / "full/archive_nifti" / name for name in conversions]
    images = [nibabel.load(path) for path in paths]
    volumes = [each for image in images for each in (nibabel.four_to_three(image) if image.ndim == 4 else [image])]
    converted = [series for path in paths for series in read(path)]
    for series, volume, twin in zip(read(SHARED / "full/archive" / folder), volumes, converted, strict=True):
        ours, theirs = (nibabel.as_closest_canonical(image) for image in (as_nifti(series), volume))
        # dcm2niix scales Philips's magnitudes by a private attribute, and not by the standard's RescaleSlope.
        scale = 1.27985348 / 118362.2421875 if "_e1" in twin.stack.files[0] else 1
        np.testing.assert_allclose(ours.get_fdata(), theirs.get_fdata() * scale, atol=0.01)
        np.testing.assert_allclose(ours.affine, theirs.affine, atol=0.01)
        assert np.abs(overview(series, READING).astype(int) - overview(twin, READING)).max() <= 1
