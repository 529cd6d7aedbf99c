"""What the report says of a model beyond its scores: thresholds, calibration, mistakes, groups and the outlook."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from diagnose.evaluation.forecast import Forecast
from diagnose.evaluation.intervals import PatientResamples
from diagnose.evaluation.thresholds import calibration, operating_point, roc_points
from diagnose.project.state import State
from diagnose.report.wording import FEWEST_PATIENTS

_MOST_NUMBERS = 10  # a column with more different numbers is cut into quarters


@dataclass(frozen=True)
class Scored:
    """A model's answers on labelled images of whose patients it saw no label."""

    source: str  # `test` or `cross-validation`
    keys: list[str]
    probabilities: np.ndarray
    targets: np.ndarray
    patients: np.ndarray

    @cached_property
    def hits(self) -> np.ndarray:
        return self.probabilities.argmax(1) == self.targets

    def count_patients(self, members: np.ndarray) -> int:
        return len(np.unique(self.patients[members]))


def class_curves(scored: Scored, classes: list[str], sensitivity: float) -> list[dict[str, Any]]:
    """The ROC curve and the threshold of each class that has enough patients on both sides."""
    resamples = PatientResamples(scored.patients)
    curves = []
    for index, name in enumerate(classes):
        scores, positive = scored.probabilities[:, index], scored.targets == index
        if min(scored.count_patients(positive), scored.count_patients(~positive)) >= FEWEST_PATIENTS:
            point = operating_point(scores, positive, sensitivity, resamples)
            curves.append({"class": name, "roc": roc_points(scores, positive), **point})
    return curves


def calibration_bins(scored: Scored) -> list[dict[str, Any]]:
    return calibration(scored.probabilities.max(1), scored.hits, PatientResamples(scored.patients))


def mistakes(scored: Scored, state: State) -> list[dict[str, Any]]:
    """The surest first."""
    classes = state.settings.classes
    rows: list[dict[str, Any]] = [
        {"id": key, "path": state.path(state.labels[key]), "given": classes[target], "guess": classes[chances.argmax()]}
        | {"confidence": float(chances.max()), "disputed": state.reads[key].differ}
        for key, target, chances in zip(scored.keys, scored.targets, scored.probabilities, strict=True)
        if chances.argmax() != target and key in state.labels
    ]
    return sorted(rows, key=lambda row: -row["confidence"])


def group_scores(scored: Scored, values: Mapping[str, str]) -> list[dict[str, Any]]:
    """For each value of a column, the largest group first. The images without one are a group, of the value None."""
    groups = np.array(_grouped([values.get(key, "") for key in scored.keys]))
    rows: list[dict[str, Any]] = []
    for value in np.unique(groups):
        members = groups == value
        row: dict[str, Any] = {"value": str(value) or None, "images": int(members.sum())}
        row["patients"] = scored.count_patients(members)
        hits, targets = scored.hits[members], scored.targets[members]
        sizes = [scored.count_patients(members & (scored.targets == target)) for target in np.unique(targets)]
        row |= {"commonest": np.bincount(targets).max() / len(targets), "accuracy": None, "balanced_accuracy": None}
        if row["patients"] >= FEWEST_PATIENTS:
            resamples = PatientResamples(scored.patients[members])
            row["accuracy"] = resamples.share(hits, np.ones_like(hits))
            if sum(size >= FEWEST_PATIENTS for size in sizes) >= 2:
                row["balanced_accuracy"] = resamples.balanced_accuracy(hits, targets)
        rows.append(row)
    return sorted(rows, key=lambda row: -row["images"])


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
