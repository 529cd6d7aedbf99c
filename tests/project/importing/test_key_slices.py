"""Key slices in tables and from Python."""

import pandas as pd
import pytest
from lesions import new_project, write_volumes

from diagnose import UserError
from diagnose.project.folder import ProjectFolder
from diagnose.project.state import State
from helpers import rows, write_rows


@pytest.fixture
def project(tmp_path):
    write_volumes(tmp_path / "images", 4)
    return new_project(tmp_path)


def table(project, *cells, name="labels.csv"):
    content = [{"path": f"{at:02d}.nii.gz", "label": label, "key_slice": cell} for at, label, cell in cells]
    return write_rows(project.path.parent / name, content)


def key_slices(project):
    return project.labels().sort_values("path")["key_slice"].tolist()


def test_they_are_trained_on_given_back_and_changed_alone(project, tmp_path):
    cells = (0, "clear", "NA"), (1, "lesion", "3.0"), (2, "", "8"), (3, "lesion", "Slice 16|1"), (3, "lesion", "2")
    notes = "\n".join(project.import_labels(table(project, *cells)).notes)
    assert "2 series, counted from 1" in notes and "01.nii.gz: slice 3" in notes and "key_slice of 1 row" in notes
    state = State(ProjectFolder(project.path))
    marks = {state.items[key].path: marks for key, marks in state.key_parts.items()}
    assert marks == {"01.nii.gz": ["@6.0"], "03.nii.gz": ["@0.0", "@3.0", "@45.0"]}  # in mm, at steps of 3
    assert key_slices(project) == ["", "slice 3", "slice 1; slice 2; slice 16"]

    project.dataset(tmp_path / "set")
    for name in ("labels.csv", "reads.csv"):
        assert [row["key_slice"] for row in rows(tmp_path / "set" / name)] == key_slices(project)
    assert project.import_labels(tmp_path / "set/labels.csv").reads == 0

    assert project.label({"01.nii.gz": "lesion"}).reads == 0
    changed = pd.DataFrame({"path": ["01.nii.gz", "03.nii.gz"], "label": "lesion", "key_slice": [[4, 5], "none"]})
    assert project.label(changed).reads == 2
    for old in (tmp_path / "labels.csv", tmp_path / "set/labels.csv"):
        project.import_labels(old)
        assert key_slices(project) == ["", "slice 4; slice 5", ""]


@pytest.mark.parametrize("cell", ["0", "17", "2.5", "3,4", "IM0003.dcm"])
def test_a_column_that_means_something_else_is_refused_by_name(project, cell):
    with pytest.raises(UserError, match=f"(?s)rename it.*row 3: the key_slice '{cell}'.*'slice 1' to 'slice 16'"):
        project.import_labels(table(project, (0, "lesion", "1"), (1, "lesion", cell)))
    assert project.labels().empty


def test_a_project_of_pictures_has_no_use_for_the_column(clinic):
    clinic.init(labeled=0)
    clinic("import", write_rows(clinic.folder / "t.csv", [{"path": "p00/000.png", "label": "liver", "key_slice": 0}]))
    assert [record.get("key_parts") for record in clinic.records()] == [None]
