"""The files that outline an image together are one answer, and none of them is offered as an image."""

import json

import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from outlined import GEOMETRIES, Outlined, save
from PIL import ExifTags, Image

from diagnose import Project
from diagnose.base.errors import UserError
from diagnose.imaging.archives.folders import matching
from diagnose.imaging.masks import UNJUDGED
from diagnose.imaging.masks.values.legend import Legend
from diagnose.problems.parts.label_rows import ImportOptions
from diagnose.problems.segmentation.files.importing import read_masks, read_upload
from diagnose.problems.segmentation.files.layouts import read_description
from diagnose.problems.segmentation.files.matching import MaskMatcher
from diagnose.problems.segmentation.files.new_project import not_images
from diagnose.problems.segmentation.store import MaskStore
from diagnose.project.folder import ProjectFolder
from diagnose.project.importing.matching import ItemFinder
from diagnose.project.state import State
from helpers import TINY_ENCODER

STRUCTURES = {"organ": 1, "bone": 2}
NOISE = np.random.default_rng(0).integers(0, 255, (48, 44))
SQUARE = np.pad(np.ones((8, 8), int), [(20, 20), (18, 18)])


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    (study := Outlined(tmp_path_factory.mktemp("pictures"), count=4, junk=0)).init(labeled=0)
    return study


@pytest.fixture(scope="module")
def volumes(tmp_path_factory):
    (study := Outlined(tmp_path_factory.mktemp("volumes"), volumes=True, count=2, junk=0)).init(labeled=0)
    return study


def picture(path, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.asarray(values, np.uint8)).save(path)
    return path


def stored(study, row):
    store = MaskStore.of(study.state)
    store.files.add(row.mask)
    return store.read(row.mask.name).T if study.volumes else store.read(row.mask.name)[0]


def answers(study, given, **options):
    return read_masks(study.state, given, ItemFinder(study.state), ImportOptions(**options))


@pytest.mark.parametrize(
    "layout",
    [
        "000/{}.png",
        "000/STRUCTURES/{}.png",
        "000_{}.png",
        "{}/000.bmp",
        "000_{}_mask.tif",
        "{}-000.png",
        "000/masks/{}.png",
        "{}_masks/000.png",
    ],
)
def test_a_file_for_each_structure_is_one_answer(pictures, tmp_path, layout):
    truth = pictures.true("000.png")
    for name, value in (STRUCTURES | {"Aorta": 0}).items():
        picture(tmp_path / layout.format(name.title()), (truth == value) * 255)
    source = answers(pictures, tmp_path)
    (row,) = source.rows
    assert np.array_equal(stored(pictures, row), truth) and not row.unknown
    assert "Aorta" in source.notes[0]


def test_totalsegmentators_folders(volumes, tmp_path):
    truth = volumes.true("001.nii.gz")
    for name, value in {"organ": 1, "rib_left_1": 2, "aorta": 0}.items():
        save(tmp_path / f"001/segmentations/{name}.nii.gz", (truth == value).astype(np.uint8), GEOMETRIES["flipped"])
    (row,) = answers(volumes, tmp_path, mask_values="rib_left_1=bone").rows
    assert np.array_equal(stored(volumes, row), truth)


def test_a_class_without_a_file_is_unknown_until_its_file_comes(pictures, tmp_path):
    truth = pictures.true("003.png")
    for name, value in STRUCTURES.items():
        picture(tmp_path / name / "003.png", truth == value)
    pictures("import", tmp_path / "bone")
    (label,) = pictures.state.labels.values()
    assert (label.present, label.unjudged(STRUCTURES)) == (("bone",), ("organ",))
    pictures("import", tmp_path / "organ")
    (label,) = pictures.state.labels.values()
    assert np.array_equal(pictures.stored("003.png"), truth) and not label.unjudged(STRUCTURES)


@pytest.mark.parametrize("values, label", [(SQUARE, "bone"), (SQUARE + 2 * np.roll(SQUARE, 12, 0), "organ|bone")])
def test_a_folder_named_for_a_class_holds_that_class_unless_its_files_number_theirs(pictures, tmp_path, values, label):
    picture(tmp_path / "bone/000.png", values)
    assert [row.label for row in answers(pictures, tmp_path / "bone").rows] == [label]


def test_an_empty_file_says_that_its_class_is_absent(pictures, tmp_path):
    picture(tmp_path / "000_organ.png", SQUARE)
    picture(tmp_path / "000_bone.png", 0 * SQUARE)
    (row,) = answers(pictures, tmp_path).rows
    assert (row.label, row.unknown) == ("organ", ())


def test_an_upload_is_of_the_structure_and_the_image_that_it_is_named_for(pictures, tmp_path):
    state = pictures.state
    items_named = MaskMatcher(state, ItemFinder(state), Legend(state.settings.classes).number_of).items_named
    (key,) = items_named("001_Bone.png")
    assert state.items[key].path == "001.png" and items_named("001_mask_2.png") == {key}
    content = picture(tmp_path / "mask.png", SQUARE).read_bytes()
    row, _ = read_upload(state, key, "001_Bone.png", content, {}, ItemFinder(state))
    assert (row.label, row.unknown) == ("bone", ("organ",))


def test_numbered_masks_are_joined_unless_they_outline_the_same(pictures, tmp_path):
    picture(tmp_path / "000_mask.png", SQUARE)
    picture(tmp_path / "000_mask_1.png", np.roll(SQUARE, 12, 0))
    (row,) = answers(pictures, tmp_path).rows
    assert np.array_equal(stored(pictures, row), SQUARE | np.roll(SQUARE, 12, 0))
    picture(tmp_path / "000_mask_2.png", np.roll(SQUARE, 1, 0))
    with pytest.raises(UserError, match=r"000_mask_2\.png outlines the same structure"):
        answers(pictures, tmp_path)


def test_a_name_that_fits_no_class_is_refused(pictures, tmp_path):
    picture(tmp_path / "000_liver.png", SQUARE)
    with pytest.raises(UserError, match=r"000_liver\.png: no image has this name.*'liver=organ'"):
        answers(pictures, tmp_path)
    picture(tmp_path / "other/000_organ.png", pictures.true("000.png"))
    with pytest.raises(UserError, match="several classes have their numbers"):
        answers(pictures, tmp_path / "other")


def test_a_folder_shows_the_ground_and_the_void_that_one_file_does_not(pictures, tmp_path):
    corner = np.pad(np.ones((9, 9), int), [(0, 39), (0, 35)])
    for number, mask in enumerate([SQUARE, corner, 0 * SQUARE]):
        picture(tmp_path / f"white/00{number}_organ.png", 255 - mask * 255)
    found = [stored(pictures, row) for row in answers(pictures, tmp_path / "white").rows]
    assert np.array_equal(found, [SQUARE, corner, 0 * SQUARE])

    masks = [SQUARE + corner * UNJUDGED, 2 * SQUARE + corner * UNJUDGED, corner * UNJUDGED]
    for number, mask in enumerate(masks):
        picture(tmp_path / f"void/00{number}.png", mask)
    assert np.array_equal([stored(pictures, row) for row in answers(pictures, tmp_path / "void").rows], masks)


def test_slicers_empty_segmentation_is_no_finding(volumes, tmp_path):
    image = sitk.Image([1, 1, 1], sitk.sitkUInt8)
    image.SetMetaData("Segment0_Name", "organ")
    (tmp_path / "000").mkdir()
    sitk.WriteImage(image, tmp_path / "000/Segmentation.seg.nrrd")
    source = answers(volumes, tmp_path)
    assert ([row.label for row in source.rows], source.notes) == (["No Finding"], [])


def test_of_monai_labels_folders_only_the_final_one_holds_answers(pictures, tmp_path):
    picture(tmp_path / "labels/final/000.png", SQUARE)
    for name in ("000.png", "001.png"):
        picture(tmp_path / "labels/original" / name, 2 * SQUARE)
    for given in (tmp_path, tmp_path / "labels", tmp_path / "labels/final"):
        assert [row.label for row in answers(pictures, given).rows] == ["organ"]


@pytest.mark.parametrize(
    "images, masks, later, place",
    [
        (["smith.png"], ["smith_mask.png", "smith_mask_1.png"], ["b_Mask (2).png", "b_GT.png", "b_liver.png"], ""),
        (["smith.png"], [], ["labels/final/smith.png", "labels/original/smith.png"], None),
        (["smith/ct.png"], ["smith/liver.png", "smith/aorta.png"], ["b/spleen.png", "b/aorta.png"], ""),
        (["smith.png", "liver/b.png"], ["smith_liver.png", "smith_aorta.png"], ["c_spleen.png", "c_aorta.png"], ""),
        (["smith.png"], ["smith_gt2.png", "smith_label1.png", "smith_mask_b.png", "mask_smith.png"], [], ""),
        (
            ["a/ct.png", "b/ct.png", "smith/ct.png"],
            ["a/liver.png", "a/rib.png", "b/liver.png", "b/rib.png", "smith/liver.png"],
            [],
            "",
        ),
        (["smith.jpg"], ["smith.png"], ["b.png"], ""),
        (["smith/ct.png"], ["smith/drawn/ct.png"], ["b/drawn/ct.png"], "smith/drawn"),
        (["smith.png"], ["smith_seg.png"], [], "smith_seg.png"),
        (["seg/smith.png", "b_label.png"], [], [], None),
        (["imagesTr/smith_0000.png"], [], ["imagesTr/smith_0001.png"], None),
        (["imagesTr/amos_0001.png", "imagesTr/amos_0004.png"], [], [], None),
    ],
)
def test_masks_among_the_images_are_told_by_general_patterns(tmp_path, images, masks, later, place):
    for name in images + masks:
        picture(tmp_path / name, NOISE if name in images else SQUARE)
    patterns = not_images(tmp_path, [] if place is None else [tmp_path / place], ["liver", "spleen"])
    assert matching(images + masks + later, patterns) == masks + later
    assert "smith" not in str(patterns)


def test_nnunets_ignore_label_is_no_class_and_its_channels_are_no_images(tmp_path):
    mask = SQUARE.copy()
    mask[:5] = 2
    picture(tmp_path / "set/imagesTr/a_0000.png", NOISE)
    picture(tmp_path / "set/labelsTr/a.png", mask)
    description = {"labels": {"background": 0, "lesion": 1, "ignore": 2}, "file_ending": ".png"}
    (tmp_path / "set/dataset.json").write_text(json.dumps(description | {"channel_names": dict(enumerate("RGB"))}))
    project = Project.create(tmp_path / "project", images=tmp_path / "set", task="segmentation", encoder=TINY_ENCODER)
    folder = ProjectFolder(project.path)
    (label,) = State(folder).labels.values()
    assert project.classes() == ["lesion"]
    assert np.array_equal(MaskStore.of(State(folder)).read(label.mask)[0], np.array([0, 1, UNJUDGED])[mask])

    picture(tmp_path / "set/imagesTr/a_0001.png", NOISE.T)
    folder.scan()
    assert len(State(folder).items) == 1
    assert read_description(tmp_path / "set").channels == ["R", "G", "B"]


def test_files_with_different_segments_are_one_answer(pictures, tmp_path):
    for name, segment, shift in (("000.seg.nrrd", "bone", 0), ("000_seg.seg.nrrd", "aorta", 12)):
        image = sitk.GetImageFromArray(np.roll(SQUARE, shift, 0).astype(np.uint8)[None])
        image.SetMetaData("Segment0_Name", segment)
        sitk.WriteImage(image, tmp_path / name)
    (row,) = answers(pictures, tmp_path).rows
    assert np.array_equal(stored(pictures, row), 2 * SQUARE) and row.unknown == ("organ",)
    (row,) = answers(pictures, tmp_path, mask_values="aorta=organ").rows
    assert np.array_equal(stored(pictures, row), 2 * SQUARE + np.roll(SQUARE, 12, 0)) and not row.unknown


def test_a_file_for_the_background_adds_nothing_and_a_name_may_start_with_mask(pictures, tmp_path):
    truth = pictures.true("000.png")
    for name, value in (STRUCTURES | {"background": 0}).items():
        picture(tmp_path / f"000_{name}.png", (truth == value) * 255)
    picture(tmp_path / "mask_001.png", pictures.true("001.png"))
    found = {pictures.state.items[row.id].path: stored(pictures, row) for row in answers(pictures, tmp_path).rows}
    assert found.keys() == {"000.png", "001.png"}
    assert all(np.array_equal(mask, pictures.true(name)) for name, mask in found.items())


def test_a_volumes_mask_may_be_a_tiff_stack_or_have_nan_for_its_background(volumes, tmp_path):
    truth = volumes.true("001.nii.gz")
    tifffile.imwrite(tmp_path / "001.tif", truth.T.astype(np.uint8), imagej=True, metadata={"axes": "ZYX"})
    save(tmp_path / "001.nii.gz", np.where(truth, truth, np.nan).astype(np.float32), GEOMETRIES["flipped"])
    for file in tmp_path.iterdir():
        (row,) = answers(volumes, file).rows
        assert np.array_equal(stored(volumes, row), truth), file


def test_a_crop_that_its_structure_fills_is_not_taken_for_a_ground(tmp_path):
    save(tmp_path / "images/a.nii.gz", np.random.default_rng(0).integers(0, 900, (12, 12, 12), np.int16), np.eye(4))
    crop = np.pad(np.zeros((2, 2, 2), np.uint8), 2, constant_values=255)
    save(tmp_path / "masks/a.nii.gz", crop, np.eye(4) + np.outer([3, 3, 3, 0], [0, 0, 0, 1]))
    given = {"images": tmp_path / "images", "masks": tmp_path / "masks", "classes": "cyst", "encoder": TINY_ENCODER}
    folder = ProjectFolder(Project.create(tmp_path / "project", **given).path)
    (label,) = State(folder).labels.values()
    assert np.array_equal(MaskStore.of(State(folder)).read(label.mask), np.pad(crop > 0, 3))


def test_an_upright_mask_that_kept_its_photos_exif_tag_is_not_turned_twice(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    for folder, values in (("images", NOISE), ("masks", np.rot90(np.roll(SQUARE, 12, 0), -1) * 255)):
        (tmp_path / folder).mkdir()
        Image.fromarray(values.astype(np.uint8)).save(tmp_path / folder / "a.png", exif=exif)
    given = {"images": tmp_path / "images", "masks": tmp_path / "masks", "classes": "cyst", "encoder": TINY_ENCODER}
    with pytest.raises(UserError, match=r"a\.png: it is"):
        Project.create(tmp_path / "project", **given)
