import shutil

import numpy as np
import pytest

from diagnose.data.scenario import load_scenario
from diagnose.data.splits import draw_split
from diagnose.engine.runner import Runner
from diagnose.flows import simulate as flows
from diagnose.flows.simulate import simulate
from diagnose.imaging.ids import id_list, image_id
from diagnose.jobs import Machine, Simulation
from diagnose.loop import Loop
from diagnose.selection.registry import strategy_class
from helpers import PROBE, ROOT, SCRATCH, rows, run, start, tree, wait_until

pytestmark = pytest.mark.usefixtures("prefect_server")


@pytest.fixture
def job(scenario, tmp_path):
    return Simulation(scenario=str(scenario), data_dir=tmp_path, rounds=2, budget=6, learner=PROBE)


@pytest.fixture
def play(tmp_path):
    return lambda job, out="out", cache="cache": simulate(job, tmp_path / out, Machine(cache_dir=tmp_path / cache))


@pytest.fixture
def play_directly(tmp_path):
    """Returns the runner. Both runners share the cache, and this one costs no flow run and no report."""

    def played(job, out="out", cache="cache"):
        runner = Runner(Machine(cache_dir=tmp_path / cache))
        flows.play(job, runner, tmp_path / out)
        return runner

    return played


def command(job, out, cache):
    settings = [f"--set=learner.{key}={value}" for key, value in job.learner.model_dump(exclude_unset=True).items()]
    options = ["--data-dir", job.data_dir, "--rounds", job.rounds, "--budget", job.budget, "--cache-dir", cache]
    return ["diagnose", "simulate", job.scenario, "--out", out, *options, *settings]


@pytest.mark.parametrize("learner, strategy", [(PROBE, "logdetcmi"), (SCRATCH, "flcmi")])
def test_the_flow_writes_the_rounds_that_the_plain_loop_picks(job, play, tmp_path, learner, strategy):
    job = job.changed(learner=learner, strategy=strategy)
    play(job)
    split, metrics = draw_split(load_scenario(job.scenario), tmp_path, 0), rows(tmp_path / "out/metrics.csv")
    loop = Loop(split, job.learner, cache_dir=tmp_path / "loop").play(strategy_class(strategy)(), 2, 6)
    for expected, row in zip(loop, metrics, strict=True):
        answers, folder = expected.answers, tmp_path / f"out/rounds/{expected.number:03d}"
        for name, members in (("labeled", slice(None)), ("id", answers.on_target), ("ood", ~answers.on_target)):
            assert [line["id"] for line in rows(folder / f"{name}.csv")] == sorted(id_list(answers.ids[members]))
        assert int(row["labeled"]) == 9 + 6 * expected.number
        assert (int(row["id_picks"]), int(row["ood_picks"])) == (
            answers.on_target.sum() - 9,
            (~answers.on_target).sum(),
        )
        assert float(row["accuracy"]) == pytest.approx(expected.scores["accuracy"], abs=1e-5)


def test_only_what_changed_is_computed(job, play, tmp_path):
    assert play(job).computed["train"] == 3
    assert play(job).computed == {}
    one_round = dict.fromkeys(["embed", "build-kernel", "select", "build-dataset", "train", "evaluate"], 1)
    assert play(job.changed(rounds=3)).computed == one_round
    assert play(job.changed(selection={"epsilon": 0.5})).computed == {"build-kernel": 2, "select": 2}
    other = play(job.changed(rounds=1, strategy="random"))
    assert other.computed == dict.fromkeys(["select", "build-dataset", "train", "evaluate"], 1)
    assert sorted(path.name for path in (tmp_path / "out/rounds").iterdir()) == ["000", "001"]


def test_a_changed_image_recomputes_what_saw_it(job, play_directly, tmp_path):
    job = job.changed(learner=SCRATCH, rounds=1)
    play_directly(job)
    picked = {row["id"] for row in rows(tmp_path / "out/rounds/001/labeled.csv")}
    images = np.load(tmp_path / "junk.npz")["train_images"]
    images[next(row for row, pixels in enumerate(images) if image_id(pixels) not in picked), 0, 0] += 1
    np.savez(tmp_path / "junk.npz", train_images=images)
    outcome = play_directly(job)
    assert {"draw-split", "embed", "build-kernel", "select"} <= set(outcome.computed)
    assert outcome.reused["train"] >= 1


@pytest.mark.parametrize("damage", ["everything", "blobs", "torn records", "short blobs"])
def test_a_damaged_cache_is_rebuilt(job, play_directly, tmp_path, damage):
    play_directly(job)
    if damage in ("everything", "blobs"):
        shutil.rmtree(tmp_path / "cache" / damage.replace("everything", ""))
    else:
        for path in (tmp_path / "cache").glob("results/*" if damage == "torn records" else "blobs/*/*"):
            path.write_bytes(path.read_bytes()[:40])
    assert play_directly(job, "again").computed["train"] == 3
    assert tree(tmp_path / "again/rounds") == tree(tmp_path / "out/rounds")


def test_an_edit_of_the_selection_code_recomputes_only_selection(job, play_directly, tmp_path):
    play_directly(job)
    package = shutil.copytree(ROOT / "src/diagnose", tmp_path / "site/diagnose")
    for name in ("flows", "tasks"):
        shutil.copytree(ROOT / name, package / name)
    with (package / "selection/schur.py").open("a") as source:
        source.write("EDITED = True\n")
    result = run(*command(job, tmp_path / "out", tmp_path / "cache"), PYTHONPATH=package.parent)
    assert "4 computed (build-kernel 2, select 2)" in result.stdout


def test_a_killed_run_ends_as_an_unbroken_one(job, play, play_directly, tmp_path):
    job = job.changed(learner=SCRATCH, rounds=5)
    victim = start(*command(job, tmp_path / "out", tmp_path / "cache"))
    wait_until(lambda: len(list(tmp_path.glob("cache/results/select-*"))) >= 2, pause=0.01)
    victim.kill()
    victim.wait()
    assert not (tmp_path / "out/metrics.csv").exists()
    assert play(job).reused["train"] >= 2
    play_directly(job, "unbroken", "other-cache")
    assert tree(tmp_path / "out/rounds") == tree(tmp_path / "unbroken/rounds")
    assert (tmp_path / "out/metrics.csv").read_bytes() == (tmp_path / "unbroken/metrics.csv").read_bytes()


def test_a_pool_that_runs_out_ends_plainly(job, play):
    run = play(job.changed(budget=100, rounds=3)).runs[0]
    assert [row["labeled"] for row in run.metrics] == [9, 109, 159, 159]
    assert run.notes == ["There is nothing left to pick."]
