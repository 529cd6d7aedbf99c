"""A simulation: the loop, with hidden labels standing in for the reader."""

from dataclasses import dataclass
from pathlib import Path

from prefect import flow

from diagnose.data.scenario import load_scenario
from diagnose.flows.round import Rounds
from diagnose.jobs import Machine, Simulation
from diagnose.progress import announce
from diagnose.project.runs import Run, prepare_output
from diagnose.project.store import Ref
from diagnose.selection.rounds import round_seed
from diagnose.selection.strategy import Need
from diagnose.tasks.artifacts import Progress
from diagnose.tasks.embedding import evaluate
from diagnose.tasks.pixels import StoredPixels
from diagnose.tasks.recording import record_run
from diagnose.tasks.reporting import report_runs
from diagnose.tasks.runner import Runner
from diagnose.tasks.selection import Picker
from diagnose.tasks.split import SourceFiles, draw_split, peek, reveal


@dataclass(frozen=True)
class Outcome:
    """The runs that finished, and how often each task computed or came from the cache."""

    runs: list[Run]
    computed: dict[str, int]
    reused: dict[str, int]


class Simulator:
    """A scenario's split for one seed, with its features."""

    def __init__(self, job: Simulation, run: Runner) -> None:
        self.job, self.run, self.scenario = job, run, load_scenario(job.scenario, job.data_dir)
        files = SourceFiles.check(self.scenario.sources, job.data_dir, job.download)
        self.split = split = run(draw_split, self.scenario, files, job.seed)
        pixels = StoredPixels.of(split.part("images"), run.workspace.store)
        self.rounds = Rounds(run, pixels, split.part("corpus"), job.learner, len(split.content["classes"]), job.seed)
        self.test = split.part("validation" if job.on_validation else "test")
        self.test_features = self.rounds.features_of(self.test.part("ids"))

    def play(self, out: Path) -> Run:
        job, run, split, rounds, test_features = self.job, self.run, self.split, self.rounds, self.test_features
        picker, answers, truth = Picker(job.strategy, job.selection), split.part("start"), split.part("truth")
        history: list[tuple[Ref, Ref]] = []
        notes: list[str] = []
        for number in range(job.rounds + 1):
            run.stage = f"{job.strategy} round {number}"
            if number == job.rounds and job.final_learner:
                rounds = Rounds(run, rounds.pixels, rounds.corpus, job.final_learner, rounds.class_count, job.seed)
                test_features = rounds.features_of(self.test.part("ids"))
            fitted = rounds.fit(answers, split.optional("fixed_query"))
            scores = run(evaluate, fitted.model, self.test, rounds.pixels, test_features)
            history.append((answers, scores))
            self.on_round(number, scores)
            if number < job.rounds:
                is_id = peek(run.workspace, truth, fitted.dataset.part("pool")) if Need.TRUTH in picker.needs else None
                picks = rounds.pick(fitted, picker, job.budget, round_seed(job.seed, number), is_id=is_id)
                answers = reveal(run.workspace, truth, answers, picks.part("ids"))
                notes += picks.content["notes"]
        return record_run(run.workspace, job, self.scenario, split, history, notes, out)

    def on_round(self, number: int, scores: Ref) -> None:
        """Called when a round has been scored."""


class ShownSimulator(Simulator):
    """Tells the terminal and the run's page how far it is."""

    def __init__(self, job: Simulation, run: Runner) -> None:
        self.progress = Progress(job.rounds + 1)
        super().__init__(job, run)

    def on_round(self, number: int, scores: Ref) -> None:
        job, score = self.job, scores.content["balanced_accuracy"]
        announce(f"{job.strategy}, round {number} of {job.rounds}: balanced accuracy {score:.1%}")
        self.progress.update(number + 1)


@flow(name="simulate", flow_run_name="{job.strategy} on {job.scenario}, seed {job.seed}", persist_result=False)
def simulate(
    job: Simulation = Simulation(), out: Path = Path("out/simulation"), machine: Machine = Machine()
) -> Outcome:
    """Runs one strategy on one scenario, and writes each round's sets and metrics."""
    prepare_output(out)
    run = Runner(machine)
    result = ShownSimulator(job, run).play(out)
    report_runs([out], out, [])
    return Outcome([result], dict(run.computed), dict(run.reused))
