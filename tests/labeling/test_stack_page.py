"""Stacks on the page, with real keys and a real wheel."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from archives import Department
from diagnose.data.phantom.archive import write_series
from helpers import press, rows, write_dicom

CORNER = "picture.getContext('2d').getImageData(0, 0, 1, 1).data[0]"
SHADES = dict(WindowCenter=128, WindowWidth=256)  # so that a value is its own shade


@pytest.fixture
def department(tmp_path):
    return Department(tmp_path, 0)


def open_page(department, serve, page):
    department.init(labeled=0)
    department("next")
    page.goto(serve(department)[0])
    press(page)


def expect_slice(page, text, shade):
    expect(page.locator("#slice")).to_have_text(text)
    expect(page.locator("#picture")).not_to_have_class("stale")
    assert page.evaluate(CORNER) == shade


def proportions(page):
    box = page.locator("#picture").bounding_box()
    return box["height"] / box["width"]


def letters(page):
    return "".join(page.locator("#stage b").all_text_contents())


def test_a_volume_is_scrolled_in_three_planes_and_the_next_is_fetched_ahead(department, serve, page):
    volume = np.broadcast_to(10 * np.arange(20, dtype="i2")[:, None, None], (20, 16, 32))
    for number in (1, 2):
        write_series(
            department.images / str(number),
            volume[:, :, number:],
            SeriesInstanceUID=f"1.{number}",
            PixelSpacing=[4, 4],
            **SHADES,
        )
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    open_page(department, serve, page)
    first, second = rows(department.table)
    expect_slice(page, "Slice 11 of 20", 100)
    press(page, "ArrowDown", "ArrowDown", "ArrowUp")
    expect_slice(page, "Slice 12 of 20", 110)
    page.mouse.move(400, 300)
    page.mouse.wheel(0, -100)
    expect_slice(page, "Slice 11 of 20", 100)
    press(page, "i", "End", "ArrowDown")
    expect_slice(page, "Slice 20 of 20", 255 - 190)
    page.locator("#slider").click(position={"x": 1, "y": 5})
    press(page, "i", "ArrowDown")
    expect_slice(page, "Slice 2 of 20", 10)
    columns = 32 - int(first["path"])
    assert (letters(page), proportions(page)) == ("RLAP", pytest.approx(16 / columns))

    press(page, "z")
    expect_slice(page, "Slice 9 of 16", 190)  # the head is at the top
    assert (letters(page), proportions(page)) == ("RLSI", pytest.approx(320 / (4 * columns)))
    page.get_by_role("button", name="sagittal").click()
    expect(page.locator("#slice")).to_contain_text(f"of {columns}")
    assert letters(page) == "APSI" and [url for url in asked if second["id"] in url and "slice=11" in url]
    press(page, "2")
    expect_slice(page, "Slice 11 of 20", 100)
    assert [(record["id"], record["label"]) for record in department.records()] == [(first["id"], "kidney")]
    assert all(url.startswith(page.url) for url in asked)


def test_a_clip_plays_and_pauses(department, serve, page):
    department.images.mkdir()
    frames = np.broadcast_to(20 * np.arange(9, dtype="u1")[:, None, None], (9, 16, 16)).copy()
    write_dicom(department.images / "clip", frames, Modality="US", FrameTime=50, **SHADES)
    open_page(department, serve, page)
    expect_slice(page, "Frame 5 of 9", 80)
    assert letters(page) == "" and page.locator("#planes button").count() == 0
    press(page, "Space")
    page.wait_for_function(f"() => {CORNER} === 20")  # it has come round again
    press(page, "Space")
    expect(page.locator("#play")).to_contain_text("Play")
    number = int(re.search(r"\d", page.locator("#slice").text_content())[0])
    page.wait_for_timeout(300)
    expect_slice(page, f"Frame {number} of 9", 20 * (number - 1))
    assert department.records() == []


def test_a_lone_picture_has_its_proportions_and_its_curve(department, serve, page):
    department.images.mkdir()
    curve = dict(WindowCenter=0, WindowWidth=100, VOILUTFunction="SIGMOID")
    write_dicom(department.images / "a", np.full((10, 10), 25, "u2"), Modality="DX", ImagerPixelSpacing=[2, 1], **curve)
    open_page(department, serve, page)
    expect(page.locator("#slices")).to_be_hidden()
    assert (proportions(page), page.evaluate(CORNER)) == (pytest.approx(2), round(255 / (1 + np.exp(-1))))
