"""Findings and masks on the page, in a real browser."""

import numpy as np
import pytest
from outlined import Outlined, load
from playwright.sync_api import expect

from diagnose import Project
from helpers import press, rows
from pages import api_of, look_through


def labels_of(study):
    labels = dict(Project(study.project).labels()[["path", "label"]].to_numpy().tolist())
    return [labels.get(row["path"]) for row in rows(study.table)]


def opaque(page):
    script = "c => [...c.getContext('2d').getImageData(0, 0, c.width, c.height).data.filter((_, at) => at % 4 === 3)]"
    expect(page.locator("#overlay")).to_be_visible()
    return np.array(page.locator("#overlay").evaluate(script)) > 0


def test_findings_are_toggled_by_key(clinic, page, visit):
    clinic.init("--task", "multilabel", labeled=0)
    clinic("next")
    api = api_of(visit(clinic))
    press(page, "3", "1", "2", "2", "ArrowRight", "ArrowLeft")
    expect(page.locator("#classes [aria-pressed=true]")).to_have_text(["1liver", "3spleen"])
    assert labels_of(clinic)[0] is None
    press(page, "Enter", "Enter", "2", "o")
    assert labels_of(clinic)[:4] == ["liver|spleen", "No Finding", "ood", None]
    press(page, "ArrowLeft", "ArrowLeft", "ArrowLeft", "1", "Enter")
    assert labels_of(clinic)[0] == "spleen"
    press(page, "u")
    assert labels_of(clinic)[0] == "liver|spleen"
    expect(page.locator("#classes [aria-pressed=true]")).to_have_count(2)

    clinic("classes", "--rename", "liver", "hepar")
    press(page, "g")
    expect(page.locator("#notice")).to_contain_text("The classes have changed")
    if page.locator("#review").is_visible():  # the page had learnt of it by itself, before the key
        press(page, "g")
    press(page, "1", "Enter")
    assert labels_of(clinic)[3] == "hepar"
    shown = api.get("batch").json()["classes_digest"]
    clinic("classes", "--add", "lung")
    unseen = api.post("label", json={"id": rows(clinic.table)[4]["id"], "label": "hepar", "classes_digest": shown})
    assert unseen.json()["stale"] and labels_of(clinic)[4] is None
    expect(page.locator("#classes")).to_contain_text("lung", timeout=15_000)

    press(page, "ArrowLeft", "2")
    page.click("#sign-out")
    expect(page.locator("#error")).to_contain_text("Open the whole link", timeout=15_000)
    assert labels_of(clinic)[3] == "hepar|kidney"


def test_a_draft_is_accepted_corrected_or_dropped(tmp_path, page, visit):
    (study := Outlined(tmp_path)).init("--set", "budget=4", "--set", "masks.steps=40")
    study("next")
    names = [row["path"] for row in rows(study.table)]
    drafts = [load(study.table.parent / "masks" / name) for name in names]
    visit(study)
    assert drafts[0].any() and np.array_equal(opaque(page), drafts[0].ravel() > 0)
    assert page.locator("#overlay").bounding_box() == pytest.approx(page.locator("#picture").bounding_box(), abs=0.1)
    press(page, "t", "Enter")
    expect(page.locator("#notice")).to_contain_text("not accepted")
    press(page, "t", "Enter")
    assert np.array_equal(study.stored(names[0]), drafts[0]) and study.status()["untouched_drafts"] == 1

    with page.expect_download() as download:
        press(page, "d")
    download.value.save_as(file := tmp_path / download.value.suggested_filename)
    assert np.array_equal(load(file), drafts[1])
    file.write_bytes((tmp_path / "truth" / names[1]).read_bytes())
    with page.expect_file_chooser() as chooser:
        press(page, "c")
    chooser.value.set_files(file)
    expect(page.locator("#notice")).to_contain_text("Saved")
    assert np.array_equal(opaque(page), study.true(names[1]).ravel() > 0)
    press(page, "Enter")
    assert np.array_equal(study.stored(names[1]), study.true(names[1]))

    other = names[1].removesuffix(".png")
    for stem in (file.stem, f"my {file.stem}", other, f"{other}(1)", f"{other}_corrected", f"Copy of {other}"):
        page.set_input_files("#mask-file", {"name": f"{stem}.png", "mimeType": "", "buffer": file.read_bytes()})
        expect(page.locator("#error")).to_contain_text(f"{stem}.png is the mask of another image")
    press(page, "e", "o")
    assert labels_of(study)[2:] == ["No Finding", "ood"]
    press(page, "u", "u")
    assert labels_of(study)[2:] == [None, None]
    page.reload()
    expect(page.locator("#undo")).to_contain_text("Undo the mask on image 2")
    press(page, "u")
    assert labels_of(study)[0] and labels_of(study)[1:] == [None, None, None]


def test_a_settler_sees_each_readers_mask_on_every_plane(tmp_path, page, visit):
    from outlined import GEOMETRIES, save

    (study := Outlined(tmp_path, volumes=True, count=2, junk=0)).init("--reads", 2, labeled=0)
    name, truth = "001.nii.gz", study.true("001.nii.gz")
    for reader, mask in (("ada", truth), ("bob", np.roll(truth, 6, 0))):
        study("import", save(tmp_path / reader / name, mask, GEOMETRIES["flipped"]), "--reader", reader)
    study("next")
    visit(study, settlers=["cy"])
    page.get_by_role("button", name="Disputes").click()
    expect(page.locator("#compare")).to_have_attribute("aria-pressed", "true")
    press(page, ",")
    expect(page.locator("#overlay-text")).to_contain_text("ada's mask")
    standard = truth.T[::-1, ::-1]  # from the feet up, from the front back, and to the patient's left
    assert np.array_equal(opaque(page), standard[6].ravel() > 0)
    press(page, "ArrowDown", "z")
    expect(page.locator("#overlay")).to_have_attribute("height", "12")
    assert np.array_equal(opaque(page), standard[::-1, 10].ravel() > 0)
    page.get_by_role("button", name="bob").click()
    expect(page.locator("#overlay-text")).to_contain_text("bob's mask")
    look_through(page)
    press(page, "Enter")
    assert np.array_equal(study.stored(name), np.roll(truth, 6, 0)) and study.status()["disputed"] == 0
