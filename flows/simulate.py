"""A simulation: Algorithm 1 of DIAGNOSE, with hidden labels standing in for the reader."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from prefect.states import State as RunState

from diagnose.base.progress import announce
from diagnose.base.text import counted
from diagnose.data.dataset import KnownLabels
from diagnose.data.images import ArrayImages
from diagnose.data.scenario import load_scenario
from diagnose.engine.blobs import Ref
from diagnose.engine.round import Pipeline
from diagnose.engine.runner import Runner
from diagnose.engine.runs import Run
from diagnose.engine.simulation import SimulatedReader
from diagnose.engine.steps.selection import StrategyChoice
from diagnose.engine.steps.split import SourceFiles, draw_split
from diagnose.jobs import Machine, Protocol, Simulation
from diagnose.learning.head import ClassificationWithOod
from diagnose.learning.settings import LearnerSettings
from diagnose.reports import messages
from diagnose.selection.rounds import round_seed
from diagnose.tasks.artifacts import Progress
from diagnose.tasks.recording import record_run
from diagnose.tasks.reporting import report_runs
from diagnose.tasks.runner import PrefectRunner
from diagnose.tasks.running import diagnose_flow
from diagnose.tasks.story import Story
from diagnose.tasks.withholding import allow

OUT = Path("out/simulation")
OnRound = Callable[[int, dict[str, float]], None]


@dataclass(frozen=True)
class Outcome:
    """The runs that finished, and how often each task computed or came from the cache."""

    runs: list[Run]
    computed: dict[str, int]
    reused: dict[str, int]


@diagnose_flow("simulate", "{job.strategy} on {job.scenario}, seed {job.seed}")
def simulate(job: Simulation = Simulation(), out: Path = OUT, machine: Machine = Machine()) -> RunState:
    """Runs one strategy on one scenario, and writes each round's sets and metrics."""
    with Story(f"{job.strategy} on {job.scenario}, seed {job.seed}.", describe_protocol(job)) as story:
        out = story.output_folder(out, OUT)
        run = PrefectRunner(machine)
        played = play(job, run, out, show_progress(job))
        report_runs([out], out, [])
        *notes, result = messages.simulation_lines(played)
        return story.end(
            Outcome([played], dict(run.computed), dict(run.reused)),
            result,
            done=[*notes, messages.tally(run.computed, run.reused)],
            files=[messages.results_in(out)],
            then=["One seed says little. A study compares strategies over several."],
        )


def describe_protocol(job: Protocol) -> str:
    return f"{counted(job.rounds, 'selection')} of {job.budget}, with the learner {job.learner.name}."


def play(job: Simulation, run: Runner, out: Path, on_round: OnRound = lambda *_: None) -> Run:
    split = split_of(job, run)
    test = split.part("validation" if job.on_validation else "test")
    reader = SimulatedReader(run, run.get(split.part("truth"), KnownLabels))
    strategy = StrategyChoice.named(job.strategy, job.selection)
    steps = round_on(split, job.learner, job.seed, run)
    answers = split.part("start")
    history, notes = [], []
    for number in range(job.rounds + 1):
        run.stage = f"{job.strategy} round {number}"
        if number == job.rounds and job.final_learner:
            steps = round_on(split, job.final_learner, job.seed, run)
        dataset = steps.build_dataset(answers, split.optional("fixed_query"))  # L, Q ← I, P ← O, and U
        fitted = steps.fit(dataset)  # train on L
        scores = steps.evaluate(fitted.model, test)
        history.append((answers, scores))
        on_round(number, scores)
        if number < job.rounds:
            is_id = reader.tell_oracle(strategy, dataset)
            seed = round_seed(job.seed, number)
            # A ← argmax I(A; Q | P)
            batch = steps.propose(
                fitted, strategy, budget=job.budget, seed=seed, is_id=is_id, is_first_batch=not number
            )
            answers = reader.label(answers, batch)  # L, I and O grow by A
            notes += batch.content["notes"]
    return run.uncached(record_run, run.workspace, job, split=split, history=history, notes=notes, out=out)


def split_of(job: Simulation, run: Runner) -> Ref:
    scenario = load_scenario(job.scenario, job.data_dir)
    allow(scenario.name)
    return run(draw_split, scenario, SourceFiles.of(scenario, job.data_dir, job.download), job.seed)


def round_on(split: Ref, learner: LearnerSettings, seed: int, run: Runner) -> Pipeline:
    images = run.get(split.part("images"), ArrayImages)
    task = ClassificationWithOod(len(split.content["classes"]))
    return Pipeline(run, images, split.part("corpus"), task=task, learner=learner, seed=seed)


def show_progress(job: Simulation) -> OnRound:
    """Tells the terminal and the run's page how far it is."""
    progress = Progress(job.rounds + 1)

    def show(number: int, scores: dict[str, float]) -> None:
        announce(f"{job.strategy}, round {number} of {job.rounds}: balanced accuracy {scores['balanced_accuracy']:.1%}")
        progress.update(number + 1)

    return show
