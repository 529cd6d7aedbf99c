"""A row labels the image that it means, or none."""

import json
import os
import shutil

import pytest
from openpyxl import Workbook
from PIL import Image

from diagnose import Project, UserError
from diagnose.problems.parts.label_rows import ImportOptions
from diagnose.project.folder import ProjectFolder
from diagnose.project.importing.label_tables import read_label_file
from diagnose.project.importing.plan import plan_import
from diagnose.project.state import State
from helpers import cli, slices, write_dicom


def save(folder, names, seed=0):
    for name, pixels in zip(names, slices(len(names), seed=seed)[0], strict=True):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / name)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A project on data/train, beside folders whose files have the same names."""
    home = tmp_path_factory.mktemp("home")
    for seed, folder in enumerate(["data/train", "data/test", "elsewhere/train"]):
        save(home / folder, ["001.png", "002.png", "003.png"], seed)
    shutil.copytree(home / "data/train", home / "backup/copy")
    (home / "data/tables").mkdir()
    (home / "alias").symlink_to(home / "data/train")
    write_dicom(home / "data/train/scan", slices(1, seed=9)[0][0].astype("u2"), SOPInstanceUID="1.2.840.99.10")
    cli("init", home / "project", "--images", home / "data/train", "--classes", "0,1,2")
    return home


@pytest.fixture
def planned(home, monkeypatch):
    monkeypatch.setenv("HOME", str(home))

    def plan(text, name="labels.csv", **options):
        path = home / "data/tables" / name
        if text:
            path.write_text(text.replace("HOME", str(home)))
        state, options = State(ProjectFolder(home / "project")), ImportOptions(**options)
        result = plan_import(state, read_label_file(path, state.rules, options), "me", options)
        return {each.path: each.label for each in result.labels.values()}

    return plan


@pytest.mark.parametrize(
    "folder",
    [
        "HOME/data/train",
        "HOME/alias",
        "HOME/backup/copy",
        "~/data/train",
        "../train",
        "..\\..\\data\\train",
        "/mnt/old/train",
        "D:\\scans",
        "~/scans",
    ],
)
def test_a_path_to_the_image_folder_or_to_where_it_was(planned, folder):
    assert planned(f"path,label\n{folder}/001.png,1\n") == {"001.png": "1"}


@pytest.mark.parametrize(
    "folder",
    [
        "HOME/data/test",
        "HOME/elsewhere/train",
        "HOME/data/train/sub",
        "~/data/test",
        "../test",
        "/data/test",
        "/data/other",
        "/mnt/test/images",
    ],
)
def test_a_path_into_another_folder_is_no_match(planned, folder):
    table = f"path,label\n{folder}/001.png,1\n"
    with pytest.raises(UserError, match=r"row 2: no readable image.*--moved-from"):
        planned(table)
    assert planned(f"{table}002.png,0\n", ignore_missing=True) == {"002.png": "0"}


def test_of_several_folders_none_is_guessed_at_unless_it_is_named(planned):
    table = "path,label\n/old/north/001.png,1\n/old/south/002.png,0\n"
    assert planned(table, ignore_missing=True) == {}
    assert planned(table, ignore_missing=True, moved_from="/old/south") == {"002.png": "0"}


def test_a_folder_that_was_renamed_under_the_project_still_matches(clinic):
    clinic.init(labeled=0)
    clinic("link", "--images", clinic.images.rename(clinic.folder / "renamed"))
    assert Project(clinic.project).label({clinic.images / "p00/000.png": "liver"}).new == 1


@pytest.mark.parametrize(
    "text",
    [
        "path,label\n001,1.0\n002,0.00\n003,\n",
        "path;label\n001;1,0\n002;0\n",
        "image,0,1,2\n001,0,1,0\n002,1,0,0\n003,0,0,0\n",
        "image,label_0,label_1\n001,False,True\n002,True,False\n",
        "image,2,1,0,patient\n001,0.0,1.0,0.0,a\n002,,,x,b\n",
    ],
)
def test_numbers_and_a_column_for_each_class(planned, text):
    assert planned(text) == {"001.png": "1", "002.png": "0"}


@pytest.mark.parametrize(
    "row, message", [("001,1,1,0", "row 2 .* 0 and 1 are both marked"), ("001,0,-1,0", "row 2 .* '1' holds '-1'")]
)
def test_a_column_for_each_class_must_mark_one(planned, row, message):
    with pytest.raises(UserError, match=message):
        planned(f"image,0,1,2\n{row}\n")


@pytest.mark.parametrize("header", ["SOPInstanceUID", "SOP Instance UID", "image_id", "id"])
def test_sop_instance_uids_are_keys(planned, header):
    assert planned(f"{header},label\n1.2.840.99.10,2\n") == {"scan": "2"}


def test_a_name_that_lost_its_zeros_is_refused_with_the_right_hint(planned):
    with pytest.raises(UserError, match=r"'3'. The nearest is '003.png'"):
        planned("path,label\n3,1\n")


def test_a_merged_cell_holds_for_each_of_its_rows(planned, home):
    book = Workbook()
    for row in (["Week 3"], ["path", "label"], ["001", 1], ["002"], ["003", 2.0]):
        book.active.append(row)
    book.active.merge_cells("A1:B1")
    book.active.merge_cells("B3:B4")
    book.save(home / "data/tables/a.xlsx")
    assert planned(None, "a.xlsx") == {"001.png": "1", "002.png": "1", "003.png": "2"}


def test_label_studios_csv_export(planned, home):
    key = next(key for key, item in State(ProjectFolder(home / "project")).items.items() if item.path == "001.png")
    export = (
        "annotation_id,annotator,created_at,diagnose_id,id,image,label,lead_time,updated_at\n"
        f"7,1,2025-01-02T03:04:05Z,{key},3,/data/local-files/?d=rounds/001/labelstudio/images/{key}.png,1,2.5,2025-01-02T03:04:05Z\n"
        "8,1,2025-01-02T03:04:05Z,,1,/data/upload/3/9f8e7d6c-002.png,0,2.5,2025-01-02T03:04:05Z\n"
        "9,1,2025-01-02T03:04:05Z,,2,/data/upload/3/9f8e7d6c-003.png,,2.5,2025-01-02T03:04:05Z\n"
    )
    assert planned(export) == {"001.png": "1", "002.png": "0"}


def test_the_outer_class_folder_counts_and_what_is_passed_over_is_named(tmp_path):
    save(tmp_path / "images", ["0/1/x.png", "train/1/y.png", "zero/z.png", "zero/w.png"])
    said = cli("init", tmp_path / "p", "--images", tmp_path / "images", "--classes", "0,1", "--class-folders")
    assert dict(Project(tmp_path / "p").labels()[["path", "label"]].values) == {"0/1/x.png": "0", "train/1/y.png": "1"}
    assert "zero/ (2 images)" in said and "0/1/ is 0" in said


class TestAnOlderFileAfterACorrection:
    @pytest.fixture
    def label_after(self, clinic):
        """Imports a file, and returns the label of image 000."""
        clinic.init(labeled=0)

        def tell(name, text=None, *options):
            if text:
                (clinic.folder / name).write_text(text)
            tell.said = clinic("import", clinic.folder / name, *options)
            return Project(clinic.project).labels().set_index("path")["label"]["p00/000.png"]

        return tell

    def test_the_same_file_a_copy_and_a_longer_edition(self, label_after, clinic):
        old = "path,label\n000,liver\n001,kidney\n"
        label_after("old.csv", old)
        assert label_after("fix.csv", "path,label\n000,spleen\n") == "spleen"
        assert label_after("old.csv") == "spleen" and "--overrule" in label_after.said
        assert label_after("copy.csv", old) == "spleen"
        assert label_after("longer.csv", f"{old}002,spleen\n") == "spleen" and "1 new label" in label_after.said
        assert label_after("old.csv", None, "--overrule") == "liver"

    def test_a_table_that_is_filled_further_after_a_correction_elsewhere(self, label_after, clinic):
        label_after("batch.csv", "path,label\n000,liver\n001,\n")
        Project(clinic.project).label({"000": "spleen"})
        assert label_after("batch.csv", "path,label\n000,liver\n001,kidney\n") == "spleen"

    def test_a_real_change_of_mind_goes_through(self, label_after, clinic):
        for label in ("liver", "spleen", "liver"):
            assert label_after("labels.csv", f"path,label\n000,{label}\n001,kidney\n") == label
        os.utime(clinic.folder / "labels.csv")
        assert label_after("second-look.csv", "path,label\n000,spleen\n") == "spleen"

    def test_exports_go_by_when_the_answer_was_given(self, label_after, clinic):
        def export(label, day):
            note = {"result": [{"value": {"choices": [label]}}], "updated_at": f"2025-01-{day}T00:00:00Z"}
            return json.dumps([{"data": {"image": "000.png"}, "annotations": [note]}])

        assert label_after("b.json", export("kidney", 12)) == "kidney"
        assert label_after("a.json", export("liver", 11)) == "kidney"
        assert label_after("c.json", export("liver", 13)) == "liver"
        clinic("dataset", "--out", clinic.folder / "set")
        Project(clinic.project).label({"000": "spleen"})
        assert label_after("again.csv", (clinic.folder / "set/labels.csv").read_text()) == "spleen"
