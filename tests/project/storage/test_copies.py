"""Near-duplicates in a project."""

import numpy as np
import pytest
from PIL import Image

from diagnose import Project
from diagnose.project.folder import ProjectFolder
from diagnose.project.state import State
from helpers import SHARED, TINY_ENCODER, Clinic, edited, needs_real_data, rows, slices, write_dicom, write_rows


@pytest.fixture
def clinic(tmp_path):
    return Clinic(tmp_path, size=96)


def copy(clinic, path, name, how="resized brightened", source=None):
    (clinic.images / name).parent.mkdir(exist_ok=True)
    Image.fromarray(edited(np.asarray(Image.open((source or clinic.images) / path)), how)).save(clinic.images / name)
    clinic.truth[name] = clinic.truth[path]
    return name


def state_of(clinic):
    return State(ProjectFolder(clinic.project))


def paths(state, keys):
    return {state.items[key].path for key in keys}


def test_a_picture_is_offered_once_and_as_its_largest_file(clinic):
    originals = list(clinic.truth)
    for at, path in enumerate(originals[5:25]):
        copy(clinic, path, f"copies/{at}.png")
    assert "20 groups of near-duplicates" in clinic.init()
    assert (clinic.status()["near_duplicates"], clinic.status()["pool"]) == (20, 66)
    project, offered = Project.open(clinic.project), []
    for strategy in ("triage", "random"):
        offered += list(batch := project.next(50, strategy=strategy)["path"])
        project.label({path: clinic.truth[path] for path in batch})
    assert sorted(offered) == originals[9:]
    copy(clinic, originals[30], "copies/late.png")
    assert "nothing left" in clinic("next")


def test_a_group_outlives_the_file_that_held_it_together(clinic):
    path = list(clinic.truth)[20]
    both = {copy(clinic, path, "a.png", "resized"), copy(clinic, path, "b.png", "brightened")}
    clinic.init()
    (clinic.images / path).unlink()
    clinic("link")
    assert [set(group) for group in clinic.status()["near_duplicate_files"]] == [both]


def test_a_copy_of_a_test_image_is_barred_with_its_patient_even_in_a_clone_without_the_test_folder(clinic):
    (tests := clinic.folder / "tests").mkdir()
    (clinic.images / "p00").rename(tests / "p00")
    leaked = copy(clinic, "p00/000.png", "p10/leak.png", source=tests)
    table = write_rows(clinic.folder / "t.csv", [{"path": "p00/000.png", "label": "liver"}])
    clinic.init("--test-images", tests, "--test-labels", table, "--patient-pattern", "{patient}/*", labeled=0)
    clinic("import", write_rows(clinic.folder / "l.csv", [{"path": leaked, "label": "liver"}]))
    clinic.share()
    for each in (clinic, clinic.clone("other")):
        state = state_of(each)
        assert not state.training and not any(path.startswith("p10/") for path in paths(state, state.corpus))
        assert leaked in {each.path for each in state.labels.values()}


def test_copies_share_a_side_of_a_drawn_split_and_a_fold(clinic):
    pairs = [(path, copy(clinic, path, f"copies/{at}.png")) for at, path in enumerate(list(clinic.truth))]
    assert "patients" not in clinic.init(labeled=0).splitlines()[0]
    clinic("next", "--holdout", 20)
    state = state_of(clinic)
    barred, ids = paths(state, state.split.barred), {item.path: key for key, item in state.items.items()}
    assert (len(state.batch), len(barred)) == (20, 40)
    for first, second in pairs:
        assert (first in barred) == (second in barred)
        assert state.patients.of(ids[first]) == state.patients.of(ids[second])


def test_a_sheet_that_many_patients_have_a_copy_of_joins_none_of_them(clinic):
    for patient, how in (("p01", "resized"), ("p02", "brightened"), ("p03", "recompressed")):
        copy(clinic, "p24/074.png", f"{patient}/sheet.png", how)
    assert "of 25 patients" in clinic.init("--patient-pattern", "{patient}/*")


def test_labels_that_differ_are_kept_and_listed(clinic):
    other = copy(clinic, "p00/000.png", "other.png")
    clinic.init(labeled=12)
    clinic("import", write_rows(clinic.folder / "l.csv", [{"path": other, "label": "spleen"}]))
    assert "p00/000.png is liver, but other.png is spleen" in clinic("link")
    assert clinic.status()["conflicting_files"] == [["p00/000.png", other]] and clinic.status()["id"] == 13
    assert "labels that differ for 1." in clinic("audit")
    listed = [(row["path"], row["label"], row["conflict"]) for row in rows(clinic.project / "audit/copies.csv")]
    assert listed == [("p00/000.png", "liver", "1"), (other, "spleen", "1")]


def test_the_search_can_be_turned_off(clinic):
    copy(clinic, "p10/030.png", "other.png")
    clinic.init("--set", "near_duplicates=false")
    assert (clinic.status()["pool"], clinic.status()["near_duplicates"]) == (67, 0)


@pytest.mark.parametrize("series, groups", [(("1.2.3", "1.2.3"), 0), (("1.2.3", "1.2.4"), 1)])
def test_slices_of_one_series_stay_apart_however_alike(clinic, series, groups):
    (picture,) = slices(1, seed=999, size=96)[0].astype("u2")
    for at, uid in enumerate(series):
        write_dicom(clinic.images / f"{at}.dcm", picture + at, SeriesInstanceUID=uid)
    clinic.init()
    assert clinic.status()["near_duplicates"] == groups


@needs_real_data
def test_each_time_point_is_a_copy_of_its_own_conversion_and_of_no_other(tmp_path):
    (images := tmp_path / "images").mkdir()
    (images / "dicom").symlink_to(SHARED / "full/archive/mr_enhanced/Siemens/XA10")
    (images / "rest.nii").symlink_to(SHARED / "full/archive_nifti/Siemens_REST1_w_SMS_PF7-8_6.nii")
    options = {"unit": "series", "encoder": TINY_ENCODER}
    status = Project.create(tmp_path / "project", images=images, classes=["a", "b"], **options).status()
    expected = [[f"dicom/6_{at}.dcm", "rest.nii" + f"#{at}" * (at > 1)] for at in (1, 2, 3, 4)]
    assert (status["near_duplicate_files"], status["pool"]) == (expected, 4)
