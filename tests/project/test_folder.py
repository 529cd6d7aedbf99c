"""The image folder, as it changes under a project."""

import errno
import os
import shutil

import numpy as np
import pytest
from PIL import Image

from diagnose import UserError
from diagnose.imaging import files
from diagnose.learning.encoders import features
from diagnose.project.folder import ProjectFolder
from diagnose.project.state import State
from diagnose.project.storage.key_sharing import MOST_LOCKS
from helpers import git, rows, slices, tree, write_dicom, write_rows


def test_init_reports_what_it_read_left_out_and_found_twice(clinic):
    shutil.copy(clinic.images / "p00/000.png", clinic.images / "zcopy.png")
    (clinic.images / "cut.png").write_bytes((clinic.images / "zcopy.png").read_bytes()[:90])
    for name in (".DS_Store", "._x.png", "DICOMDIR"):
        (clinic.images / name).write_bytes(b"junk")
    (clinic.images / "p00/loop").symlink_to(clinic.images)
    os.mkfifo(clinic.images / "pipe.png")
    before = tree(clinic.images / "p01")
    for path in (clinic.images, clinic.images / "p01"):
        path.chmod(0o555)
    said = clinic.init()
    assert "Read 75 images" in said and "cut.png: it is truncated" in said and "zcopy.png is p00/000.png" in said
    counts = {"round": 0, "id": 9, "ood": 0, "skipped": 0, "pool": 66, "pending": 0, "unreadable": 1, "duplicates": 1}
    assert counts.items() <= clinic.status().items()
    assert tree(clinic.images / "p01") == before
    assert git(clinic.project, "status", "--porcelain") == ""


def test_labels_follow_their_images_and_only_new_ones_are_embedded(clinic, monkeypatch):
    clinic.init()
    clinic.play()
    (clinic.images / "p00/000.png").rename(clinic.images / "moved.png")
    away = (clinic.images / "p00/001.png").rename(clinic.folder / "away.png")
    clinic.add(4)
    embedded, original = [], features.run_batches
    monkeypatch.setattr(
        features, "run_batches", lambda f, i, ids, *rest: embedded.extend(ids) or original(f, i, ids, *rest)
    )
    clinic("next")
    labeled = clinic.trained_on()
    assert len(embedded) == 4 + 6  # the new images for the pool, and the picks for the planned model's guesses
    assert labeled["moved.png"] == "liver" and len(labeled) == 14
    assert clinic.status()["vanished_files"] == ["p00/001.png"]
    away.rename(clinic.images / "back.png")
    clinic("next", "--force")
    assert clinic.trained_on()["back.png"] == "kidney"


@pytest.mark.parametrize("mount_point_stays", [False, True])
def test_an_unmounted_folder_stops_the_run_and_changes_nothing(clinic, mount_point_stays):
    clinic.init()
    before = clinic.status()
    clinic.images.rename(clinic.folder / "away")
    if mount_point_stays:
        clinic.images.mkdir()
    with pytest.raises(UserError, match=r"[Mm]ount it"):
        clinic("next")
    assert clinic.status() == before


def test_a_read_error_is_tried_again(clinic, monkeypatch):
    original = files.read_raster

    def flaky(path):
        if path.name == "020.png":
            raise OSError(errno.EIO, "Input/output error")
        return original(path)

    monkeypatch.setattr(files, "read_raster", flaky)
    assert "020.png: it could not be read" in clinic.init()
    monkeypatch.undo()
    assert ProjectFolder(clinic.project).scan() == 1
    assert clinic.status()["unreadable"] == 0


def test_an_interrupted_init_resumes(clinic, monkeypatch):
    from diagnose.imaging.archives import folders

    read, original = [], files.read_raster

    def interrupted(path):
        read.append(path)
        if len(read) == 50:
            raise SystemExit
        return original(path)

    monkeypatch.setattr(folders, "CHUNK", 10)
    monkeypatch.setattr(files, "read_raster", interrupted)
    with pytest.raises(SystemExit):
        clinic.init()
    with pytest.raises(UserError, match="did not finish"):
        clinic.status()
    first = len(read)
    assert "Read 75 images" in clinic.init()
    assert len(read) - first - MOST_LOCKS <= 45


def test_an_edited_header_recomputes_the_features_of_that_image_alone(clinic, monkeypatch):
    pixels = slices(1, seed=99, size=24)[0][0].astype("u2")
    write_dicom(clinic.images / "a.dcm", pixels)
    clinic.init()
    clinic("audit")
    seen, original = [], features.run_batches
    monkeypatch.setattr(
        features,
        "run_batches",
        lambda f, images, ids, *rest: seen.extend(images.pictures(ids)) or original(f, images, ids, *rest),
    )
    write_dicom(clinic.images / "a.dcm", pixels, photometric="MONOCHROME1")
    next(clinic.project.glob(".diagnose/index-*")).unlink()  # the index need not remember the edit
    clinic("audit")
    assert len(seen) == 1 and np.array_equal(seen[0], files.read_picture(clinic.images / "a.dcm").display())


def test_dicom_groups_by_patient_and_no_header_or_pixel_leaves(clinic):
    shutil.rmtree(clinic.images)
    clinic.images.mkdir()
    for number, pixels in enumerate(slices(24, size=24)[0]):
        fields = dict(
            PatientID=f"SECRET{number // 6}", PatientName="SECRET", SeriesInstanceUID=f"1.2.987654321.{number // 3}"
        )
        write_dicom(clinic.images / f"IM{number:02d}", pixels.astype("u2"), **fields)
    assert "24 images of 4 patients" in clinic.init("--series-cap", 1, labeled=0)
    clinic("next", "--budget", 20)
    assert sorted(int(row["path"][2:]) // 3 for row in rows(clinic.table)) == list(range(8))
    assert not [
        name for name, content in tree(clinic.project).items() if b"SECRET" in content or b"987654321" in content
    ]
    git(clinic.project, "add", "--all")
    assert ".png" not in git(clinic.project, "ls-files")
    assert not [content for content in tree(clinic.project / ".dvc/cache").values() if content.startswith(b"\x89PNG")]


def test_class_folders_and_a_fixed_test_set(clinic):
    for name, pixels in zip(
        ["Liver/a", "kidney/a", "../test/liver/a", "../test/kidney/a"], slices(4, seed=99)[0], strict=True
    ):
        (clinic.images / name).parent.mkdir(parents=True)
        Image.fromarray(pixels).save(clinic.images / f"{name}.png")
    shutil.copy(clinic.folder / "test/liver/a.png", clinic.images / "leak.png")
    clinic.init("--class-folders", "--test-images", clinic.folder / "test", labeled=0)
    clinic("next", "--budget", 100)
    assert {"id": 2, "test": 2, "pool": 75}.items() <= clinic.status().items()
    assert clinic.status()["evaluation"]["source"] == "test"
    assert "leak.png" not in {row["path"] for row in rows(clinic.table)}


def test_a_table_groups_patients_and_a_test_patient_leaves_the_pool(clinic):
    patients = write_rows(clinic.folder / "a.csv", [{"path": path, "who": path[:3]} for path in clinic.truth])
    test = write_rows(clinic.folder / "test.csv", [{"path": "p00/000.png", "label": "liver"}])
    clinic.init("--test-labels", test)
    clinic("import", patients, "--patient-column", "who")
    state = State(ProjectFolder(clinic.project))
    assert len(state.training) == 6
    assert not [key for key in state.corpus if state.items[key].path.startswith("p00")]
