"""From files to cases and studies, as `predict` and exports read them."""

import pickle

import numpy as np
import pytest
import SimpleITK as sitk
from cases import (
    CHANNELS,
    case_voxels,
    texture,
    view_pixels,
    write_mr_study,
    write_picture,
    write_radiographs,
    write_study_folders,
    write_volume,
)

from diagnose.data.phantom.archive import CORONAL, write_series
from diagnose.imaging.archives.archive import Archive
from diagnose.imaging.groups.names import described_channels
from diagnose.imaging.reading import Reading
from diagnose.project.predicting.items import ItemReader
from helpers import SHARED, needs_real_data, write_dicom

STUDIES = Reading(slices=4, unit="study")


def channels_of(*names, unit="series"):
    return Reading(slices=3, unit=unit, channels=names)


def read(folder, reading, studies=None):
    """Returns each item's case by its path, and why each other file was left out."""
    archive = Archive(folder)
    reader = ItemReader(archive.files, reading, None, 1, studies)
    items = [pickle.loads(pickle.dumps(item)) for item in reader.read(sorted(archive.list().files))]
    return {item.path: reader.case(item) for item in items}, reader.left_out


def voxels(case, channel, view=0):
    series = case.views[view].channels[channel]
    return series and np.stack([series.frame(number).values for number in range(series.shape[0])])


@pytest.mark.parametrize(
    "pattern, spellings, name",
    [
        ("a{n}_{c}.nii.gz", CHANNELS, "a{n}"),
        ("a{n}-{c}.nii", ("T1", "FLAIR", "T1_CE"), "a{n}"),
        ("a{n}_{c}.nii.gz", ("T1_pre", "ax_T2_FLAIR", "T1_post"), "a{n}"),
        ("a{n}/{c}.nii.gz", ("3D_T1", "T2-FLAIR", "T1+C"), "a{n}"),
        ("{c}.a{n}.nii.gz", CHANNELS, "a{n}"),
        ("a{n}_{c}_reg.nii.gz", CHANNELS, "a{n}_reg"),
        ("a{n}/{c}.nii.gz", CHANNELS, "a{n}"),
        ("a{n}/a{n}_{c}.nii.gz", CHANNELS, "a{n}"),
        ("site/{c}/a_000{n}.nii.gz", CHANNELS, "site/a_000{n}"),
        ("imagesTr/a{n}_{c}.nii.gz", ("0000", "0001", "0002"), "imagesTr/a{n}"),
        ("T1_trial_{n}_{c}.nii.gz", ("0000", "0001", "0002"), "T1_trial_{n}"),
        ("T1_trial_{n}_{c}.nii.gz", ("t1", "flair", "t1ce"), "T1_trial_{n}"),
        ("{c}_000{n}.nii.gz", CHANNELS, "000{n}"),
        ("sub-{n}/anat/sub-{n}_{c}.nii.gz", ("T1w", "acq-3d_FLAIR", "ce-gad_T1w"), "sub-{n}"),
    ],
)
def test_siblings_are_joined_however_they_are_named(tmp_path, pattern, spellings, name):
    for number in (0, 1):
        for channel, spelt in zip(CHANNELS, spellings, strict=True):
            write_volume(tmp_path / pattern.format(n=number, c=spelt), case_voxels(number, channel))
    cases, left_out = read(tmp_path, channels_of(*CHANNELS))
    assert list(cases) == [name.format(n=number) for number in (0, 1)] and not left_out
    for number, case in enumerate(cases.values()):
        for place, channel in enumerate(CHANNELS):
            assert np.array_equal(voxels(case, place), case_voxels(number, channel))


@pytest.mark.parametrize("channel", ["flair", "t1"])
def test_one_channel_is_taken_from_among_others(tmp_path, channel):
    names = ["t1", "flair", "t1ce", "t1_ce", "t1_mask", "flair_mask"]
    for name in names:
        write_volume(tmp_path / f"a_{name}.nii.gz", case_voxels(0, name))
    cases, left_out = read(tmp_path, channels_of(channel))
    assert list(cases) == ["a"] and np.array_equal(voxels(cases["a"], 0), case_voxels(0, channel))
    assert left_out.keys() == {f"a_{name}.nii.gz" for name in names if name != channel}


@pytest.mark.parametrize("odd", ["a_repeat_flair", "a_flair_2", "a_flair (1)"])
def test_a_file_that_may_be_a_channel_of_a_case_is_never_made_a_case(tmp_path, odd):
    for name in ("a_t1", "a_flair", odd, "b_t1", "b_2_t1", "b_2_flair"):
        write_volume(tmp_path / f"{name}.nii.gz", case_voxels(0, name))
    cases, left_out = read(tmp_path, channels_of("t1", "flair"))
    (reason,) = left_out.values()
    assert list(cases) == ["b", "b_2"] and f"{odd}.nii.gz may be a channel of a, or a case of its own" in reason


@needs_real_data
def test_a_scanners_localizer_and_screenshots_are_no_views():
    (case,) = read(SHARED / "full/archive/ct_philips", STUDIES)[0].values()
    assert [view.count for view in case.views] == [28]


def test_a_4d_file_gives_its_volumes_in_order_or_is_named(tmp_path):
    write_volume(tmp_path / "a.nii.gz", np.stack([case_voxels(0, channel) for channel in CHANNELS]))
    write_volume(tmp_path / "b.nii.gz", np.stack([case_voxels(1, channel) for channel in CHANNELS[:2]]))
    cases, left_out = read(tmp_path, channels_of(*CHANNELS))
    assert all(np.array_equal(voxels(cases["a"], place), case_voxels(0, name)) for place, name in enumerate(CHANNELS))
    assert left_out == {"b.nii.gz": "it holds 2 volumes, for 3 channels. Name one channel for each volume"}


def test_numbered_pictures_are_channels_and_a_missing_one_is_black(tmp_path):
    for name in ("a_0000", "a_0001", "b_0001", "c_0000", "c_0002", "d_0000"):
        write_picture(tmp_path / f"{name}.png", view_pixels(0, name))
    write_picture(tmp_path / "d_0001.png", view_pixels(0, "d", (20, 32)))
    cases, left_out = read(tmp_path, channels_of("red", "green", unit="image"))
    assert list(cases) == ["a", "b"]
    assert np.array_equal(next(cases["a"].parts())[..., 3], view_pixels(0, "a_0001"))
    lacking = next(cases["b"].parts())
    assert not lacking[..., :3].any() and np.array_equal(lacking[..., 3], view_pixels(0, "b_0001"))
    assert "c_0002.png is numbered past the 2 channels" in left_out["c_0000.png"]
    assert "differ in size, and do not say where they lie" in left_out["d_0000.png"]


@pytest.mark.parametrize(
    "description, meant",
    [
        ("t1_mprage_sag", ["t1"]),
        ("AX T1 pre-contrast", ["t1"]),
        ("AX T1 +C", ["t1ce"]),
        ("T1 post Gd", ["t1ce"]),
        ("T1W_CE", ["t1ce"]),
        ("Ax T2 FLAIR", ["flair"]),
        ("t2_tse_tra", ["t2"]),
        ("T10 spine", []),
        ("T1 T2 ratio", ["t1", "t2"]),
    ],
)
def test_descriptions_are_read_as_scanners_word_them(description, meant):
    names = ["t1", "t2", "flair", "t1ce"]
    assert [names[number] for number in described_channels(description, names)] == meant


def test_a_dicom_study_is_a_case_unless_two_series_fit_one_channel(tmp_path):
    described = {"flair": "AX T2 FLAIR", "t1ce": "T1 +C", "dwi": "DWI b1000", "t1": "t1_mprage"}
    write_mr_study(tmp_path / "one", 1, described)
    write_mr_study(tmp_path / "two", 2, described | {"again": "FLAIR repeat"})
    (tmp_path / "one/series3/0001.dcm").rename(tmp_path / "one/elsewhere.dcm")
    cases, left_out = read(tmp_path, channels_of(*CHANNELS))
    assert list(cases) == ["one"]
    assert all(np.array_equal(voxels(cases["one"], at), case_voxels(1, name)) for at, name in enumerate(CHANNELS))
    assert "none of the channels" in left_out["one/series2/0001.dcm"]
    message = left_out["two/series0/0001.dcm"]
    assert "(AX T2 FLAIR)" in message and "(FLAIR repeat)" in message and "Name the channel more exactly" in message
    assert list(read(tmp_path, channels_of("t1", "t2 flair"))[0]) == ["one", "two"]


def test_a_channel_on_another_grid_is_resampled_as_itk_does(tmp_path):
    write_volume(tmp_path / "a_t1.nii.gz", texture(0, (8, 24, 20)), (1, 1, 3), (2, 3, 1))
    other = sitk.GetImageFromArray(texture(1, (30, 14, 16)).astype(np.float32))
    turn = sitk.Euler3DTransform((0, 0, 0), 0.1, 0.2, np.pi + 0.1).GetMatrix()
    other.SetSpacing((1.4, 1.7, 0.8)), other.SetOrigin((0, -1, 2)), other.SetDirection(turn)
    sitk.WriteImage(other, tmp_path / "a_flair.nrrd")
    write_volume(tmp_path / "b_t1.nii.gz", texture(2, (8, 24, 20)))
    write_volume(tmp_path / "b_flair.nii.gz", texture(3, (8, 24, 20)), origin=(0, 0, 300))
    cases, left_out = read(tmp_path, channels_of("t1", "flair"))
    resampled = sitk.Resample(other, sitk.ReadImage(tmp_path / "a_t1.nii.gz"), defaultPixelValue=-1)
    expected, ours = sitk.GetArrayFromImage(resampled), voxels(cases["a"], 1)
    inside = expected > 0
    assert 0.3 < inside.mean() < 0.95 and np.abs(ours - expected)[inside].max() < 0.05
    assert np.ptp(ours[~inside]) == 0 and ours[~inside][0] < np.percentile(expected[inside], 5)
    assert [part.shape for part in cases["a"].parts()] == [(24, 20, 6)] * 8
    assert list(cases) == ["a"] and "do not overlap. Register them" in left_out["b_flair.nii.gz"]


def test_a_series_that_lacks_slices_is_resampled_by_their_positions(tmp_path):
    ramp = np.broadcast_to(np.arange(0, 1000, 100, dtype=np.int16)[:, None, None], (10, 8, 8))
    for number, name in enumerate(["t1", "flair"]):
        uids = {"StudyInstanceUID": "1.2", "SeriesInstanceUID": f"1.2.{number}"}
        paths = write_series(tmp_path / "a" / str(number), ramp, SeriesDescription=name, Modality="MR", **uids)
        for gone in [[6], [2, 3]][number]:
            paths[gone].unlink()
    (case,) = read(tmp_path, channels_of("t1", "flair"))[0].values()
    assert np.allclose(voxels(case, 1), np.delete(ramp, 6, 0), atol=0.1)


def test_another_channel_stands_in_for_a_blank_or_missing_one_only_in_the_overview(tmp_path):
    write_volume(tmp_path / "a_t1.nii.gz", np.zeros((8, 24, 24), np.int16))
    write_volume(tmp_path / "a_flair.nii.gz", case_voxels(0, "flair"))
    (case,) = read(tmp_path, channels_of(*CHANNELS))[0].values()
    t1, flair, t1ce = np.split(next(case.parts(case.spread())), 3, 2)
    assert flair.any() and not t1.any() and not t1ce.any()
    assert np.array_equal(case.overview()[..., :9], np.tile(flair, 3))


def test_a_case_goes_on_without_a_damaged_channel(tmp_path):
    for channel in CHANNELS:
        path = write_volume(tmp_path / f"a_{channel}.nii.gz", case_voxels(0, channel))
    path.write_bytes(path.read_bytes()[:-2000])
    cases, left_out = read(tmp_path, channels_of(*CHANNELS))
    assert [bool(series) for series in cases["a"].views[0].channels] == [True, True, False]
    assert list(left_out) == ["a_t1ce.nii.gz"]


def test_views_are_joined_by_dicom_by_folder_and_by_a_table(tmp_path):
    write_radiographs(tmp_path / "flat", 2)
    write_study_folders(tmp_path, 1, ("left eye", "right eye", "detail"))
    for number, (side, position) in enumerate([("R", "MLO"), ("L", "CC"), ("R", "CC"), ("L", "CC")]):
        fields = {"Modality": "MG", "StudyInstanceUID": "1.2", "ImageLaterality": side, "ViewPosition": position}
        (tmp_path / f"breasts/{number}").mkdir(parents=True)
        write_dicom(tmp_path / f"breasts/{number}/image", view_pixels(number, "breast"), **fields)
    for name in "abcd":
        write_picture(tmp_path / f"{name}.png", view_pixels(0, name))
    cases, left_out = read(tmp_path, STUDIES, {"a.png": "x", "c.png": "x", "b.png": "y"})
    assert {path: [case.name(part) for part in range(case.count)] for path, case in cases.items()} == {
        "breasts": ["L CC #1", "L CC #2", "R CC", "R MLO"],
        "flat/00f.dcm": ["LL", "PA"],
        "flat/01f.dcm": ["LL", "PA"],
        "study00": ["detail", "left eye", "right eye"],
        "x": ["a", "c"],
        "y": ["b"],
    }
    assert np.array_equal(next(cases["x"].parts([1]))[..., 0], view_pixels(0, "c"))
    assert list(left_out) == ["d.png"] and "has no row for it" in left_out["d.png"]


def test_a_study_of_series_has_every_slice_of_each(tmp_path):
    write_mr_study(tmp_path / "a", 0, {"t1": "T1; axial"})
    write_series(tmp_path / "b/cuts", texture(1, (5, 16, 16)), CORONAL, SeriesInstanceUID="1.2", Modality="MR")
    write_picture(tmp_path / "b/photo.png", view_pixels(0, "photo"))
    cases, _ = read(tmp_path, STUDIES)
    assert {path: case.count for path, case in cases.items()} == {"a/series0": 8, "b": 6}
    assert cases["a/series0"].name(2) == "T1 axial, slice 3" and cases["b"].name(5) == "photo"


def test_the_names_and_the_order_of_views_change_nothing(tmp_path):
    for folder, names in (("one", "abc"), ("two", "zyx")):
        for number, name in enumerate(names):
            write_picture(tmp_path / folder / f"{name}.png", view_pixels(number, "view", (32, 20 + number)))
    one, two = read(tmp_path, STUDIES)[0].values()
    assert np.array_equal(one.overview(), two.overview())
    assert [two.find(one.mark(part)) for part in range(3)] == [2, 1, 0]


def test_a_folder_that_is_no_study_is_named(tmp_path):
    for number in range(65):
        write_picture(tmp_path / f"normal/{number}.png", view_pixels(number, "a", (4, 4)))
    write_picture(tmp_path / "alone.png", view_pixels(0, "a"))
    cases, left_out = read(tmp_path, STUDIES)
    assert not cases and "normal would be one study of 65 views" in left_out["normal/0.png"]
    assert "Give each study a folder" in left_out["alone.png"]
