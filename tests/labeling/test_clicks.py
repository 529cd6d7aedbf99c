"""Outlines from a box or a click, by a tiny model with random weights: the server's part, and the page's."""

import logging
import shutil
import threading
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from outlined import Outlined
from playwright.sync_api import expect
from tiny_sam import save_sam_2

from diagnose import Project
from diagnose.base.yaml_files import edit_yaml
from diagnose.learning.encoders.names import DEFAULT_CLICK_MODEL
from diagnose.problems.segmentation.prompts import ahead
from diagnose.problems.segmentation.prompts.messages import from_runs
from diagnose.problems.segmentation.prompts.network import PromptNetwork
from diagnose.problems.segmentation.prompts.outliner import Click, Outliner
from diagnose.problems.segmentation.prompts.outlining import prompted
from diagnose.problems.segmentation.prompts.sights import Area, Sight, picture_of
from diagnose.problems.segmentation.store import MaskStore
from helpers import git, press, wait_until
from pages import api_of, look_through

SLICES, HEIGHT, WIDTH = 12, 20, 16
WHOLE = Area(0, 0, WIDTH, HEIGHT)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    study = Outlined(tmp_path_factory.mktemp("clicks"), volumes=True, count=4, junk=0)
    study.model = save_sam_2(study.folder / "sam")
    study.init("--set", f"click_model={study.model}", "--set", "budget=2", labeled=0)
    Project(study.project).next()
    return study


class Encodings:
    """Notes what is encoded, and can hold the encoder up."""

    def __init__(self, monkeypatch):
        self.sights, self.may_go_on = [], threading.Event()
        self.may_go_on.set()

        def noting(series, sight):
            self.sights.append(sight)
            self.may_go_on.wait(60)
            return picture_of(series, sight)

        monkeypatch.setattr(ahead, "picture_of", noting)


def gaze_at(key, number, **more):
    return {"id": key, "plane": "axial", "slice": number, "view": WHOLE, **more}


def click_on(key, number, **more):
    return gaze_at(key, number) | {"value": 1, "classes": [WIDTH * HEIGHT, 0], "clicks": [[5, 6, True]]} | more


def outcome(api, request):
    replies = iter(lambda: api.post("outline", json=request), None)
    return next(reply for reply in replies if "waiting" not in reply.json())


@pytest.mark.server
def test_the_batch_is_encoded_ahead_once_and_a_click_goes_first(study, monkeypatch):
    encodings, (first, second) = Encodings(monkeypatch), (pick.id for pick in study.state.batch)
    encodings.may_go_on.clear()
    served = Project(study.project).page(port=0)
    api = api_of(*served.links.values())
    wait_until(lambda: encodings.sights)
    assert api.post("gaze", json=gaze_at(second, 10)).json() == {"waiting": "Preparing this slice for clicks"}
    assert "waiting" in api.post("outline", json=click_on(first, 0)).json()
    encodings.may_go_on.set()
    wait_until(lambda: len(set(encodings.sights)) == 2 * SLICES)
    order = [(sight.key, sight.slice) for sight in encodings.sights]
    near = [(second, number) for number in (10, 11, 9, 8)] + [(first, number) for number in (6, 7, 5, 8, 4)]
    assert order[:12] == [(first, 6), (first, 0), *near, (second, 7)]
    assert len(order) == 2 * SLICES + 1  # the first made way for the click
    classes = outcome(api, click_on(*order[-1])).json()["classes"]
    served.stop()
    wait_until(lambda: "clicks" not in [thread.name for thread in threading.enumerate()])

    served = Project(study.project).page(port=0)
    api = api_of(*served.links.values())
    assert outcome(api, click_on(*order[-1])).json()["classes"] == classes
    assert from_runs(classes, (HEIGHT, WIDTH))[6, 5] == 1 and len(encodings.sights) == len(order)
    assert not study.state.labels and not git(study.project, "status", "--porcelain")

    unseen = next(key for key in study.state.items if key not in (first, second))
    refused = {
        "in no batch": {"id": unseen},
        "no such slice": {"slice": SLICES},
        "no such channel": {"channel": 1},
        "outside this slice": {"clicks": [[WIDTH, 0, True]]},
        "not a class": {"value": 3},
        "does not fit": {"classes": [80_000_000, 1] * 100},
        "has an area": {"boxes": [[5, 5, 5, 9]]},
        "neither a box": {"clicks": []},
        "at most 32": {"clicks": [[1, 1, True]] * 33},
        "finite": {"window": ["NaN", 1]},
        "must state its length": {"classes": [0] * 2_200_000},
    }
    for reason, change in refused.items():
        assert reason in outcome(api, click_on(first, 3) | change).json()["error"]
    assert api.post("outline", json=click_on(first, 3), headers={"Authorization": ""}).status_code == 401
    served.stop()


def shown_slice(page, number):
    read = """async (slice) => {
      const { state } = await import("./panels/base.js");
      return [...state.panel.editor.mask.read({ plane: "axial", slice })];
    }"""
    return np.array(page.evaluate(read, number), np.uint8).reshape(HEIGHT, WIDTH)


def on_screen(page, x, y):
    frame = page.locator(".pane.active .frame").first.bounding_box()
    return frame["x"] + x / WIDTH * frame["width"], frame["y"] + y / HEIGHT * frame["height"]


def test_a_reader_outlines_with_a_box_and_clicks(study, page, visit, monkeypatch):
    encodings, state = Encodings(monkeypatch), study.state
    key, network = state.batch[0].id, PromptNetwork(study.model, torch.device("cpu"))
    series = state.source(key).open()

    def expected(number, classes, value, boxes, clicks, window=None):
        encoded = network.encode(picture_of(series, Sight(key, 0, "axial", number, window, WHOLE)))
        return prompted(Outliner(network, encoded, WHOLE), classes, value, boxes, clicks)

    def settled():
        expect(page.locator(".prompts")).to_have_count(0)

    visit(study)
    press(page, "q")
    status, blank = page.locator("#click-status"), np.zeros((HEIGHT, WIDTH), np.uint8)
    expect(status).to_contain_text("Drag a box")
    page.mouse.move(*on_screen(page, 12.5, 15.5))
    page.mouse.down()
    page.mouse.move(*on_screen(page, 2.5, 3.5), steps=2)
    with page.expect_request("**/api/outline") as sent:
        page.mouse.up()
    settled()
    (box,) = (Area(*box) for box in sent.value.post_data_json["boxes"])
    assert box == pytest.approx((2.5, 3.5, 12.5, 15.5), abs=0.05)
    boxed = shown_slice(page, 6)
    assert boxed.any() and np.array_equal(boxed, expected(6, blank, 1, [box], []))

    y, x = np.argwhere(boxed)[0]
    page.locator("#take-away").click()
    expect(status).to_contain_text("Click on what is too much")
    page.mouse.dblclick(*on_screen(page, x + 0.5, y + 0.5))  # it counts once
    settled()
    assert shown_slice(page, 6)[y, x] == 0
    expect(page.locator("#notice")).not_to_contain_text("changed nothing")
    page.locator("#take-away").click()
    press(page, "u")
    assert np.array_equal(shown_slice(page, 6), boxed)

    # In a new window the slice has to be encoded again. The click waits, and keeps its slice and its class.
    encodings.may_go_on.clear()
    press(page, "ArrowUp", "2")
    number = page.locator("#slider").evaluate("slider => slider.valueAsNumber")
    for field, value in {"#level": "300", "#width": "401"}.items():
        page.locator(field).fill(value)
    page.keyboard.press("Enter")
    with page.expect_request("**/api/outline") as sent:
        page.mouse.click(*on_screen(page, 8.5, 9.5))
    expect(status).to_contain_text("Your click waits")
    press(page, "ArrowUp", "1", "Enter")
    expect(page.locator("#notice")).to_contain_text("waiting for its outline")
    encodings.may_go_on.set()
    expect(page.locator("#notice")).to_contain_text(f"on slice {number + 1}")
    asked = sent.value.post_data_json
    clicked = expected(number, blank, 2, [], [Click(*asked["clicks"][0])], tuple(asked["window"]))
    assert asked["window"][0] == 99.5 and clicked[9, 8] == 2 and np.array_equal(shown_slice(page, number), clicked)

    press(page, "ArrowDown", "ArrowDown", "'")
    expect(page.locator("#notice")).to_contain_text("arried")
    shown = np.stack([shown_slice(page, each) for each in range(SLICES)])
    assert not study.state.labels
    look_through(page)
    press(page, "Enter")
    state = wait_until(lambda: study.state.labels and study.state)
    stored = MaskStore.of(state).read(state.labels[key].mask)
    assert np.array_equal([series.plane.cut(stored, each) for each in range(SLICES)], shown)


@pytest.mark.server
@pytest.mark.parametrize(("model", "reason"), [("off", "turned off"), ("facebook/sam-vit-base", "diagnose fetch")])
def test_without_a_model_the_page_is_told_why(study, serve, caplog, model, reason):
    path = study.project / "params.yaml"
    before, basis = path.read_bytes(), study.state.settings.model_basis()
    edit_yaml(path, {"click_model": model}, [])
    try:
        api, key = api_of(*serve(study)), study.state.batch[0].id
        assert reason in outcome(api, click_on(key, 3)).json()["error"]
        assert reason in api.post("gaze", json=gaze_at(key, 3)).json()["failure"]
        warnings = [record.message for record in caplog.records if record.levelno == logging.WARNING]
        assert any(reason in each for each in warnings) == (model != "off")
        assert study.state.settings.model_basis() == basis
    finally:
        path.write_bytes(before)


@pytest.mark.server
def test_offline_the_model_is_found_in_the_folder_that_label_is_given(study, serve_command, tmp_path):
    moved = SimpleNamespace(project=shutil.copytree(study.project, tmp_path / "project"))
    edit_yaml(moved.project / "params.yaml", {}, ["click_model"])
    shutil.copytree(study.model, tmp_path / "weights" / DEFAULT_CLICK_MODEL)
    _, link = serve_command(moved, "--weights-dir", tmp_path / "weights")
    outlined = outcome(api_of(link), click_on(study.state.batch[0].id, 3)).json()
    assert from_runs(outlined["classes"], (HEIGHT, WIDTH))[6, 5] == 1
