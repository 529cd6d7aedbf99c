"""Channels side by side, and the views of a study together."""

import numpy as np
import pytest
from cases import (
    CHANNELS,
    case_voxels,
    init_project,
    lesion_mask,
    view_pixels,
    write_cases,
    write_picture,
    write_volume,
)
from playwright.sync_api import expect
from strokes import Hand, on_screen, under_brush

from helpers import press, rows
from pages import PageProject, api_of, key_parts

SHADES = "canvas => [...canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height).data]"


def shades(canvas, colour=0):
    return np.array(canvas.evaluate(SHADES))[colour::4]


def assert_shows(pane, values):
    """Whatever its window."""
    expect(pane.locator(".picture")).to_have_class("picture")
    assert np.corrcoef(shades(pane.locator(".picture")), values.ravel())[0, 1] > 0.95


def as_shown(voxels):
    """The files' axes run to the patient's right and front, and the page shows them as radiologists do."""
    return voxels[::-1, ::-1]


def test_channels_scroll_and_zoom_together_and_each_has_its_window(tmp_path, page, visit):
    unit = PageProject(tmp_path)
    write_cases(unit.images, 2, lacking=[(0, "t1"), (1, "t1ce")])
    init_project(unit.project, unit.images, "--channels", ",".join(CHANNELS))
    unit("next")
    batch = rows(unit.table)
    numbers = [int(row["path"][-2:]) for row in batch]
    visit(unit)
    panes = page.locator(".pane")
    expect(panes.locator(".title")).to_have_text(list(CHANNELS))
    flair = panes.nth(1)

    def check(number, slice_number):
        missing = ("t1", "t1ce")[number]
        expect(page.locator(".missing:visible")).to_have_text(f"{missing} is missing")
        for place, channel in enumerate(CHANNELS):
            if channel != missing:
                assert_shows(panes.nth(place), as_shown(case_voxels(number, channel)[slice_number]))
        return panes.nth((2, 0)[number])

    other = check(numbers[0], 4)
    flair.hover()
    page.mouse.wheel(0, -100)
    expect(page.locator("#slice")).to_have_text("Slice 4 of 8")
    check(numbers[0], 3)
    before, untouched = flair.locator(".picture").bounding_box(), shades(other.locator(".picture"))
    press(page, "+")
    page.mouse.down()
    page.mouse.move(before["x"] + before["width"] / 2 + 30, before["y"] + before["height"] / 2)
    page.mouse.up()
    for pane in (flair, other):
        picture, box = pane.locator(".picture").bounding_box(), pane.bounding_box()
        assert picture["width"] == pytest.approx(1.25 * before["width"], abs=2)
        assert picture["x"] + picture["width"] / 2 == pytest.approx(box["x"] + box["width"] / 2 + 30, abs=2)
    page.fill("#level", "5000")
    assert not shades(flair.locator(".picture")).any() and np.array_equal(shades(other.locator(".picture")), untouched)

    press(page, "Enter", "r", "k", "z")
    expect(page.locator("#slice")).to_have_text("Slice 13 of 24")
    assert [len(shades(pane.locator(".picture"))) for pane in (flair, other)] == [8 * 24] * 2
    press(page, "1")
    check(numbers[1], 4)
    assert key_parts(unit) == {batch[0]["id"]: [3]}


def test_a_mask_lies_over_every_channel(tmp_path, page, visit):
    unit = PageProject(tmp_path)
    write_cases(unit.images, 1)
    init_project(unit.project, unit.images, "--channels", ",".join(CHANNELS), "--task", "segmentation")
    (unit.images / "case00_t1.nii.gz").unlink()
    unit("next")
    visit(unit)
    mask = lesion_mask((8, 24, 24))
    page.set_input_files("#mask-file", write_volume(tmp_path / "case00.nii.gz", mask))
    expect(page.locator(".overlay:visible")).to_have_count(2)
    for pane in page.locator(".pane").all()[1:]:
        overlay = pane.locator(".overlay")
        assert np.array_equal(shades(overlay, 3) > 0, as_shown(mask[4]).ravel() > 0)
        assert overlay.bounding_box() == pytest.approx(pane.locator(".picture").bounding_box(), abs=0.1)
    expect(page.locator("#key-parts")).to_be_hidden()
    press(page)
    before = on_screen(page)
    Hand(page, ".pane:nth-child(3) .picture").drag(*(stroke := [(3.2, 2.3), (20.1, 4.4)]))
    assert np.array_equal(on_screen(page), before | under_brush(before.shape, stroke, 3))


def test_a_study_shows_all_its_views_and_one_is_enlarged(tmp_path, page, visit):
    unit = PageProject(tmp_path)
    for view in ("frontal", "lateral"):
        write_picture(unit.images / f"study/{view}.png", view_pixels(1, view))
    write_volume(unit.images / "study/volume.nii.gz", case_voxels(1, "flair"))
    init_project(unit.project, unit.images, "--unit", "study")
    unit("next")
    ((key, layout),) = [(row["id"], api_of(visit(unit)).get(f"layout/{row['id']}").json()) for row in rows(unit.table)]
    expect(page.locator("#position")).to_have_text("Study 1 · no label")
    frontal, lateral, volume = (page.locator(".pane", has_text=name) for name in ("frontal", "lateral", "volume"))
    volume.hover()
    page.mouse.wheel(0, 100)
    expect(volume.locator(".title")).to_have_text("volume · 6 of 8")
    assert_shows(volume, as_shown(case_voxels(1, "flair")[5]))
    assert_shows(frontal, view_pixels(1, "frontal"))
    assert_shows(lateral, view_pixels(1, "lateral"))
    press(page, "k")
    small = lateral.locator(".picture").bounding_box()["width"]
    lateral.click()
    press(page, "b", "k")
    expect(page.locator(".pane:visible")).to_have_count(1)
    assert lateral.locator(".picture").bounding_box()["width"] > 1.5 * small
    expect(page.locator("#key-list button")).to_have_text(["volume, slice 6", "lateral"])
    page.locator("#key-list button").first.click()
    expect(volume).to_be_visible()
    page.get_by_role("button", name="Show all 3").click()
    expect(page.locator(".pane.key:visible")).to_have_count(2)
    press(page, "2")
    assert {layout["parts"][number]["name"] for number in key_parts(unit)[key]} == {"lateral", "volume, slice 6"}
