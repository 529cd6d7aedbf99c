"""The uncached tasks that write the results of training with few labels."""

import json
from pathlib import Path
from typing import Any

import safetensors.numpy
from prefect import task
from prefect.cache_policies import NO_CACHE

from diagnose.files import write, write_json
from diagnose.learning.tasks import TASKS
from diagnose.project.store import Ref
from diagnose.report.sheets import overlay_sheet
from diagnose.tasks.artifacts import show_picture, show_table
from diagnose.tasks.caching import Workspace
from diagnose.tasks.few_labels import Setup, Tested
from diagnose.training_jobs import Training

TRAINING_FORMAT = 1


@task(name="record", cache_policy=NO_CACHE, persist_result=False)
def record_training(
    workspace: Workspace,
    arm: str,
    job: Training,
    setup: Setup,
    division: Ref,
    trials: dict[float | None, Ref],
    best: float | None,
    encoder: Ref | None,
    tested: Ref,
    out: Path,
    keep_model: bool,
) -> dict[str, Any]:
    chosen, result = trials[best].content, workspace.store.get(tested, Tested)
    described = {"version": TRAINING_FORMAT, "task": job.regimen.task, "encoder": job.regimen.encoder_name}
    described |= {"input_size": setup.size, "classes": setup.classes}
    metrics = {
        **described,
        "data": "phantom (synthetic)" if job.data == "phantom" else Path(job.data).name,
        "method": arm,
        "labeled": division.content["units"],
        "seed": job.seed,
        "score": TASKS[job.regimen.task].score_name,
        "test_score": result.score,
        "validation_score": chosen["validation_score"],
        "lambda": best,
        "search": [
            {"lambda": strength, "validation_score": trial.content["validation_score"]}
            for strength, trial in trials.items()
            if strength is not None
        ],
        "steps": chosen["steps"],
        "seconds": chosen["seconds"] + (encoder.content["seconds"] if encoder else 0),
        "total_seconds": sum(ref.content["seconds"] for ref in (*trials.values(), encoder) if ref),
    }
    if keep_model:
        weights = workspace.store.get(trials[best].part("weights"), dict)
        write(out / "model.safetensors", safetensors.numpy.save(weights, {"diagnose": json.dumps(described)}))
    (out / "overlays.png").unlink(missing_ok=True)
    if result.examples:
        write(out / "overlays.png", overlay_sheet(**result.examples))
    write_json(out / "metrics.json", metrics)
    return metrics


@task(name="report", cache_policy=NO_CACHE, persist_result=False)
def report_trainings(folders: list[Path], out: Path, failures: list[str]) -> None:
    from diagnose.report.training_page import write_training_page

    show_table("summary", write_training_page(folders, out, failures), "Test scores")
    show_picture("scores", (out / "scores.png").read_bytes(), "Test scores across seeds")
