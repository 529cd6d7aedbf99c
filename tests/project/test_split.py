"""No image of a test patient is trained on or picked, in any clone."""

import shutil

import nibabel
import numpy as np
import pytest
from PIL import Image

from diagnose import Project
from diagnose.data.sources.collections import divide
from diagnose.engine.runner import Runner
from diagnose.jobs import Machine
from diagnose.jobs.training import Training
from diagnose.project.training_input import opened_data
from helpers import rows, slices, write_dicom, write_rows


def save(folder, names, seed):
    for name, pixels in zip(names, slices(len(names), seed=seed, size=24)[0], strict=True):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / name)


def used_paths(clinic):
    """All that a round trains on or would ever offer."""
    clinic("next", "--budget", 1000, "--force")
    return clinic.used_paths()


def dicom_archive(clinic, patient_of, count=24):
    """Three files to a study."""
    shutil.rmtree(clinic.images)
    clinic.images.mkdir()
    for number, pixels in enumerate(slices(count, size=24)[0]):
        fields = dict(PatientID=patient_of(number), StudyInstanceUID=f"1.2.{number // 3}")
        write_dicom(clinic.images / f"{number:02d}.dcm", pixels.astype("u2"), **fields)


def test_a_test_folder_inside_the_images_is_one_in_every_clone(clinic):
    save(clinic.images / "test", ["liver/a.png", "kidney/b.png", "unsorted/c.png"], 100)
    clinic.init("--test-images", clinic.images / "test")
    clinic.share()
    save(clinic.images / "test", ["spleen/later.png"], 101)
    other = clinic.clone("other")
    assert "2 test images have no label" in other("status")
    other("import", clinic.images / "test")
    assert used_paths(other) == set(clinic.truth)
    assert (other.status()["test"], other.status()["evaluation"]["source"]) == (3, "test")


def test_a_clone_without_the_test_folder_still_bars_its_patients(clinic):
    dicom_archive(clinic, lambda number: f"P{number // 6}")
    (clinic.folder / "test/liver").mkdir(parents=True)
    write_dicom(clinic.folder / "test/liver/x.dcm", slices(1, seed=7)[0][0].astype("u2"), PatientID="P0")
    clinic.init("--test-images", clinic.folder / "test", labeled=0)
    clinic.share()
    assert used_paths(clinic.clone("other")) == {f"{number:02d}.dcm" for number in range(6, 24)}


def test_a_test_patient_stays_one_when_their_test_images_go(clinic):
    clinic.init("--patient-pattern", "{patient}/*", "--series-cap", 1)
    clinic("next", "--holdout", 2)
    drawn = [row["path"] for row in rows(clinic.table)]
    for path in drawn:
        (clinic.images / path).unlink()
    clinic("next")
    assert clinic.status()["withheld"] == 4


def test_a_holdout_drawn_offline_outlives_the_loss_of_its_round(clinic):
    clinic.init("--patient-pattern", "{patient}/*")
    clinic.share()
    other, origin = clinic.clone("other"), clinic.folder / "origin.git"
    origin.rename(clinic.folder / "down")
    other("next", "--holdout", 5)
    drawn = {row["path"] for row in rows(other.table)}
    other("import", other.fill(4))
    (clinic.folder / "down").rename(origin)
    clinic.play()
    answered = {row["path"] for row in clinic.records() + other.records()}
    other("sync")
    assert "picked by holdout" in clinic("next")
    assert {row["path"] for row in rows(clinic.table)} == drawn - answered
    assert used_paths(clinic) == set(clinic.truth) - drawn


@pytest.mark.parametrize("patients, shared", [(25, "blank"), (2, "blank"), (3, "logo")])
def test_a_picture_that_patients_share_joins_none(clinic, patients, shared):
    pixels = np.zeros((24, 24), np.uint8) if shared == "blank" else np.eye(24, dtype=np.uint8) * 255
    for patient in range(patients):
        Image.fromarray(pixels).save(clinic.images / f"p{24 - patient:02d}/shared.png")
    assert "76 images of 25 patients" in clinic.init("--patient-pattern", "{patient}/*")
    clinic("next", "--holdout", 20)
    assert len(rows(clinic.table)) == 60


@pytest.mark.parametrize("copies", [1, 3])
def test_the_time_points_of_a_file_are_one_patients(clinic, copies):
    shutil.rmtree(clinic.images)
    clinic.images.mkdir()
    for seed, name in enumerate("ab"):
        points = np.random.default_rng(seed).integers(0, 900, (16, 16, 8, 4), np.int16)
        points[..., 3] = 0  # which both files have, and which must not join them
        for copy in range(copies):
            nibabel.save(nibabel.Nifti1Image(points, np.eye(4)), clinic.images / f"{name}{copy}.nii")
    test = write_rows(clinic.folder / "test.csv", [{"path": "a0.nii#2", "label": "liver"}])
    clinic.init("--unit", "series", "--test-labels", test, labeled=0)
    assert used_paths(clinic) == {"b0.nii", "b0.nii#2", "b0.nii#3", "a0.nii#4"}


def test_one_scan_under_two_names_is_one_patient(clinic):
    shutil.copy(clinic.images / "p03/009.png", clinic.images / "p04/again.png")
    assert "75 images of 24 patients" in clinic.init("--patient-pattern", "{patient}/*")


@pytest.mark.parametrize(
    "patient_of, patients, said",
    [
        (lambda number: "ANONYMOUS", 8, "24 DICOM files name no patient"),
        (lambda number: "SITE1", 8, "the same patient id throughout"),
        (lambda number: "n/a" if number < 12 else "P1" if number < 18 else "P2", 6, "12 DICOM files name no patient"),
    ],
)
def test_dicom_without_a_real_patient_id_is_grouped_by_study(clinic, patient_of, patients, said):
    dicom_archive(clinic, patient_of)
    summary = clinic.init(labeled=0)
    assert f"24 images of {patients} patients" in summary and said in summary


def test_a_table_of_patients_needs_no_labels_and_placeholders_name_nobody(clinic):
    ids = ["N/A"] * 3 + ["unknown"] * 3 + [""] * 3 + [f"{number // 3}{'.0' * (number % 2)}" for number in range(66)]
    table = [{"filename": path, "PatientID": patient} for path, patient in zip(clinic.truth, ids, strict=True)]
    said = clinic.init("--labels", write_rows(clinic.folder / "patients.csv", table), labeled=0)
    assert "75 images of 31 patients: 0 labelled" in said and "6 rows have a placeholder" in said


def project_division(clinic, seed=0):
    with opened_data(Training(data=str(clinic.project)), Machine(), Runner) as opened:
        data = opened.data
    return data, divide(data.open(False, None), None, seed)


def test_training_on_a_project_scores_only_what_a_reader_labelled(clinic):
    clinic.init("--patient-pattern", "{patient}/*", labeled=0)
    labels = {
        path: label for path, label in list(clinic.truth.items())[:45] if int(path[4:7]) % 3 != int(path[1:3]) % 3
    }
    Project(clinic.project).label(labels)
    data, division = project_division(clinic)
    path_of = {
        data.open(False, None).read(np.array([row]))[0].tobytes(): each.path for row, each in enumerate(data.sources)
    }
    patients = {}
    for name in ("labeled", "validation", "test"):
        part = getattr(division, name)
        paths = [path_of[image.tobytes()] for image in part.images]
        assert [labels[path] for path in paths] == [clinic.classes[target] for target in part.targets]
        patients[name] = {path[:3] for path in paths}
    patients["labeled"] |= {path_of[image.tobytes()][:3] for image in division.pool}
    assert len(division.pool) and sum(map(len, patients.values())) == len(set().union(*patients.values()))


def test_the_key_of_a_projects_training_data_follows_its_content(clinic):
    clinic.init(labeled=30)
    data = project_division(clinic)[0]
    first = data.key
    assert project_division(clinic)[0].key == first
    likely = [source.path for source in data.sources[30:]]
    Project(clinic.project).label(dict.fromkeys(likely[:2], "ood"))
    second = project_division(clinic)[0].key
    clinic(
        "import",
        write_rows(clinic.folder / "a.csv", [{"path": path, "patient": "x"} for path in list(clinic.truth)[:2]]),
    )
    assert len({first, second, project_division(clinic)[0].key}) == 3
