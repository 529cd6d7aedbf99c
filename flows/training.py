"""Training with few labels: one method, or a comparison of several."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from prefect import flow

from diagnose.errors import UserError, bullets
from diagnose.jobs import Machine
from diagnose.learning.few_labels import default_size
from diagnose.learning.pretext import PRETEXTS
from diagnose.learning.training import resolve_precision
from diagnose.learning.weights import Pretrained
from diagnose.project.runs import prepare_output
from diagnose.project.training_data import TrainingData
from diagnose.tasks.artifacts import Progress
from diagnose.tasks.few_labels import Setup, divide_data, pretrain, score_network, train_network
from diagnose.tasks.parallel import Failure, Job, Workers
from diagnose.tasks.runner import Runner
from diagnose.tasks.training_results import record_training, report_trainings
from diagnose.training_jobs import Comparison, Training

Result = tuple[dict[str, Any], Counter[str], Counter[str]]  # the metrics, and the tasks computed and reused


@flow(name="train", flow_run_name="{job.method} on {job.data}, seed {job.seed}", persist_result=False)
def train(job: Training = Training(), out: Path = Path("out/train"), machine: Machine = Machine()) -> Result:
    """Trains one network on few labels, with Variance-Aware Training or a method to compare it with."""
    prepare_output(out)
    result = _train(job.method, job, TrainingData.find(job.data), out, machine, keep_model=True)
    report_trainings([out], out, [])
    return result


@flow(name="compare", flow_run_name="methods on {job.data}", persist_result=False)
def compare(
    job: Comparison = Comparison(), out: Path = Path("out/comparison"), machine: Machine = Machine()
) -> list[Result]:
    """Compares methods over budgets and seeds, and writes one report. Run again, it resumes."""
    prepare_output(out)
    job, machine, out = job.anchored(), machine.anchored(), out.absolute()
    data, trainings = TrainingData.find(job.data), job.trainings()
    if job.regimen.pretrained:  # here, so that the workers do not all download them
        Pretrained.find(job.regimen.encoder_name, 0, machine.weights_dir)
    folders = [out / "runs" / f"{arm}-{each.labeled or 'all'}-seed-{each.seed}" for arm, each in trainings]
    jobs = [
        Job(folder.name, _train, (arm, each, data, folder, machine))
        for (arm, each), folder in zip(trainings, folders, strict=True)
    ]
    with Workers(machine) as workers:
        results = workers.map(jobs, Progress(len(jobs)).update)
    failures = [str(result) for result in results if isinstance(result, Failure)]
    if finished := [folder for folder, result in zip(folders, results, strict=True) if not isinstance(result, Failure)]:
        report_trainings(finished, out, failures)
    if failures:
        raise UserError(f"{len(failures)} of {len(jobs)} runs failed. The others are in {out}:\n{bullets(failures)}")
    return results


def _train(
    arm: str, job: Training, data: TrainingData, out: Path, machine: Machine, keep_model: bool = False
) -> Result:
    run, uses_vat = Runner(machine), job.method.startswith("vat")
    regimen = job.regimen.changed(precision=resolve_precision(job.regimen.precision, run.workspace.device))
    division = run(divide_data, data, regimen.task == "segmentation", regimen.input_size, job.labeled, job.seed)
    labeled, pool = division.part("labeled"), division.part("pool")
    if uses_vat and not len(run.get(pool, np.ndarray)):
        raise UserError("Variance-Aware Training needs unlabelled images. Leave some with --labeled N.")
    size = default_size(regimen, max(run.get(labeled.part("images"), np.ndarray).shape[1:3]))
    pretrained = Pretrained.find(regimen.encoder_name, size, machine.weights_dir) if regimen.pretrained else None
    setup, encoder = Setup(regimen, division.content["classes"], size, pretrained, job.seed), None
    if job.method in PRETEXTS:
        encoder = run(pretrain, setup, job.method, regimen.pretrain_steps, labeled.part("images"), pool)
    trials = {}
    for strength in job.lambdas if uses_vat else [None]:
        run.stage = job.method if strength is None else f"{job.method} at λ = {strength:g}"
        auxiliary = pool if uses_vat else None
        trials[strength] = run(
            train_network,
            setup,
            labeled,
            division.part("validation"),
            encoder and encoder.part("weights"),
            auxiliary,
            strength,
            job.method == "vat-late",
        )
    best = max(trials, key=lambda strength: trials[strength].content["validation_score"])
    tested = run(score_network, setup, trials[best].part("weights"), division.part("test"))
    metrics = record_training(run.workspace, arm, job, setup, division, trials, best, encoder, tested, out, keep_model)
    return metrics, run.computed, run.reused
