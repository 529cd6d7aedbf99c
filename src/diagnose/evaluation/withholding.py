"""The one rule by which a figure is withheld: it rests on too few patients.

A withheld figure is None, and the key `withheld` beside it has the reason. Figures are withheld where they are made,
so no page, file or artifact can show what another holds back.
"""

from collections.abc import Mapping, Sequence
from typing import Any

FEWEST_PATIENTS = 10
FEWEST_OUTLINED = 3  # a mask says far more than a class does

_OVERALL = ("accuracy", "balanced_accuracy", "score", "within_one", "gain_from_doubling")
_OF_A_CLASS = ("sensitivity", "specificity", "auroc", "dice", "surface", "hd95")
Figures = Mapping[str, Any]


def too_few(who: str, patients: int, fewest: int = FEWEST_PATIENTS) -> str | None:
    """The reason, unless there are enough. `who` is such as "patients have the class"."""
    return None if patients >= fewest else f"too few {who} ({patients} of the {fewest} needed)"


def without(figures: Figures, names: Sequence[str], reason: str | None) -> dict[str, Any]:
    """With a `reason`, the named figures and their intervals are None."""
    hidden = [key for name in names for key in (name, f"{name}_interval") if reason and key in figures]
    return {**figures, **dict.fromkeys(hidden), "withheld": reason}


def withhold(evaluation: Figures) -> dict[str, Any]:
    """It also takes an evaluation that an earlier release stored whole, and one that has been through here."""
    rows = [without(row, _OF_A_CLASS, class_reason(evaluation, row)) for row in evaluation["classes"]]
    return without(evaluation, _OVERALL, score_reason(evaluation)) | {"classes": rows}


def task_in(evaluation: Figures) -> str:
    return evaluation.get("task", "classification")


def patients_in(figures: Figures) -> int:
    """Of an evaluation, or of one of its classes. An early release counted only images."""
    return figures.get("patients", figures["images"])


def score_reason(evaluation: Figures) -> str | None:
    """Why its overall score is withheld, if it is."""
    who = {
        "segmentation": "patients have a scored mask",
        "multilabel": "scored patients have any one finding, or too few lack it",
    }.get(task_in(evaluation), "scored patients are in the second largest class")
    return too_few(who, *score_support(evaluation))


def score_support(evaluation: Figures) -> tuple[int, int]:
    """The patients that decide whether its overall score is given, and how many of them it needs."""
    rows = evaluation["classes"]
    if task_in(evaluation) == "segmentation":
        return patients_in(evaluation), FEWEST_OUTLINED
    if task_in(evaluation) == "multilabel":
        return max(min(row["patients"], row["other_patients"]) for row in rows), FEWEST_PATIENTS
    sizes = sorted(map(patients_in, rows), reverse=True)
    return sizes[1] if len(sizes) > 1 else 0, FEWEST_PATIENTS


def class_reason(evaluation: Figures, row: Figures) -> str | None:
    """Why a class's figures are withheld, if they are. They go together, since a specificity alone would flatter."""
    if task_in(evaluation) == "segmentation":
        return too_few("scored patients have the class in either mask", row["patients"], FEWEST_OUTLINED)
    others = row.get("other_patients", evaluation["images"] - row["images"])
    lack_of_cases = too_few("scored patients have the class", patients_in(row))
    return lack_of_cases or too_few("scored patients are known not to have the class", others)
