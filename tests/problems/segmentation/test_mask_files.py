"""Masks as tools save them give the clean mask. nibabel and SimpleITK make them, and so say what is right."""

import json

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from outlined import GEOMETRIES, Outlined, affine, save
from PIL import Image

from diagnose import Project
from diagnose.base.errors import UserError
from diagnose.problems.parts.label_rows import ImportOptions
from diagnose.problems.segmentation.files.importing import read_masks
from diagnose.project.importing.matching import ItemFinder
from helpers import TINY_ENCODER

NAMES = [f"{number:03d}.nii.gz" for number in range(len(GEOMETRIES))]


@pytest.fixture(scope="module")
def volumes(tmp_path_factory):
    (study := Outlined(tmp_path_factory.mktemp("volumes"), volumes=True, count=4, junk=0)).init(labeled=4)
    return study


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    (study := Outlined(tmp_path_factory.mktemp("pictures"), count=2, junk=0)).init(labeled=2)
    return study


def is_clean(study, file, **options):
    (row,) = read_masks(study.state, file, ItemFinder(study.state), ImportOptions(**options)).rows
    return row.mask.name == study.state.labels[row.id].mask


def reoriented(source, folder):
    nibabel.save(nibabel.load(source).as_reoriented([[2, -1], [0, 1], [1, -1]]), folder / source.name)


def as_floats(source, folder):
    image = nibabel.load(source)
    save(folder / source.name.replace(".nii.gz", "_mask.nii"), image.get_fdata(dtype=np.float32), image.affine)


def with_a_stale_sform(source, folder):
    image = nibabel.load(source)
    image.set_qform(image.affine, 1)
    image.set_sform(affine(), 2)
    nibabel.save(image, folder / source.name)


def as_metaimage(source, folder):
    sitk.WriteImage(sitk.DICOMOrient(sitk.ReadImage(source), "AIL"), folder / source.name.replace("nii.gz", "mha"))


def from_slicer(source, folder):
    """Cropped, with named segments in another order."""
    image = sitk.ChangeLabel(sitk.ReadImage(source), {1: 5, 2: 1})
    drawn = np.argwhere(sitk.GetArrayFromImage(image).T)
    image = image[*(slice(int(low), int(high) + 1) for low, high in zip(drawn.min(0), drawn.max(0), strict=True))]
    for number, (name, value) in enumerate([("Bone", 1), ("organ", 5)]):
        for key, text in {"Name": name, "LabelValue": value, "Layer": 0}.items():
            image.SetMetaData(f"Segment{number}_{key}", str(text))
    sitk.WriteImage(image, folder / source.name.replace("nii.gz", "seg.nrrd"))


def at_double_resolution(source, folder):
    image = nibabel.load(source)
    finer = image.affine @ nibabel.affines.from_matvec(np.eye(3) / 2, [-0.25] * 3)
    save(folder / source.name, np.kron(image.dataobj, np.ones((2, 2, 2), np.uint8)), finer)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    "how", [reoriented, as_floats, with_a_stale_sform, as_metaimage, from_slicer, at_double_resolution]
)
def test_a_volumes_mask_is_placed_by_its_geometry(volumes, tmp_path, name, how):
    assert np.array_equal(volumes.stored(name), volumes.true(name))
    how(volumes.folder / "truth" / name, tmp_path)
    assert is_clean(volumes, tmp_path)


@pytest.mark.parametrize(
    "change, reason",
    [
        (lambda mask, place: (mask, place + np.eye(4, k=3) * 500), "outside its image"),
        (lambda mask, place: (mask, np.eye(4)), "identity"),
        (lambda mask, place: (np.pad(mask[:-1], [(0, 0), (0, 0), (0, 4)]), place), "outside its image"),
        (lambda mask, place: (mask * 2, place), "value 4"),
        (lambda mask, place: (mask / 3, place), "whole number"),
    ],
)
def test_a_mask_that_cannot_be_taken_is_refused_by_name(volumes, tmp_path, change, reason):
    save(tmp_path / NAMES[0], *change(volumes.true(NAMES[0]), GEOMETRIES["plain"]))
    with pytest.raises(UserError, match=f"{NAMES[0]}: .*{reason}"):
        volumes("import", tmp_path)


def in_palette(mask):
    picture = Image.fromarray(mask)
    picture.putpalette([0, 0, 0, 10, 200, 30, 250, 0, 0])
    return picture


def painted(*colours):
    return lambda mask: Image.fromarray(np.array(colours, np.uint8)[mask])


@pytest.mark.parametrize(
    "name, make, values",
    [
        ("000.png", in_palette, None),
        ("000_mask.png", lambda mask: Image.fromarray(mask).convert("RGB"), None),
        ("000.tif", lambda mask: Image.fromarray(mask.astype(np.float32)), None),
        ("000.PNG", lambda mask: Image.fromarray(mask.astype(np.uint16)), None),
        ("000.png", painted((0, 0, 0), (128, 0, 0), (0, 128, 0)), None),
        ("000.png", painted(0, 255, 128), "255=organ, 128=bone"),
        ("000.png", painted((9, 9, 9, 0), (255, 0, 0, 255), (0, 0, 255, 255)), "#ff0000=organ,#0000FF=Bone"),
    ],
)
def test_a_pictures_mask_is_read_however_it_is_coloured(pictures, tmp_path, name, make, values):
    make(pictures.true("000.png")).save(tmp_path / name)
    assert is_clean(pictures, tmp_path, mask_values=values)


def test_one_bad_mask_keeps_all_out(pictures, tmp_path):
    Image.new("L", (44, 48), 1).save(tmp_path / "000.png")
    Image.new("L", (20, 20), 1).save(tmp_path / "001.png")
    with pytest.raises(UserError, match=r"001\.png: it is 20 × 20 and its image 44 × 48"):
        pictures("import", tmp_path)
    (tmp_path / "001.png").rename(tmp_path / "stranger.png")
    with pytest.raises(UserError, match="stranger"):
        pictures("import", tmp_path)
    assert np.array_equal(pictures.stored("000.png"), pictures.true("000.png"))


def test_with_one_class_any_value_is_that_class(pictures, tmp_path):
    (tmp_path / "masks").mkdir()
    Image.fromarray((pictures.true("000.png") > 0) * np.uint8(255)).save(tmp_path / "masks/000.png")
    given = {"images": pictures.images, "masks": tmp_path / "masks", "classes": ["body"], "encoder": TINY_ENCODER}
    project = Project.create(tmp_path / "project", **given)
    assert project.labels()["label"].tolist() == ["body"]
    for suffix in ("png", "jpg"):
        Image.open(pictures.images / "001.png").save(tmp_path / f"001.{suffix}")
        with pytest.raises(UserError, match="many shades of an image"):
            project.import_labels(tmp_path / f"001.{suffix}")


def test_a_decathlon_folder_needs_no_other_option(volumes, tmp_path):
    for part, source, names in (
        ("imagesTr", "images", NAMES[:2]),
        ("labelsTr", "truth", NAMES[:2]),
        ("imagesTs", "images", NAMES[2:]),
    ):
        (tmp_path / "task" / part).mkdir(parents=True)
        for name in names:
            (tmp_path / "task" / part / name).write_bytes((volumes.folder / source / name).read_bytes())
            (tmp_path / "task" / part / f"._{name}").write_bytes(b"\0\5\26\7")
    labels = {"0": "background", "1": "Anterior", "2": "Posterior"}
    (tmp_path / "task/dataset.json").write_text(json.dumps({"labels": labels, "modality": {"0": "MRI"}}))
    given = {"task": "segmentation", "encoder": TINY_ENCODER, "settings": {"near_duplicates": False}}
    project = Project.create(tmp_path / "project", images=tmp_path / "task", **given)
    assert (project.classes(), project.status()["id"], project.status()["pool"]) == (["Anterior", "Posterior"], 2, 2)
