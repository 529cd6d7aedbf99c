"""Slides in the zoomable viewer, and tiles in their surroundings, from `init` to `predict`."""

import base64
import io
import re
import shutil

import numpy as np
import pytest
import tifffile
from PIL import Image
from playwright.sync_api import expect
from strokes import Hand, on_screen, under_brush

from diagnose.data.phantom.slides import TILE, write_svs
from helpers import SHARED, TINY_ENCODER, press, rows, write_rows
from pages import PageProject, api_of, key_parts
from slide_files import drawn_slide, shows_label

MODEL = ("--classes", "normal,tumour", "--encoder", TINY_ENCODER, "--input-size", 32)
REAL = SHARED / "full/slide/cmu_small_region.svs"


def decoded(content):
    return np.asarray(Image.open(io.BytesIO(content)).convert("RGB")).astype(int)


def point_at(page, slide, row, column):
    """Puts the pointer on a tile, while the whole slide is in view."""
    box, (height, width) = page.locator("#slide").bounding_box(), slide.pixels.shape[:2]
    scale = min(box["width"] / width, box["height"] / height)
    x = box["x"] + box["width"] / 2 + scale * ((column + 0.5) * TILE - width / 2)
    y = box["y"] + box["height"] / 2 + scale * ((row + 0.5) * TILE - height / 2)
    page.mouse.move(x, y)
    return x, y


def centre(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def expect_box(page, kind, point):
    """The viewer glides to a place, and draws its boxes with the next frame."""
    is_there = """([kind, x, y]) => {
        const box = document.querySelector(`#slide .${kind}`)?.getBoundingClientRect();
        return box && Math.hypot(box.x + box.width / 2 - x, box.y + box.height / 2 - y) < 2;
    }"""
    page.wait_for_function(is_there, arg=[kind, *point])


def test_slides_are_read_in_the_viewer_and_their_key_tiles_trained_on(tmp_path, page, visit):
    lab = PageProject(tmp_path)
    lab.images.mkdir()
    slides = {f"{seed}.svs": drawn_slide(seed, ["tumour", "normal"][seed % 2]) for seed in range(9)}
    for name, slide in slides.items():
        write_svs(lab.images / name, slide.pixels, 1, "Anna")
    known = [{"path": name, "label": slide.label} for name, slide in list(slides.items())[:-1]]
    lab(
        "init", "--images", lab.images, "--unit", "slide", "--labels", write_rows(tmp_path / "known.csv", known), *MODEL
    )
    lab("next")
    (row,) = rows(lab.table)
    slide, asked, complaints = slides[row["path"]], [], []
    page.on("request", lambda request: asked.append(request.url))
    page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
    page.on("pageerror", complaints.append)
    api = api_of(visit(lab))
    expect(page.locator("#position")).to_have_text("Slide 1 · no label")

    # The viewer gets the scan at every size, and nothing else of the file.
    key = row["id"]
    square = decoded(api.get(f"pyramid/{key}", params={"level": 11, "column": 1, "row": 1}).content)
    assert np.abs(square - slide.pixels[512:, 512:1024]).mean() < 6
    levels = [api.get(f"pyramid/{key}", params={"level": level, "column": 0, "row": 0}) for level in range(13)]
    assert [level.status_code for level in levels] == [200] * 12 + [409]
    assert not any(shows_label(decoded(each.content)) for each in [*levels[:12], api.get(f"thumbnail/{key}")])
    assert "Anna" not in api.get(f"layout/{key}").text
    assert api.get(levels[0].url, headers={"Authorization": ""}).status_code == 401

    expect(page.locator("#slide .deciding")).to_have_count(0)
    tumour = np.argwhere(slide.kinds == "tumour")[0]
    pointer = point_at(page, slide, *tumour)
    press(page, "k")
    expect(page.locator("#key-list button")).to_have_text([f"tile at {TILE * tumour[1]},{TILE * tumour[0]}"])
    expect_box(page, "key", pointer)
    point_at(page, slide, *np.argwhere(slide.kinds == "glass")[0])
    press(page, "k")
    expect(page.locator("#notice")).to_have_text("Click a tile of the tissue.")

    press(page, "k", "m")
    deciding = page.locator("#deciding button")
    x, y = map(int, re.findall(r"\d+", deciding.first.text_content()))
    assert slide.kinds[y // TILE, x // TILE] == "tumour"
    expect(page.locator("#slide .deciding")).to_have_count(deciding.count())
    expect_box(page, "deciding", point_at(page, slide, y // TILE, x // TILE))
    expect(page.locator("#reasons")).to_contain_text(f"What speaks for tumour, on tile at {x},{y}")
    deciding.first.click()
    stage = page.locator("#slide").bounding_box()
    expect(page.locator("#readout")).to_contain_text(f"{4 * TILE * max(1, stage['width'] / stage['height']):.0f} µm")
    expect_box(page, "deciding", centre(page.locator("#slide")))
    press(page, "m")
    expect(page.locator("#slide .deciding")).to_have_count(0)
    press(page, "2")
    assert key_parts(lab) == {key: [np.argwhere(slide.kinds != "glass").tolist().index(tumour.tolist())]}
    press(page, "ArrowLeft")  # from the review, so the viewer opens anew
    expect_box(page, "key", point_at(page, slide, *tumour))
    assert not complaints and all(url.removeprefix("blob:").startswith(page.url) for url in asked)

    (new := tmp_path / "new").mkdir()
    write_svs(new / "new.svs", drawn_slide(10, "tumour").pixels, 1, "Ben")
    lab("predict", new, "--out", tmp_path / "answers.csv")
    assert [row["label"] for row in rows(tmp_path / "answers.csv")] == ["tumour"]


@pytest.mark.parametrize("source", ["phantom", "real"])
def test_a_tile_is_outlined_in_its_surroundings(tmp_path, page, visit, source):
    lab = PageProject(tmp_path)
    lab.images.mkdir()
    if source == "phantom":
        write_svs(lab.images / "a.svs", drawn_slide().pixels, 1, "Anna")
    elif REAL.exists():
        shutil.copy(REAL, lab.images / "a.svs")
    else:
        pytest.skip("needs the real slide")
    lab("init", "--images", lab.images, "--unit", "tile", "--set", "budget=4", *MODEL)
    lab("next")
    batch = rows(lab.table)
    visit(lab)
    expect(page.locator("#position")).to_have_text("Tile 1 · no label")
    expect(page.locator("#key-parts")).to_be_hidden()

    around, tile = page.locator("#picture").bounding_box(), page.locator(".frame.outlined").bounding_box()
    assert (centre(page.locator(".frame")), 3 * tile["width"]) == (
        pytest.approx(centre(page.locator("#picture")), abs=0.1),
        pytest.approx(around["width"], abs=0.1),
    )
    shown = decoded(base64.b64decode(page.evaluate("picture.toDataURL()").partition(",")[2]))
    x, y = map(int, batch[0]["path"].partition("#")[2].split(","))
    side = len(shown) // 3
    scan = np.pad(tifffile.imread(lab.images / "a.svs"), ((side, 2 * side),) * 2 + ((0, 0),), constant_values=255)
    assert np.abs(shown - scan[y : y + 3 * side, x : x + 3 * side]).mean() < 2

    press(page, "1", "2", "1", "2")
    given = {record["id"]: record["label"] for record in lab.records()}
    assert [given[row["id"]] for row in batch] == ["normal", "tumour"] * 2
    expect(page.locator("#grid img").first).not_to_have_js_property("naturalWidth", 0)
    lab("predict", lab.images, "--out", tmp_path / "answers.csv")
    assert {row["path"] for row in batch} < {row["path"] for row in rows(tmp_path / "answers.csv")}


def test_the_mask_of_a_tile_lies_within_its_outline(tmp_path, page, visit):
    lab = PageProject(tmp_path)
    lab.images.mkdir()
    write_svs(lab.images / "a.svs", drawn_slide().pixels, 1, "Anna")
    lab("init", "--images", lab.images, "--unit", "tile", "--task", "segmentation", "--set", "budget=1", *MODEL)
    lab("next")
    visit(lab)
    Image.fromarray(np.tri(TILE, dtype=np.uint8)).save(tmp_path / "mask.png")
    page.set_input_files("#mask-file", tmp_path / "mask.png")
    expect(page.locator("#overlay")).to_be_visible()
    around = page.locator("#picture").bounding_box()
    third = around["width"] / 3
    middle = {"x": around["x"] + third, "y": around["y"] + third, "width": third, "height": third}
    assert page.locator("#overlay").bounding_box() == pytest.approx(middle, abs=0.1)
    press(page, "w")
    (hand := Hand(page)).set_size(20)
    stroke = np.array([(-10.3, 30.2), (25.4, 41.1)])  # it begins in the surroundings
    hand.drag(*((stroke + TILE) * page.locator("#picture").evaluate("canvas => canvas.width") / (3 * TILE)))
    assert np.array_equal(on_screen(page), np.tri(TILE) * ~under_brush((TILE, TILE), stroke, 20))
