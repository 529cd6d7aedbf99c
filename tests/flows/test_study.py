import re

import numpy as np
import pytest
from scipy.stats import ttest_rel

from diagnose.engine.runs import Run
from diagnose.flows.study import study
from diagnose.jobs import Machine, Study
from diagnose.reports.studies.comparison import Curve, sections
from helpers import PROBE, SCRATCH, rows, run, tree

PLUGIN = """
import os
from diagnose import Need, Strategy

class LeastSure(Strategy):
    needs = Need.PROBABILITIES

    def pick(self, inputs, batch, kernel):
        assert inputs.is_id is None
        batch.fill(1 - inputs.probabilities.amax(1), "the model is unsure")

class Crash(Strategy):
    def pick(self, inputs, batch, kernel):
        os._exit(1)

class Fail(Strategy):
    def pick(self, inputs, batch, kernel):
        raise RuntimeError("<b>broken</b>")
"""


@pytest.mark.usefixtures("prefect_server")
def test_strategies_share_the_start_and_the_report_has_every_part(scenario, tmp_path):
    second = tmp_path / "second.yaml"
    second.write_text(scenario.read_text())
    strategies = ["flcmi", "flmi", "oracle"]
    job = Study(
        scenarios=[str(scenario), str(second)],
        strategies=strategies,
        seeds=2,
        rounds=2,
        budget=5,
        data_dir=tmp_path,
        learner=PROBE,
    )
    machine, out = Machine(cache_dir=tmp_path / "cache", jobs=1), tmp_path / "out"
    study(job.changed(seeds=1), out, machine)
    assert study(job, out, machine).computed["draw-split"] == 2
    assert study(job, out, machine).computed == {}
    table = rows(out / "runs.csv")
    assert len(table) == 2 * 3 * 2 * 3
    assert len({(row["seed"], row["accuracy"]) for row in table if row["round"] == "0"}) == 2
    assert len({path.read_bytes() for path in out.glob("runs/tiny/*/seed-1/rounds/000/labeled.csv")}) == 1
    assert {row["id_picks"] for row in table if (row["strategy"], row["round"]) == ("oracle", "2")} == {"10"}
    page = (out / "report.html").read_text()
    assert [source[:10] for source in re.findall(r'src="([^"]*)', page)] == ["data:image"] * (1 + 2 * (3 + 3))
    assert "oracle (knows the truth)" in page
    assert {"tiny-curves.png", "tiny-ablation.png", "overall-penalty.csv", "labels-needed.csv"} <= {
        path.name for path in out.iterdir()
    }


@pytest.mark.usefixtures("prefect_server")
def test_a_plugin_runs_in_parallel_as_alone_and_failed_runs_lose_no_other(scenario, tmp_path):
    site = tmp_path / "site"
    (site / "mine-1.dist-info").mkdir(parents=True)
    (site / "mine.py").write_text(PLUGIN)
    (site / "mine-1.dist-info/METADATA").write_text("Name: mine\nVersion: 1\n")
    (site / "mine-1.dist-info/entry_points.txt").write_text(
        "[diagnose.strategies]\nleast = mine:LeastSure\ncrash = mine:Crash\nfail = mine:Fail\n"
    )

    def command(name, strategies, jobs):
        settings = [f"--set=learner.{key}={value}" for key, value in SCRATCH.items()]
        places = ["--data-dir", tmp_path, "--out", tmp_path / name, "--cache-dir", tmp_path / f"{name}-cache"]
        options = ["--strategies", strategies, "--seeds", 1, "--rounds", 2, "--jobs", jobs]
        return run("diagnose", "study", scenario, *options, *places, *settings, PYTHONPATH=site, check=False)

    parallel = command("parallel", "fail,crash,least,flcmi", 2)
    assert parallel.returncode == 1 and "2 of 4 runs failed" in parallel.stderr and "Traceback" not in parallel.stderr
    assert "&lt;b&gt;broken" in (tmp_path / "parallel/report.html").read_text()
    assert command("serial", "least,flcmi", 1).returncode == 0
    assert tree(tmp_path / "parallel/runs") == tree(tmp_path / "serial/runs")


def test_the_penalty_matrix_equals_scipys_paired_test():
    random, names = np.random.default_rng(0), ["a", "b", "c", "same"]
    scores = random.normal(0, 1, (1, 5, 10)) + random.normal([[[0]], [[1]], [[2]]], 0.7, (3, 5, 10))
    scores = np.r_[scores, scores[:1]]
    runs = [
        Run("s", "", False, name, False, seed, {}, [{"balanced_accuracy": value} for value in scores[index, seed]], [])
        for index, name in enumerate(names)
        for seed in random.permutation(5)
    ]
    expected = np.zeros((4, 4))
    for row, column in np.ndindex(4, 4):
        if row % 3 != column % 3:
            test = ttest_rel(scores[row, :, 1:], scores[column, :, 1:])
            expected[row, column] = np.mean((test.pvalue < 0.05) & (test.statistic > 0))
    assert 0 < expected[1, 0] < 1
    np.testing.assert_allclose(sections(runs)[0].penalties(names), expected)


@pytest.mark.parametrize("target, labels", [(0.4, 10), (0.62, 33), (0.82, 38), (0.95, None)])
def test_labels_needed_is_the_last_crossing(target, labels):
    assert Curve("any", [10, 20, 30, 40], [0.5, 0.7, 0.5, 0.9]).labels_needed(target) == labels
