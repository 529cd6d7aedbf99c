import json
import shutil
from xml.etree import ElementTree

import pytest
from openpyxl import Workbook

from diagnose import UserError
from diagnose.problems.parts.label_rows import ImportOptions
from diagnose.project.folder import ProjectFolder
from diagnose.project.importing.label_tables import read_label_file
from diagnose.project.importing.plan import plan_import
from diagnose.project.state import State
from helpers import SHARED, Clinic, cli, needs_real_data, rows, write_rows

CLASSES = ["0", "01", "NA", "None", "No", "=cmd", "<script>", 'é "x"']
EXPECTED = {"p00/000.png": "01", "p00/001.png": "NA", "p01/003.png": "ood"}


@pytest.fixture(scope="module")
def shared_clinic(tmp_path_factory):
    clinic = Clinic(tmp_path_factory.mktemp("tables"), CLASSES)
    for folder, source in (("a", "p02/006.png"), ("b", "p02/007.png")):
        (clinic.images / folder).mkdir()
        (clinic.images / source).rename(clinic.images / folder / "same.png")
    clinic.init(labeled=0)
    return clinic


@pytest.fixture
def planned(shared_clinic, tmp_path):
    def plan(content, name="labels.csv", **options):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        state, options = State(ProjectFolder(shared_clinic.project)), ImportOptions(**options)
        result = plan_import(state, read_label_file(tmp_path / name, state.rules, options), "me", options)
        return {each.path: each.label for each in result.labels.values()}

    return plan


@pytest.mark.parametrize(
    "text",
    [
        "path,label\np00/000.png,01\np00/001.png,NA\np01/003.png,ood\np01/004.png,\n",
        "\ufeffPATH;Label\r\np00/000.png;01\r\n;\r\n\r\np00/001.png;na\r\np01/003.png;OOD",
        "Labels, week 3\n\n File Name \t class \n p00\\000.png \t 01\n001\tNA \n./P01/003.PNG\tood\n",
        'sep=;\n;image_id;dx;note\n;000;01;a,b\n;images/p00/001.png;NA;\n;C:\\scans\\p01\\003.png;ood;"two\nlines"\n',
        "id,label\r000,01\r001,NA\r001,NA\rid,label\r003,ood\r",
    ],
)
def test_a_table_as_people_save_it(planned, text):
    assert planned(text) == EXPECTED


def test_xlsx_with_a_title_numbers_and_a_formula_like_name(planned, tmp_path):
    book = Workbook()
    book.active.append(["Notes only"])
    sheet = book.create_sheet()
    for row in (["Week 3"], [], ["path", "label"], *EXPECTED.items(), ["004", 0], ["005", "=cmd"], ["008", None]):
        sheet.append(row)
    book.save(tmp_path / "a.xlsx")
    assert planned(None, "a.xlsx") == {**EXPECTED, "p01/004.png": "0", "p01/005.png": "=cmd"}


def test_every_class_name_stays_text(planned, shared_clinic, tmp_path):
    wanted = dict(zip(list(shared_clinic.truth)[9:], CLASSES, strict=False))
    write_rows(tmp_path / "labels.csv", [{"path": path, "label": label} for path, label in wanted.items()])
    assert planned(None) == wanted


@pytest.mark.parametrize(
    "content, message",
    [
        ("path,label\n000,01\n\n001,Nome\n", r"row 4: 'Nome' is not a class. Did you mean 'None'"),
        ("path,label\n000,SARS\n", r"'SARS' is not a class. Did you mean '(?!skip|ood)"),
        ("path,label\n000,skpi\n", r"Did you mean 'skip'"),
        ("path,label\n000,1\n", r"row 2: '1' is not a class. Did you mean '01'"),
        ("path,label\n000,01\np00/000.png,NA\n", "row 2 and row 3 disagree"),
        ("path,label\np00/0000.png,01\n", r"row 2: no readable image.*nearest is 'p00/000.png'"),
        ("path,label\nelsewhere/p00/000.png,01\n", "row 2: no readable image"),
        ("path,label\nsame.png,01\n", "row 2: 'same.png' is ambiguous"),
        ("path,class,dx\n000,01,NA\n", "--label-column"),
        ("a,b\n000,01\n", "--path-column and --label-column"),
        ("path,label\n000,01,NA\n", "Row 2 .* more cells"),
        ('path,label,note\n000,01,"oops\n001,NA,\n003,ood,\n', "Row 2 .* quote"),
        ("path,label\n000,é\n".encode("cp1252"), r"not UTF-8 text \(line 2\)"),
        ("path,label\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_table_names_the_cause(planned, content, message):
    with pytest.raises(UserError, match=message):
        planned(content)


def test_options_name_columns_and_pass_over_rows(planned):
    assert planned(
        "a,b\na/same.png,No\nb/same.png,0\ngone,0\n", path_column="A", label_column="b", ignore_missing=True
    ) == {
        "a/same.png": "No",
        "b/same.png": "0",
    }


def test_an_oversized_table_is_refused_unread(planned, tmp_path):
    with (tmp_path / "labels.csv").open("wb") as stream:
        stream.truncate(300 << 20)
    with pytest.raises(UserError, match="over the limit"):
        planned(None)


def test_nothing_is_half_imported_and_history_keeps_corrections(clinic, tmp_path):
    clinic.init(labeled=0)
    table = tmp_path / "labels.csv"
    table.write_text("path,label\n000,liver\n001,kidny\n")
    with pytest.raises(UserError, match="Nothing was imported"):
        clinic("import", table)
    assert clinic.records() == []
    table.write_text("path,label\n000,liver\n001,kidney\n")
    clinic("import", table, "--reader", "first")
    assert "0 new labels and 0 corrections" in clinic("import", table)
    table.write_text("path,label\n000,spleen\n001,\n")
    clinic("import", table, "--reader", "second")
    assert [(row["label"], row["reader"]) for row in clinic.records()] == [
        ("liver", "first"),
        ("kidney", "first"),
        ("spleen", "second"),
    ]
    assert clinic.status()["labels_per_class"] == {"liver": 0, "kidney": 1, "spleen": 1, "ood": 0}
    assert "liver" in clinic("history", "--image", "p00/000.png")


def test_a_batch_with_one_column_sorted_alone_is_refused(clinic):
    clinic.init()
    clinic("next")
    table = rows(clinic.fill())
    table[0]["path"], table[1]["path"] = table[1]["path"], table[0]["path"]
    with pytest.raises(UserError, match="sorted alone"):
        clinic("import", write_rows(clinic.table, table))


def test_label_studio_round_trip(tmp_path):
    clinic = Clinic(tmp_path, ["<b>&", "b", "c"])
    clinic.init()
    clinic("next")
    folder = clinic.table.parent / "labelstudio"
    config, tasks = ElementTree.parse(folder / "config.xml"), json.loads((folder / "tasks.json").read_text())
    assert [choice.get("value") for choice in config.iter("Choice")] == ["<b>&", "b", "c", "ood", "skip"]
    assert (config.find("Image").get("value"), config.find("Choices").get("toName")) == (
        "$image",
        config.find("Image").get("name"),
    )
    assert all(
        (clinic.project / task["data"]["image"].removeprefix("/data/local-files/?d=")).is_file() for task in tasks
    )

    def note(label, user=1, cancelled=False):
        result = [{"from_name": "label", "to_name": "image", "type": "choices", "value": {"choices": [label]}}]
        return {
            "result": result,
            "completed_by": user,
            "was_cancelled": cancelled,
            "created_at": "2025-01-02T03:04:05Z",
        }

    ids = [task["data"]["diagnose_id"] for task in tasks]
    tasks[1]["data"] = {"image": f"/data/upload/3/9f8e7d6c-{ids[1]}.png"}
    given = [[note("<b>&")], [note("b"), note("b", 2)], [note("c", cancelled=True)], [note("b"), note("c", 2)], [], []]
    export = tmp_path / "export.json"
    export.write_text(json.dumps([{**task, "id": n, "annotations": given[n]} for n, task in enumerate(tasks)]))
    said = clinic("import", export, "--skip-disagreements")
    assert "task 3 (Label Studio user 1) and task 3 (Label Studio user 2) disagree" in said
    assert [(row["id"], row["label"], row["time"][:4]) for row in clinic.records()[9:]] == [
        (ids[0], "<b>&", "2025"),
        (ids[1], "b", "2025"),
        (ids[1], "b", "2025"),
    ]
    assert "disagree on 1 image" in clinic("import", export)
    assert (clinic.status()["tied"], clinic.status()["labels_per_class"]["b"]) == (1, 3 + 1)
    given[3][1] |= {"ground_truth": True, "lead_time": 12.34}
    export.write_text(json.dumps([{**task, "id": n, "annotations": given[n]} for n, task in enumerate(tasks)]))
    clinic("import", export)
    assert (clinic.status()["tied"], clinic.status()["labels_per_class"]["c"]) == (0, 3 + 1)
    assert clinic.records()[-1]["seconds"] == 12.3
    clinic("import", export, "--reads", 2)
    assert (clinic.status()["disputed"], clinic.status()["labels_per_class"]["c"]) == (0, 3 + 1)


@needs_real_data
def test_the_ham10000_table_as_published(tmp_path):
    folder = shutil.copytree(SHARED / "files/ham10000", tmp_path / "images")
    arguments = [
        "init",
        tmp_path / "p",
        "--images",
        folder,
        "--classes",
        "akiec,bcc,bkl,df,mel,nv,vasc",
        "--labels",
        folder / "HAM10000_metadata.csv",
    ]
    with pytest.raises(UserError, match="--ignore-missing"):
        cli(*arguments)
    assert "6 images of 6 patients: 6 labelled" in cli(*arguments, "--ignore-missing")
