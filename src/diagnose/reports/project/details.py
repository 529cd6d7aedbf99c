"""What the report says of a model beyond its scores: thresholds, calibration, mistakes and the outlook."""

import math
from typing import Any

import numpy as np

from diagnose.evaluation.forecast import Forecast
from diagnose.evaluation.intervals import PatientResamples
from diagnose.evaluation.thresholds import calibration, operating_point, roc_points
from diagnose.problems.scores import Scored, ScoredFindings, ScoredMasks
from diagnose.project.state import State


def class_curves(scored: Scored, evaluation: dict[str, Any], sensitivity: float) -> list[dict[str, Any]]:
    """The ROC curve and the threshold of each class whose figures are not withheld."""
    curves = []
    for index, row in enumerate(evaluation["classes"]):
        if not row["withheld"]:
            positive, negative = scored.sides(index)
            known = positive | negative
            scores, positive = scored.probabilities[known, index], positive[known]
            point = operating_point(scores, positive, sensitivity, PatientResamples(scored.patients[known]))
            curves.append({"class": row["class"], "roc": roc_points(scores, positive), **point})
    return curves


def calibration_bins(scored: Scored) -> list[dict[str, Any]]:
    """Of findings, each yes or no counts."""
    if not isinstance(scored, ScoredFindings):
        return calibration(scored.probabilities.max(1), scored.hits, PatientResamples(scored.patients))
    rows, columns = np.nonzero(scored.targets >= 0)
    chances, truth = scored.probabilities[rows, columns], scored.targets[rows, columns] == 1
    return calibration(
        np.maximum(chances, 1 - chances), (chances > 0.5) == truth, PatientResamples(scored.patients[rows])
    )


def mistakes(scored: Scored, state: State) -> list[dict[str, Any]]:
    """The surest first."""
    return sorted(_named(scored.mistakes(state.settings.classes), state), key=lambda row: -row["confidence"])


def cases(scored: ScoredMasks, state: State) -> list[dict[str, Any]]:
    """The worst first."""
    return _named(scored.cases(state.settings.classes), state)


def _named(rows: list[dict[str, Any]], state: State) -> list[dict[str, Any]]:
    return [
        {"id": key, "path": state.path(state.labels[key])} | row | {"disputed": state.reads[key].differ}
        for row in rows
        if (key := row["id"]) in state.labels
    ]


def outlook(forecast: Forecast | None, score: float, targets: list[float]) -> list[dict[str, Any]]:
    """For the wanted scores, or else for the next two steps of five points."""
    steps = [step / 20 for step in range(math.floor(20 * score + 0.2) + 1, 20)][:2]
    return [
        forecast.needed(target)
        if forecast
        else {"target": target, "outlook": "reached" if score >= target else "unknown"}
        for target in targets or steps
    ]
