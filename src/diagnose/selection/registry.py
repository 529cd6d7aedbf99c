"""The strategies by name. The command line, the forms and the tests all list from here."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import TYPE_CHECKING

from diagnose.base.errors import unknown

if TYPE_CHECKING:
    from diagnose.selection.strategy import Strategy

ENTRY_POINT_GROUP = "diagnose.strategies"

_BUILT_IN = {
    "triage": "triage:Triage",
    "flcmi": "facility:FLCMI",
    "logdetcmi": "logdet:LogDetCMI",
    "flmi": "facility:FLMI",
    "logdetmi": "logdet:LogDetMI",
    "flcg": "facility:FLCG",
    "logdetcg": "logdet:LogDetCG",
    "flqmi": "query:FLQMI",
    "gcmi": "query:GCMI",
    "entropy": "uncertainty:Entropy",
    "margin": "uncertainty:Margin",
    "coreset": "coreset:Coreset",
    "badge": "badge:Badge",
    "glister": "glister:Glister",
    "random": "random:Random",
    "oracle": "random:Oracle",
    "typical": "typical:Typical",
}
PAPER_STRATEGIES = [name for name in _BUILT_IN if name not in ("flqmi", "gcmi", "oracle", "typical", "triage")]


@cache
def _entries() -> dict[str, EntryPoint]:
    entries = {
        name: EntryPoint(name, f"diagnose.selection.strategies.{target}", ENTRY_POINT_GROUP)
        for name, target in _BUILT_IN.items()
    }
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        entries.setdefault(entry.name.lower(), entry)
    return entries


def strategy_names() -> list[str]:
    return list(_entries())


def checked_name(name: str) -> str:
    if name.strip().lower() not in _entries():
        raise unknown("strategy", name, _entries())
    return name.strip().lower()


def strategy_module(name: str) -> str:
    return _entries()[checked_name(name)].module


def strategy_class(name: str) -> "type[Strategy]":
    return _entries()[checked_name(name)].load()
