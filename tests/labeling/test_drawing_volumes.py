"""Filling between slices, the other two planes, and a drawing whose series or classes change under it."""

import json
import shutil

import numpy as np
import pytest
from outlined import affine, save
from playwright.sync_api import expect
from scipy import ndimage
from strokes import Hand, go_to_slice, on_screen, under_brush

from diagnose.imaging.masks import UNJUDGED
from diagnose.problems.segmentation.store import MaskStore
from diagnose.project.folder import ProjectFolder
from diagnose.project.state import State
from helpers import TINY_ENCODER, press, write_dicom
from pages import PageProject, api_of, look_through

SHAPE = (40, 48)


def start(study):
    options = ["--task", "segmentation", "--unit", "series", "--classes", "organ,bone", "--encoder", TINY_ENCODER]
    study("init", "--images", study.images, *options, "--input-size", 32)
    study("next")


def stored(study):
    state = State(ProjectFolder(study.project))
    (label,) = state.labels.values()
    return MaskStore.of(state).read(label.mask)


def slice_on_screen(page, number):
    go_to_slice(page, number)
    return on_screen(page)


def disc(x, y, size):
    return np.hypot(*(np.indices(SHAPE)[::-1] + 0.5 - np.reshape([x, y], (2, 1, 1)))) < size / 2


def dice(one, other):
    return 2 * (one & other).sum() / (one.sum() + other.sum())


def test_slices_between_are_filled_in_and_three_planes_show_the_mask(tmp_path, page, visit):
    study = PageProject(tmp_path)
    voxels = np.random.default_rng(0).integers(0, 900, (16, *SHAPE), np.int16)
    save(study.images / "a.nii.gz", voxels.T, affine(steps=(-1, -1, 2)))  # axial slices are shown as they are stored
    start(study)
    visit(study)
    hand = Hand(page)

    def dab(number, key, x, y, size):
        go_to_slice(page, number)
        press(page, key)
        hand.set_size(size)
        hand.click((x, y))

    press(page, ";")
    expect(page.locator("#notice")).to_contain_text("First draw")
    dab(2, "1", 14.1, 20.2, 8)  # a cone
    dab(8, "1", 14.1, 20.2, 20)
    dab(2, "2", 36.1, 8.2, 6)  # a rod that runs so aslant that its ends do not overlap
    dab(6, "2", 36.1, 28.2, 6)
    dab(7, "2", 14.1, 20.2, 3)  # the reader's own, within the cone
    drawn = np.stack([slice_on_screen(page, number) for number in range(10)])
    press(page, ";")
    filled = np.stack([slice_on_screen(page, number) for number in range(10)])
    assert np.array_equal(filled[drawn > 0], drawn[drawn > 0]) and not filled[[0, 1, 9]].any()
    for number in (3, 4, 5, 6):
        assert dice(filled[number] == 1, disc(14.1, 20.2, 8 + 2 * (number - 2))) > 0.93
    for number in (3, 4, 5):
        assert dice(filled[number] == 2, disc(36.1, 8.2 + 5 * (number - 2), 6)) > 0.93
    press(page, "u")
    assert not slice_on_screen(page, 4).any()
    page.click("#redo")

    # A corrected slice counts as drawn, also after a reload, and the filling on both sides follows it.
    dab(5, "w", 20.1, 20.2, 8)
    corrected = on_screen(page)
    page.reload()
    expect(page.locator("#overlay-text")).to_contain_text("not saved")
    press(page, ";")
    assert np.array_equal(slice_on_screen(page, 5), corrected)
    assert (slice_on_screen(page, 6) == 1).sum() < (filled[6] == 1).sum()

    # The other planes cross at the last stroke, follow the wheel, and can be drawn in.
    press(page, "/")
    coronal, sagittal = (f"#sides .pane:nth-child({number})" for number in (1, 2))
    expect(page.locator(f"{coronal} .title")).to_contain_text("coronal")
    dab(4, "1", 12.4, 18.3, 3)
    expect(page.locator("#sides .title")).to_have_text(["coronal · 19 of 40", "sagittal · 13 of 48"])
    expect(page.locator("#sides .stale")).to_have_count(0)
    expected = np.stack([slice_on_screen(page, number) for number in range(16)])
    assert np.array_equal(on_screen(page, f"{sagittal} .overlay"), expected[::-1, :, 12])
    Hand(page, f"{coronal} .picture").drag(*(stroke := [(4.2, 2.3), (40.1, 3.4)]))
    expected[::-1, 18][under_brush((16, 48), stroke, 3, aspect=2)] = 1
    assert np.array_equal(on_screen(page, f"{coronal} .overlay"), expected[::-1, 18])
    page.mouse.move(**Hand(page, f"{coronal} .picture").places([(5, 5)])[0])
    page.mouse.wheel(0, 100)
    expect(page.locator(f"{coronal} .title")).to_have_text("coronal · 20 of 40")
    page.get_by_role("button", name="Move", exact=True).click()
    Hand(page, f"{sagittal} .picture").click((25.5, 12.5))
    expect(page.locator("#slice")).to_have_text("Slice 4 of 16")
    page.locator(f"{coronal} .enlarge").click()
    expect(page.locator("#slice")).to_have_text("Slice 26 of 40")
    expect(page.locator("#sides .title")).to_have_text(["axial · 4 of 16", "sagittal · 13 of 48"])

    blobs = ndimage.gaussian_filter(voxels[0].astype(float), 2) > 450
    script = (
        "async ([inside, width]) => [...(await import('/scripts/distances.js')).signedDistances(inside, width, 2.5)]"
    )
    inwards, outwards = (ndimage.distance_transform_edt(each, (2.5, 1)) for each in (blobs, ~blobs))
    distances = page.evaluate(script, [blobs.astype(int).ravel().tolist(), SHAPE[1], 2.5])
    assert distances == pytest.approx(np.where(blobs, inwards - 0.5, 0.5 - outwards).ravel())

    look_through(page)
    press(page, "Enter")
    assert np.array_equal(stored(study), expected)


def write_tilted(folder, numbers):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for number in numbers:
        fields = {"SeriesInstanceUID": "1.2.3", "SOPInstanceUID": f"1.2.3.{number + 1}", "PixelSpacing": [1.5, 1]}
        fields |= {"ImagePositionPatient": [-20, -30, 2 * number], "ImageOrientationPatient": [1, 0, 0, 0, 0.8, -0.6]}
        pixels = np.random.default_rng(number).integers(0, 900, SHAPE, np.int16)
        write_dicom(folder / f"{number:02d}.dcm", pixels, **fields)


def test_a_drawing_outlasts_new_slices_and_new_classes_and_is_its_readers_own(tmp_path, page, serve):
    study = PageProject(tmp_path)
    write_tilted(study.images / "a", range(2, 10))
    start(study)
    link, others_link = serve(study, "ada", "bob")
    page.goto(link)
    expect(page.locator("#slice")).to_have_text("Slice 5 of 8")
    hand, expected = Hand(page), np.zeros((10, *SHAPE), np.uint8)
    press(page, "2")
    hand.set_size(8)
    with page.expect_response("**/api/unsaved"):
        hand.drag(*(stroke := [(10.2, 10.3), (30.1, 22.4)]))
    expected[6][under_brush(SHAPE, stroke, 8, aspect=1.5)] = 2
    ada, bob = api_of(link), api_of(others_link)
    (key,) = ada.get("batch").json()["drawn_on"]
    drawing = ada.get(f"unsaved/{key}?queue=batch").content
    assert drawing and not bob.get(f"unsaved/{key}?queue=batch").content and not bob.get("batch").json()["drawn_on"]

    def send(content):
        answer = json.dumps({"id": key, "label": ""})
        return ada.post("drawing", data={"answer": answer}, files={"file": content}).json()

    for damaged in (b"\0", drawing[:300], drawing.replace(b'"version":1', b'"version":9'), b"\xff" * 64):
        assert "damaged" in send(damaged)["error"]

    write_tilted(study.images / "a", range(10))
    study("next")
    assert send(drawing)["stale"] and not State(ProjectFolder(study.project)).labels
    press(page, "Enter")
    expect(page.locator("#error")).to_contain_text("Your strokes are kept")
    expected[:2] = UNJUDGED
    assert np.array_equal(np.stack([slice_on_screen(page, number) for number in range(10)]), expected)

    study("classes", "--merge", "organ", "bone")
    expect(page.locator("#legend button")).to_have_count(2)
    expected[expected == 2] = 1
    press(page, "w")
    assert np.array_equal(slice_on_screen(page, 6), expected[6])
    go_to_slice(page, 1)
    hand.drag(*stroke)
    expected[1][under_brush(SHAPE, stroke, 8, aspect=1.5)] = 0
    look_through(page)
    press(page, "Enter")
    assert np.array_equal(stored(study), expected)
