"""The next batch is picked while the open one is read, and is used only while it is right."""

import copy
import json
import re
import shutil
import signal

import psutil
import pytest
from playwright.sync_api import expect

from diagnose.engine.runner import Runner
from diagnose.jobs import BatchRequest, Machine
from diagnose.labeling.ahead.premises import Premises
from diagnose.labeling.ahead.timing import Timing
from diagnose.labeling.ahead.worker import prepare_round
from diagnose.labeling.messages import Answer, ChosenImages, FromPage
from diagnose.labeling.session import LabelingSession
from diagnose.project.folder import ProjectFolder
from diagnose.project.recording import write_round
from diagnose.project.rounds import coming_round
from diagnose.project.state import State
from helpers import Clinic, git, press, rows, run, wait_until, write_rows


def state_of(clinic):
    return State(ProjectFolder(clinic.project))


def answer(clinic, picks, reader="ada", label=None):
    session = LabelingSession(ProjectFolder(clinic.project))
    session.chores.commit = lambda: None  # which would run in a thread beside the test's own commands
    answers = [Answer(id=pick.id, label=clinic.truth[pick.path] if label is None else label) for pick in picks]
    session.answer(reader, FromPage(), answers)
    return session


def prepare(clinic):
    return prepare_round(ProjectFolder(clinic.project), lambda premises: None)


def fits(prepared, clinic):
    state = state_of(clinic)
    return prepared.fits(state, Premises.of(state)) and prepared.has_its_files(state)


def copy_of(clinic, folder):
    other = copy.copy(clinic)
    other.folder, other.project = folder, shutil.copytree(clinic.project, folder / "project")
    return other


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    """A project with nine labels, whose first batch has no answer."""
    clinic = Clinic(tmp_path_factory.mktemp("ahead"))
    clinic.init()
    clinic("next")
    return clinic


@pytest.fixture(scope="module")
def read(opened, tmp_path_factory):
    """That project with its batch answered, and the round that was picked two answers before the end."""
    clinic = copy_of(opened, tmp_path_factory.mktemp("read"))
    batch = state_of(clinic).batch
    answer(clinic, batch[:4])
    prepared = prepare(clinic)
    answer(clinic, batch[4:])
    return clinic, batch, prepared


def test_the_round_tells_what_its_model_saw_and_another_command_finishes_it(read, tmp_path):
    (clinic, batch, prepared), late = read, sorted(pick.id for pick in read[1][4:])
    clinic = copy_of(clinic, tmp_path)
    assert fits(prepared, clinic)
    state = state_of(clinic)
    write_round(state, prepared.opened_in(state))  # and here the server dies

    record = json.loads((clinic.project / "rounds/002/round.json").read_text())
    assert (record["labeled"], record["awaited"], record["unseen"], record["pool"]) == (13, late, late, 75 - 15)
    assert set(clinic.trained_on()) == {*list(clinic.truth)[:9], *(pick.path for pick in batch[:4])}
    picks = [pick["id"] for pick in record["picks"]]
    assert len(picks) == 6 and state.reads.keys().isdisjoint(picks)
    assert clinic.status()["model"] == {"round": 2, "labeled": 13, "learner": "probe", "current": False}

    said = clinic("predict", clinic.images / "p00", "--out", tmp_path / "answers.csv")
    assert "(15 in all)" in said
    assert "round-002" in git(clinic.project, "tag") and (clinic.project / "rounds/002/sheet.png").exists()

    then = state_of(clinic)
    then.rounds.pop()
    then.look_ahead(record["awaited"], record["unseen"])
    again = coming_round(then, BatchRequest(), Runner(Machine(cache_dir=tmp_path / "empty"))).compute().record
    assert ([pick.id for pick in again.picks], again.basis) == (picks, record["basis"])


def edit_settings(clinic, old, new):
    path = clinic.project / "params.yaml"
    path.write_text(path.read_text().replace(old, new))


def other_label(clinic, pick):
    return next(name for name in clinic.classes if name != clinic.truth[pick.path])


def suggest(clinic):
    clinic("suggest", write_rows(clinic.folder / "old.csv", [{"path": "p10/030.png", "label": "liver"}]))


CHANGES = {
    "a seen answer is corrected": lambda clinic, batch, _: answer(
        clinic, batch[:1], label=other_label(clinic, batch[0])
    ),
    "a seen answer is taken back": lambda clinic, batch, _: answer(clinic, batch[:1], label=""),
    "the budget changes": lambda clinic, *_: edit_settings(clinic, "budget: 6", "budget: 5"),
    "a class is added": lambda clinic, *_: clinic("classes", "--add", "lung"),
    "a command opens a round": lambda clinic, *_: clinic("next", "--strategy", "random"),
    "suggestions come": lambda clinic, *_: suggest(clinic),
    "a pick is marked as junk": lambda clinic, _, picks: answer(clinic, []).junk("ada", ChosenImages(ids=picks[:1])),
}


@pytest.mark.parametrize("change", CHANGES)
def test_it_is_dropped_when(read, tmp_path, change):
    clinic, batch, prepared = read
    clinic = copy_of(clinic, tmp_path)
    CHANGES[change](clinic, batch, list(prepared.versions))
    assert not fits(prepared, clinic)


def test_it_outlasts_a_change_to_an_unseen_answer_but_not_its_files(read, tmp_path):
    clinic, batch, prepared = read
    clinic = copy_of(clinic, tmp_path)
    answer(clinic, batch[5:], label=other_label(clinic, batch[5]))
    assert fits(prepared, clinic)
    file = clinic.images / prepared.computed.record.picks[0].path
    file.rename(tmp_path / "away.png")
    is_used = fits(prepared, clinic)
    (tmp_path / "away.png").rename(file)
    assert not is_used


def test_an_image_that_waits_for_its_second_read_is_not_trained_on(opened, tmp_path):
    clinic = copy_of(opened, tmp_path)
    edit_settings(clinic, "reads: 1", "reads: 2")
    batch = state_of(clinic).batch
    answer(clinic, batch, "ada")
    answer(clinic, batch[:3], "bob")
    prepared = prepare(clinic)
    assert prepared.computed.record.awaited == sorted(pick.id for pick in batch[3:])
    assert prepared.computed.record.labeled == 9 + 3
    answer(clinic, batch[3:], "bob", label="liver")  # whether that ties with the first read or not
    assert fits(prepared, clinic)


def test_a_model_that_lacks_too_much_is_not_enough():
    def premises(labels, usable, tested=0):
        return Premises("same", {}, (), labels, usable, tested)

    assert premises(30, 20).suffice_for(premises(60, 40))
    assert not premises(29, 20).suffice_for(premises(60, 40))
    assert not premises(28, 0).suffice_for(premises(30, 1))  # it had no model, and now there is one
    assert not premises(30, 20, tested=9).suffice_for(premises(30, 20, tested=10))


@pytest.mark.parametrize(("pace", "duration", "most_unseen"), [(2, 1.5, 2), (2, 5, 5), (60, 240, 8), (60, 1200, 30)])
def test_few_rounds_are_computed_and_the_last_is_late(pace, duration, most_unseen):
    """A reader answers 30 images at a steady pace, and a round always takes the same time."""
    timing, ready, under_way, begun = Timing(), None, (30, duration), 1  # with the items left, and when it ends
    for second in range(0, 30 * pace * 2):
        time, left = second / 2, 30 - second // (2 * pace)
        timing.note_progress(time, left)
        if under_way and under_way[1] <= time:
            ready, under_way = under_way[0], None
            timing.note_duration(duration)
        if ready and not under_way and ready != left and timing.is_due(30, left, ready):
            under_way, begun = (left, time + duration), begun + 1
    assert ready <= most_unseen and begun <= 5


def test_the_page_starts_without_torch():
    modules = "diagnose.cli.main, diagnose.labeling.server, diagnose.problems.segmentation.page.backend"
    loaded = run("python", "-c", f"import sys, {modules}, diagnose.problems.detection.backend; print(*sys.modules)")
    assert {"torch", "sklearn", "matplotlib", "dvc"}.isdisjoint(loaded.stdout.split())


def is_idle(process):
    return process.cpu_percent(1) == 0 and all(
        psutil.Process(each.id).status() == "sleeping" for each in process.threads()
    )


def test_a_reader_goes_from_a_new_project_to_a_batch_that_was_ready(tmp_path, serve_command, page):
    clinic = Clinic(tmp_path)
    clinic.init()
    server, link = serve_command(clinic)
    page.goto(link)
    expect(page.locator("#position")).to_contain_text("Image 1", timeout=120_000)
    expect(page.locator("#seen")).to_contain_text("9 labels, and has seen every answer")
    [worker] = [child for child in psutil.Process(server.pid).children() if "ahead.worker" in child.cmdline()[-2]]

    keys = dict(zip([*clinic.classes, "ood"], "123o", strict=True))
    *first, last = (keys[clinic.truth[row["path"]]] for row in rows(clinic.table))
    press(page, *first)
    wait_until(lambda: is_idle(worker))  # it has a round that lacks the last answer
    press(page, last)
    expect(page.locator("#finished-text")).to_contain_text("15 labels, and has seen every answer", timeout=120_000)
    worker.suspend()  # so that the reader is faster than the training
    press(page, "u")  # the last answer can still be taken back, and then no round that saw it will do
    expect(page.locator("#position")).to_contain_text("Image 6")
    press(page, "s")
    expect(page.locator("#finished-text")).to_contain_text("It has not seen the last")
    press(page, "Enter")
    expect(page.locator("#round")).to_have_text("Round 2")
    expect(page.locator("#position")).to_contain_text("Image 1")
    record = state_of(clinic).latest
    assert state_of(clinic).rounds[0].picks[-1].id in record.unseen and record.labeled + len(record.unseen) == 15
    expect(page.locator("#seen")).to_contain_text(f"{record.labeled} labels. It has not seen the last")

    wait_until(lambda: "round-002" in git(clinic.project, "tag"))
    press(page, *"111111")
    page.keyboard.press("Enter")  # nothing is ready now, so the page waits, and Ctrl-C must not
    expect(page.locator("#job-text")).to_contain_text(re.compile(r"Picking the next batch.*\([1-9]"))
    server.send_signal(signal.SIGINT)
    assert server.wait(60) == 0 and server.stdout.read().endswith("Ctrl-C to stop.\nStopped.\n")
    assert not worker.is_running() and clinic.status()["round"] == 2
