"""What earlier releases stored opens whole. Each release is taken from git and really run."""

import copy
import json
import os
import shutil
import subprocess
import sys

import pytest

from archives import as_jpeg_dicom
from diagnose import Project
from diagnose.data.identifiers import salted
from diagnose.problems.classification.scores import ClassScoring
from diagnose.problems.parts.scheme import LabelScheme
from diagnose.project.folder import ProjectFolder
from diagnose.project.state import State
from helpers import PROBE, ROOT, Clinic, cli, environment, git, passed_on, rows, run, tiny_scenario, tree, write_rows

RELEASES = ["50cd719", "a734549"]

pytestmark = pytest.mark.usefixtures("prefect_server")

# Runs one command a line, so that the release is imported only once.
COMMAND_LOOP = """
import contextlib, io, json, sys
import diagnose
from diagnose.cli.main import app
print(json.dumps(diagnose.__file__), flush=True)
for line in sys.stdin:
    with contextlib.redirect_stdout(io.StringIO()) as output:
        app(json.loads(line), standalone_mode=False)
    print(json.dumps(output.getvalue()), flush=True)
"""


@pytest.fixture(scope="module", params=RELEASES)
def old_cli(request, tmp_path_factory):
    """Like `cli`, for a release."""
    release, site = request.param, tmp_path_factory.mktemp("release")
    if run("git", "cat-file", "-e", release, cwd=ROOT, check=False).returncode and not os.environ.get("CI"):
        pytest.skip("this copy of the repository lacks the release's commit")
    git(ROOT, "archive", "--output", site / "release.tar", release, "src", "flows", "tasks")
    shutil.unpack_archive(site / "release.tar", site)
    for name in ("flows", "tasks"):
        shutil.move(site / name, site / "src/diagnose" / name)
    pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    variables = environment(PYTHONPATH=site / "src")
    with subprocess.Popen([sys.executable, "-P", "-c", COMMAND_LOOP], env=variables, **pipes) as process:
        assert json.loads(process.stdout.readline()).startswith(str(site))

        def command(*arguments):
            print(json.dumps([str(argument) for argument in arguments]), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield command


@pytest.fixture(scope="module")
def stored(tmp_path_factory, old_cli):
    """A project of the release with a labelled holdout, a correction, a renamed class and a half-labelled batch."""
    folder = tmp_path_factory.mktemp("stored") / "clinic"
    clinic = Clinic(folder, ["liver", "kidney", "milt"])
    clinic.cli = old_cli
    clinic.init("--patient-pattern", "{patient}/*")
    clinic("next", "--holdout", 6)
    clinic("import", clinic.fill())
    (folder / "correction.csv").write_text("path,label\np00/000.png,kidney\n")
    clinic("import", folder / "correction.csv")
    patients = [
        {"path": path, "label": clinic.truth[path], "patient": "4711"} for path in ("p01/003.png", "p02/006.png")
    ]
    clinic("import", write_rows(folder / "patients.csv", patients))
    clinic("classes", "--rename", "milt", "spleen")
    clinic("next")
    clinic("import", clinic.fill(2))
    shutil.copytree(folder, folder.with_name("untouched"), symlinks=True)
    return clinic


@pytest.fixture
def old(stored):
    """That project as the release left it, and in the same place."""
    yield stored
    shutil.rmtree(stored.folder)
    shutil.copytree(stored.folder.with_name("untouched"), stored.folder, symlinks=True)


def upgraded(clinic):
    new = copy.copy(clinic)
    new.cli = cli
    return new


def holds(status, released):
    """Whether it says all that the release said, apart from its advice and the figures that are now withheld."""
    scores = {"evaluation": ClassScoring(LabelScheme(classes=["any"])).withhold(released["evaluation"])}
    rounds = [{key: value for key, value in row.items() if key != "balanced_accuracy"} for row in released["rounds"]]
    facts = {key: value for key, value in released.items() if key not in ("advice", "cautions", "verdict", "rounds")}
    same_rounds = all(old.items() <= new.items() for old, new in zip(rounds, status["rounds"], strict=True))
    count = round(released["id_remaining"]) if released["ood"] else None  # without a junk label, nothing supported it
    assert {key: status[key] for key in facts} == facts | scores | {"id_remaining": count}
    return same_rounds


def test_a_project_and_its_model_open_whole(old, tmp_path):
    status, history, table = old.status(), old("history", "--image", "p00/000.png"), old.table.read_bytes()
    old("predict", old.images, "--round", 2, "--out", tmp_path / "old.csv")
    test_patients = {row["path"][:3] for row in rows(old.project / "rounds/001/batch.csv")}
    new = upgraded(old)
    assert (status["round"], status["pending"], status["evaluation"]["source"]) == (2, 4, "test")
    assert holds(new.status(), status)
    assert new("history", "--image", "p00/000.png") == history

    new("predict", new.images, "--round", 2, "--out", tmp_path / "new.csv")
    for before, after in zip(rows(tmp_path / "old.csv"), rows(tmp_path / "new.csv"), strict=True):
        if float(before["p_id"]) < 0.5:
            before |= {"label": "ood", "confidence": 1 - float(before["p_id"])}
        assert (after.pop("path"), after.pop("label")) == (before.pop("path"), before.pop("label"))
        assert list(map(float, after.values())) == pytest.approx(list(map(float, before.values())), abs=1e-4)

    assert "still open: 4 of 6" in new("next") and new.table.read_bytes() == table
    assert holds(new.status(), status)
    new("import", new.fill())
    new("report", "--against", 1, "--no-images")  # whose model has a class under its former name
    compared = json.loads((new.project / "report/comparison.json").read_text())
    assert (compared["images"], compared["patients_left_out"]) == (status["evaluation"]["images"], 0)
    assert "milt" not in (new.project / "report/changes.csv").read_text()
    new("next", "--budget", 100)
    assert {path[:3] for path in new.used_paths()} == {path[:3] for path in new.truth} - test_patients
    assert git(new.project, "status", "--porcelain") == ""


def test_clones_that_upgrade_apart_lose_and_double_no_label_and_commit_no_name(old):
    old.share()
    other, origin = old.clone("other"), old.folder / "origin.git"
    origin.rename(old.folder / "down")
    other("import", other.fill(3))  # which the release could not push
    count, before = len(other.records()), Project(other.project).labels()
    history = Project(other.project).history("p00/000.png")
    first, second = upgraded(old), upgraded(other)
    for clone in (first, second):
        clone("link")  # each makes a key of its own
    (old.folder / "down").rename(origin)
    for clone in (first, second, first):
        clone("sync")
    fresh = first.clone("fresh")
    fresh("restore", 2)

    salt = ProjectFolder(fresh.project).settings.salt
    newest = passed_on(fresh.project, "HEAD^{tree}") + (fresh.project / "rounds/002/labeled.csv").read_bytes()
    for name in ("p00/", salted(salt, "4711")):
        assert name.encode() in passed_on(fresh.project, "--all") and name.encode() not in newest, name
    assert b"path:p" not in newest and b'.csv"' not in newest  # which only the later release journalled
    for clone in (first, second, fresh):
        assert len(clone.records()) == count and Project(clone.project).labels().equals(before)
        assert Project(clone.project).history("p00/000.png").equals(history)
        assert git(clone.project, "status", "--porcelain") == ""
    assert not (second.project / ".diagnose/superseded").exists()


def test_labels_and_the_test_set_follow_lossy_jpeg_to_its_new_decoder(old_cli, clinic):
    as_jpeg_dicom(clinic)
    clinic.cli = old_cli
    clinic.init("--patient-pattern", "{patient}/*")
    clinic("next", "--holdout", 6)
    clinic("import", clinic.fill(4))
    batch, labels = rows(clinic.table), Project(clinic.project).labels()
    git(clinic.folder, "clone", "-q", "project", "fresh")
    git(clinic.folder / "fresh", "remote", "remove", "origin")
    for path in clinic.images.rglob("*.dcm"):
        path.touch()
    new = upgraded(clinic)
    for new.project in (clinic.folder / "fresh", clinic.project):
        assert "vanished" not in new("link", "--images", new.images)
        assert Project(new.project).labels().equals(labels) and new.status()["pending"] == len(batch) - 4
        assert [row["id"] for row in rows(new.table)] == [row["id"] for row in batch]
        state = State(ProjectFolder(new.project))
        assert {state.items[key].path[:3] for key in state.corpus}.isdisjoint(row["path"][:3] for row in batch)


def test_a_run_is_reported_as_it_was(old_cli, tmp_path):
    settings = [f"--set=learner.{key}={value}" for key, value in PROBE.items()]
    options = [tiny_scenario(tmp_path), "--data-dir", tmp_path, "--rounds", 2, "--budget", 6, *settings]
    old_cli("simulate", *options, "--out", tmp_path / "old")
    cli("report", tmp_path / "old", "--out", tmp_path / "report")
    for name in ("runs.csv", "summary.csv", "scores.json"):
        assert (tmp_path / "report" / name).read_bytes() == (tmp_path / "old" / name).read_bytes()
    cli("simulate", *options, "--out", tmp_path / "new")
    assert tree(tmp_path / "new/rounds") == tree(tmp_path / "old/rounds")
