"""A mask stays on its slices while others come and go. Each slice has its own number in its pixels."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from outlined import load

from diagnose import Project, UserError
from diagnose.imaging.archives.faults import reading_now
from diagnose.imaging.masks import UNJUDGED
from diagnose.imaging.masks.grid import VoxelGrid
from diagnose.imaging.masks.layers import MaskLayer
from diagnose.imaging.masks.slices import SeriesChanged
from diagnose.imaging.masks.values.legend import Legend
from diagnose.problems.parts.answer_store import AnswerStore
from diagnose.problems.segmentation.files.reader import MaskReader
from diagnose.problems.segmentation.overlap import overlap
from diagnose.problems.segmentation.page.drawn import DrawnMask
from diagnose.problems.segmentation.store import MaskStore, encodings_of, pack_mask
from diagnose.project.folder import ProjectFolder
from diagnose.project.state import State
from helpers import TINY_ENCODER, git, write_dicom
from pages import api_of

EVERY, OUTLINED, IGNORE = list(range(12)), [5, 6, 7], 2
GAPPED = [0, 1, 4, 5, 6, 7, 8, 9, 10, 11]
CHANGES = {
    "gap": (GAPPED, EVERY),
    "swap": (EVERY[:-1], EVERY[1:]),
    "moved-gap": (GAPPED, [0, 1, 2, 3, 4, 5, 6, 7, 8, 11]),
    "between": ([1, 3, 5, 7, 9], EVERY),
    "loss": (EVERY, [0, 2, 3, 4, 5, 7, 8, 9]),
}
KINDS = ["plain", "tilted", "uneven", "unplaced"]
SERIES = {f"{kind}-{name}": (kind, *change) for kind in KINDS for name, change in CHANGES.items()}


def write_slices(folder, name, numbers):
    shutil.rmtree(folder := folder / name, ignore_errors=True)
    folder.mkdir(parents=True)
    kind, series = SERIES[name][0], list(SERIES).index(name) + 1
    for number in numbers:
        pixels = np.random.default_rng([series, number]).integers(0, 99, (10, 12)).astype(np.int16) + 100 * number
        fields = {"SeriesInstanceUID": f"1.2.{series}", "SOPInstanceUID": f"1.2.{series}.{number + 1}"}
        fields |= {"PatientID": name, "InstanceNumber": number + 1, "PixelSpacing": [1.2, 1]}
        if kind != "unplaced":
            fields["ImagePositionPatient"] = [
                -20,
                -30,
                2 * number + (3 * max(0, number - 6) if kind == "uneven" else 0),
            ]
            fields["ImageOrientationPatient"] = [1, 0, 0, 0, 0.8, -0.6] if kind == "tilted" else [1, 0, 0, 0, 1, 0]
        write_dicom(folder / f"{number:02d}.dcm", pixels, **fields)


def draw(folder, name, out, size=4):
    """On SimpleITK's reading of the series as it is now."""
    image = sitk.ReadImage([str(file) for file in sorted((folder / name).iterdir())])
    mask = np.isin(sitk.GetArrayFromImage(image) // 100, OUTLINED).astype(np.uint8)
    mask[:, size:] = 0
    (drawn := sitk.GetImageFromArray(mask)).CopyInformation(image)
    out.mkdir(exist_ok=True)
    sitk.WriteImage(drawn, out / f"{name}.nii.gz")


def exported(project, out):
    """For each series, the label in the corner of each slice, by that slice's number."""
    found = {}
    for row in project.dataset(out).itertuples():
        numbers = load(out / f"imagesTr/{row.id}_0000.nii.gz")[0, 0] // 100
        labels = load(out / f"labelsTr/{row.id}.nii.gz")[0, 0]
        found[row.path] = dict(zip(numbers.tolist(), labels.tolist(), strict=True))
        late = np.flatnonzero(labels == IGNORE) if row.mask.startswith("drawn/") else []
        assert row.unjudged_slices == "|".join(map(str, late))
        labels[late] = 0
        assert np.array_equal(load(out / row.mask)[0, 0], labels)
    return found


def expected(before, after):
    return {number: int(number in OUTLINED) if number in before else IGNORE for number in after}


def test_masks_stay_on_their_slices(tmp_path, caplog):
    images = tmp_path / "images"
    for name, (_, before, _) in SERIES.items():
        write_slices(images, name, before)
        draw(images, name, tmp_path / "old")
    draw(images, "plain-gap", tmp_path / "corrected", size=6)
    given = {"unit": "series", "classes": "x", "encoder": TINY_ENCODER, "settings": {"near_duplicates": False}}
    project = Project.create(tmp_path / "project", images=images, masks=tmp_path / "old", input_size=32, **given)
    for name, (_, _, after) in SERIES.items():
        write_slices(images, name, after)
    source = ProjectFolder(tmp_path / "project").source_at("plain-loss")
    with pytest.raises(UserError, match=r"are gone from .*\n.*plain-loss/01\.dcm"), reading_now(source):
        source.open().frame(1)
    project.link(images)

    right = {name: expected(before, after) for name, (_, before, after) in SERIES.items()}
    assert exported(project, tmp_path / "set") == right
    assert json.loads((tmp_path / "set/dataset.json").read_text())["labels"] == {"background": 0, "x": 1, "ignore": 2}
    assert "plain-loss: 7" in caplog.text and "plain-gap: " not in caplog.text

    assert project.import_labels(tmp_path / "old").reads == 0
    assert project.import_labels(tmp_path / "set").reads == 0
    assert project.import_labels(tmp_path / "corrected").corrected == 1
    assert exported(project, tmp_path / "set") == right

    draw(images, "plain-gap", tmp_path / "anew", size=6)
    project.import_labels(tmp_path / "anew")
    project.import_labels(tmp_path / "old")
    assert exported(project, tmp_path / "set") == right | {"plain-gap": expected(EVERY, EVERY)}


def test_old_contours_leave_late_slices_unjudged(tmp_path):
    write_slices(images := tmp_path / "images", "plain-gap", GAPPED)
    draw(images, "plain-gap", tmp_path / "old")
    given = {"unit": "series", "classes": "x", "encoder": TINY_ENCODER, "input_size": 32}
    project = Project.create(tmp_path / "project", images=images, masks=tmp_path / "old", **given)
    write_slices(images, "plain-gap", EVERY)
    project.link(images)
    state = State(ProjectFolder(tmp_path / "project"))
    (target,) = map(MaskReader(state).target, state.items)
    for outlined, slices in ((OUTLINED, GAPPED), ([3, *OUTLINED], EVERY)):
        filled = np.zeros((12, 10, 12), np.uint8)
        filled[outlined, :4] = 1
        mask = target.place([MaskLayer(filled, [target.grid.affine], is_on_grid=True)], Legend(["x"])).mask
        assert np.array_equal(mask, filled[slices])


def grid_at(numbers, **fields):
    step = 2 * (numbers[-1] - numbers[0]) / (len(numbers) - 1)
    affine = np.array([[0, 0, 1, 0], [0, 1, 0, 0], [step, 0, 0, 2 * numbers[0]], [0, 0, 0, 1]])
    offsets = [2.0 * (each - numbers[0]) for each in numbers] if np.ptp(np.diff(numbers)) else None
    return VoxelGrid((len(numbers), 3, 3), affine, is_oriented=True, offsets=offsets, **fields)


def mask_at(numbers, outlined=OUTLINED):
    return np.isin(numbers, outlined).astype(np.uint8)[:, None, None] * np.ones((3, 3), np.uint8)


@pytest.fixture
def store(tmp_path):
    git(tmp_path, "init", "-q")
    return MaskStore(AnswerStore(tmp_path / "masks", tmp_path / "backup"), ["x"], {"x": "x"})


def stored(store, mask, grid):
    store.files.add(packed := pack_mask(mask, grid, store.classes))
    return packed.name


@pytest.mark.parametrize(
    "mask, grid, name_in_a734549",
    [
        (mask_at([5]), VoxelGrid((1, 3, 3)), "m5b6b701467678d1b83456909"),
        (mask_at(GAPPED), grid_at(GAPPED), "maa643fb365a5d6a951247210"),
    ],
)
def test_a_mask_is_stored_in_the_newest_format_unless_it_is_known_by_its_older_name(store, mask, grid, name_in_a734549):
    newest = store.pack(mask, grid, [])
    assert b'version\\": 2' in newest.content and newest == pack_mask(mask, grid, store.classes)
    assert store.pack(mask, grid, [name_in_a734549]).name == name_in_a734549 != newest.name


def in_format_1(store, numbers):
    packed = encodings_of(mask_at(numbers), grid_at(numbers), store.classes)[-1]
    store.files.add(packed)
    name = packed.name
    assert b'version\\": 1' in next(store.files.shared.rglob(f"{name}*")).read_bytes()
    return name


@pytest.mark.parametrize("before, after", [CHANGES["swap"], CHANGES["loss"], (GAPPED, GAPPED), (GAPPED, [*GAPPED, 12])])
def test_a_mask_of_format_1_stays_on_its_slices(store, before, after):
    name = in_format_1(store, before)
    mask = store.read(name, grid_at(after))
    assert mask[:, 0, 0].tolist() == [UNJUDGED if each == IGNORE else each for each in expected(before, after).values()]
    assert store.pack(mask_at(before), grid_at(before), [name]).name == name


@pytest.mark.parametrize("after", [EVERY, GAPPED[1:], GAPPED[:-2]])
def test_a_mask_of_format_1_is_refused_where_it_cannot_say_where_the_gap_was(store, after):
    with pytest.raises(SeriesChanged):
        store.read(in_format_1(store, GAPPED), grid_at(after))


def test_a_mask_stays_on_its_frames_when_only_their_header_changes(store):
    name, grid = stored(store, mask_at(EVERY), grid_at(EVERY)), grid_at(list(range(2, 14)))
    for now in (replace(grid, is_one_file=True), replace(grid, affine=grid.affine + np.eye(4, k=3) * 50)):
        assert np.array_equal(store.read(name, now), mask_at(EVERY))


def test_an_unjudged_voxel_is_no_vote(store):
    early = stored(store, mask_at(EVERY[:7]), grid_at(EVERY[:7]))
    late = stored(store, mask_at(EVERY[:10]), grid_at(EVERY[:10]))
    consensus = store.read(f"{early}+{late}", grid_at(EVERY))
    assert consensus[:, 0, 0].tolist() == [0, 0, 0, 0, 0, 1, 1, 1, 0, 0, UNJUDGED, UNJUDGED]
    assert overlap(store, early, late) == overlap(store, late, early) == 1


@pytest.mark.server
def test_unjudged_voxels_come_back_from_an_editor_as_they_were_left(tmp_path):
    write_slices(images := tmp_path / "images", "tilted-gap", GAPPED)
    draw(images, "tilted-gap", tmp_path / "old")
    given = {"task": "segmentation", "unit": "series", "classes": "x", "encoder": TINY_ENCODER, "input_size": 32}
    project = Project.create(tmp_path / "project", images=images, **given)
    (key,) = project.next()["id"]
    project.import_labels(tmp_path / "old")
    write_slices(images, "tilted-gap", EVERY)
    page = project.page(port=0)
    try:
        api = api_of(*page.links.values())
        shown = {"queue": "batch", "mask": api.get("batch").json()["items"][0]["mask"]}
        on_page = DrawnMask.unpack(api.get(f"mask/{key}", params=shown).content).mask
        assert np.flatnonzero((on_page == 1).any((1, 2))).tolist() == [5, 6, 7]
        assert np.flatnonzero((on_page == UNJUDGED).all((1, 2))).tolist() == sorted({*EVERY} - {*GAPPED})
        (file := tmp_path / "mask.nii.gz").write_bytes(api.get(f"mask-file/{key}", params=shown).content)
        edited = sitk.ReadImage(file)
        edited[:, :, 2] = 0
        sitk.WriteImage(edited, file)
        answer = json.dumps({"id": key, "label": ""})
        api.post("upload", data={"answer": answer}, files={"file": (file.name, file.read_bytes())}).raise_for_status()
    finally:
        page.stop()
    assert exported(project, tmp_path / "set") == {"tilted-gap": expected([*GAPPED, 2], EVERY)}
