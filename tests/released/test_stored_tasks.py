"""Projects of masks, findings and grades, as the release that brought those tasks stored them, open whole."""

import copy
import json
import shutil
from typing import NamedTuple

import nibabel
import numpy as np
import pytest
from outlined import Outlined, load, save

from diagnose.base.progress import listening
from diagnose.data.phantom.archive import write_series
from diagnose.data.phantom.volumes import phantom_volume
from diagnose.project.folder import ProjectFolder
from helpers import Clinic, git, passed_on, rows, write_rows
from released.test_stored import old_cli, upgraded  # noqa: F401

pytestmark = pytest.mark.parametrize("old_cli", ["a734549"], indirect=True)


class Scanned(Outlined):
    """Each volume is a DICOM series in its patient's folder."""

    def add(self, _, junk=False):
        for number in range(len(self.truth), len(self.truth) + self.counts[junk]):
            name = f"case{number}"
            voxels, mask = phantom_volume(0, np.random.default_rng(number), (10, 20, 16))
            uids = {"StudyInstanceUID": f"1.2.{number}", "SeriesInstanceUID": f"1.3.{number}"}
            write_series(self.images / name, voxels, PatientID=name, **uids)
            path = save(self.folder / f"truth/{name}.nii.gz", mask.T, np.diag([-20, -16, 32, 1]))
            self.truth[path.name] = str(path)


class Said(NamedTuple):
    labels: list[dict[str, str]]
    reads: list[dict[str, str]]
    masks: dict[str, np.ndarray]
    histories: dict[str, str]
    rounds: list[tuple[object, ...]]


def said(clinic):
    """What the commands tell of a project."""
    out = clinic.folder / "dataset"
    shutil.rmtree(out, ignore_errors=True)
    clinic("dataset", "--out", out)
    reads = rows(out / "reads.csv")
    masks = {str(path.relative_to(out)): load(path) for path in out.glob("labelsT?/*")}
    histories = {key: clinic("history", "--image", key) for key in {row["id"] for row in reads}}
    facts = ("round", "time", "strategy", "labeled", "picks", "answered")
    rounds = [tuple(row[name] for name in facts) for row in clinic.status()["rounds"]]
    return Said(rows(out / "labels.csv"), reads, masks, histories, rounds)


def assert_says(clinic, before):
    now = said(clinic)
    for old_rows, new_rows in ((before.labels, now.labels), (before.reads, now.reads)):
        assert [{name: row[name] for name in old_rows[0]} for row in new_rows] == old_rows
    assert (now.histories, now.rounds) == (before.histories, before.rounds)
    assert now.masks.keys() == before.masks.keys()
    for name, mask in now.masks.items():
        # Beside a class that came later, the background is no longer judged.
        ignore = json.loads((clinic.folder / "dataset/dataset.json").read_text())["labels"].get("ignore", -1)
        assert np.array_equal(np.where(mask == ignore, 0, mask), before.masks[name]), name


def predicted(clinic, number):
    """The rows, and the masks by their files' names."""
    is_outlined = isinstance(clinic, Outlined)
    out = clinic.folder / ("predicted" if is_outlined else "predicted.csv")
    shutil.rmtree(out, ignore_errors=True)
    clinic("predict", clinic.images, "--round", number, "--out", out)
    masks = {str(path.relative_to(out)): load(path) for path in out.rglob("*.nii.gz")}
    return rows(out / "predictions.csv" if is_outlined else out), masks


def assert_predicts(clinic, number, before):
    table, masks = predicted(clinic, number)
    for old, new in zip(before[0], table, strict=True):
        is_ood = float(old["p_id"]) < 0.5
        assert (new.get("label") == "ood") == is_ood
        for name in old:
            if is_ood and (name in ("label", "confidence", "mask") or name.startswith("size:")):
                continue
            assert new[name] == old[name] or float(new[name]) == pytest.approx(float(old[name]), abs=1e-4), name
    assert len(masks) == sum(bool(row.get("mask")) for row in table)
    assert all(np.array_equal(mask, before[1][name]) for name, mask in masks.items())


def opened_whole(old, number, imports, names):
    """Returns the upgraded project. The release's `imports` come again, and the newest commit holds no `names`."""
    old.share()
    before, predictions = said(old), predicted(old, number)
    new = upgraded(old)
    assert_says(new, before)
    new("sync")
    count = len(new.records())
    for arguments in imports:
        new("import", *arguments)
    assert len(new.records()) == count
    for clone in (new, new.clone("fresh")):
        assert_says(clone, before)
        assert_predicts(clone, number, predictions)
        assert git(clone.project, "status", "--porcelain") == ""
    newest = passed_on(new.project, "HEAD^{tree}")
    for name in names:
        assert name.encode() in passed_on(new.project, "--all") and name.encode() not in newest, name
    return new


def imported(clinic, imports):
    for arguments in imports:
        clinic("import", *arguments)
    return imports


def table_of(clinic, name, labels):
    return write_rows(clinic.folder / name, [{"path": path, "label": label} for path, label in labels.items()])


@pytest.mark.parametrize("kind", [Outlined, Scanned])
def test_masks_and_open_drafts(kind, old_cli, tmp_path):  # noqa: F811
    old = kind(tmp_path, volumes=True, count=8, junk=0)
    old.cli, names = old_cli, list(old.truth)
    old.init("--reader", "ann")
    second = old.true(names[0]).copy()
    second[tuple(np.argwhere(second)[0])] = 0  # so the readers differ, though not enough for a dispute
    save(tmp_path / "second" / names[0], second, nibabel.load(old.truth[names[0]]).affine)
    imports = imported(old, [(tmp_path / "second", "--reader", "bob", "--reads", 2)])
    old("next")
    accepted, corrected, untouched = rows(old.table)
    imports += imported(old, [(table_of(old, "accepted.csv", {accepted["path"]: "accept"}), "--reader", "ann")])
    drafts = old.table.with_name("masks")
    shutil.copy(tmp_path / "truth" / corrected["mask"], drafts / corrected["mask"])
    old("classes", "--rename", "organ", "liver")
    old("classes", "--add", "cyst")

    new = opened_whole(old, 1, [(tmp_path / "masks", "--reader", "ann"), *imports], [accepted["path"], "accepted.csv"])
    count = len(new.records())
    new("import", drafts, "--reader", "ann")
    assert len(new.records()) == count + 1 and untouched["id"] not in new.state.reads
    assert np.array_equal(new.stored(corrected["path"]), new.true(corrected["mask"]))
    new("next", "--force")
    assert new.status()["round"] == 2


def test_a_mask_whose_series_has_had_a_gap_filled_is_named_and_stops_nothing(old_cli, tmp_path):  # noqa: F811
    old = Scanned(tmp_path, volumes=True, count=6, junk=0)
    old.cli, late = old_cli, old.images / "case0/0004.dcm"
    late.rename(tmp_path / "late.dcm")
    old.init()
    outlined = {row["path"] for row in said(old).labels}
    (tmp_path / "late.dcm").rename(late)
    new = upgraded(old)
    with listening((heard := []).append):
        new("link")
    assert any("on which slices they lay" in each and "case0" in each for each in heard)
    new("next")
    assert set(new.trained_on()) == {row["path"] for row in said(new).labels} == outlined - {"case0"}
    assert new.status()["id"] == len(outlined) - 1
    new("import", tmp_path / "masks")
    assert {row["path"] for row in said(new).labels} == outlined


def test_findings_with_unknowns_and_a_merge(old_cli, tmp_path):  # noqa: F811
    old = Clinic(tmp_path, ["cyst", "stone", "mass", "lump"])
    old.cli, paths = old_cli, list(old.truth)
    old.init("--task", "multilabel", labeled=0)
    # The two that are merged are known together or not at all, since the release took a half-known pair for absent.
    cells = [(1, 0, 0, 0), (0, 1, 1, 0), (-1, 1, 0, 1), (0, 0, 0, 0), (1, -1, -1, -1)]
    table = [{"path": path} | dict(zip(old.classes, cells[at % 5], strict=True)) for at, path in enumerate(paths[:20])]
    junk = table_of(old, "junk.csv", dict.fromkeys(paths[-4:], "ood"))
    imports = imported(old, [(write_rows(tmp_path / "findings.csv", table),), (junk,)])
    old("next")
    old("classes", "--merge", "lump", "mass")
    assert {"cyst", "stone|mass"} <= {row["unknown_findings"] for row in said(old).labels}

    new = opened_whole(old, 1, imports, ["p00/", "findings.csv"])
    new("next", "--force")
    assert new.status()["round"] == 2


def test_grades_with_a_settled_dispute_and_a_note(old_cli, tmp_path):  # noqa: F811
    old = Clinic(tmp_path, ["0", "1", "2"])
    old.cli, first = old_cli, dict(list(old.truth.items())[:12])
    old.init("--task", "ordinal", "--reads", 2, labeled=0)
    imports = [
        (table_of(old, "ann.csv", first), "--reader", "ann"),
        (table_of(old, "bob.csv", first | {"p00/000.png": "2", "p00/001.png": "2"}), "--reader", "bob"),
        (table_of(old, "settled.csv", {"p00/000.png": "1"}), "--reader", "cy", "--settle"),
    ]
    imported(old, imports)
    # Only the page takes notes. This is the line that the release's wrote.
    read = next(each for each in old.records() if each["path"] == "p00/000.png")
    note = {"time": read["time"], "id": read["id"], "reader": "ann", "text": "Mrs Okafor moved", "seq": read["seq"]}
    (old.project / "labels/notes").mkdir(exist_ok=True)
    (old.project / "labels/notes/w0.jsonl").write_text(json.dumps(note | {"version": 2}) + "\n")
    old("next")
    assert "Note by ann: Mrs Okafor moved" in old("history", "--image", "p00/000.png")

    new = opened_whole(old, 1, imports, ["p00/", "Okafor"])
    assert new.status()["disputed"] == 1
    new("next", "--force")
    assert new.trained_on()["p00/000.png"] == "1"


def test_a_test_folder_within_the_images_and_a_table_of_patients(old_cli, tmp_path):  # noqa: F811
    old = Clinic(tmp_path)
    old.cli, held_out = old_cli, old.images / "held-out"
    for path in list(old.truth)[30:39]:
        (held_out / old.truth[path]).mkdir(parents=True, exist_ok=True)
        (old.images / path).rename(held_out / old.truth.pop(path) / path[4:])
    old.init("--test-images", held_out)
    # The first patient has a test image, a labelled one, and one in the pool.
    patients = {"held-out/liver/030.png": "4711", "p00/000.png": "4711", "p05/015.png": "4711"}
    patients |= {"p01/003.png": "4712", "p02/006.png": "4712"}
    table = [{"path": path, "label": "", "patient": patient} for path, patient in patients.items()]
    imports = imported(old, [(write_rows(tmp_path / "patients.csv", table),)])
    old("next")
    assert sum(row["split"] == "test" for row in said(old).labels) == 10

    new = opened_whole(old, 1, [(tmp_path / "start.csv",), *imports], ["p00/", "held-out"])
    fresh = copy.copy(new)
    fresh.project = tmp_path / "fresh"
    fresh("next", "--force", "--budget", 100)
    offered_first = {pick.path for pick in ProjectFolder(fresh.project).rounds()[0].picks}
    assert fresh.used_paths() | offered_first == set(old.truth) - {"p00/000.png", "p05/015.png"}
