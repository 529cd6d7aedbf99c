import shutil

import httpx
import numpy as np
import pytest
from playwright.sync_api import expect

from helpers import Clinic, press, rows, write_dicom
from pages import api_of


def test_a_reader_labels_a_batch_and_gets_the_next(tmp_path, serve_command, page):
    clinic = Clinic(tmp_path, ["<img src=x onerror=alert(1)>", "kidney", "spleen"])
    clinic.init()
    clinic("next")
    ids, (server, link) = [row["id"] for row in rows(clinic.table)], serve_command(clinic, "--reader", "first")
    page.goto(link)
    expect(page.locator("#classes button").first).to_contain_text("<img src=x")
    assert "Guess" not in page.content() and "guess" not in api_of(link).get("batch").raise_for_status().text
    press(page, "m")
    expect(page.locator("#hint")).to_contain_text("Guess")
    press(page, "1", "2", "u")
    expect(page.locator("#hint")).to_be_hidden()
    expect(page.locator("#count")).to_have_text("1 of 6 labelled")
    press(page, "3", "o", "s", "2", "2")
    expect(page.locator("#grid button")).to_have_count(6)
    page.locator("#grid button").nth(5).click()
    press(page, "o")
    given = [
        (0, clinic.classes[0]),
        (1, "kidney"),
        (1, ""),
        (1, "spleen"),
        (2, "ood"),
        (3, "skip"),
        (4, "kidney"),
        (5, "kidney"),
        (5, "ood"),
    ]
    assert [(row["id"], row["label"], row["reader"]) for row in clinic.records()[9:]] == [
        (ids[at], label, "first") for at, label in given
    ]
    page.click("#next")
    expect(page.locator("#round")).to_have_text("Round 2", timeout=120_000)
    press(page, "2")
    server.kill()
    server.wait()
    press(page, "2")
    expect(page.locator("#error")).to_contain_text("Not saved")
    expect(page.locator("#position")).to_contain_text("Image 2")
    assert clinic.status()["pending"] == 5


def test_windowing_has_the_full_depth_and_zoom_works(clinic, serve, page):
    shutil.rmtree(clinic.images)
    clinic.images.mkdir()
    write_dicom(clinic.images / "a.dcm", np.tile(np.array([0, 30000, 30001, 60000], "u2"), (300, 100)))
    clinic.init(labeled=0)
    clinic("next")
    page.goto(serve(clinic)[0])
    press(page)
    shades = "[...picture.getContext('2d').getImageData(0, 0, 4, 1).data].filter((_, i) => i % 4 == 0)"
    assert page.evaluate("[picture.width, picture.height]") == [400, 300]
    assert page.evaluate(shades) == [0, 128, 128, 255]
    page.click("#level")
    page.keyboard.type("30000.5")
    page.keyboard.press("Tab")
    page.keyboard.type("1")
    assert page.evaluate(shades) == [0, 0, 255, 255]
    assert clinic.records() == []
    width = page.locator("#picture").bounding_box()["width"]
    press(page, "Enter", "+")
    assert page.locator("#picture").bounding_box()["width"] == pytest.approx(1.25 * width) and width > 900


def test_another_sites_page_can_neither_read_nor_post(clinic, serve, page, web):
    clinic.init()
    clinic("next")
    link, key = serve(clinic)[0], rows(clinic.table)[0]["id"]
    page.goto(web)
    attempts = """([link, id]) => Promise.allSettled([
        fetch(link + 'api/batch'),
        fetch(link + 'api/label', {method: 'POST', mode: 'no-cors', body: JSON.stringify({id, label: 'ood'})}),
        Object.assign(new Image(), {src: link + 'api/thumbnail/' + id}).decode(),
    ]).then(results => results.map(result => result.status))"""
    assert page.evaluate(attempts, [link.partition("#")[0], key]) == ["rejected"] * 3
    answer, api = {"id": key, "label": "ood"}, api_of(link)
    assert api.get("batch", headers={"Host": "other.example"}).status_code == 403
    assert api.post("label", json=answer, headers={"Origin": web}).status_code == 403
    assert api.post("label", json={**answer, "label": "x" * 9999}).status_code == 413
    assert api.post("label", json={**answer, "label": "lung"}).status_code == 409
    assert api.post("label", data=answer).status_code == 415
    assert api.post("upload", files={"file": b"0"}).status_code == 415  # only a project of masks takes a file
    assert api.post("label", content=iter([b"{}"]), headers={"Content-Type": "application/json"}).status_code == 413
    assert api.post("junk", json={"ids": ["x" * 9999]}).json() == {"ids": []}
    assert api.get("batch", params={"queue": "other"}).status_code == 422
    assert api.get("batch", headers={"Authorization": ""}).headers["Cache-Control"] == "no-store"
    assert len(clinic.records()) == 9


def test_each_reader_has_a_token(clinic, serve, page):
    clinic.init()
    clinic("next")
    with pytest.raises(ValueError, match="--reader"):
        clinic("label", "--host", "0.0.0.0")
    first, second = serve(clinic, "first", "second")
    bare = first.split("#")[0]
    assert [
        httpx.get(f"{bare}api/batch", headers=given).status_code for given in ({}, {"Authorization": "Bearer x"})
    ] == [401, 401]
    page.goto(second)
    press(page, "1")
    assert clinic.records()[-1]["reader"] == "second"
    assert page.url == bare
