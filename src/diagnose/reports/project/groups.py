"""A model's scores for each value of a column, such as site or sex."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from diagnose.base.blocks import MOST_ROWS, Block, Heading, TextTable, Withheld, first_of
from diagnose.evaluation.withholding import FEWEST_PATIENTS, too_few
from diagnose.problems.parts.scores import ScoredItems
from diagnose.project.state import State

_MOST_NUMBERS = 10  # a column with more different numbers is cut into quarters
# Columns that are known to describe patients, and not to name them.
_DESCRIPTIVE = re.compile(
    r"(patient)?(age(group)?|sex|gender|race|ethnicity|weight|height|bmi)|site|hospital|cent(re|er)|institution|country"
    r"|scanner|vendor|manufacturer|device|modality|view(position)?|protocol|stain|year|locali[sz]ation|laterality"
)


def group_section(
    scored: ScoredItems | None, state: State, column: str, values: Mapping[str, str], *, may_name: bool
) -> list[Block]:
    """Returns a table with a row for each value, the largest group first. The images without one are a group too.

    Unless the report `may_name` patients and files, a value that could be such a name gives way to a number.
    """
    if scored is None:
        return [Heading(f"By {column}"), "These figures are withheld, as the score of all images together is."]
    scoring, cells = state.settings.scoring, [values.get(key, "") for key in scored.keys]
    ranges = _as_ranges(cells)
    groups = np.array(ranges or _in_one_spelling(cells))
    names, sizes = np.unique(groups, return_counts=True)
    rows, any_hidden = [], False
    for number, value in enumerate(names[np.argsort(-sizes, kind="stable")][:MOST_ROWS].tolist(), 1):
        group = scored.only(groups == value)
        if value and not may_name and _could_name(state, column, value, group, is_range=bool(ranges)):
            value, any_hidden = f"group {number}", True
        patients, figures = len(set(group.patients)), scoring.group_figures(group, scoring.evaluate(group))
        if reason := too_few("scored patients are in the group", patients, scoring.fewest_patients):
            figures = dict.fromkeys(figures, Withheld(reason))
        rows.append([value or "(no value)", len(group.keys), patients, *figures.values()])
    remarks = first_of(MOST_ROWS, len(names), "They are the largest groups.")
    if any_hidden:
        remarks.append("This report is for passing on, so a value that could name a patient or a file gets a number.")
    legend = [*scoring.group_legend, "Where intervals overlap much, a difference may be chance."]
    return [Heading(f"By {column}"), TextTable([column, "Images", "Patients", *figures], rows, remarks, legend)]


def _could_name(state: State, column: str, value: str, group: ScoredItems, *, is_range: bool) -> bool:
    """A value names no patient if it is known to be shared by many."""
    if len(set(group.patients)) < FEWEST_PATIENTS:
        return True
    if _DESCRIPTIVE.fullmatch(re.sub(r"[\W_]", "", column.casefold())):
        return False
    if is_range:  # whose ends may be two record numbers
        return True
    # An image of an unknown patient counts as a patient, though all of them may be one person's.
    named = {state.patients.of(key) for key in group.keys if state.patients.names.get(key)}
    paths = [state.items[key].path.casefold() for key in group.keys if key in state.items]
    is_folder = any(value.casefold() in path.split("/") for path in paths)
    return len(named) < FEWEST_PATIENTS or is_folder or bool(re.search(r"[/\\]|\.[A-Za-z]", value))


def _as_ranges(values: list[str]) -> list[str] | None:
    """Many numbers, such as ages, become four ranges."""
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
