"""What the report says of a model beyond its scores: thresholds, calibration, mistakes, groups and the outlook."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from diagnose.evaluation.forecast import Forecast
from diagnose.evaluation.intervals import PatientResamples
from diagnose.evaluation.thresholds import calibration, operating_point, roc_points
from diagnose.findings.scored import AnyScored, Scored, ScoredFindings, ScoredMasks
from diagnose.project.state import State
from diagnose.report.wording import FEWEST_OUTLINED, FEWEST_PATIENTS

_MOST_NUMBERS = 10  # a column with more different numbers is cut into quarters


def class_curves(scored: Scored, classes: list[str], sensitivity: float) -> list[dict[str, Any]]:
    """The ROC curve and the threshold of each class that has enough patients on both sides."""
    curves = []
    for index, name in enumerate(classes):
        positive, negative = scored.sides(index)
        if min(scored.count_patients(positive), scored.count_patients(negative)) >= FEWEST_PATIENTS:
            known = positive | negative
            scores, positive = scored.probabilities[known, index], positive[known]
            point = operating_point(scores, positive, sensitivity, PatientResamples(scored.patients[known]))
            curves.append({"class": name, "roc": roc_points(scores, positive), **point})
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


def group_scores(scored: AnyScored, values: Mapping[str, str]) -> list[dict[str, Any]]:
    """For each value of a column, the largest group first. The images without one are a group, of the value None."""
    groups = np.array(_grouped([values.get(key, "") for key in scored.keys]))
    rows: list[dict[str, Any]] = []
    for value in np.unique(groups):
        members = groups == value
        row: dict[str, Any] = {"value": str(value) or None, "images": int(members.sum())}
        row["patients"] = scored.count_patients(members)
        if isinstance(scored, ScoredFindings | ScoredMasks):
            fewest = FEWEST_OUTLINED if isinstance(scored, ScoredMasks) else FEWEST_PATIENTS
            rows.append(row | {"score": scored.score_of(members) if row["patients"] >= fewest else None})
        else:
            rows.append(row | _accuracies(scored, members))
    return sorted(rows, key=lambda row: -row["images"])


def _accuracies(scored: Scored, members: np.ndarray) -> dict[str, Any]:
    hits, targets = scored.hits[members], scored.targets[members]
    sizes = [scored.count_patients(members & (scored.targets == target)) for target in np.unique(targets)]
    found = {"commonest": np.bincount(targets).max() / len(targets), "accuracy": None, "balanced_accuracy": None}
    if scored.count_patients(members) >= FEWEST_PATIENTS:
        resamples = PatientResamples(scored.patients[members])
        found["accuracy"] = resamples.share(hits, np.ones_like(hits))
        if sum(size >= FEWEST_PATIENTS for size in sizes) >= 2:
            found["balanced_accuracy"] = resamples.balanced_accuracy(hits, targets)
    return found


def outlook(forecast: Forecast | None, score: float, targets: list[float]) -> list[dict[str, Any]]:
    """For the wanted scores, or else for the next two steps of five points."""
    steps = [step / 20 for step in range(math.floor(20 * score + 0.2) + 1, 20)][:2]
    return [
        forecast.needed(target)
        if forecast
        else {"target": target, "outlook": "reached" if score >= target else "unknown"}
        for target in targets or steps
    ]


def _grouped(values: list[str]) -> list[str]:
    """Values that differ only in letter case are one, and many numbers, such as ages, become four ranges."""
    import pandas as pd

    numbers = pd.to_numeric(pd.Series(values).str.replace(",", "."), errors="coerce")
    if numbers.nunique() > _MOST_NUMBERS and numbers.count() >= 0.9 * sum(map(bool, values)):
        by_quarter = numbers.groupby(pd.qcut(numbers, 4, labels=False, duplicates="drop"))
        ends = zip(by_quarter.transform("min"), by_quarter.transform("max"), strict=True)
        return ["" if np.isnan(low) else f"{low:g} to {high:g}" for low, high in ends]
    spellings: dict[str, str] = {}
    return [spellings.setdefault(value.casefold(), value) for value in values]
