"""Numbers as people type and save them."""

import json
import random
from datetime import date

import numpy as np
import openpyxl
import pandas as pd
import pytest
from playwright.sync_api import expect

from diagnose import Project, UserError
from diagnose.problems.parts.annotations import DECISION, Annotation
from diagnose.problems.parts.label_rows import ImportOptions, LabelRow, LabelSource
from diagnose.problems.regression.answers import Notation, NumberAnswers
from diagnose.project.folder import ProjectFolder
from diagnose.project.state import State
from helpers import TINY_ENCODER, press, rows, write_rows


def by_path(labels):
    return {f"{index:04d}.png": label for index, label in enumerate(labels)}


def labels_of(project):
    return project.labels().sort_values("path")["label"].tolist()


@pytest.fixture(scope="module")
def rules_after(phantom):
    """Makes the rules of a project that has these labels."""
    state = State(ProjectFolder(phantom / "project"))

    def make(labels=(), unit=""):
        journal = [answer(label)._replace(id=path, detail=unit) for path, label in by_path(labels).items()]
        return NumberAnswers(state.class_history, state.store, journal)

    return make


def answer(label):
    return Annotation.unsigned(str(label))


def read_column(rules, cells):
    source = LabelSource("table", [LabelRow(f"row {number}", label=cell) for number, cell in enumerate(cells, 2)])
    return [rules.parse(row).label for row in rules.read_together(source).rows]


def test_a_number_is_read_as_it_is_typed():
    spellings = {
        "42": ["42", "42.0", "42,00", "042Y", "+42", "42.", "4.2E+01", "42 yrs.", "42 years old", "４２", "42 %"],
        "0.5": [".5", "０．５", ",5", "0,500", "5e-1", "0.5cm²", "0,5 mg/dL", "0.5\u00a0µm", "\u202a0.5\u202c"],
        "-3.5": ["-3.5", "−3,5", "–3.5", "- 3.5", "-3.5 °C", "-3.5HU"],
        "0": ["0", "-0", "0.000", "000D"],
        "1234.5": ["1,234.5", "1.234,5", "1 234,5", "1\u202f234,5", "1\u2009234.5", "1'234.5", "1’234.5"],
        "1234567": ["1,234,567", "1.234.567", "1.234567e6"],
        "1.2": ["1.200", "1,20"],
    }
    for label, texts in spellings.items():
        assert [Notation().read(text).label for text in texts] == [label] * len(texts)


def test_what_is_not_one_number_is_refused():
    ranges = ["12-15", "12–15", "12 to 15", "<5", ">90", "90+", "~5", "12±3", "12x8 mm", "12 15", "1/2", "1½", "5'11"]
    slips = ["1O", "3k", "10²", "1.2.3", "1,23,456", "0.123.456", "1e", "1_000", "--5", "inf", "nan", "1e999", "True"]
    for text in [*ranges, *slips]:
        with pytest.raises(UserError, match="is not a number"):
            Notation().read(text)


def test_any_number_survives_any_notation(rules_after):
    draw, rules = random.Random(0), rules_after()
    for _ in range(300):
        thousands, decimal = draw.choice(["", ",", ".", " ", "\u00a0", "'"]), draw.choice(".,")
        decimal = {",": ".", ".": ","}.get(thousands, decimal)
        numbers = [round(draw.uniform(-1, 1) * 10 ** draw.randint(0, 8), draw.randint(0, 3)) for _ in range(5)]
        numbers.append(1234.5)  # which shows the notation
        marks = str.maketrans({",": thousands, ".": decimal, "-": draw.choice("-−")})
        unit = draw.choice(["", "mm", " mm", "%", " years"])
        labels = read_column(rules, [f"{number:,}".removesuffix(".0").translate(marks) + unit for number in numbers])
        assert list(map(float, labels)) == numbers
        assert read_column(rules, labels) == labels


def test_any_text_gives_a_label_or_a_message(rules_after):
    draw, rules, read = random.Random(0), rules_after(), 0
    for _ in range(3000):
        text = "".join(draw.choices("0011259..,, -+e'mM%/²", k=draw.randint(1, 7)))
        try:
            label = rules.parse_label(text)
        except UserError:
            continue
        read += 1
        assert np.isfinite(float(label)) and rules.parse_label(label) == label
    assert read > 300


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        ("1,200|3,5", "1.2|3.5"),
        ("1,200|875.5", "1200|875.5"),
        ("1.200|2.345,5", "1200|2345.5"),
        ("1.234|150", "1.234|150"),
        ("12 mm|1.2 cm|9 mm", "12|12|9"),
        ("058Y|006M|061Y|026W", "58|0.5|61|0.498288843258"),
        ("12|13 mm", "12|13"),
        ("0|NA|n/a|-||OOD|#N/A", "0|||||ood|"),
    ],
)
def test_the_column_settles_what_it_can(rules_after, cells, labels):
    assert read_column(rules_after(), cells.split("|")) == labels.split("|")


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ("7|1,200", "'1,200' could be 1200 or 1.2."),
        ("3,5|1.200", "'1.200' could be 1200 or 1.2."),
        ("950|1.200", "'1.200' could be 1200 or 1.2."),
        ("3.5|1,234", "'1,234' could be 1234 or 1.2340."),
        ("12 mm|13|1.2 cm", "'13' has no unit, and others are in mm and cm"),
        ("6 months|58", "'58' has no unit"),
        ("12 mm|40%", "'40 %' cannot be converted to mm"),
        ("7|12-15", "'12-15' is not a number"),
    ],
)
def test_what_stays_ambiguous_is_named_with_its_row(rules_after, cells, message):
    with pytest.raises(UserError, match=f"row 3: {message}"):
        read_column(rules_after(), cells.split("|"))


def test_a_unit_holds_for_the_whole_project(project, rules_after):
    project.label(by_path(["12 mm", "1.5 cm"]))
    assert "Converted cm to mm" in project.label(by_path([None, None, "2 cm"])).notes[0]
    project.label(by_path([None, None, None, 7]))
    with pytest.raises(UserError, match=r"row '0001.png': '58 years' cannot be converted to mm"):
        project.label(by_path([1, "058Y"]))
    assert labels_of(project) == ["12", "15", "20", "7"]
    with pytest.raises(UserError, match="the labels so far have none"):
        rules_after([12, 15]).parse_label("1.2 cm")


def test_the_two_tables_of_a_new_project_get_one_unit(phantom, tmp_path):
    labels = write_rows(tmp_path / "labels.csv", [{"path": "0000.png", "label": "12 mm"}])
    tests = write_rows(tmp_path / "tests.csv", [{"path": "0001.png", "label": "1.5 cm"}])
    options = {"task": "regression", "encoder": TINY_ENCODER, "input_size": 32, "labels": labels, "test_labels": tests}
    assert labels_of(Project.create(tmp_path / "new", images=phantom / "images", **options)) == ["12", "15"]


def test_tables_are_read_as_spreadsheets_save_them(project, tmp_path):
    cells = ["3,5", "−1\u00a0200", "1,250", "0", "n/a"]
    lines = ["File;Diagnosis;Age", *(f"{path};2;{cell}" for path, cell in by_path(cells).items())]
    (tmp_path / "ages.csv").write_text("\r\n".join(lines), "utf-8-sig")
    project.import_labels(tmp_path / "ages.csv", label_column="age")
    assert labels_of(project) == ["3.5", "-1200", "1.25", "0"]


def test_a_spreadsheets_cells_are_read_as_they_are_shown(project, tmp_path):
    book = openpyxl.Workbook()
    for row in [("path", "value"), *by_path([0.57, 12, 0.1 + 0.2, date(2024, 5, 3)]).items()]:
        book.active.append(row)
    book.active["B2"].number_format = "0.0%"
    book.save(tmp_path / "shares.xlsx")
    with pytest.raises(UserError, match=r"row 5: '2024-05-03.* is a date"):
        project.import_labels(tmp_path / "shares.xlsx")
    book.active.delete_rows(5)
    book.save(tmp_path / "shares.xlsx")
    project.import_labels(tmp_path / "shares.xlsx")
    assert labels_of(project) == ["57", "12", "0.3"]


def test_numbers_from_python_survive_every_table(project, tmp_path):
    numbers = [0, -3.5, np.int16(-7), np.float32(0.1), -1e-05, 1234567.891, float("nan"), None, pd.NA]
    expected = ["0", "-3.5", "-7", "0.1", "-1e-05", "1234567.891"]
    project.label(by_path(numbers), "ada")
    assert project.label(pd.Series(by_path(numbers[:4]), dtype="float32"), "ada").unchanged == 4
    assert labels_of(project) == expected
    project.dataset(tmp_path / "set")
    assert [row["label"] for row in sorted(rows(tmp_path / "set/labels.csv"), key=lambda row: row["path"])] == expected
    assert project.import_labels(tmp_path / "set/labels.csv", "ada").unchanged == 6
    assert project.label(project.labels(), "ada").unchanged == 6
    targets = [float(target) for _, target in project.torch_dataset(size=16)]
    assert sorted(targets) == pytest.approx(sorted(map(float, expected)))


def test_label_studio_gives_numbers_and_junk(project, tmp_path):
    values = by_path([{"number": 0}, {"number": -2.5}, {"choices": ["ood"]}])
    tasks = [
        {"data": {"image": path}, "annotations": [{"result": [{"value": value}]}]} for path, value in values.items()
    ]
    (tmp_path / "export.json").write_text(json.dumps(tasks))
    project.import_labels(tmp_path / "export.json")
    assert labels_of(project) == ["0", "-2.5", "ood"]
    flat = {"annotation_id": 1, "annotator": 1, "image": "0003.png", "label": '[{"number": 0.0}]', "unusable": ""}
    project.import_labels(write_rows(tmp_path / "export.csv", [flat]))
    assert labels_of(project)[3:] == ["0"]


@pytest.mark.parametrize(("zero", "scale"), [(0, 1), (0, 0.001), (37, 0.1), (1990, 1), (-1000, 10)])
def test_a_dispute_depends_on_neither_the_unit_nor_its_zero(rules_after, zero, scale):
    rules = rules_after([*(zero + scale * step for step in range(-20, 21)), 99999])

    def differ(*steps):
        return rules.differ([answer(zero + scale * step) for step in steps])

    assert not differ(-1, 1) and not differ(0, 4) and differ(0, 7) and differ(0, 1, -20)
    assert rules.differ([answer(zero), answer(zero + scale)._replace(kind=DECISION)])


def test_the_label_is_the_readers_median(project):
    project.import_labels(write_rows(project.path.parent / "none.csv", [{"path": "0000.png", "label": ""}]), reads=3)
    for reader, numbers in {"ada": [10, -1, 30], "bo": [11, 1, 31], "cy": [110, None, "ood"]}.items():
        project.label(by_path(numbers), reader)
    assert labels_of(project) == ["11", "0", "30.5"]
    assert project.agreement(model=False)["disputed"] == 2


def test_a_reader_types_numbers_on_the_page(project, page):
    errors = []
    page.on("pageerror", lambda error: errors.append(error))
    project.next(6)
    server, field = project.page(port=0), page.locator("#number")
    try:
        page.goto(next(iter(server.links.values())))
        expect(field).to_be_focused()
        press(page, *"12 mm")
        page.keyboard.press("Enter")
        page.keyboard.type("5um")  # while the next image loads
        press(page, "Enter", *"-1,5")
        page.click("#stage")
        press(page, *" cms", "Backspace", "Enter", *"1,200", "Enter")
        expect(page.locator("#error")).to_contain_text("could be 1200 or 1.2")
        expect(field).to_have_value("1,200")
        press(page, "Escape", "o", "0", "Enter", "ArrowLeft")
        expect(field).to_have_value("0")
        press(page, *"7so")
        expect(field).to_have_value("7so")
        press(page, "Escape")
        expect(field).to_have_value("0")
        press(page, "8", "ArrowRight", "Enter", "s", "u")
    finally:
        server.stop()
    assert project.batch()["label"].tolist()[:5] == ["12", "0.005", "-15", "ood", "8"] and errors == []


@pytest.mark.parametrize(
    "header, unit, expected",
    [
        ("Size (cm)", "mm", ["12", "7", "ood"]),
        ("size_cm", "mm", ["12", "7", "ood"]),
        ("Size [in cm]", None, ["1.2", "0.7", "ood"]),
        ("size_m", "mm", ["1.2", "7", "ood"]),
        ("Size (left)", "mm", ["1.2", "7", "ood"]),
    ],
)
def test_a_unit_in_the_header_is_that_of_the_bare_numbers(rules_after, header, unit, expected):
    rules = rules_after([5], unit) if unit else rules_after()
    source = LabelSource("table", [LabelRow("row", label=cell) for cell in ("1,2", "7 mm", "ood")])
    source = rules.read_cells(source, ImportOptions(label_column=header))
    assert read_column(rules, [row.label for row in source.rows]) == expected
