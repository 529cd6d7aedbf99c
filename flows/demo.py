"""The demo: a strategy against random picks on the synthetic phantom."""

from pathlib import Path
from typing import Literal

from prefect.states import State as RunState

from diagnose.flows.simulate import SimulationOutcome, play, show_progress
from diagnose.jobs import Machine, Simulation
from diagnose.learning.settings import LearnerSettings
from diagnose.reports import messages
from diagnose.tasks.pipeline import PrefectRunner
from diagnose.tasks.reporting import report_runs
from diagnose.tasks.runtime.flow_decorator import diagnose_flow
from diagnose.tasks.runtime.summary import RunSummary
from diagnose.tasks.runtime.withholding import allow

OUT = Path("out/demo")
DEMO = Simulation(
    scenario="phantom",
    strategy="triage",
    rounds=3,
    budget=40,
    learner=LearnerSettings(name="scratch", encoder="resnet18-small", input_size=16, epochs=12),  # for speed
)


@diagnose_flow("demo", "demo on the synthetic phantom")
def demo(out: Path = OUT, machine: Machine = Machine(), unit: Literal["image", "series"] = "image") -> RunState:
    """Trains a small network from scratch on synthetic slices, once with chosen labels and once with random ones."""
    with RunSummary("Synthetic CT-like scans, in a pool where most images are other views or bad scans.") as summary:
        out = summary.output_folder(out, OUT)
        run = PrefectRunner(machine)
        chosen = DEMO.changed(scenario="phantom-3d", budget=20) if unit == "series" else DEMO
        allow(chosen)
        jobs = chosen, chosen.changed(strategy="random")
        runs = [play(job, run, out / job.strategy, show_progress(job)) for job in jobs]
        report_runs([out / result.strategy for result in runs], out, [])
        *done, result = messages.demo_lines(runs)
        then = "Try your own images with `diagnose init`, or other strategies with a study."
        outcome = SimulationOutcome(runs, run.computed, run.reused)
        return summary.end(outcome, result, done=done, files=[messages.results_in(out)], then=[then])
