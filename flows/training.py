"""Training with few labels: one method, or a comparison of several."""

from collections import Counter
from pathlib import Path
from typing import cast

from prefect.states import State as RunState

from diagnose.base.blocks import as_lines
from diagnose.base.text import counted
from diagnose.engine.training_run import TrainingInput, train_once
from diagnose.jobs import Machine
from diagnose.jobs.training import Comparison, FewLabels, Training
from diagnose.learning.training_metrics import TrainingMetrics
from diagnose.project.training_input import TrainingSource, opened_data
from diagnose.reports import messages
from diagnose.tasks.pipeline import PrefectRunner
from diagnose.tasks.reporting import report_finished, report_trainings
from diagnose.tasks.runtime.artifacts import ProgressBar
from diagnose.tasks.runtime.flow_decorator import diagnose_flow
from diagnose.tasks.runtime.summary import RunSummary
from diagnose.tasks.runtime.withholding import allow
from diagnose.tasks.runtime.workers import WorkerJob, Workers

TRAIN_OUT, COMPARE_OUT = Path("out/train"), Path("out/comparison")
Result = tuple[TrainingMetrics, Counter[str], Counter[str]]  # the metrics, and the tasks computed and reused


@diagnose_flow("train", "{job.method} on {job.data}, seed {job.seed}")
def train(job: Training = Training(), out: Path = TRAIN_OUT, machine: Machine = Machine()) -> RunState:
    """Trains one network on few labels, with Variance-Aware Training or a method to compare it with."""
    with RunSummary(f"{job.method} on {job.data}, seed {job.seed}.", _describe(job)) as summary:
        out = summary.output_folder(out, TRAIN_OUT)
        with opened_data(job, machine, PrefectRunner) as data:
            metrics, computed, reused = _train(job.method, job, data, out, machine, keep_model=True)
        allow(metrics["data"])
        report_trainings([out], out, [])
        result, *notes = messages.training_lines(metrics)
        return summary.end(
            (metrics, computed, reused),
            result,
            done=[*notes, messages.tally(computed, reused)],
            files=[messages.results_in(out), f"Model: {out / 'model.safetensors'}"],
            then=["One seed says little. A comparison shows whether a method helps."],
        )


@diagnose_flow("compare", "methods on {job.data}")
def compare(job: Comparison = Comparison(), out: Path = COMPARE_OUT, machine: Machine = Machine()) -> RunState:
    """Compares methods over budgets and seeds, and writes one report. Run again, it resumes."""
    asked = f"{', '.join(job.methods)} on {job.data}, with {counted(job.seeds, 'seed')}."
    with RunSummary(asked, _describe(job)) as summary:
        out = summary.output_folder(out, COMPARE_OUT)
        with opened_data(job.anchored(), machine, PrefectRunner) as data:
            results = _compare(job.anchored(), data, out.absolute(), machine.anchored())
        trainings, computed, reused = zip(*results, strict=True)
        allow(trainings[0]["data"])
        summary.log(as_lines([messages.comparison_table(trainings)]))
        return summary.end(
            results,
            f"Finished {counted(len(results), 'training')} on {trainings[0]['data']}.",
            done=[messages.tally(sum(computed, Counter()), sum(reused, Counter()))],
            files=[messages.results_in(out)],
            then=["Trust a gain only where its interval in the report leaves out zero."],
        )


def _describe(job: FewLabels) -> str:
    source = TrainingSource.at(Path(job.data), job.mask_folder)
    if source.trainer:
        return f"The task is {source.task}."
    allow(job.regimen.encoder_name)
    return f"The task is {job.regimen.task}, with {job.regimen.encoder_name}."


def _compare(job: Comparison, data: TrainingInput, out: Path, machine: Machine) -> list[Result]:
    data.prepare(job, machine)
    trainings = job.trainings()
    folders = [out / "runs" / f"{arm}-{training.labeled or 'all'}-seed-{training.seed}" for arm, training in trainings]
    jobs = [
        WorkerJob(folder.name, _train, (arm, training, data, folder, machine))
        for (arm, training), folder in zip(trainings, folders, strict=True)
    ]
    with Workers(machine) as workers:
        results = workers.map(jobs, ProgressBar(len(jobs)).update)
    report_finished(dict(zip(folders, results, strict=True)), out, report_trainings)
    return cast(list[Result], results)  # or that would have raised


def _train(
    arm: str, job: Training, data: TrainingInput, out: Path, machine: Machine, keep_model: bool = False
) -> Result:
    run = PrefectRunner(machine)
    metrics = train_once(run, job, data, out, arm=arm, keep_model=keep_model)
    return metrics, run.computed, run.reused
