"""The demo: a strategy against random picks on the synthetic phantom."""

from pathlib import Path

from prefect import flow

from diagnose.flows.simulate import Outcome, ShownSimulator
from diagnose.jobs import Machine, Simulation
from diagnose.learning.settings import LearnerSettings
from diagnose.project.runs import prepare_output
from diagnose.tasks.reporting import report_runs
from diagnose.tasks.runner import Runner

DEMO = Simulation(
    scenario="phantom",
    strategy="triage",
    rounds=6,
    budget=20,
    learner=LearnerSettings(name="scratch", encoder="resnet18-small"),
)


@flow(name="demo", flow_run_name="demo on the synthetic phantom", persist_result=False)
def demo(out: Path = Path("out/demo"), machine: Machine = Machine()) -> Outcome:
    """Trains a small network from scratch on synthetic slices, once with chosen labels and once with random ones."""
    prepare_output(out)
    run = Runner(machine)
    runs = [ShownSimulator(DEMO.changed(strategy=name), run).play(out / name) for name in (DEMO.strategy, "random")]
    report_runs([out / result.strategy for result in runs], out, [])
    return Outcome(runs, dict(run.computed), dict(run.reused))
