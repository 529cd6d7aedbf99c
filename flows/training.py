"""Training with few labels: one method, or a comparison of several."""

from collections import Counter
from pathlib import Path
from typing import Any

from prefect import flow

from diagnose.actions.few_labels import find_data, train_once
from diagnose.data.training_data import TrainingData
from diagnose.jobs import Machine
from diagnose.jobs.training import Comparison, Training
from diagnose.learning.weights import Pretrained
from diagnose.storage.runs import prepare_output
from diagnose.tasks.artifacts import Progress
from diagnose.tasks.parallel import Job, Workers
from diagnose.tasks.reporting import report_finished, report_trainings
from diagnose.tasks.runner import PrefectRunner

Result = tuple[dict[str, Any], Counter[str], Counter[str]]  # the metrics, and the tasks computed and reused


@flow(name="train", flow_run_name="{job.method} on {job.data}, seed {job.seed}", persist_result=False)
def train(job: Training = Training(), out: Path = Path("out/train"), machine: Machine = Machine()) -> Result:
    """Trains one network on few labels, with Variance-Aware Training or a method to compare it with."""
    prepare_output(out)
    result = _train(job.method, job, find_data(job.data, machine, PrefectRunner), out, machine, keep_model=True)
    report_trainings([out], out, [])
    return result


@flow(name="compare", flow_run_name="methods on {job.data}", persist_result=False)
def compare(
    job: Comparison = Comparison(), out: Path = Path("out/comparison"), machine: Machine = Machine()
) -> list[Result]:
    """Compares methods over budgets and seeds, and writes one report. Run again, it resumes."""
    prepare_output(out)
    data = find_data(job.anchored().data, machine, PrefectRunner)
    job = job.anchored()
    machine = machine.anchored()
    out = out.absolute()
    trainings = job.trainings()
    if job.regimen.pretrained:  # here, so that the workers do not all download them
        Pretrained.find(job.regimen.encoder_name, 0, machine.weights_dir)
    folders = [out / "runs" / f"{arm}-{each.labeled or 'all'}-seed-{each.seed}" for arm, each in trainings]
    jobs = [
        Job(folder.name, _train, (arm, each, data, folder, machine))
        for (arm, each), folder in zip(trainings, folders, strict=True)
    ]
    with Workers(machine) as workers:
        results = workers.map(jobs, Progress(len(jobs)).update)
    report_finished(dict(zip(folders, results, strict=True)), out, report_trainings)
    return results


def _train(
    arm: str, job: Training, data: TrainingData, out: Path, machine: Machine, keep_model: bool = False
) -> Result:
    run = PrefectRunner(machine)
    metrics = train_once(run, job, data, out, arm=arm, keep_model=keep_model)
    return metrics, run.computed, run.reused
