"""Projects whose items are studies."""

import json
import shutil
import sys

import pytest
from cases import CLASSES, init_project, view_pixels, write_picture, write_radiographs, write_study_folders

from diagnose import UserError
from diagnose.project.folder import ProjectFolder
from diagnose.project.state import State
from helpers import cli, git, passed_on, rows, run, write_rows

STUDY = ("--unit", "study")


def state_of(project):
    return State(ProjectFolder(project))


def labelled(project):
    state = state_of(project)
    return {state.items[key].path: (key, answer.label) for key, answer in state.training.items()}


def test_dicom_studies_are_named_in_any_way_and_split_by_patient(tmp_path):
    images, project = tmp_path / "images", tmp_path / "project"
    uids = list(write_radiographs(images, 8))
    said = init_project(project, images, *STUDY, labels={uids[0]: "clear", "01l.dcm": "lesion"})
    assert said.startswith("Read 8 studies of 4 patients: 2 labelled")
    cli("import", project, write_rows(tmp_path / "a.csv", [{"id": 1, "StudyInstanceUID": uids[2], "label": "clear"}]))
    assert sorted(labelled(project)) == ["00f.dcm", "01f.dcm", "02f.dcm"]
    differing = [{"path": "03f.dcm", "label": "clear"}, {"path": "03l.dcm", "label": "lesion"}]
    with pytest.raises(UserError, match="row 2 and row 3 disagree on 03f"):
        cli("import", project, write_rows(tmp_path / "b.csv", differing))
    cli("next", project, "--holdout", 1)
    state = state_of(project)
    assert sorted(state.items[key].path[:2] for key in state.split.barred) in (["04", "05"], ["06", "07"])


def test_a_study_keeps_its_id_and_label_while_views_come_go_and_move(tmp_path):
    images, project = tmp_path / "images", tmp_path / "project"
    truth = write_study_folders(images, 4)
    for name in truth:
        write_picture(images / name / "logo.png", view_pixels(0, "logo"))
    write_picture(images / "study03/prior.png", view_pixels(0, "frontal"))
    init_project(project, images, *STUDY, labels=dict(list(truth.items())[:3]))
    state = state_of(project)
    patients = [state.patients.of(key) for key in state.items]
    assert patients[0] == patients[3] and len(set(patients)) == 3  # a view in common joins two, and a logo none
    before = labelled(project)
    write_picture(images / "study00/oblique.png", view_pixels(0, "oblique"))
    (images / "study01/frontal.png").unlink()
    (images / "study01").rename(images / "moved")
    shutil.rmtree(images / "study02")  # whose label must not pass to another study that has the logo
    cli("link", project)
    assert labelled(project) == {"study00": before["study00"], "moved": before["study01"]}
    assert not state_of(project).copies


def test_a_column_joins_a_flat_folder_for_a_clone_and_for_predict_too(tmp_path):
    images, project, table = tmp_path / "images", tmp_path / "project", []
    for number in range(8):
        for view in ("frontal", "lateral"):
            path = write_picture(images / f"{view}{number}.png", view_pixels(number, view))
            table.append({"file": path.name, "Study ID": f"exam-{number}", "label": CLASSES[number % 2]})
    with pytest.raises(UserError, match=r"There is no study in .* --study-column"):
        init_project(project, images, *STUDY)
    said = init_project(project, images, *STUDY, "--labels", write_rows(tmp_path / "first.csv", table[:8]))
    assert said.startswith("Read 4 studies: 4 labelled") and "frontal7.png: the table of studies has no row" in said
    cli("import", project, write_rows(tmp_path / "more.csv", table[8:12]))
    whole = write_rows(tmp_path / "whole.csv", [row | {"label": ""} for row in table])
    assert cli("link", project, "--studies", whole).count("Read 8 studies: 6 labelled") == 1
    cli("import", project, write_rows(tmp_path / "one.csv", [{"Study ID": "exam-7", "label": "lesion"}]))
    assert "1 study to label" in cli("next", project)
    assert not any(text in passed_on(project, "--all") for text in (b"exam-", b"frontal"))

    shutil.copytree(images, tmp_path / "new")
    cli("predict", project, tmp_path / "new", "--studies", whole, "--out", tmp_path / "out.csv")
    predicted = rows(tmp_path / "out.csv")
    assert [row["path"] for row in predicted] == [f"exam-{number}" for number in range(8)]
    cli("predict", project, images, "--out", tmp_path / "own.csv")
    assert rows(tmp_path / "own.csv") == predicted
    cli("export", project, "--out", tmp_path / "model")
    exported = run(sys.executable, "model/predict.py", "new", "--studies", whole, cwd=tmp_path).stdout.splitlines()
    for record, row in zip(map(json.loads, exported), predicted, strict=True):
        assert (record["path"], record["label"]) == (row["path"], row["label"])
        assert record["confidence"] == pytest.approx(float(row["confidence"]), abs=1e-3)

    git(tmp_path, "clone", "-q", project, "clone")
    with pytest.raises(UserError, match="--studies TABLE"):
        cli("link", tmp_path / "clone", "--images", images)
    cli("link", tmp_path / "clone", "--studies", whole)
    assert labelled(tmp_path / "clone") == labelled(project)


def test_a_column_that_two_patients_share_is_refused(tmp_path):
    write_study_folders(tmp_path / "images", 2)
    table = [{"path": f"study0{number}/frontal.png", "patient": number, "visit": 1} for number in (0, 1)]
    options = "--studies", write_rows(tmp_path / "a.csv", table), "--study-column", "visit"
    with pytest.raises(UserError, match=r"Row 3 of .* gives the study 1 a second patient"):
        init_project(tmp_path / "project", tmp_path / "images", *options)


def test_a_class_folder_is_not_taken_for_a_study(tmp_path):
    write_study_folders(tmp_path / "images/clear", 2)
    write_picture(tmp_path / "images/lesion/a.png", view_pixels(5, "a"))
    with pytest.raises(UserError, match="The class folder lesion would be one study"):
        init_project(tmp_path / "project", tmp_path / "images", *STUDY, "--class-folders")
    shutil.rmtree(tmp_path / "images/lesion")
    assert "2 studies: 2 labelled" in init_project(tmp_path / "project", tmp_path / "images", *STUDY, "--class-folders")
