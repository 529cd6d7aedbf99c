"""The one rule by which a figure is withheld: it rests on too few patients.

A withheld figure is None, and the key `withheld` beside it has the reason. Figures are withheld where they are made,
so no page, file or artifact can show what another holds back.
"""

from collections.abc import Iterable, Mapping
from typing import NotRequired, TypedDict, TypeVar, cast

from diagnose.base.blocks import Cell, Withheld

FEWEST_PATIENTS = 10
Record = TypeVar("Record", bound=Mapping[str, object])


class Figures(TypedDict):
    withheld: NotRequired[str | None]  # the key is there once the record has been through `without`


def too_few(who: str, patients: int, fewest: int = FEWEST_PATIENTS) -> str | None:
    """Returns the reason to withhold, or None if there are enough. `who` is such as "patients have the class"."""
    return None if patients >= fewest else f"too few {who} ({patients} of the {fewest} needed)"


def without(figures: Record, names: Iterable[str], reason: str | None) -> Record:
    """Returns a copy with the `reason`. If there is one, the named figures and their intervals are None."""
    hidden = [key for name in names for key in (name, f"{name}_interval") if reason and key in figures]
    return cast(Record, {**figures, **dict.fromkeys(hidden), "withheld": reason})


def unless_withheld(figures: Figures, text: str) -> Cell:
    """Returns the cell of a table for one of these figures."""
    reason = figures["withheld"]
    return Withheld(reason) if reason else text
