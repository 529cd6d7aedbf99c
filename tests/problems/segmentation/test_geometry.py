"""A mask comes back on the voxels that it was drawn on, whatever its geometry.

Each image has its classes in its thousands, so it says itself where its mask belongs. nibabel and SimpleITK say where
that is in the world.
"""

import json
from typing import NamedTuple

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
import slicer
from outlined import CLASSES, load
from PIL import Image, ImageOps
from scipy.spatial.transform import Rotation

from diagnose import Project, UserError
from diagnose.imaging.files import Files
from diagnose.imaging.masks.grid import grid_of
from diagnose.imaging.masks.writing import write_mask
from diagnose.imaging.series import Series, opener
from diagnose.imaging.stacks import split_series
from helpers import TINY_ENCODER, write_dicom
from pages import api_of

MILLIMETRES = {"mm": 1, "micron": 0.001, "meter": 1000, "unknown": 1}
TO_LPS = np.diag([-1, -1, 1, 1])


class Case(NamedTuple):
    mask: np.ndarray  # by x, y and z
    affine: np.ndarray | None  # in millimetres. None where the files say nothing, or programs differ


def create(folder, **options):
    settings = {"near_duplicates": False, "budget": 40, "strategy": "random"}
    given = {"task": "segmentation", "classes": CLASSES, "encoder": TINY_ENCODER, "input_size": 32}
    return Project.create(folder / "project", images=folder / "images", settings=settings, **given, **options)


def two_boxes(random, shape):
    mask = np.zeros(shape, np.uint8)
    for value in (1, 2):
        start = random.integers(0, np.array(shape) - 3) * (np.array(shape) > 3)
        mask[*map(slice, start, start + 3)] = value
    mask.flat[:2] = 1, 2
    return mask


def showing(mask, random):
    return (mask.astype(np.int16) * 1000 + random.integers(0, 900, mask.shape)).astype(np.int16)


def reordered(voxels, affine, random):
    turn = np.c_[random.permutation(3), random.choice([-1, 1], 3)]
    return nibabel.apply_orientation(voxels, turn), affine @ nibabel.orientations.inv_ornt_aff(turn, voxels.shape)


def save_with_nibabel(stem, voxels, affine, unit, *, is_oriented=True):
    image = nibabel.Nifti1Image(voxels, np.diag([1 / MILLIMETRES[unit]] * 3 + [1]) @ affine)
    image.header.set_xyzt_units(unit)
    if not is_oriented:
        image.set_sform(None, 0)
    nibabel.save(image, f"{stem}.nii.gz")


def save_with_itk(stem, voxels, affine, suffix):
    image, affine = sitk.GetImageFromArray(voxels.T), TO_LPS @ affine
    image.SetSpacing(spacing := nibabel.affines.voxel_sizes(affine))
    image.SetOrigin(affine[:3, 3])
    image.SetDirection((affine[:3, :3] / spacing).ravel())
    sitk.WriteImage(image, f"{stem}{suffix}")


def write_case(folder, number):
    random = np.random.default_rng(number)
    mask = two_boxes(random, tuple(random.integers(7, 12, 3)))
    linear = Rotation.random(rng=random).as_matrix() @ np.diag(random.uniform(0.5, 4, 3) / random.choice([1, 500]))
    is_tilted, is_oriented = number % 4 == 1, number % 8 != 2
    if is_tilted:
        linear[:, 2] += linear[:, 1] * random.uniform(0.2, 0.5)
    affine = nibabel.affines.from_matvec(linear, linear @ random.uniform(-50, 50, 3))
    mask, affine = reordered(mask, affine, random)
    for part, voxels in (("images", showing(mask, random)), ("masks", mask)):
        (stem := folder / part / f"{number:02d}").parent.mkdir(exist_ok=True)
        voxels, own = reordered(voxels, affine, random) if part == "masks" and is_oriented else (voxels, affine)
        if not is_oriented or random.random() < 0.6:
            save_with_nibabel(stem, voxels, own, random.choice(list(MILLIMETRES)), is_oriented=is_oriented)
        else:  # ITK's NIfTI has no room for a tilt
            save_with_itk(stem, voxels, own, random.choice([".nrrd", ".mha", ".nrrd" if is_tilted else ".nii.gz"]))
    return Case(mask, affine if is_oriented and not is_tilted else None)


def check_data_set(project, out, cases):
    rows = project.dataset(out)
    assert len(rows) == len(cases)
    for row in rows.itertuples():
        case = cases[int(row.path[:2])]
        image, mask = (sitk.ReadImage(file) for file in (out / f"imagesTr/{row.id}_0000.nii.gz", out / row.mask))
        assert (image.GetOrigin(), image.GetDirection()) == (mask.GetOrigin(), mask.GetDirection())
        assert np.array_equal(sitk.GetArrayFromImage(image) // 1000, sitk.GetArrayFromImage(mask)), row.path
        for voxel in np.argwhere(case.mask) if case.affine is not None else ():
            point = nibabel.affines.apply_affine(TO_LPS @ case.affine, voxel)
            assert mask[mask.TransformPhysicalPointToIndex(point)] == case.mask[*voxel], row.path


@pytest.mark.server
def test_any_volume_and_mask_come_back_on_the_same_voxels(tmp_path):
    cases = [write_case(tmp_path, number) for number in range(24)]
    project = create(tmp_path, unit="series")
    project.next()
    page = project.page(port=0)
    try:
        client = slicer.signed_in(*page.links.values(), tmp_path)
        for _ in cases:
            sample = client.next_sample("batch", {})
            image = slicer.right_handed(slicer.image_of(client, sample, tmp_path))
            drawn = sitk.Cast(image // 1000, sitk.sitkUInt8)
            slicer.submit(client, sample, drawn, tmp_path, ["background", *CLASSES])
    finally:
        page.stop()
    check_data_set(project, tmp_path / "from-slicer", cases)
    imported = project.import_labels(tmp_path / "masks")
    assert (imported.new, imported.corrected, imported.unchanged) == (0, 0, len(cases))
    assert not imported.notes


def grid_of_file(path):
    files = Files(path.parent)
    (stack,) = split_series({path.name: files.header(path.name)})
    return grid_of(Series(opener(files, None), stack), files)


@pytest.mark.parametrize("unit", MILLIMETRES)
def test_a_nifti_files_unit_counts_in_and_out(tmp_path, unit):
    mask = np.ones((5, 4, 3), np.uint8)
    save_with_nibabel(tmp_path / "image", mask, np.diag([0.01, 0.02, 0.05, 1]), unit)
    grid = grid_of_file(tmp_path / "image.nii.gz")
    assert grid.size_of(mask.T) == pytest.approx(60 * 0.01 * 0.02 * 0.05 / 1000)
    write_mask(tmp_path / "mask.nii.gz", mask.T, grid, 1)
    image, written = tmp_path / "image.nii.gz", tmp_path / "mask.nii.gz"
    assert np.allclose(nibabel.load(written).affine, nibabel.load(image).affine)
    assert sitk.ReadImage(written).GetSpacing() == pytest.approx(sitk.ReadImage(image).GetSpacing())


@pytest.mark.parametrize("unit, length", [("microns", 0.001), ("µm", 0.001), ("cm", 10), ("mm", 1)])
def test_a_nrrd_files_unit_counts_in_and_out(tmp_path, unit, length):
    lines = ["NRRD0004", "type: uchar", "dimension: 3", "space: LPS", "sizes: 2 2 2", "encoding: raw"]
    lines += ["space directions: (2,0,0) (0,2,0) (0,0,2)", f'space units: "{unit}" "{unit}" "{unit}"', "", "\1" * 8]
    (tmp_path / "image.nrrd").write_bytes("\n".join(lines).encode())
    write_mask(tmp_path / "mask.nrrd", np.ones((2, 2, 2), np.uint8), grid_of_file(tmp_path / "image.nrrd"), 1)
    assert grid_of_file(tmp_path / "mask.nrrd").spacing == pytest.approx([2 * length] * 3)
    assert sitk.ReadImage(tmp_path / "mask.nrrd").GetSpacing() == pytest.approx([2] * 3)


def test_each_time_point_gets_its_own_volume_of_a_mask(tmp_path):
    random = np.random.default_rng(0)
    masks = np.stack([two_boxes(random, (9, 8, 7)) for _ in range(3)], -1)
    for part, voxels in (("images", showing(masks, random)), ("masks", masks), ("short", masks[..., :2])):
        (tmp_path / part).mkdir()
        save_with_nibabel(tmp_path / part / "cine", voxels, np.diag([1.2, 1.2, 3, 1]), "mm")
    project = create(tmp_path, masks=tmp_path / "masks")
    written = [load(tmp_path / "set" / name) for name in project.dataset(tmp_path / "set")["mask"]]
    assert np.array_equal(np.stack(written, -1), masks)
    with pytest.raises(UserError, match=r"cine\.nii\.gz: it holds 2 volumes"):
        project.import_labels(tmp_path / "short")


def test_the_time_points_of_a_dicom_series_go_by_time_and_not_by_name(tmp_path):
    random = np.random.default_rng(0)
    masks = np.stack([two_boxes(random, (9, 8, 5)) for _ in range(3)], -1)
    for part in ("images/cine", "masks"):
        (tmp_path / part).mkdir(parents=True)
    for time, depth in np.ndindex(3, 5):
        fields = {"SeriesInstanceUID": "1.2.3", "TemporalPositionIdentifier": time + 1, "PixelSpacing": [1, 1]}
        fields |= {"ImagePositionPatient": [0, 0, 2 * depth], "ImageOrientationPatient": [1, 0, 0, 0, 1, 0]}
        pixels = showing(masks[:, :, depth, time].T, random)
        write_dicom(tmp_path / f"images/cine/{9 - time}{depth}.dcm", pixels, **fields)
    save_with_nibabel(tmp_path / "masks/cine", masks, np.diag([-1, -1, 2, 1]), "mm")
    rows = create(tmp_path, masks=tmp_path / "masks").dataset(tmp_path / "set")
    written = [load(tmp_path / "set" / name) for name in rows["mask"]]
    assert np.array_equal(np.stack(written[::-1], -1), masks)


def test_the_background_of_a_mask_that_is_older_than_a_class_is_exported_as_ignored(tmp_path):
    mask = two_boxes(random := np.random.default_rng(0), (12, 16))
    save_picture(tmp_path / "images/a.png", (showing(mask, random) // 12).astype(np.uint8))
    project = create(tmp_path, masks=save_picture(tmp_path / "masks/a.png", mask).parent)
    project.classes(add=["cyst"])
    again = {"task": "segmentation", "encoder": TINY_ENCODER, "input_size": 32}
    (name,) = project.dataset(tmp_path / "set")["mask"]
    (copied,) = Project.create(tmp_path / "copy", images=tmp_path / "set", **again).dataset(tmp_path / "again")["mask"]
    for file in (tmp_path / "set" / name, tmp_path / "again" / copied):
        assert json.loads((file.parents[1] / "dataset.json").read_text())["labels"]["ignore"] == 4
        assert np.array_equal(load(file), np.where(mask, mask, 4))
    assert project.import_labels(tmp_path / "set").reads == 0


def save_picture(path, values, orientation=None):
    exif = Image.Exif()
    if orientation:
        exif[274] = orientation
    path.parent.mkdir(exist_ok=True)
    Image.fromarray(values).save(path, exif=exif)
    return path


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """Each photo's mask on its stored pixels, and as Pillow turns it."""
    folder, random, masks = tmp_path_factory.mktemp("photos"), np.random.default_rng(0), {}
    for orientation in range(1, 9):
        for width in (12, 16):
            name, mask = f"{orientation}-{width}.png", two_boxes(random, (12, width))
            save_picture(folder / "images" / name, (showing(mask, random) // 12).astype(np.uint8), orientation)
            shown = ImageOps.exif_transpose(Image.open(save_picture(folder / "tagged" / name, mask, orientation)))
            masks[name] = mask, np.asarray(shown)
    return folder, create(folder), masks


def test_a_photos_mask_lies_where_it_was_drawn_or_is_refused(photos):
    folder, project, masks = photos
    in_doubt = [name for name, (stored, shown) in masks.items() if stored.shape == shown.shape and name[0] != "1"]
    for frame, kind in enumerate(("stored", "shown")):
        for name, pair in masks.items():
            save_picture(folder / kind / name, pair[frame])
        with pytest.raises(UserError, match="EXIF orientation") as refusal:
            project.import_labels(folder / kind)
        assert [name for name in masks if name in str(refusal.value)] == in_doubt

    project.import_labels(folder / "tagged")
    for row in project.dataset(folder / "set").itertuples():
        assert np.array_equal(load(folder / "set" / row.mask), masks[row.path][1])
    for kind in ("stored", "shown"):  # now each has an earlier mask to go by
        assert project.import_labels(folder / kind).unchanged == len(masks)


@pytest.mark.server
def test_the_page_refuses_a_mask_with_another_images_name(photos, tmp_path):
    folder, project, masks = photos
    project = Project.create(
        tmp_path / "project", images=folder / "images", task="segmentation", classes=CLASSES, encoder=TINY_ENCODER
    )
    (key,) = project.offer(["3-12.png"])["id"]
    content = save_picture(tmp_path / "drawn.png", masks["3-12.png"][1]).read_bytes()
    page = project.page(port=0)
    try:
        api = api_of(*page.links.values())

        def upload(name):
            return api.post(
                "upload", data={"answer": f'{{"id": "{key}", "label": ""}}'}, files={"file": (name, content)}
            )

        for name in ("1-12.png", "1-12_mask.png", "1-12-GT.PNG"):
            assert "another image" in upload(name).text
        assert project.labels().empty
        assert upload("corrected.png").json()["saved"] and upload("3-12_mask.png").json()["saved"]
    finally:
        page.stop()
    (name,) = project.dataset(tmp_path / "set")["mask"]
    assert np.array_equal(load(tmp_path / "set" / name), masks["3-12.png"][1])
