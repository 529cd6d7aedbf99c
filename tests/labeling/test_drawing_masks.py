"""Masks are drawn on the page, in a real browser, and are stored as they were drawn."""

import io
from urllib.parse import urlsplit

import nibabel
import numpy as np
import pytest
from outlined import Outlined, load
from PIL import Image
from playwright.sync_api import expect
from scipy import ndimage
from strokes import Hand, beyond_stroke, go_to_slice, in_polygon, on_screen, under_brush

from diagnose import Project
from diagnose.problems.segmentation.store import MaskStore
from helpers import press, rows
from pages import api_of, look_through

TABLET = {"viewport": {"width": 820, "height": 1180}, "has_touch": True, "is_mobile": True, "device_scale_factor": 2}
SHOWN = {  # a slice of a volume in RAS order, as radiologists view it
    "axial": lambda ras, number: ras[::-1, ::-1, number].T,
    "coronal": lambda ras, number: ras[::-1, -1 - number, ::-1].T,
    "sagittal": lambda ras, number: ras[-1 - number, ::-1, ::-1].T,
}


class Served:
    """A page whose server can be stopped and started again."""

    def __init__(self, study, *readers):
        self.project, self.readers = Project(study.project), readers
        self.start(port=0)

    def start(self, **options):
        self.server = self.project.page(self.readers, **options)
        self.link, *self.other_links = self.server.links.values()

    def stop(self, page):
        self.server.stop()
        expect(page.locator("#error")).to_contain_text("The server does not answer")


@pytest.fixture
def restartable():
    served = []
    yield lambda *arguments: served.append(Served(*arguments)) or served[-1]
    for each in served:
        each.server.stop()


def open_link(page, link):
    page.goto("about:blank")
    page.goto(link)
    expect(page.locator("#position")).to_contain_text(" · ")
    press(page)


def names_in(study):
    return [row["path"] for row in rows(study.table)]


def label_of(study, name):
    return next((label for label in study.state.labels.values() if label.path == name), None)


def test_pictures_are_drawn_from_an_empty_project_to_a_second_round(tmp_path, page, restartable):
    (study := Outlined(tmp_path, count=8, junk=0)).init("--set", "masks.steps=30", labeled=0)
    served, hand, faults = restartable(study), Hand(page), []
    page.on("pageerror", faults.append)
    page.goto(served.link)
    expect(page.locator("#position")).to_contain_text("Image 1")
    names, shape = names_in(study), (48, 44)

    # Each tool, zoomed and moved.
    press(page, "+", "+")
    hand.drag((20, 20), (22, 23), button="middle")
    expected = np.zeros(shape, np.uint8)
    hand.set_size(6)
    hand.drag(*(stroke := [(12.3, 12.2), (31.7, 14.1), (14.4, 30.3)]))
    expected[under_brush(shape, stroke, 6)] = 1
    press(page, "2", "y")
    hand.click(*(corners := [(24.2, 20.1), (36.3, 22.7), (33.1, 33.2), (22.6, 31.4)]), (30, 12))
    press(page, "u")  # the last corner
    hand.click(corners[0])
    expected[in_polygon(shape, corners)] = 2
    press(page, "a")
    hand.set_size(3)
    hand.rub(*(stroke := [(29.2, 8.3), (28.3, 36.1)]))
    expected[under_brush(shape, stroke, 3)] = 0
    unfilled = expected.copy()
    press(page, "1", "k")
    hand.click((32.5, 26.5))
    pieces, _ = ndimage.label(expected == 2)
    expected[pieces == pieces[26, 32]] = 1
    assert (expected == 2).any() and np.array_equal(on_screen(page), expected)
    press(page, "Control+z")
    assert np.array_equal(on_screen(page), unfilled)
    press(page, "Control+Shift+z", "u", "Control+y", "a")

    # The viewer keeps its own gestures, which leave the mask alone.
    level, box = page.input_value("#level"), page.locator("#picture").bounding_box()
    hand.drag((20, 20), (20, 24), button="right")
    page.keyboard.down(" ")
    hand.drag((20, 20), (21, 20))
    page.keyboard.up(" ")
    page.keyboard.down("Shift")
    page.drag_and_drop("#stage", "#stage", target_position={"x": 300, "y": 400})
    page.keyboard.up("Shift")
    assert page.input_value("#level") != level and page.locator("#picture").bounding_box()["x"] > box["x"]
    assert np.array_equal(on_screen(page), expected)
    page.locator("#panes").dispatch_event("dblclick")
    assert page.locator("#picture").bounding_box()["width"] == pytest.approx(box["width"])

    # Strokes outlast a reload, other answers, and a server that was down while they were made.
    page.reload()
    expect(page.locator("#overlay-text")).to_have_text("your mask, not saved")
    press(page, "e")
    expect(page.locator("#notice")).to_contain_text("Your strokes on image 1 are kept")
    press(page, "u", "ArrowRight", "ArrowLeft")
    assert np.array_equal(on_screen(page), expected) and label_of(study, names[0]) is None
    link = served.link
    _, end = hand.places(stroke := [(5.2, 40.3), (15.1, 44.2)])
    hand.drag(stroke[0], lifts=False)
    served.stop(page)  # its banner must not move the picture under the stroke
    hand.send("mouseMoved", end, "mouse", "left")
    hand.send("mouseReleased", end, "mouse", "left")
    expected[under_brush(shape, stroke, 3)] = 1
    press(page, "Enter")
    expect(page.locator("#error")).to_contain_text("Not saved")
    page.goto("about:blank")
    served.start()
    assert served.link == link
    with page.expect_response("**/api/unsaved"):
        open_link(page, link)
    assert np.array_equal(on_screen(page), expected)
    served.server.stop()
    served.start(port=0)
    assert urlsplit(served.link).port != urlsplit(link).port
    open_link(page, served.link)
    with page.expect_download() as download:
        press(page, "d")
    download.value.save_as(tmp_path / "unsaved.png")
    assert np.array_equal(load(tmp_path / "unsaved.png"), expected) and label_of(study, names[0]) is None

    # Taking the answer back makes them unsaved again.
    press(page, "Enter")
    assert np.array_equal(study.stored(names[0]), expected) and label_of(study, names[0]).seconds
    press(page, "u")
    assert np.array_equal(on_screen(page), expected) and label_of(study, names[0]) is None
    press(page, "Enter", "y")
    for name in names[1:]:
        hand.drag(*(lasso := [(4.2, 6.1), (40.3, 5.4), (39.1, 42.2), (5.6, 41.3)]))
        press(page, "Enter")
        assert np.array_equal(study.stored(name), in_polygon(shape, lasso))
    assert api_of(served.link).get("batch").json()["drawn_on"] == []

    # In the second round, a draft is corrected, and one whose stroke was undone counts as accepted.
    page.click("#next")
    expect(page.locator("#overlay-text")).to_contain_text("the model's draft", timeout=120_000)
    names = names_in(study)
    drafts = [load(study.table.parent / "masks" / name) for name in names]
    press(page, "w")
    hand.drag(*(stroke := [(2.2, 24.3), (41.1, 22.2)]))
    corrected = np.where(under_brush(shape, stroke, 3), 0, drafts[0])
    press(page, "Enter")
    hand.drag(*stroke)
    press(page, "u", "Enter")
    assert np.array_equal(study.stored(names[0]), corrected) and 0.5 < label_of(study, names[0]).draft_dice < 1
    assert np.array_equal(study.stored(names[1]), drafts[1]) and study.status()["untouched_drafts"] == 1

    # An upload takes the place of strokes only until Undo.
    hand.drag(*stroke)
    page.set_input_files("#mask-file", tmp_path / "truth" / names[2])
    expect(page.locator("#notice")).to_contain_text("Undo brings them back")
    press(page, "u")
    assert np.array_equal(on_screen(page), np.where(under_brush(shape, stroke, 3), 0, drafts[2]))
    assert np.array_equal(study.stored(names[2]), study.true(names[2])) and not faults


def test_a_large_picture_shows_what_is_stored_also_across_its_tiles(tmp_path, page, visit):
    (study := Outlined(tmp_path, count=1, junk=0)).images.joinpath("000.png").unlink()
    Image.fromarray(np.tri(2000, 2100, dtype=np.uint8) * 200).save(study.images / "000.png")
    study.init(labeled=0)
    study("next")
    visit(study)
    (hand := Hand(page)).set_size(160)
    hand.drag(*(stroke := [(1500.3, 300.2), (2090.1, 1400.4)]))
    shot = Image.open(io.BytesIO(page.screenshot()))
    places = hand.places([(1800, 860), (1200, 600), (600, 1200)])
    painted, dark, light = (shot.getpixel((round(place["x"]), round(place["y"])))[:3] for place in places)
    assert painted[0] > 80 > painted[1] > painted[2] and dark == (0, 0, 0) and min(light) >= 200
    press(page, "Enter")
    (second := Project(study.project).page()).stop()  # while the first still has its port
    assert any(f"--port {urlsplit(page.url).port} again" in note for note in second.notes)
    beyond = beyond_stroke((2000, 2100), stroke, 160)
    assert np.abs(beyond[study.stored("000.png") != (beyond < 0)]).max(initial=0) < 0.01


def turn_to(page, plane):
    button = page.get_by_role("button", name=plane)
    if button.get_attribute("aria-pressed") != "true":
        button.tap()
    expect(button).to_have_attribute("aria-pressed", "true")


def in_ras(study, name):
    """The stored mask, turned by the affine that is stored with it, which must be the image's."""
    state = study.state
    stored = MaskStore.of(state).drawn(label_of(study, name).mask)
    affine = stored.grid.affine[:, [2, 1, 0, 3]]
    assert np.allclose(affine, nibabel.load(study.images / name).affine, atol=1e-3)
    return np.asarray(nibabel.as_closest_canonical(nibabel.Nifti1Image(stored.mask.T, affine)).dataobj)


def test_volumes_are_drawn_on_a_tablet_from_an_empty_project_to_a_second_round(tmp_path, page, serve):
    (study := Outlined(tmp_path, volumes=True, count=5, junk=0)).init("--set", "budget=4", labeled=0)
    (later := study.images / "004.nii.gz").rename(tmp_path / later.name)  # so the first batch has all four geometries
    page, faults = page.context.browser.new_context(**TABLET).new_page(), []
    page.on("pageerror", faults.append)
    hand = Hand(page)
    page.goto(*serve(study))
    expect(page.locator("#position")).to_contain_text(" 1 ")
    for name in names_in(study):
        press(page)
        image = nibabel.as_closest_canonical(nibabel.load(study.images / name))
        expected, (across, deep, high) = np.zeros(image.shape, np.uint8), image.header.get_zooms()
        turn_to(page, "axial")
        go_to_slice(page, 2)
        page.tap("#slice-after")
        expect(page.locator("#slice")).to_contain_text("Slice 4 ")
        go_to_slice(page, 3)
        page.get_by_role("button", name="organ").tap()
        hand.set_size(4)
        size = float(page.locator("#brush-text").text_content().split()[-2]) / across  # it says its millimetres

        # A pinch zooms, and takes back what its first finger began.
        width = page.locator("#picture").bounding_box()["width"]
        hand.touch([(7, 9)], [(6.5, 9)], [(6.5, 9), (9.5, 10)], [(6.2, 9), (9.8, 10)])
        assert page.locator("#picture").bounding_box()["width"] > 1.1 * width
        expect(page.locator("#discard")).to_be_disabled()
        hand.stroke_by_finger(*(stroke := [(3.3, 5.2), (11.2, 7.3), (9.4, 13.1)]))
        view = SHOWN["axial"](expected, 3)
        view[under_brush(view.shape, stroke, size, deep / across)] = 1
        assert np.array_equal(on_screen(page), view)

        # A pen, in a plane whose pixels are not square, with a palm on the glass.
        turn_to(page, "coronal")
        go_to_slice(page, 6)
        page.get_by_role("button", name="bone").tap()
        hand.drag(*(stroke := [(4.3, 3.2), (12.6, 5.15)]), kind="pen", lifts=False)
        hand.stroke_by_finger((2, 8), (10, 9))
        hand.send("mouseReleased", *hand.places(stroke[-1:]), "pen")
        view = SHOWN["coronal"](expected, 6)
        view[under_brush(view.shape, stroke, size, high / across)] = 2
        assert high != pytest.approx(across) and np.array_equal(on_screen(page), view)

        page.reload()
        expect(page.locator("#overlay-text")).to_contain_text("your mask, not saved")
        look_through(page)
        page.tap("#confirm")
        press(page)
        assert np.array_equal(in_ras(study, name), expected)

    (tmp_path / later.name).rename(later)
    page.set_viewport_size({"width": 1180, "height": 820})
    page.tap("#next")
    expect(page.locator("#overlay-text")).to_contain_text("the model's draft", timeout=120_000)
    press(page)
    draft = load(study.table.parent / "masks" / later.name)  # its geometry is the plain one, which is RAS
    hand.stroke_by_finger(*(stroke := [(3.3, 5.2), (11.2, 7.3)]))
    view = SHOWN["axial"](draft := draft.copy(), 6)
    view[under_brush(view.shape, stroke, 4)] = 1
    look_through(page)
    page.tap("#confirm")
    press(page)
    assert np.array_equal(in_ras(study, later.name), draft) and label_of(study, later.name).draft_dice < 1
    buttons = [button.bounding_box() for button in page.locator("#masks button:visible").all()]
    assert min(min(box["width"], box["height"]) for box in buttons) >= 44 and not faults
