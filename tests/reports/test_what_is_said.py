"""What the commands print agrees with the project, and what they advise runs as printed."""

import re
import shlex

from outlined import Outlined

from diagnose.base.progress import listening
from helpers import Clinic, git, rows, write_rows


def test_a_round_with_a_skip_and_a_tie(tmp_path):
    clinic = Clinic(tmp_path / "with space")
    clinic.init()
    assert "no round yet" in clinic("history")
    assert "the 9 labels given before any round" in clinic(
        "predict", clinic.images / "p00", "--out", tmp_path / "p.csv"
    )
    with listening((heard := []).append):
        clinic("next")
    assert "Gathering the labels" in heard and not any(re.search(r"\b[a-z]+-[a-z]+$", line) for line in heard)

    paths = [row["path"] for row in rows(clinic.table)]
    reads = [*zip(paths, ["skip", "ood", "ood", "liver", "liver", "liver"], strict=True)]
    table = [{"path": path, "label": label, "reader": "ada"} for path, label in reads]
    table.append({"path": paths[-1], "label": "kidney", "reader": "bob"})
    clinic("import", write_rows(tmp_path / "reads.csv", table), "--reads", 2)
    status = clinic("status")
    assert "6 of 6, 1 skipped" in status and "wait for a further reader" in status
    commands = [shlex.split(command) for command in re.findall(r"`(diagnose [^`]+)`", status)]
    assert len(commands) >= 4 and all(str(clinic.project) in command for command in commands)

    written = clinic("dataset", "--out", tmp_path / "set")
    assert "Wrote 11 training images and 0 test images" in written and "lists 2 images labelled ood" in written


def test_a_table_of_patients_and_a_sync_say_what_they_did(clinic):
    clinic.init()
    table = [{"path": path, "patient": path[:3]} for path in clinic.truth]
    said = clinic("import", write_rows(clinic.folder / "patients.csv", table))
    assert "patients and no labels" in said and "--label-column" not in said
    with_more = [row | {"verdict": "liver"} for row in table]
    assert "--label-column" in clinic("import", write_rows(clinic.folder / "more.csv", with_more))

    git(clinic.folder, "init", "-q", "--bare", "-b", "main", "origin.git")
    git(clinic.project, "remote", "add", "origin", clinic.folder / "origin.git")
    assert "Models, masks and boxes stay here" in clinic("sync")


def test_a_batch_without_drafts_promises_none(tmp_path):
    study = Outlined(tmp_path)
    study.init(labeled=0)
    assert "draft" not in study("next").replace(str(tmp_path), "")
