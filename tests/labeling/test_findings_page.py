"""That the page keeps what a reader gives, and tells truly what it has. In a real browser."""

import base64
import io

import numpy as np
from PIL import Image
from playwright.sync_api import expect

from archives import Department
from diagnose import Project
from diagnose.data.phantom.archive import write_series
from helpers import Clinic, press, rows, write_dicom
from pages import api_of

KEYS = {
    "0,1,2,3": "0123",
    "5,4,3,2,1": "54321",
    "8,9,10,unsure": "89qw",
    "-1,0,1,1.5": "q01w",
    "none,grade 1,grade 2,grade 12": "q12w",
    "4,4a,4b": "4qw",
    "stage II,stage IIIa,stage IIIb": "2qw",
    "COVID-19,normal,pneumonia": "123",
    "a,b,c,d,e,f,g,h,i,j,k": "1234567890q",
}


def labels_of(clinic):
    return Project(clinic.project).labels().set_index("id")["label"].to_dict()


def test_digits_ties_and_disputes(tmp_path, page, visit):
    clinic = Clinic(tmp_path, ["0", "1", "2"])
    clinic.init("--task", "ordinal", "--reads", 2, "--set", "budget=2", labeled=0)
    project = Project(clinic.project)
    first, second = project.next()["id"]
    visit(clinic, settlers=["cy"])
    script = "async names => (await import('./panels/classes.js')).classKeys(names).join('')"
    assert {names: page.evaluate(script, names.split(",")) for names in KEYS} == KEYS

    page.click("#window")
    press(page, "Escape", "1", "0")
    assert [row["label"] for row in clinic.records()] == ["1", "0"]
    project.label({first: "0"}, "ada")
    expect(page.locator("#finished")).to_contain_text("1 waits for other readers", timeout=15_000)
    page.get_by_role("button", name="Disputes").click()
    press(page, "2")
    expect(page.locator("#count")).to_contain_text("1 of 1 settled")
    project.label({second: "2"}, "ada")
    expect(page.locator("#count")).to_contain_text("1 of 2 settled", timeout=15_000)
    page.get_by_role("button", name="Batch", exact=True).click()
    expect(page.locator("#finished")).to_contain_text("1 image has no label until a settler decides")
    expect(page.locator("#count")).to_contain_text("1 of 2 labelled · 1 in dispute")

    page.locator("#grid button").first.click()
    press(page, "0")
    expect(page.locator("#notice")).to_contain_text("its dispute is open again")
    expect(page.get_by_role("button", name="Disputes")).to_contain_text("2")
    assert labels_of(clinic) == {first: "0"}
    press(page, "u")
    assert labels_of(clinic) == {first: "2"}
    press(page, "u")
    expect(page.locator("#queues [aria-pressed=true]")).to_contain_text("Disputes")
    assert labels_of(clinic) == {}


def test_ticks_searches_marks_and_the_map(clinic, page, visit):
    for name in list(clinic.truth)[:15:3]:
        clinic.truth[name] = "No Finding"
    clinic.truth[list(clinic.truth)[1]] = "liver|kidney"
    # The map shows the pool's learner. With a grid there is no plan, so that is the model of `predict` too.
    clinic.init("--task", "multilabel", "--set", "learner.grid=2", labeled=24)
    project = Project(clinic.project)
    project.label(dict.fromkeys(list(clinic.truth)[-4:], "ood"))
    ids = list(project.next()["id"])
    api = api_of(visit(clinic))

    points = api.post("map", json={}).json()["points"]
    paths = {key: item.path for key, item in project._folder.items().items()}
    predicted = project.predict(clinic.images).set_index("path")["label"]
    assert [point["guess"] for point in points] == [predicted[paths[point["id"]]] for point in points]
    assert {point["id"]: point["label"] for point in points if point["label"]} == labels_of(clinic)
    assert [api.get(f"hint/{key}").json()["guess"] for key in ids] == [predicted[paths[key]] for key in ids]
    assert "ood" in set(predicted)

    page.keyboard.press("Enter")
    page.keyboard.press("2")  # before the next image is there
    press(page, "Enter", "ArrowLeft", "3")
    expect(page.locator("#position")).to_have_text("Image 2 · kidney · changed, not saved yet")
    press(page, "ArrowRight")
    assert [labels_of(clinic)[key] for key in ids[:2]] == ["No Finding", "kidney|spleen"]

    held = []
    page.route("**/api/similar", lambda route: held.append(route), times=1)
    with page.expect_request("**/api/similar"):
        press(page, "f")
    press(page, "Escape", "ArrowRight", "f")
    tiles = page.locator("#found button")
    expect(tiles.first).to_be_visible()
    with page.expect_response("**/api/similar"):
        held[0].continue_()
    expect(page.locator("#examples img")).to_have_attribute("data-id", ids[3])
    found = tiles.evaluate_all("tiles => tiles.map(tile => tile.value)")
    assert found == api.post("similar", json={"ids": [ids[3]]}).json()["ids"]

    for count in (2, 1):
        for at in range(count):
            tiles.nth(at).click()
        page.click("#found-junk")
        expect(page.locator("#found-text")).to_contain_text(f"Marked {count} ")
    page.dblclick("#found-undo", delay=100)
    expect(page.locator("#found-undo")).to_have_text("Undo 2 marks")
    assert labels_of(clinic).keys() & set(found) == set(found[:2])
    press(page, "Escape", "l")
    page.select_option("#map select", "label")
    expect(page.locator("#map .legend")).to_contain_text("No Finding")

    page.reload()
    expect(page.locator("#undo")).to_contain_text("Undo 2 junk marks")
    press(page, "u")
    expect(page.locator("#undo")).to_contain_text("Undo kidney, spleen on image 2")
    assert not labels_of(clinic).keys() & set(found)
    press(page, "u")
    assert labels_of(clinic)[ids[1]] == "kidney"


def test_a_lone_slice_has_its_sides_and_a_window_that_shows_it(tmp_path, page, visit):
    department = Department(tmp_path, 0)
    department.images.mkdir()
    ramp = np.arange(100, dtype="i2").reshape(10, 10)
    lost = dict(Modality="MR", WindowCenter=470, WindowWidth=950, ImageOrientationPatient=[-1, 0, 0, 0, 0, -1])
    write_dicom(department.images / "mr", ramp, **lost)
    write_dicom(department.images / "clip", np.stack([ramp.astype("u1")] * 3), Modality="US", FrameTime=50)
    department.init(labeled=0)
    department("next")
    visit(department)
    is_mr_first = rows(department.table)[0]["path"] == "mr"
    to_mr, to_clip = ("ArrowLeft", "ArrowRight") if is_mr_first else ("ArrowRight", "ArrowLeft")
    press(page, to_mr)
    assert "".join(page.locator("#stage b").all_text_contents()) == "LRSI"
    assert page.evaluate("picture.getContext('2d').getImageData(9, 9, 1, 1).data[0]") == 255
    expect(page.locator("#window")).to_contain_text("470 / 950")
    page.fill("#width", "77")
    press(page, "Enter", to_clip)
    assert page.input_value("#width") != "77"
    press(page, to_mr)
    assert page.input_value("#width") == "77"


def test_the_heat_map_of_a_series_names_the_slice_of_its_finding(tmp_path, page, visit):
    department = Department(tmp_path, 0)
    random = np.random.default_rng(0)
    for number in range(9):
        volume = random.integers(-100, 200, (20, 16, 16)).astype("i2")
        if number % 2 == 0:  # the model pools over places, so the classes must differ in what is there, not in where
            volume[9:12, 4:12, number : number + 8] = 900
        write_series(department.images / str(number), volume, SeriesInstanceUID=f"1.{number}", PatientID=str(number))
    department.init(labeled=0)
    project = Project(department.project)
    project.label({str(number): department.classes[number % 2] for number in range(8)})
    (key,) = project.next()["id"]
    api = api_of(visit(department))
    why = api.get(f"explanation/{key}").json()
    for near in why["nearest"]:
        pixels = np.asarray(Image.open(io.BytesIO(base64.b64decode(near["picture"].partition(",")[2]))))
        assert not np.ptp(np.atleast_3d(pixels), axis=2).any()
    press(page, "z", "m")
    assert why["heat"] and why["slice"] in range(9, 12)
    expect(page.locator("#reasons")).to_contain_text(f"for {department.classes[0]}, on slice {why['slice'] + 1}")
    page.click("#reasons button")
    expect(page.locator("#slice")).to_have_text(f"Slice {why['slice'] + 1} of 20")
