"""The metrics.json that a training with few labels leaves."""

import json
from pathlib import Path
from typing import Literal, NotRequired, TypedDict

METRICS_FORMAT = 2
LambdaTrial = TypedDict("LambdaTrial", {"lambda": float | None, "validation_score": float | None})
_NOT_IN_FORMAT_1 = {"curve": (), "best_step": None, "converged": None, "probe_test_score": None}


class Check(TypedDict):
    """One point of a training's curve."""

    step: int
    validation_score: float
    discriminator_accuracy: float | None
    statistics_gap: float | None


class TrainingFigures(LambdaTrial):
    """It is of the best trial. λ is None without VAT, and a score is None where nothing was held out for it."""

    encoder: str
    input_size: int
    classes: int
    labeled: int
    unlabeled: NotRequired[int]  # this and the next are counted only where answers are files
    tested: NotRequired[int]
    validation_labels: int
    score: str  # its name
    test_score: float | None
    probe_test_score: float | None
    search: list[LambdaTrial]
    curve: list[Check]
    steps: int
    best_step: int | None
    converged: bool | None
    diverged: NotRequired[bool]
    seconds: float
    total_seconds: float  # with the trials at every other λ


class TrainingMetrics(TrainingFigures):
    """The whole file, which also says what was asked for."""

    version: int
    task: str
    data: str
    method: str
    seed: int


def read_training(folder: Path) -> TrainingMetrics:
    """Returns the metrics in a training's folder, with the keys that an earlier format lacks."""
    return _NOT_IN_FORMAT_1 | json.loads((folder / "metrics.json").read_text("utf-8"))


def ending_of(training: TrainingMetrics) -> Literal["diverged", "converged", "improving", "limit"]:
    """Returns why it stopped. At the limit of steps, it was still `improving` if its last check beat all before."""
    if training.get("diverged"):
        return "diverged"
    if training["converged"]:
        return "converged"
    scores = [check["validation_score"] for check in training["curve"] if check["validation_score"] is not None]
    return "improving" if len(scores) > 1 and scores[-1] > max(scores[:-1]) else "limit"
