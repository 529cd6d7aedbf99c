"""Projects whose items have several channels."""

import numpy as np
import pydicom
import pytest
from cases import (
    CHANNELS,
    case_voxels,
    init_project,
    view_pixels,
    write_cases,
    write_mr_study,
    write_picture,
    write_volume,
)

from diagnose import Project, UserError
from diagnose.project.folder import ProjectFolder
from diagnose.project.state import State
from helpers import cli, rows, write_rows

ALL = ("--channels", ",".join(CHANNELS))


def labelled(project):
    """The id and the label of each path that is trained on."""
    state = State(ProjectFolder(project))
    return {state.items[key].path: (key, answer.label) for key, answer in state.training.items()}


def test_cases_that_lack_a_channel_are_trained_on_and_predicted(tmp_path):
    images, project = tmp_path / "images", tmp_path / "project"
    truth = write_cases(images, 10, lacking=[(1, "t1"), (2, "t1ce"), (9, "t1"), (9, "t1ce")])
    write_volume(images / "case00_dwi.nii.gz", case_voxels(0, "dwi"))
    said = init_project(project, images, *ALL, labels=dict(list(truth.items())[:8]))
    assert said.startswith("Read 10 cases: 8 labelled, 2 in the pool")
    assert said.count("case00_dwi.nii.gz") == 1 and "case09: t1, t1ce" in said
    assert "case00_dwi" not in cli("next", project)
    assert {row["path"] for row in rows(project / "rounds/001/batch.csv")} == {"case08", "case09"}
    cli("predict", project, images, "--out", tmp_path / "out.csv")
    predicted = {row["path"]: row["label"] for row in rows(tmp_path / "out.csv")}
    assert predicted.keys() == truth.keys() and "ood" not in predicted.values()
    assert all(predicted[name] == truth[name] for name in list(truth)[:8])


def test_a_table_names_a_case_in_any_way(tmp_path):
    images, project = tmp_path / "images", tmp_path / "project"
    write_cases(images / "site", 5)
    names = ["site/case00", "case01", "case02_flair.nii.gz", str(images / "site/case03_t1ce.nii.gz"), "case04.nii.gz"]
    init_project(project, images, *ALL, labels=dict.fromkeys(names, "clear"))
    assert sorted(labelled(project)) == [f"site/case0{number}" for number in range(5)]
    cli("import", project, write_rows(tmp_path / "a.csv", [{"Case": "case01", "site": "a", "label": "lesion"}]))
    assert labelled(project)["site/case01"][1] == "lesion"


def test_a_case_keeps_its_id_and_label_while_channels_come_go_and_move(tmp_path):
    images, project = tmp_path / "images", tmp_path / "project"
    truth = write_cases(images, 4, lacking=[(0, "t1"), (0, "t1ce")])
    for number in (2, 3):  # as some sets fill in a sequence that was not taken
        write_volume(images / f"case0{number}_t1ce.nii.gz", np.zeros((8, 24, 24), np.int16))
    init_project(project, images, *ALL, labels=truth)
    before = labelled(project)
    write_volume(images / "case00_t1.nii.gz", case_voxels(0, "t1"))
    (images / "case01_t1.nii.gz").unlink()
    cli("link", project)
    assert labelled(project) == before and len(before) == 4
    (images / "case00_flair.nii.gz").unlink()  # the only one that it had at first
    for path in images.glob("case02*"):
        path.unlink()
    for path in images.glob("case0*"):
        path.rename(images / path.name.replace("case0", "moved"))
    cli("link", project)
    assert labelled(project) == {f"moved{number}": before[f"case0{number}"] for number in (0, 1, 3)}


def test_a_second_flair_series_is_named_and_loses_no_label(tmp_path):
    images, project, described = tmp_path / "images", tmp_path / "project", {"t1": "T1 axial", "flair": "T2 FLAIR"}
    for number in range(3):
        write_mr_study(images / f"study{number}", number, described | ({"t1ce": "T1 post"} if number == 2 else {}))
    labels = {
        pydicom.dcmread(images / "study0/series1/0002.dcm").SeriesInstanceUID: "clear",
        "study1/series1": "lesion",
    }
    assert init_project(project, images, *ALL, labels=labels).startswith("Read 3 cases of 3 patients: 2 labelled")
    before = labelled(project)
    write_mr_study(images / "study1", 1, described | {"again": "FLAIR repeat", "t1ce": "T1 post"})
    assert "study1 has 2 series for the channel flair" in cli("link", project)
    assert list(labelled(project)) == ["study0"]
    assert "unreadable or unclear file" in cli("status", project)
    ProjectFolder(project).change_settings(not_images=["*/series2/*"])
    cli("link", project)
    assert labelled(project) == before


def test_pictures_as_channels_keep_the_unit_image(tmp_path):
    for number in range(4):
        for channel in ("0000", "0001"):
            write_picture(tmp_path / f"images/a{number}_{channel}.png", view_pixels(number, channel))
    assert "start with --channels NAME0,NAME1" in init_project(tmp_path / "plain", tmp_path / "images")
    assert init_project(tmp_path / "project", tmp_path / "images", "--channels", "red,green").startswith("Read 4 cases")
    assert ProjectFolder(tmp_path / "project").settings.unit == "image"


def test_siblings_without_the_option_get_a_hint(tmp_path):
    write_cases(tmp_path / "images", 2)
    assert "--channels flair,t1,t1ce" in init_project(tmp_path / "project", tmp_path / "images", "--unit", "series")


def test_only_a_copy_of_a_whole_case_is_a_near_duplicate(tmp_path):
    images = tmp_path / "images"
    write_cases(images, 3, shape=(8, 48, 48))
    for channel in CHANNELS:
        write_volume(images / f"copy_{channel}.nii.gz", case_voxels(0, channel, (8, 48, 48)) * 2 + 1)
    init_project(tmp_path / "project", images, *ALL)
    state = State(ProjectFolder(tmp_path / "project"))
    assert [sorted(state.items[key].path for key in group) for group in state.copies] == [["case00", "copy"]]


@pytest.mark.parametrize(
    "options, message",
    [
        ({"channels": "t1,T1"}, "'t1' and 'T1' are one channel"),
        ({"channels": "t1,../x"}, "cannot name a channel"),
        ({"channels": "t1,t2", "unit": "slide"}, "channels need --unit image or series or study"),
        ({"channels": "t2,adc"}, "There is no case in .* none of the channels t2, adc"),
        ({"channels": "t1,flare"}, "No case has the channel flare"),
        ({"channels": "t1", "unit": "image"}, "it is a volume.*--unit series"),
    ],
)
def test_a_mistake_is_named_with_its_mend(tmp_path, options, message):
    write_cases(tmp_path / "images", 1)
    with pytest.raises(UserError, match=message):
        Project.create(tmp_path / "project", images=tmp_path / "images", classes="a,b", **options)
