"""A run's page says what happened."""

import html
import logging
import re
from functools import wraps
from pathlib import Path

import pytest
from PIL import Image
from prefect import get_client
from prefect.client.schemas.filters import ArtifactFilter, LogFilter
from prefect.client.schemas.sorting import FlowRunSort
from scipy.ndimage import gaussian_filter

from diagnose import UserError
from diagnose.engine import steps
from diagnose.flows.nightly import nightly
from diagnose.flows.project import next_round
from diagnose.flows.simulate import simulate
from diagnose.flows.training import train
from diagnose.jobs import Simulation
from diagnose.jobs.training import Training
from diagnose.project.folder import ProjectFolder
from helpers import TINY_ENCODER, cli, rows, slices, write_rows

pytestmark = pytest.mark.usefixtures("prefect_server")
NAME = "Roe Jane/7654321.png"


def latest_page():
    """The last run's state, log and artifacts."""
    with get_client(sync_client=True) as client:
        (run,) = client.read_flow_runs(sort=FlowRunSort.START_TIME_DESC, limit=1)
        of_run = {"flow_run_id": {"any_": [run.id]}}
        log = "\n".join(line.message for line in client.read_logs(LogFilter(**of_run)))
        artifacts = client.read_artifacts(artifact_filter=ArtifactFilter(**of_run))
    return run.state, log, {each.key: html.unescape(str(each.data).replace("\\", "")) for each in artifacts}


def kept_here():
    """The file that the last run's log points to."""
    return Path(re.search(r"The whole text is in (.*\.log) on ", latest_page()[1])[1]).read_text()


@pytest.mark.parametrize("command", ["simulate", "study", "train", "compare", "next", "audit"])
def test_what_a_command_prints_is_in_its_runs_log(command, scenario, clinic, tmp_path, capsys):
    simulated = [
        scenario,
        "--data-dir",
        tmp_path,
        "--rounds",
        1,
        "--encoder",
        TINY_ENCODER,
        "-S",
        "learner.input_size=16",
    ]
    trained = [tmp_path / "organs.npz", "--encoder", "resnet18-small", "--labeled", 6, "--steps", 2]
    arguments = {
        "simulate": simulated,
        "study": [*simulated, "--strategies", "random,margin", "--seeds", 1, "--jobs", 1],
        "train": [*trained, "--method", "baseline"],
        "compare": [*trained, "--methods", "baseline", "--seeds", 1, "--jobs", 1],
    }
    if command in arguments:
        said = cli(command, *arguments[command], "--out", tmp_path / "out")
    else:
        clinic.init()
        (clinic.images / "broken.png").write_bytes(b"no picture")
        capsys.readouterr()
        said = clinic(command)
        assert "broken.png" in kept_here() and "broken.png" not in latest_page()[1]
    state, log, artifacts = latest_page()
    assert [line for line in said.splitlines() if line.strip() not in log] == []
    assert command not in arguments or "…" not in log + "".join(artifacts.values())
    assert "…" not in "".join(text for key, text in artifacts.items() if key != "outcome")
    assert state.message in artifacts["outcome"] and "broken.png" not in "".join(artifacts.values())
    assert all(f"#### {title}" in artifacts["outcome"] for title in ("What came in", "What was done", "Files", "Next"))
    assert all(text.splitlines()[0].count("|") <= 6 for text in artifacts.values())
    if command == "simulate":
        assert "round 1 of 1" in log and "Replacing" not in log
        cli(command, *arguments[command], "--out", tmp_path / "out")
        assert f"Replacing the earlier results in {tmp_path / 'out'}" in latest_page()[1]
    assert logging.getLogger("diagnose").handlers == []


def test_next_round_says_when_it_has_done_nothing(clinic):
    clinic.init(labeled=0)
    assert next_round(clinic.project).status == "opened"
    assert "learning-curve" not in latest_page()[2]
    assert next_round(clinic.project).status == "still open"
    state, _, artifacts = latest_page()
    assert (state.name, state.message) == ("Unchanged", "Round 1 is still open: 6 of 6 have no label.")
    assert "diagnose label" in artifacts["outcome"]
    everything = [{"path": path, "label": label} for path, label in clinic.truth.items()]
    clinic("import", write_rows(clinic.folder / "all.csv", everything))
    assert next_round(clinic.project).status == "nothing left"
    assert latest_page()[0].message.startswith("There is nothing left to label.")


def test_a_night_counts_what_came_in_and_what_is_missing(clinic):
    def night():
        return nightly(str(clinic.project), return_state=True).message

    clinic.init()
    clinic("next")
    assert night() == "Round 1 still waits for 6 labels."
    clinic.fill(5)
    assert night() == "Round 1 still waits for 1 label. The 5 in its table are imported once that is complete."
    assert len(rows(clinic.fill())) == 6
    clinic.add(5)
    (clinic.images / "broken.png").write_bytes(b"no picture")
    assert night() == (
        "Took in 6 labels. Found 5 new images. Left out 1 unreadable file. Opened round 2, with 6 images to label."
    )
    assert "broken.png" in kept_here() and "broken.png" not in latest_page()[1]


def test_arrivals_wait_until_they_can_be_judged_and_a_failure_costs_no_batch(clinic, monkeypatch):
    def arrive(numbers):
        for number in numbers:
            Image.fromarray(blurred[number]).save(clinic.images / f"Roe Jane {number}.png")

    def fail(*_):
        raise KeyError(NAME)

    blurred = gaussian_filter(slices(40, seed=2000, size=24)[0], (0, 1, 1))
    clinic.init(labeled=60)
    arrive(range(4))
    with monkeypatch.context() as patch:
        patch.setattr("diagnose.tasks.drift.judge_items", fail)
        night = nightly(str(clinic.project), return_state=True)
    assert (
        night.name == "Completed" and "Drift could not be judged, and the log says why. Opened round 1" in night.message
    )
    assert NAME in kept_here() and "Roe" not in latest_page()[1]

    summary = nightly(str(clinic.project))
    state, _, artifacts = latest_page()
    assert (summary.verdict, summary.images, state.name) == ("too few to tell", 4, "Unchanged")
    assert "Too few to tell. Drift needs" in artifacts["outcome"] and "unusual" not in artifacts

    arrive(range(4, 40))
    ProjectFolder(clinic.project).scan()  # as any command does in the daytime
    ProjectFolder(clinic.project).change_settings(share_pixels=True)
    summary = nightly(str(clinic.project))
    state, log, artifacts = latest_page()
    assert (summary.verdict, summary.images, summary.known_images, state.name) == ("drift", 40, 75, "Drifted")
    assert state.message.startswith("Drift. The new images have a look in common that the archive lacks")
    assert "Shift in features" in artifacts["drift"] and artifacts.pop("unusual").startswith("![unusual](data:")
    assert not re.search("Roe|Jane|…", f"{summary} {state.message} {log} {artifacts}")
    assert "Roe Jane" in (clinic.project / "drift/nightly/drift.html").read_text()
    assert nightly(str(clinic.project)) is None


def test_a_failed_run_has_a_summary_too(tmp_path):
    with pytest.raises(UserError) as raised:
        next_round(tmp_path)
    _, log, artifacts = latest_page()
    assert str(raised.value) in log and "Traceback" not in log and str(raised.value) in artifacts["outcome"]


@pytest.mark.parametrize("error", [UserError(NAME), PermissionError(13, "Permission denied", NAME), KeyError(NAME)])
def test_a_failure_reaches_its_caller_whole_and_prefect_without_names(clinic, monkeypatch, error):
    @wraps(steps.train.function)
    def fail(*_, **__):
        raise error from ValueError(NAME)

    clinic.init()
    monkeypatch.setattr(steps.train, "function", fail)
    with pytest.raises(type(error), match=NAME):
        next_round(clinic.project)
    state, log, artifacts = latest_page()
    assert state.message.startswith(type(error).__name__) and NAME in kept_here()
    assert not re.search("Roe|Jane|7654321", f"{state.message} {log} {artifacts}")


def test_a_missing_folder_is_called_so(tmp_path):
    gone = tmp_path / "gone"
    for start in (
        lambda: next_round(gone, return_state=True),
        lambda: nightly(str(gone), return_state=True),
        lambda: simulate(Simulation(scenario=str(gone)), tmp_path / "out", return_state=True),
        lambda: train(Training(data=str(gone)), tmp_path / "out", return_state=True),
    ):
        assert f"folder {gone} is missing." in start().message and not (tmp_path / "out").exists()
