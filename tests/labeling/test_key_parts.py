"""Key slices, from the page's key to the training, and the slices behind the model's guess."""

import numpy as np
import pytest
from playwright.sync_api import expect

from archives import Department
from diagnose import Project
from diagnose.data.phantom.archive import write_series
from diagnose.project.folder import ProjectFolder
from diagnose.project.state import State
from helpers import TINY_ENCODER, press, rows
from pages import api_of, key_parts

BAND = 13  # the slice that is bright
CLASSES = ("normal", "bleed")


def ward_of(folder, *options, count=2, known=0):
    """Series of 20 slices, with an open batch. Of the `known` ones, every other is normal."""
    ward = Department(folder, 0)
    for number in range(count + known):
        volume = np.random.default_rng(number).integers(0, 20, (20, 16, 16)).astype("i2")
        if number < count or number % 2:
            volume[BAND] = 900
        write_series(
            ward.images / str(number),
            volume,
            SeriesInstanceUID=f"1.{number}",
            PatientID=str(number),
            PixelSpacing=[4, 4],
        )
    model = ["--encoder", TINY_ENCODER, "--input-size", 32]
    ward("init", "--images", ward.images, "--unit", "series", *model, *options)
    if known:
        Project(ward.project).label({str(number): CLASSES[number % 2] for number in range(count, count + known)})
    ward("next")
    return ward


def chips(page):
    return page.locator("#key-list button")


def test_key_slices_are_saved_with_the_answer_and_outlast_corrections(tmp_path, page, visit):
    ward = ward_of(tmp_path, "--classes", "normal,bleed")
    first, second = (row["id"] for row in rows(ward.table))
    visit(ward)
    press(page, "k", "ArrowDown", "k", "ArrowDown", "k", "k")
    expect(chips(page)).to_have_text(["slice 11", "slice 12"])
    expect(page.locator("#ticks .key")).to_have_count(2)
    expect(page.locator("#mark-key")).to_have_attribute("aria-pressed", "false")
    assert ward.records() == []
    press(page, "ArrowRight")
    expect(page.locator("#notice")).to_contain_text("The key slices of series 1 are saved once it has its class")
    expect(chips(page)).to_have_count(0)
    press(page, "ArrowLeft", "2")
    assert key_parts(ward) == {first: [10, 11]}

    press(page, "u")
    assert key_parts(ward) == {}
    press(page, "o", "ArrowLeft", "1")  # the marks have waited through the undo and the slip
    assert key_parts(ward) == {first: [10, 11]}
    page.reload()
    press(page, "ArrowLeft", "2", "ArrowLeft")
    chips(page).last.click()
    expect(page.locator("#slice")).to_have_text("Slice 12 of 20")
    page.click("#mark-key")
    press(page)
    assert (key_parts(ward), ward.records()[-1]["label"]) == ({first: [10]}, "bleed")
    press(page, "u")
    expect(chips(page)).to_have_count(2)
    assert key_parts(ward) == {first: [10, 11]}

    # In another plane, the key marks the axial slice under the pointer, and the button asks for a click.
    press(page, "ArrowRight", "z")
    expect(page.locator("#slice")).to_contain_text("of 16")
    column = page.evaluate("[...picture.getContext('2d').getImageData(0, 0, 1, 20).data].filter((_, i) => i % 4 == 0)")
    box = page.locator("#picture").bounding_box()
    middle, band = box["x"] + box["width"] / 2, box["y"] + box["height"] * (np.argmax(column) + 0.5) / 20
    page.mouse.move(middle, band)
    press(page, "k")
    assert page.locator(".frame .key").bounding_box()["y"] == pytest.approx(band, abs=1)
    page.click("#mark-key")
    expect(page.locator("#notice")).to_contain_text("Click the finding, to mark the axial slice")
    page.mouse.click(middle, band + box["height"] / 20)
    press(page, "2")
    assert key_parts(ward) == {first: [10, 11], second: [BAND - 1, BAND]}
    expect(page.locator("#grid button").first).to_contain_text("2 key slices")


def test_the_guess_names_its_slices_and_a_key_slice_changes_the_model(tmp_path, page, visit):
    ward = ward_of(tmp_path, "--classes", "normal,bleed", count=1, known=8)
    visit(ward)
    assert "deciding" not in page.locator("#viewing").inner_html()
    press(page, "z", "m")
    expect(page.locator("#hint")).to_contain_text("Guess: bleed")
    expect(page.locator("#deciding button")).to_have_text([f"slice {BAND + 1}"])
    page.click("#deciding button")
    expect(page.locator("#slice")).to_have_text(f"Slice {BAND + 1} of 20")
    expect(page.locator(".pane.deciding, #ticks .deciding")).to_have_count(2)
    press(page, "m")
    expect(page.locator(".pane.deciding, #ticks .deciding, #deciding:visible")).to_have_count(0)

    def probability():
        return Project(ward.project).predict(ward.images / "0")["probability:bleed"].item()

    press(page, "2")
    unmarked = probability()
    press(page, "ArrowLeft", "Home", "k")  # a slice on which the model would not have looked
    assert probability() != pytest.approx(unmarked, abs=1e-4)


def test_a_test_batch_has_no_deciding_slices(tmp_path, serve):
    ward = ward_of(tmp_path, "--classes", "normal,bleed", "--set", "budget=1", count=3, known=4)
    project = Project(ward.project)
    project.label({row["path"]: "bleed" for row in rows(ward.table)})
    (key,) = project.next(holdout=1)["id"]
    hint = api_of(serve(ward)[0]).get(f"hint/{key}").json()
    assert (hint["guess"], hint["deciding"]) == ("", [])


def test_readers_are_blind_to_each_others_marks_and_a_median_keeps_both(tmp_path, page, serve):
    ward = ward_of(tmp_path, "--task", "regression", count=3)
    first, *others = (row["id"] for row in rows(ward.table))
    ada, bob, chief = serve(ward, "ada", "bob", settlers=["chief"], reads=2)
    for key, number in zip(others, ("0", "100"), strict=True):  # beside which the two readers are close
        for link in (ada, bob):
            api_of(link).post("label", json={"id": key, "label": number}).raise_for_status()
    page.goto(ada)
    press(page, "k", "5", "0", "Enter")
    assert "key_parts" not in api_of(bob).get("batch").text.replace("most_key_parts", "")
    other = page.context.browser.new_page()
    other.goto(bob)
    press(other, "ArrowUp", "k")
    expect(chips(other)).to_have_text(["slice 10"])
    press(other, "5", "2", "Enter")
    assert State(ProjectFolder(ward.project)).labels[first].label == "51"
    assert key_parts(ward) == {first: [9, 10]}

    api_of(bob).post("label", json={"id": first, "label": "500"}).raise_for_status()
    page.goto(chief)
    page.get_by_role("button", name="Disputes").click()
    expect(chips(page)).to_have_text(["ada: slice 11", "bob: slice 10"])


def test_findings_keep_their_marks_until_they_are_contradicted(tmp_path, serve):
    ward = ward_of(tmp_path, "--task", "multilabel", "--classes", "bleed,mass")
    row = rows(ward.table)[0]
    api, key = api_of(serve(ward, "ada")[0]), row["id"]
    marks = [part["mark"] for part in api.get(f"layout/{key}").json()["parts"]]
    for no_mark in ("Jane Doe", "@9999", "@nan"):
        refused = api.post("label", json={"id": key, "label": "bleed", "key_parts": [no_mark]})
        assert refused.status_code == 409 and "is not there now" in refused.text
    api.post("label", json={"id": key, "label": "bleed", "key_parts": [marks[3]]}).raise_for_status()
    api.post("label", json={"id": key, "label": "bleed|mass"}).raise_for_status()
    assert key_parts(ward) == {key: [3]}

    project = Project(ward.project)
    project.classes(add=["cyst"])
    project.label({row["path"]: "bleed|mass|cyst"}, reader="ada")
    assert ward.records()[-1]["label"] == "bleed|mass|cyst" and key_parts(ward) == {key: [3]}
    project.label({row["path"]: "mass"}, reader="ada")
    assert key_parts(ward) == {}
