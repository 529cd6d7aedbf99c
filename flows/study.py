"""A study: scenarios × strategies × seeds."""

from collections import Counter
from itertools import product
from pathlib import Path

from prefect.states import State as RunState

from diagnose.base.blocks import as_lines
from diagnose.base.errors import UserError
from diagnose.base.text import counted
from diagnose.data.scenario import load_scenario
from diagnose.engine.runs import run_folder
from diagnose.flows.simulate import SimulationOutcome, describe_protocol, loop_of, play
from diagnose.jobs import Machine, Simulation, Study
from diagnose.reports import messages
from diagnose.tasks.pipeline import PrefectRunner
from diagnose.tasks.reporting import report_finished, report_runs
from diagnose.tasks.runtime.artifacts import ProgressBar
from diagnose.tasks.runtime.flow_decorator import diagnose_flow
from diagnose.tasks.runtime.summary import RunSummary
from diagnose.tasks.runtime.withholding import allow
from diagnose.tasks.runtime.workers import WorkerJob, Workers

OUT = Path("out/study")


@diagnose_flow("study", "study of {job.title}")
def study(job: Study = Study(), out: Path = OUT, machine: Machine = Machine(), report: bool = True) -> RunState:
    """Compares strategies on shared splits and first models, and writes one report. Run again, it resumes."""
    with RunSummary(f"{job.title}, with {counted(job.seeds, 'seed')}.", describe_protocol(job)) as summary:
        out = summary.output_folder(out, OUT)
        outcome = _study(job.anchored(), out.absolute(), machine.anchored(), report)
        summary.log(as_lines([messages.study_table(outcome.runs)]))
        return summary.end(
            outcome,
            f"Finished {counted(len(outcome.runs), 'run')}: {job.title}.",
            done=[messages.tally(outcome.computed, outcome.reused)],
            files=[messages.results_in(out) if report else f"Results: {out}"],
            then=["With more seeds or strategies, it computes only the new runs."],
        )


def _study(job: Study, out: Path, machine: Machine, report: bool) -> SimulationOutcome:
    names = {scenario: load_scenario(scenario, job.data_dir).name for scenario in job.scenarios}
    allow(names)
    if len(set(names.values())) < len(names):
        raise UserError("Two of the scenarios have the same name. Give each file its own `name`.")
    local = machine.model_copy(update={"dask": None})  # a run stays on its worker
    first_models, runs = [], {}
    for seed, (scenario, name) in product(job.seed_list, names.items()):
        start = job.simulation(scenario, job.strategies[0], seed)
        first_models.append(WorkerJob(f"first model on {name}, seed {seed}", _prepare, (start, local)))
        for strategy in job.strategies:
            folder = run_folder(out, name, strategy, seed)
            arguments = start.changed(strategy=strategy), folder, local
            runs[folder] = WorkerJob(f"{strategy} on {name}, seed {seed}", _play, arguments)
    progress = ProgressBar(len(runs))
    with Workers(machine) as workers:
        prepared = workers.map(first_models[: len(names)])  # the first seed goes ahead: the others reuse its features
        prepared += workers.map(first_models[len(names) :])
        results = workers.map(list(runs.values()), progress.update)
    report_finished(dict(zip(runs, results, strict=True)), out, report_runs if report else None)
    outcomes = [outcome for outcome in prepared + results if isinstance(outcome, SimulationOutcome)]
    computed = sum((outcome.computed for outcome in outcomes), Counter())
    reused = sum((outcome.reused for outcome in outcomes), Counter())
    return SimulationOutcome([run for outcome in outcomes for run in outcome.runs], computed, reused)


def _prepare(job: Simulation, machine: Machine) -> SimulationOutcome:
    """Computes what all strategies share, so that no two of them compute it at once."""
    run = PrefectRunner(machine)
    loop = loop_of(job, run)
    run.stage = "round 0"
    loop.pipeline.evaluate(run.put(loop.test))
    if job.rounds:
        loop.pipeline.outputs()
    return SimulationOutcome([], run.computed, run.reused)


def _play(job: Simulation, out: Path, machine: Machine) -> SimulationOutcome:
    run = PrefectRunner(machine)
    return SimulationOutcome([play(job, run, out)], run.computed, run.reused)
