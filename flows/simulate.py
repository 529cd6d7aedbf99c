"""The flow of one simulation."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from prefect.states import State as RunState

from diagnose.base.progress import announce
from diagnose.base.steps import Keyed
from diagnose.base.text import counted
from diagnose.data.scenario import Scenario, load_scenario
from diagnose.data.sources import catalog, table_source
from diagnose.data.splits import ScenarioSplit
from diagnose.engine import steps
from diagnose.engine.runner import Runner
from diagnose.engine.runs import Run
from diagnose.engine.steps.selection import StrategyChoice
from diagnose.jobs import Machine, Simulation, SimulationSettings
from diagnose.loop import Loop
from diagnose.reports import messages
from diagnose.tasks.pipeline import PrefectRunner
from diagnose.tasks.recording import record_run
from diagnose.tasks.reporting import report_runs
from diagnose.tasks.runtime.artifacts import ProgressBar
from diagnose.tasks.runtime.flow_decorator import diagnose_flow
from diagnose.tasks.runtime.summary import RunSummary
from diagnose.tasks.runtime.withholding import allow

OUT = Path("out/simulation")
OnRound = Callable[[int, dict[str, float]], None]  # is told a round's number and scores


@dataclass(frozen=True)
class SimulationOutcome:
    """The runs that finished, and how often each task computed or came from the cache."""

    runs: list[Run]
    computed: Counter[str]
    reused: Counter[str]


def play(job: Simulation, run: Runner, out: Path, on_round: OnRound = lambda *_: None) -> Run:
    """Runs the pipeline for each round of a simulation, and returns the record of the run."""
    loop, strategy = loop_of(job, run), StrategyChoice.named(job.strategy, job.selection)
    rounds = []
    for current in loop.rounds(strategy, job.rounds, job.budget, job.final_learner):
        pipeline = current.pipeline
        pipeline.build_dataset()
        pipeline.train()
        on_round(current.number, current.scores)
        pipeline.embed_gradients()
        pipeline.build_kernel()
        pipeline.select()
        rounds.append(current)
    return run.record(record_run, job, loop.split, rounds, out)


@diagnose_flow("simulate", "{job.strategy} on {job.scenario}, seed {job.seed}")
def simulate(job: Simulation = Simulation(), out: Path = OUT, machine: Machine = Machine()) -> RunState:
    """Runs one strategy on one scenario, and writes each round's sets and metrics."""
    with RunSummary(f"{job.strategy} on {job.scenario}, seed {job.seed}.", describe_protocol(job)) as summary:
        out = summary.output_folder(out, OUT)
        run = PrefectRunner(machine)
        result = play(job, run, out, show_progress(job))
        report_runs([out], out, [])
        *notes, headline = messages.simulation_lines(result)
        return summary.end(
            SimulationOutcome([result], run.computed, run.reused),
            headline,
            done=[*notes, messages.tally(run.computed, run.reused)],
            files=[messages.results_in(out)],
            then=["One seed says little. A study compares strategies over several."],
        )


def loop_of(job: Simulation, run: Runner) -> Loop:
    """Draws the job's split, and returns the loop on it."""
    scenario = load_scenario(job.scenario, job.data_dir)
    allow(scenario.name)
    files = source_files(scenario, job.data_dir, job.download)
    split = run.get(run(steps.draw_split, scenario, files, job.seed), ScenarioSplit)
    return Loop(split, job.learner, seed=job.seed, on_validation=job.on_validation, run=run)


def source_files(scenario: Scenario, data_dir: Path, download: bool) -> Keyed:
    """Returns the data folder as a step's argument, known by the content of the files that the scenario reads."""
    tables = {name: table_source.fingerprint(spec, data_dir) for name, spec in scenario.folders.items()}
    public = {name: catalog.fingerprint(name, data_dir, download) for name in scenario.sources}
    return Keyed(data_dir, public | tables)


def describe_protocol(job: SimulationSettings) -> str:
    """Returns the sentence on a job's rounds and learner."""
    return f"{counted(job.rounds, 'selection')} of {job.budget}, with the learner {job.learner.name}."


def show_progress(job: Simulation) -> OnRound:
    """Returns a function that tells the terminal and the run's page how far the simulation is."""
    progress = ProgressBar(job.rounds + 1)

    def show(number: int, scores: dict[str, float]) -> None:
        announce(f"{job.strategy}, round {number} of {job.rounds}: balanced accuracy {scores['balanced_accuracy']:.1%}")
        progress.update(number + 1)

    return show
