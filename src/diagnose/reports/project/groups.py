"""A model's scores for each value of a column, such as site or sex."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from diagnose.evaluation.intervals import PatientResamples
from diagnose.evaluation.withholding import FEWEST_OUTLINED, FEWEST_PATIENTS, too_few
from diagnose.problems.scores import AnyScored, ScoredFindings, ScoredMasks
from diagnose.project.state import State
from diagnose.reports.wording import score_in

_MOST_NUMBERS = 10  # a column with more different numbers is cut into quarters
# Columns that are known to describe patients, and not to name them.
_DESCRIPTIVE = re.compile(
    r"(patient)?(age(group)?|sex|gender|race|ethnicity|weight|height|bmi)|site|hospital|cent(re|er)|institution|country"
    r"|scanner|vendor|manufacturer|device|modality|view(position)?|protocol|stain|year|locali[sz]ation|laterality"
)


def group_scores(
    scored: AnyScored, state: State, column: str, values: Mapping[str, str], *, may_name: bool
) -> list[dict[str, Any]]:
    """A row for each value, the largest group first. The images without one are a group, of the value None.

    Unless the report `may_name` patients and files, a value that could be such a name gives way to a number.
    """
    given = [values.get(key, "") for key in scored.keys]
    ranges = _as_ranges(given)
    groups = np.array(ranges or _in_one_spelling(given))
    names, sizes = np.unique(groups, return_counts=True)
    rows = []
    for number, value in enumerate(names[np.argsort(-sizes, kind="stable")].tolist(), 1):
        group = scored.only(groups == value)
        is_hidden = bool(value) and not may_name and _could_name(state, column, value, group, is_range=bool(ranges))
        row = {"value": f"group {number}" if is_hidden else value or None, "hidden": is_hidden}
        rows.append(row | {"images": len(group.keys), "patients": len(set(group.patients))} | _figures(group, state))
    return rows


def _could_name(state: State, column: str, value: str, group: AnyScored, *, is_range: bool) -> bool:
    """A value names no patient if it is known to be shared by many."""
    if len(set(group.patients)) < FEWEST_PATIENTS:
        return True
    if _DESCRIPTIVE.fullmatch(re.sub(r"[\W_]", "", column.casefold())):
        return False
    if is_range:  # whose ends may be two record numbers
        return True
    # An image of an unknown patient counts as a patient, though all of them may be one person's.
    known = {state.patients.of(key) for key in group.keys if state.patients.names.get(key)}
    paths = [state.items[key].path.casefold() for key in group.keys if key in state.items]
    is_folder = any(value.casefold() in path.split("/") for path in paths)
    return len(known) < FEWEST_PATIENTS or is_folder or bool(re.search(r"[/\\]|\.[A-Za-z]", value))


def _figures(group: AnyScored, state: State) -> dict[str, Any]:
    """Withheld by the rule for all images together."""
    has_classes = not isinstance(group, ScoredFindings | ScoredMasks)
    figures: dict[str, Any] = dict.fromkeys(
        ("commonest", "accuracy", "balanced_accuracy") if has_classes else ["score"]
    )
    fewest = FEWEST_OUTLINED if isinstance(group, ScoredMasks) else FEWEST_PATIENTS
    if reason := too_few("scored patients are in the group", len(set(group.patients)), fewest):
        return figures | {"withheld": reason}
    evaluation = group.evaluation(state.settings)
    if isinstance(group, ScoredFindings | ScoredMasks):
        return {"score": score_in(evaluation), "withheld": evaluation["withheld"]}
    # These two have no need of a second class.
    figures["commonest"] = [np.bincount(group.targets).max() / len(group.targets)]
    figures["accuracy"] = PatientResamples(group.patients).share(group.hits, np.ones_like(group.hits))
    if not evaluation["withheld"]:
        figures["balanced_accuracy"] = [evaluation["balanced_accuracy"], *evaluation["balanced_accuracy_interval"]]
    return figures | {"withheld": evaluation["withheld"]}


def _as_ranges(values: list[str]) -> list[str] | None:
    """Many numbers, such as ages, become four ranges."""
    import pandas as pd

    numbers = pd.to_numeric(pd.Series(values).str.replace(",", "."), errors="coerce")
    if numbers.nunique() <= _MOST_NUMBERS or numbers.count() < 0.9 * sum(map(bool, values)):
        return None
    by_quarter = numbers.groupby(pd.qcut(numbers, 4, labels=False, duplicates="drop"))
    ends = zip(by_quarter.transform("min"), by_quarter.transform("max"), strict=True)
    return ["" if np.isnan(low) else f"{low:g} to {high:g}" for low, high in ends]


def _in_one_spelling(values: list[str]) -> list[str]:
    """Values that differ only in letter case are one."""
    spellings: dict[str, str] = {}
    return [spellings.setdefault(value.casefold(), value) for value in values]
