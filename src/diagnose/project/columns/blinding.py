"""Which columns a reader is offered, and which of their values."""

import re
from collections.abc import Collection
from typing import Literal, TypedDict

from diagnose.data.tables import LABEL_NAMES, PATIENT_NAMES, header_key
from diagnose.project.columns.comparing import ColumnCells, comparable
from diagnose.project.columns.keeping import current_columns
from diagnose.project.columns.words import Phrase
from diagnose.project.state import State

_MOST_VALUES = 40  # of a column that is a choice
_LONGEST = 50  # characters of such a value
_FEWEST_ITEMS = 3  # that its values have on average. Rarer ones are ids
# Columns that say where, when and how an image was taken, or whose it is. Any other may be an answer in disguise.
_CIRCUMSTANCE = re.compile(
    r"(patient|acquisition|study|exam|scan|image)?(age(group)?|sex|gender|date|year|month|site|location|view(position)?)"
    r"|hospital|cent(re|er)|clinic|institution(name)?|country|region|department|source|cohort|batch|split"
    r"|scanner|vendor|maker|manufacturer(modelname)?|device|modality|protocol|sequence|stain|projection"
    r"|bodypart(examined)?|locali[sz]ation|laterality|slicethickness|magneticfieldstrength"
)


class ColumnChoice(TypedDict):
    name: str
    kind: Literal["choice", "number", "date", "text"]
    values: list[str]  # of a choice, the commonest first


def column_choices(state: State, names: Collection[str] | None, *, is_blind: bool) -> list[ColumnChoice]:
    """Returns the columns, or those of these `names`, by which a reader may filter. It lists no text and no id."""
    columns, choices = current_columns(state), []
    classes = list(filter(None, map(Phrase, (name for name in state.settings.classes if not name.isdecimal()))))
    for name in columns:
        if (names is not None and name not in names) or (is_blind and not _CIRCUMSTANCE.fullmatch(header_key(name))):
            continue
        cells = ColumnCells(name, columns[name])
        choice = _choice(cells)
        names_a_class = any(phrase.is_in(value) for value in choice["values"] for phrase in classes)
        if cells.counts and not (is_blind and (names_a_class or choice["kind"] == "text")):
            choices.append(choice)
    return sorted(choices, key=lambda choice: (header_key(choice["name"]) in LABEL_NAMES, choice["kind"] == "text"))


def _choice(cells: ColumnCells) -> ColumnChoice:
    names_patients = header_key(cells.name) in map(header_key, PATIENT_NAMES)
    counts = cells.counts
    is_few = len(counts) <= _MOST_VALUES and counts.total() >= _FEWEST_ITEMS * len(counts)
    if is_few and not names_patients and all(len(cell) <= _LONGEST for cell in counts):
        spellings: dict[str, str] = {}
        for cell, _ in counts.most_common():
            spellings.setdefault(comparable(cell), cell)
        values = list(spellings.values())
        return ColumnChoice(name=cells.name, kind=cells.scale.noun if cells.scale else "choice", values=values)
    return ColumnChoice(name=cells.name, kind=cells.scale.noun if cells.scale else "text", values=[])
