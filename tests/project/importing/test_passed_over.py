"""What a blank cell means, and that whatever gives no label is said."""

import json

import pytest

from diagnose import Project, UserError
from diagnose.problems.parts.answer_store import AnswerStore
from diagnose.problems.parts.label_rows import ImportOptions
from diagnose.problems.parts.scheme import ClassHistory, ClassList
from diagnose.project.importing.label_tables import read_label_file
from diagnose.project.settings import ProjectSettings
from helpers import Clinic, write_rows

FINDINGS = ["Edema", "Support Devices"]


@pytest.fixture
def read(tmp_path):
    def source(text, name="labels.csv", task="multilabel", **options):
        (tmp_path / name).write_text(text)
        settings = ProjectSettings.parse({"classes": FINDINGS, "task": task, "salt": "0" * 32})
        history = ClassHistory([ClassList("c", 0, FINDINGS, {})], settings)
        rules = settings.problem.answers(history, AnswerStore(tmp_path, tmp_path))
        return read_label_file(tmp_path / name, rules, ImportOptions(**options))

    return source


def test_a_device_goes_with_no_finding_and_the_user_says_what_a_blank_means(tmp_path):
    clinic = Clinic(tmp_path, [*FINDINGS, "Mass"])
    clinic.classes = FINDINGS
    table = tmp_path / "labels.csv"
    table.write_text(
        "Path,No Finding,Edema,Support Devices\n"
        "p00/000.png,1.0,,1.0\np00/001.png,,1.0,\np00/002.png,1.0,,-1.0\np01/003.png,,,\n"
    )

    def standing():
        return Project(clinic.project).labels().sort_values("path")[["label", "unknown_findings"]].values.tolist()

    assert "7 blank cells to mean unknown" in clinic.init("--task", "multilabel", "--labels", table, labeled=0)
    assert standing() == [["Support Devices", ""], ["Edema", "Support Devices"], ["No Finding", "Support Devices"]]
    assert "7 blank cells to mean absent" in clinic("import", table, "--blank-means", "absent")
    assert standing() == [["Support Devices", ""], ["Edema", ""], ["No Finding", "Support Devices"], ["No Finding", ""]]
    assert Project(clinic.project).label({"p01/004.png": "No Finding|Support Devices"}).new == 1
    table.write_text("Path,No Finding,Edema\np01/005.png,1,1\n")
    with pytest.raises(UserError, match=r"row 2.*contradicts itself"):
        clinic("import", table)


@pytest.mark.parametrize("given, taken, unknown", [(None, "absent", ()), ("unknown", "unknown", ("Support Devices",))])
def test_in_chexperts_table_a_blank_is_absent(read, given, taken, unknown):
    table = "Path,No Finding,Enlarged Cardiomediastinum,Edema,Pleural Other,Support Devices\na.jpg,,,1.0,,\n"
    source = read(table, blank_means=given)
    assert [(row.label, row.unknown) for row in source.rows] == [("Edema", unknown)]
    assert f"to mean {taken}" in source.notes[0]


def test_a_blank_in_a_column_of_sets(read):
    table = "path,findings\na.jpg,\nb.jpg,Edema\n"
    assert [row.label for row in read(table).rows] == ["", "Edema"]
    assert [row.label for row in read(table, blank_means="absent").rows] == ["No Finding", "Edema"]
    with pytest.raises(UserError, match="multilabel"):
        read(table, task="classification", blank_means="absent")


def task(*kinds, **fields):
    results = [{"from_name": "label", "type": kind, "value": {kind: ["Edema"]}} for kind in kinds]
    return {"data": {"image": "a.jpg"}, "annotations": [{"result": results, "completed_by": 1, **fields}]}


@pytest.mark.parametrize(
    "kind, said",
    [("rectanglelabels", "rectangles"), ("polygonlabels", "polygons"), ("brushlabels", "brush"), ("vector", "vector")],
)
def test_results_that_are_no_choices_are_named(read, kind, said):
    with pytest.raises(UserError, match=f"no choices, but {said}"):
        read(json.dumps([task(kind)]), "export.json")
    source = read(json.dumps([task(kind, "choices")]), "export.json")
    assert [row.label for row in source.rows] == ["Edema"] and said in source.notes[0]


def test_regions_in_the_flat_export_are_named(read, tmp_path):
    cell = json.dumps([{"x": 1, "y": 2, "rectanglelabels": ["Edema"]}])
    flat = write_rows(tmp_path / "flat.csv", [{"annotation_id": 1, "annotator": 1, "image": "a.jpg", "label": cell}])
    with pytest.raises(UserError, match=r"rectangles \(1\)"):
        read(flat.read_text())


@pytest.mark.parametrize(
    "name, text, cause",
    [
        ("a.json", "[]", "holds no task"),
        ("a.json", json.dumps([task()]), "nothing was chosen: 1"),
        ("a.json", json.dumps([task("choices", was_cancelled=True)]), "cancelled: 1"),
        ("a.json", json.dumps([{"data": {}, "predictions": [{}]}]), "prediction: 1"),
        ("a.json", json.dumps([{"data": {}}]), "no annotation: 1"),
        ("a.csv", "path,label\n", "no rows"),
        ("a.csv", "path,label\na.jpg,\n", "every cell under 'label' is empty"),
        ("a.csv", "path,Edema\na.jpg,0\n", "none of the columns Edema"),
    ],
)
def test_a_file_that_gives_no_label_says_why(read, name, text, cause):
    (note,) = read(text, name, task="classification").notes
    assert cause in note
