"""Boxes on the page, in a real browser."""

import io
import json
from urllib.parse import urlsplit

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from diagnose import Project
from diagnose.data.phantom.slides import TILE
from diagnose.problems.detection.boxes import Boxes
from diagnose.problems.detection.held_out import HeldOutBoxes, beside_label
from diagnose.problems.detection.store import BoxStore
from diagnose.project.folder import ProjectFolder
from diagnose.project.state import State
from helpers import TINY_ENCODER, press, rows
from pages import PageProject, api_of
from slide_files import drawn_slide, write_ome

CLASSES = ["cell", "<b>dot"]
RED = (20, 12, 44, 30)  # the one red thing of each upright picture, which is 96 by 64 pixels
EXIF_ORIENTATION, TURN_CLOCKWISE = 0x112, 6


class Smears(PageProject):
    """The first picture has pixels that are not square, and the second is stored on its side."""

    def __init__(self, folder, count, *options):
        super().__init__(folder)
        self.images.mkdir()
        for number in range(count):
            pixels = np.random.default_rng(number).integers(60, 140, (64, 96, 3), np.uint8)
            pixels[RED[1] : RED[3], RED[0] : RED[2]] = 255, 0, 0
            picture, exif = Image.fromarray(np.rot90(pixels) if number == 1 else pixels), Image.Exif()
            exif[EXIF_ORIENTATION] = TURN_CLOCKWISE if number == 1 else 1
            picture.save(self.images / f"{number}.png", exif=exif, dpi=(200, 100) if number == 0 else (100, 100))
        if "tile" in options:
            write_ome(self.images / "a.ome.tif", drawn_slide()[0])
        small = ["--encoder", TINY_ENCODER, "--input-size", 32, "--set", "near_duplicates=false"]
        task = ["--task", "detection", "--classes", ",".join(CLASSES)]
        self.cli("init", self.project, "--images", self.images, *task, *small, *options)
        self("next")
        self.ids = [row["id"] for row in rows(self.table)]

    def label(self, place):
        return State(ProjectFolder(self.project)).labels.get(self.ids[place])

    def read(self, name):
        store = BoxStore.of(State(ProjectFolder(self.project)))
        boxes = store.read(name).boxes
        return sorted(zip(np.array(store.classes)[boxes.classes], map(tuple, boxes.corners.tolist()), strict=True))

    def stored(self, place):
        return self.read(self.label(place).mask)


def at(page, x, y):
    """Where a point of the picture is on the screen, by the browser's account of the canvas."""
    width, height = page.locator("#picture").evaluate("canvas => [canvas.width, canvas.height]")
    box = page.locator("#picture").bounding_box()
    return box["x"] + x / width * box["width"], box["y"] + y / height * box["height"]


def drag_on_screen(page, start, end):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=2)
    page.mouse.up()


def drag(page, x, y, to_x, to_y):
    drag_on_screen(page, at(page, x, y), at(page, to_x, to_y))


def red_on_screen(page):
    """The two corners of the red thing, by a screenshot."""
    red, green, blue = np.asarray(Image.open(io.BytesIO(page.screenshot())).convert("RGB"), int).transpose(2, 0, 1)
    down, across = np.nonzero((red > 178) & (green < 55) & (blue < 55))
    return (float(across.min()), float(down.min())), (float(across.max() + 1), float(down.max() + 1))


def shown(page):
    return page.locator("#boxes .box:not(.partner, .lacking)")


def assert_lies_on(page, start, end):
    box = shown(page).last.bounding_box()
    assert (box["x"], box["y"], box["x"] + box["width"], box["y"] + box["height"]) == pytest.approx(
        (*start, *end), abs=0.1
    )


def test_a_suggestion_is_a_draft_that_names_its_source(tmp_path, page, visit):
    study = Smears(tmp_path, 2)
    boxes = [f"{number}.png,cell,{box}" for number in range(2) for box in ("20,12,44,30,0.9", "1,1,9,9,0.1")]
    (tmp_path / "old.csv").write_text("\n".join(["path,label,x_min,y_min,x_max,y_max,score", *boxes]))
    Project(study.project).suggest(tmp_path / "old.csv", "<b>old")
    visit(study)
    expect(shown(page)).to_have_count(1)
    expect(page.get_by_text("Accept the draft from <b>old")).to_be_visible()
    press(page, "Enter")
    assert study.stored(0) == [("cell", RED)] and study.label(0).is_untouched


def test_from_an_empty_project_to_a_second_round_with_drafts(tmp_path, page, visit):
    study = Smears(tmp_path, 9, "--set", "budget=6", "--set", "boxes.steps=60", "--set", "boxes.width=16")
    visit(study)
    page.mouse.click(*at(page, 70, 50))
    drag(page, 60, 50, 80, 50)
    drag(page, -3, -9, 9, -1)
    press(page, "Enter")
    expect(page.locator("#notice")).to_contain_text("no box to save")
    assert study.label(0) is None

    drag(page, 60, 40, 10, 5)  # backwards
    press(page, "2")
    drag(page, 30, 20, 36, 25)  # within the first
    drag(page, 50, 30, 99, 70)  # across it, and out of the picture
    expect(page.locator("#classes button")).to_have_text(["1cell1", "2<b>dot2"])
    page.mouse.click(*at(page, 33, 22))
    drag(page, 33, 22, 35, 19)  # moves the small one
    drag(page, 38, 22, 41, 26)  # its corner
    drag(page, 32, 21, 29, 40)  # its left edge
    page.mouse.click(*at(page, 55, 35))
    page.mouse.click(*at(page, 55, 35))  # the one below
    press(page, "Delete")
    expect(shown(page)).to_have_count(2)
    press(page, "u", "Control+y", "Control+z")
    page.mouse.click(*at(page, 80, 55))
    press(page, "1")
    drag(page, 80, 55, 90, 45)  # it stops at the picture's edge
    press(page, "t", "Enter")
    assert study.label(0) is None
    page.reload()
    press(page, "e")
    expect(page.locator("#notice")).to_contain_text("This image has 3 boxes")
    press(page, "Enter")
    drawn = [("<b>dot", (29, 17, 41, 26)), ("cell", (10, 5, 60, 40)), ("cell", (50, 20, 96, 54))]
    assert study.stored(0) == drawn

    press(page, "ArrowLeft")
    page.mouse.click(*at(page, 35, 22), button="right")
    press(page, "Enter")
    assert study.stored(0) == drawn[1:]
    press(page, "u")
    assert study.stored(0) == drawn
    expect(page.locator("#overlay-text")).to_have_text("not saved · 2 boxes")
    page.click("#delete-all")
    drag(page, *RED)
    press(page, "Enter")

    page.mouse.move(*at(page, 32, 21))
    for _ in range(3):
        page.mouse.wheel(0, -100)
    page.keyboard.down(" ")
    drag_on_screen(page, (300, 300), (337, 323))
    page.keyboard.up(" ")
    drag_on_screen(page, *red_on_screen(page))
    press(page, "+")
    assert_lies_on(page, at(page, *RED[:2]), at(page, *RED[2:]))
    press(page, "Enter", "e")
    drag(page, *RED)
    press(page, "o")
    expect(page.locator("#notice")).to_contain_text("are kept")
    for _ in range(2):
        drag(page, *RED)
        press(page, "Enter")
    assert [study.label(place).label for place in range(6)] == ["cell", "cell", "No Finding", "ood", "cell", "cell"]
    assert [study.stored(place) for place in (0, 1, 2)] == [[("cell", RED)], [("cell", RED)], []]

    page.click("#next")
    expect(page.locator("#round")).to_have_text("Round 2", timeout=120_000)
    study.ids = [row["id"] for row in rows(study.table)]
    draft = study.read(State(ProjectFolder(study.project)).draft_of(study.ids[0]))
    assert draft and study.label(0) is None
    expect(page.locator("#boxes .drafted")).to_have_count(len(draft))
    press(page, "Enter", "2")
    drag(page, 80, 50, 90, 60)
    press(page, "Enter")
    assert study.stored(0) == draft and study.label(0).is_untouched
    assert study.stored(1)[0] == ("<b>dot", (80, 50, 90, 60)) and not study.label(1).is_untouched


def test_fingers_and_a_pen_draw_on_stretched_and_turned_pictures(tmp_path, page, serve):
    study = Smears(tmp_path, 2)
    page = page.context.browser.new_page(viewport={"width": 820, "height": 1180}, has_touch=True, is_mobile=True)
    page.goto(*serve(study))
    device = page.context.new_cdp_session(page)

    def touch(*moments):
        for kind, points in zip(["touchStart", *["touchMove"] * (len(moments) - 1)], moments, strict=True):
            fingers = [{"x": x, "y": y, "id": number} for number, (x, y) in enumerate(points)]
            device.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
        device.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    def pen(start, end):
        for kind, (x, y) in (("mousePressed", start), ("mouseMoved", end), ("mouseReleased", end)):
            event = {"type": kind, "x": x, "y": y, "button": "left", "pointerType": "pen", "clickCount": 1}
            device.send("Input.dispatchMouseEvent", event | {"buttons": int(kind != "mouseReleased")})

    shapes = set()
    for place in range(2):
        press(page)
        x, y = at(page, 32, 21)
        touch([(x, y)], [(x + 4, y + 5)])  # a tap that slips
        touch([(x - 40, y), (x + 40, y)], [(x - 50, y), (x + 50, y)], [(x - 60, y), (x + 60, y)])
        expect(shown(page)).to_have_count(0)
        start, end = red_on_screen(page)
        shapes.add(round((end[0] - start[0]) / (end[1] - start[1]), 1))
        touch([start], [end])
        assert_lies_on(page, at(page, *RED[:2]), at(page, *RED[2:]))
        touch([at(page, 32, 21)])
        touch([np.add(at(page, 44, 30), 15).tolist()], [np.add(at(page, 50, 34), 15).tolist()])  # beside the handle
        touch([at(page, 32, 21)], [at(page, 35, 23)])
        touch([at(page, 12, 40)])
        page.tap("#classes button >> nth=1")
        pen(at(page, 25, 16), at(page, 30, 20))
        pen(at(page, 35, 25), at(page, 42, 31))
        touch([at(page, 38, 28)])
        page.tap("#delete-box")
        page.tap("#classes button >> nth=0")
        page.tap("#confirm")
        press(page)
        assert study.stored(place) == [("<b>dot", (25, 16, 30, 20)), ("cell", (23, 14, 53, 36))]
    assert shapes == {1.3, 0.7}


def test_unsaved_boxes_outlast_the_server_and_a_change_of_classes(tmp_path, page, serve):
    study = Smears(tmp_path, 2)
    server = Project(study.project).page(port=0)
    (link,) = server.links.values()
    page.goto(link)
    press(page)
    drag(page, *RED)
    server.stop()
    press(page, "2")
    drag(page, 60, 40, 70, 50)
    press(page, "Enter")
    expect(page.locator("#error")).to_contain_text("Not saved")

    page.goto("about:blank")
    study("classes", "--rename", "cell", "leukocyte")
    page.goto(*serve(study, port=urlsplit(link).port))
    expect(page.locator("#classes button")).to_have_text(["1leukocyte1", "2<b>dot1"])
    study("classes", "--rename", "<b>dot", "platelet")
    expect(page.locator("#classes button")).to_have_text(["1leukocyte1", "2platelet1"])
    press(page, "Enter")
    assert study.stored(0) == [("leukocyte", RED), ("platelet", (60, 40, 70, 50))]


def give(api, key, drawing, **more):
    content = drawing if isinstance(drawing, str) else json.dumps(drawing)
    return api.post("drawing", data={"answer": json.dumps({"id": key, "label": "", **more})}, files={"file": content})


def drawing_of(*boxes):
    return {"version": 1, "boxes": [{"name": name, "corners": corners} for name, corners in boxes]}


def test_blind_readers_are_compared_and_settled(tmp_path, page, serve):
    study = Smears(tmp_path, 5, "--reads", 2)
    *links, settlers_link = serve(study, "anna", "bert", settlers=["senior"])
    anna, bert = map(api_of, links)
    key, good = study.ids[0], ("cell", RED)
    for bad in (
        "[",
        drawing_of(("cell", [1, 2, 3])),
        drawing_of(("cell", [1, 2, float("nan"), 4])),
        drawing_of(("cell", ["1", 2, 3, 4])),
        drawing_of(("cell", [100, 1, 120, 9])),
        drawing_of(("no class", RED)),
        drawing_of(*[good] * 2001),
        drawing_of(good) | {"version": 2},
        " " * 3_000_000,
    ):
        assert give(anna, key, bad).status_code == 409
    assert give(anna, key, drawing_of(good), classes_digest="earlier").json()["stale"]
    assert anna.post("label", json={"id": key, "label": "cell"}).status_code == 409
    assert not len(Project(study.project).reads())

    annas = give(anna, key, drawing_of(good, ("cell", [60, 10, 70, 20]), ("cell", [60, 40, 70, 50]))).json()
    asked = {"file": annas["items"][0]["mask"], "queue": "batch"}
    assert len(anna.get(f"boxes/{key}", params=asked).json()) == 3
    assert bert.get(f"boxes/{key}", params=asked).status_code == 409
    assert api_of(settlers_link).get(f"boxes/{key}", params=asked | {"queue": "disputes"}).status_code == 409
    give(bert, key, drawing_of(good, ("<b>dot", [60, 10, 70, 20]), ("<b>dot", [5, 45, 15, 55])))
    for other in study.ids[1:]:
        give(anna, other, drawing_of(good))
        give(bert, other, drawing_of(("cell", [20, 12, 38, 30])))
    cells, dots = json.loads(study("agreement", "--json"))["matched_boxes"]
    assert (cells["boxes"], cells["matches"], cells["agreement"][0]) == ([7, 5], 5, pytest.approx(10 / 12))
    assert cells["overlap"] == pytest.approx((1 + 4 * 0.75) / 5)
    assert (dots["boxes"], dots["agreement"]) == ([0, 2], None)
    assert "anna and bert: cell" in study("agreement")

    state, wrong = State(ProjectFolder(study.project)), Boxes.of([[60, 30, 80, 50], RED], [0, 0], [0.9, 0.1])
    scored = [beside_label(state, study.ids[1], wrong, 0.5)]
    (case,) = state.settings.scoring.cases(HeldOutBoxes.of(state, "test", study.ids[1:2], np.zeros(1), scored)).cases
    assert case.cells == {"boxes": 1, "missed": 1, "false": 1}
    for picture, corners in zip(case.overlays, [(20, 12, 41, 30), (60, 30, 80, 50)], strict=True):
        down, across = np.nonzero((picture == 255).all(-1))  # the white frame
        middle = np.array([across.mean() / picture.shape[1] * 96, down.mean() / picture.shape[0] * 64])
        assert middle == pytest.approx(np.reshape(corners, (2, 2)).mean(0), abs=0.5)

    page.goto(settlers_link)
    press(page)
    page.click("#queues >> text=Disputes")
    expect(page.locator("#boxes .disputed")).to_have_text(["bert: <b>dot", "bert: no box"])
    page.click("#opinions >> text=bert")
    expect(page.locator("#boxes .lacking")).to_have_text(["+ anna: cell"])
    press(page)
    page.mouse.click(*at(page, 65, 45))
    page.mouse.click(*at(page, 10, 50), button="right")
    page.click("#opinions >> text=anna")
    press(page, "u", "Enter")
    assert study.stored(0) == [("<b>dot", (60, 10, 70, 20)), good, ("cell", (60, 40, 70, 50))]


def test_a_box_is_clipped_to_its_tile(tmp_path, page, visit):
    study = Smears(tmp_path, 0, "--unit", "tile")
    visit(study)
    drag(page, TILE + 10, TILE + 20, 2.5 * TILE, TILE + 60)  # the tile is the middle one of three by three
    assert_lies_on(page, at(page, TILE + 10, TILE + 20), at(page, 2 * TILE, TILE + 60))
    press(page, "Enter")
    assert study.stored(0) == [("cell", (10, 20, TILE, 60))]
