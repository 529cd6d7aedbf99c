"""A source of suggestions in a project: it is stored, shared and hinted at, and never becomes a label."""

import copy
import shutil

import pandas as pd
import pytest
from playwright.sync_api import expect

from diagnose import Project, UserError
from diagnose.project.folder import ProjectFolder
from diagnose.project.state import State
from helpers import TINY_ENCODER, Clinic, git, passed_on, press, tree, write_rows
from pages import api_of

CHANCES = {"probability:liver": 0.5, "probability:kidney": 0.3, "probability:spleen": 0.2}


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    clinic = Clinic(tmp_path_factory.mktemp("sources"))
    clinic.init("--patient-pattern", "{patient}/*")
    return clinic


@pytest.fixture
def clinic(started, tmp_path):
    clinic = copy.copy(started)
    clinic.folder, clinic.project = tmp_path, shutil.copytree(started.project, tmp_path / "project")
    return clinic


def table_of(clinic, name="Mrs Sentinel.csv", paths=slice(None), **cells):
    table = [{"path": path, "label": label, "confidence": 0.8, **cells} for path, label in clinic.truth.items()]
    return write_rows(clinic.folder / name, table[paths])


def said(clinic, source=None):
    return Project(clinic.project).suggestions(source).set_index("path")["label"].to_dict()


def test_a_suggestion_is_no_label(clinic):
    project = Project(clinic.project)
    status, labels, agreement = clinic.status(), project.labels(), project.agreement(model=False)
    project.dataset(clinic.folder / "before")

    assert "75 images from the source 'Mrs Sentinel'" in clinic("suggest", table_of(clinic, label="kidney", site="A"))

    assert clinic.status() == status | {"suggestions": {"Mrs Sentinel": 75}}
    assert "Mrs Sentinel (75 images)" in clinic("status")
    assert project.labels().equals(labels) and project.agreement(model=False) == agreement
    project.dataset(clinic.folder / "after")
    assert tree(clinic.folder / "after") == tree(clinic.folder / "before")
    state = State(ProjectFolder(clinic.project))
    assert "site" in state.columns and "confidence" not in state.columns
    assert len(state.pool) == 75 - 9 and len(project.next()) == 6
    batch = project.next(holdout=3, force=True)
    assert len(batch) == 9 and not any(batch["label"]) and not State(ProjectFolder(clinic.project)).test


def test_the_other_columns_of_a_frame_or_of_json_are_kept(clinic):
    project, paths = Project(clinic.project), list(clinic.truth)[:3]
    before = project.columns()
    project.suggest(dict.fromkeys(paths, "liver"))
    assert project.columns().equals(before)
    frame = pd.DataFrame({"label": "liver", "confidence": 0.8, "site": ["north", "south", "north"]}, paths)
    project.suggest(frame)
    later = pd.DataFrame({"path": paths, "label": "liver", "age": [30, 40, 50]})
    later.to_json(clinic.folder / "model.json", orient="records")
    project.suggest(clinic.folder / "model.json")
    found = project.columns(where=["site=north", "age>35"]).set_index("column")["commonest"]
    assert found["path"] == {paths[2]: 1} and "confidence" not in found


def test_a_table_whose_patients_are_not_kept_apart_says_so(clinic, tmp_path):
    project = Project.create(tmp_path / "plain", images=clinic.images, classes=["liver"], encoder=TINY_ENCODER)
    frame = pd.DataFrame({"path": list(clinic.truth)[:2], "label": "liver", "Patient ID": 7})
    assert "just the paths and the patients" in project.suggest(frame).notes[0]
    project.import_labels(write_rows(tmp_path / "patients.csv", frame.drop(columns="label").to_dict("records")))
    assert not project.suggest(frame).notes


def test_a_source_is_updated_replaced_and_removed(clinic):
    first, second, *_ = clinic.truth
    clinic("suggest", table_of(clinic), "--source", "Old")
    commits = git(clinic.project, "rev-list", "HEAD")
    assert "Nothing changed" in clinic("suggest", table_of(clinic, paths=slice(None, None, -1)), "--source", "old")
    with pytest.raises(UserError, match="between 0 and 1"):
        clinic("suggest", table_of(clinic, confidence=-3), "--source", "old")
    assert git(clinic.project, "rev-list", "HEAD") == commits and said(clinic) == clinic.truth

    correction = table_of(clinic, paths=slice(1), label="ood")
    assert "74 images besides stays" in clinic("suggest", correction, "--source", "old")
    assert said(clinic) == clinic.truth | {first: "ood"}
    clinic("suggest", correction, "--source", "old", "--replace")
    Project(clinic.project).suggest({second: "liver"})
    assert clinic("suggest").split()[-6:] == ["Old", "1", "1", "python", "1", "1"]
    with pytest.raises(UserError, match="Did you mean 'Old'"):
        clinic("suggest", "--remove", "olde")
    clinic("suggest", "--remove", "old")
    assert said(clinic) == {second: "liver"}


def test_suggestions_follow_the_classes(clinic):
    project, (first, second, *_) = Project(clinic.project), clinic.truth
    project.suggest([{"path": first, "label": "kidney", **CHANCES}, {"path": second, "label": "spleen", **CHANCES}])

    def row_of(path):
        return project.suggestions().set_index("path").drop(columns=["id", "source"]).loc[path].dropna().to_dict()

    project.classes(rename=("kidney", "renal"))
    project.classes(add=["kidney"])  # the name now means another class
    assert row_of(first)["label"] == "renal" and "probability:kidney" not in row_of(first)
    project.classes(merge=("renal", "liver"))
    merged = {"probability:liver": 0.8, "probability:spleen": 0.2}
    assert row_of(first) == pytest.approx({"label": "liver", "confidence": 0.8, **merged})
    project.classes(merge=("spleen", "ood"))
    assert row_of(second) == pytest.approx({"label": "ood", "confidence": 0.2, "p_id": 0.8, "probability:liver": 1})


def test_clones_share_sources_and_git_holds_no_name(clinic):
    clinic.share()
    other = clinic.clone("other")
    git(other.project, "remote", "rename", "origin", "away")
    git(other.project, "remote", "set-url", "away", clinic.folder / "unmounted")
    other("suggest", table_of(clinic, paths=slice(40, None)))
    clinic("suggest", table_of(clinic, "reports.csv", slice(10)))
    git(other.project, "remote", "set-url", "away", clinic.folder / "origin.git")
    other("sync")
    clinic("suggest", table_of(clinic, paths=slice(40)))
    other("sync")
    assert said(other, "Mrs Sentinel") == said(clinic, "Mrs Sentinel") == clinic.truth
    assert other.status()["suggestions"] == {"reports": 10, "Mrs Sentinel": 75}
    shared = passed_on(clinic.project, "--all")
    assert b"Sentinel" not in shared and b".png" not in shared

    git(clinic.folder, "clone", "-q", "origin.git", "bare")
    assert Project(clinic.folder / "bare").status()["suggestions"] == {"source 1": 35 + 40, "source 2": 10}


def test_a_hint_is_shown_on_request_and_never_for_a_test_image_or_a_blind_read(clinic, page):
    project = Project(clinic.project)
    key = project.next()["id"][0]
    served = project.page(["ann"], port=0)
    try:
        api = api_of(served.links["ann"])
        page.goto(served.links["ann"])
        project.suggest(table_of(clinic, label="spleen"), "<i>Sentinel</i>")  # while the page is open
        press(page, "m")
        expect(page.locator("#hint")).to_contain_text("Suggested by <i>Sentinel</i>: spleen (80%)")
        unasked = api.get("batch").text + clinic.table.read_text() + project.batch().to_csv()
        assert unasked.count(key) >= 3 and "Sentinel" not in unasked

        ProjectFolder(clinic.project).change_settings(reads=2)
        assert api.get(f"hint/{key}").json()["suggestions"] == []
        ProjectFolder(clinic.project).change_settings(reads=1)
        tested = project.next(holdout=2, force=True)["id"][0]
        assert tested in api.get("batch").text and api.get(f"hint/{tested}").json()["suggestions"] == []
    finally:
        served.stop()


def test_import_points_a_models_table_to_suggest(clinic):
    assert "`diagnose suggest`" in clinic("import", table_of(clinic, paths=slice(12)))
    assert len(Project(clinic.project).labels()) == 12
    with pytest.raises(UserError, match="`diagnose suggest`"):
        clinic("import", write_rows(clinic.folder / "chances.csv", [{"path": "p00/000.png", **CHANCES}]))
