"""A report without images names no file, folder or patient."""

import re
import shutil

import pytest
from outlined import Outlined

from diagnose import Project
from helpers import Clinic, rows, tree, write_rows

NAMES = re.compile(rb"DOE_|p\d\d/\d\d\d|\d\d\d\.png|4711\d\d\d")


def named_in(folder):
    """The pictures in a page are left out of the search, as their letters are random."""
    return [name for name, content in tree(folder).items() if NAMES.search(re.sub(rb"base64,[^\"]*", b"", content))]


@pytest.mark.parametrize("task", ["classification", "multilabel"])
def test_of_classes(tmp_path, task):
    clinic = Clinic(tmp_path / "DOE_HOME")
    clinic.project = clinic.folder / "DOE_PROJECT"
    shutil.copy(clinic.images / "p00/000.png", clinic.images / "DOE_TWICE.png")
    (clinic.images / "DOE_BROKEN.png").write_bytes(b"no picture")
    table = [
        {"path": path, "label": clinic.truth[path] if at % 7 else "liver", "site": "North" if at % 2 else "South"}
        | {"who": f"DOE_{at // 15}", "record": 4711000 + at, "file": path}
        for at, path in enumerate(list(clinic.truth)[:45])
    ]
    clinic.init("--task", task, "--labels", write_rows(clinic.folder / "DOE_LABELS.csv", table), labeled=0)
    (clinic.images / "p01/004.png").unlink()
    project, out, columns = Project(clinic.project), tmp_path / "out", ["site", "who", "record", "file"]
    project.report(out, by=columns)
    assert {"index.html", "mistakes.csv"} <= set(named_in(out))
    wrong = [row["id"] for row in rows(out / "mistakes.csv")]
    page = project.report(out, by=columns, images=False).read_text()
    assert named_in(out) == []
    assert "North" in page and "group 3" in page and [row["id"] for row in rows(out / "mistakes.csv")] == wrong


def test_of_masks(tmp_path):
    study, out = Outlined(tmp_path / "DOE_HOME", count=6, junk=0), tmp_path / "out"
    study.init(labeled=4)
    out.mkdir()
    (out / "mistakes.csv").write_text("id,path\ni0,DOE_JOHN.png\n")  # of another project's report
    Project(study.project).report(out, images=False)
    assert named_in(out) == [] and len(rows(out / "cases.csv")) == 4
