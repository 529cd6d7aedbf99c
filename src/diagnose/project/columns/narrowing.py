"""Narrows the pool by conditions on its columns, and spreads a batch over a column's values."""

import json
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from diagnose.base.errors import UserError
from diagnose.base.files import digest_json, write_json
from diagnose.base.progress import warn
from diagnose.base.text import agreeing, bullets, counted
from diagnose.jobs import BatchRequest
from diagnose.project.batches import RoundRecord
from diagnose.project.columns.comparing import ColumnCells, comparable
from diagnose.project.columns.conditions import meeting_each, parse_condition
from diagnose.project.columns.keeping import current_columns
from diagnose.project.state import State
from diagnose.selection.settings import NO_GROUP

_CHOICE = 2  # a round sees at least so many images for each pick
_NOTABLE = 0.05  # of all patients
_CONDITIONS = "conditions"  # the folder in which this machine keeps those of each round


class NothingMeets(UserError):
    """The conditions make sense, and no image that could be offered meets them."""


def narrowed(state: State, where: Sequence[str], among: Collection[str] | None = None) -> list[str]:
    """Returns the ids of the pool, or of those it is to look `among`, that meet the conditions, in their order."""
    keys = list(state.pool if among is None else among)
    if not where:
        return keys
    meeting = meeting_each(current_columns(state), where, keys)
    of_all = set.intersection(*meeting.values())
    left = [key for key in keys if key in of_all]
    if not left:
        raise NothingMeets(_why_none(state, meeting, set(keys)))
    return left


def _why_none(state: State, meeting: dict[str, set[str]], keys: set[str]) -> str:
    one, several = state.settings.reading.nouns
    if len(meeting) == 1:
        ((condition, met),) = meeting.items()
        taken = f" The {several} that do are labelled, in a batch, or a test patient's." if met else ""
        return f"No {one} that is left to label meets {condition}.{taken}"
    counts = [f"{condition}: {len(met & keys):,}" for condition, met in meeting.items()]
    return f"No {one} that is left to label meets all conditions. So many meet each:\n{bullets(counts)}"


@dataclass(frozen=True)
class Narrowing:
    """The part of the pool from which a batch is picked. Nothing here tells a column's name or value."""

    ids: tuple[str, ...]  # sorted, and so in a random order
    groups: tuple[int, ...] | None  # one for each id, if the batch is spread
    notes: list[str]

    @property
    def digest(self) -> str:
        return digest_json([self.ids, self.groups])

    def to_see(self, budget: int) -> list[str]:
        """Returns a random few of each group, so that a round that sees a sample of the pool can fill its batch."""
        members = defaultdict(list)
        for key, group in zip(self.ids, self.groups or [0] * len(self.ids), strict=True):
            members[group].append(key)
        wanted = _CHOICE * budget
        in_turns = sorted((place, key) for keys in members.values() for place, key in enumerate(keys[:wanted]))
        return [key for _, key in in_turns[:wanted]]


def narrowing_for(state: State, request: BatchRequest, *, is_for_test: bool = False) -> Narrowing | None:
    """Returns what a batch may be picked from, or None if that is the whole pool."""
    if request.holdout:
        _warn_of_used_patients(state)
    if not (request.where or request.spread):
        return None
    if is_for_test:
        _check(state, request)
        warn("A test set is drawn from all patients, or its scores would be biased. So this batch is not narrowed.")
        return None
    ids, budget = narrowed(state, request.where), request.budget or state.settings.budget
    groups = spread_groups(state, ids, request.spread, budget) if request.spread else None
    warn_of_denials(state, request.where)
    notes = []
    if request.where:
        meet = f"{agreeing(len(ids), 'meets', 'meet')} the {agreeing(len(request.where), 'condition', 'conditions')}"
        fewer = ", so the batch is smaller" if len(ids) < budget else ""
        notes.append(f"{len(ids):,} of the pool's {state.settings.counted(len(state.pool))} {meet}{fewer}.")
    if groups:
        unknown = groups.count(NO_GROUP)
        last = f" The {state.settings.counted(unknown)} without a value would come last." if unknown else ""
        notes.append(f"The batch is spread over {counted(max(groups) + 1, 'group')}.{last}")
    narrowing = Narrowing(tuple(ids), groups, notes)
    conditions = {"version": 1, "where": request.where, "spread": request.spread}
    write_json(state.folder.local / _CONDITIONS / f"{narrowing.digest}.json", conditions)
    return narrowing


def _warn_of_used_patients(state: State) -> None:
    """A patient with a label is never drawn, so narrowed batches can use up those of one kind."""
    read = [pick.id for record in state.rounds if record.narrowed for pick in record.picks if pick.id in state.reads]
    used = len(set(map(state.patients.of, read)))
    if used and used > _NOTABLE * state.patients.count():
        patients = counted(used, "patient")
        warn(f"Narrowed batches have taken {patients}, who cannot be drawn. So the test set has fewer of their kind.")


def check_unapplied(state: State, request: BatchRequest) -> None:
    """While a batch is open, a slip in a condition is named all the same, and so is that it changes nothing."""
    if request.where or request.spread:
        _check(state, request)
        warn("The open batch stays as it is. To close it and pick one by the columns, add --force.")


def _check(state: State, request: BatchRequest) -> None:
    columns = current_columns(state)
    meeting_each(columns, request.where, ())
    if request.spread:
        columns.spelling(request.spread)


def conditions_of(state: State, record: RoundRecord) -> tuple[list[str], str | None] | None:
    """Returns the `where` and the `spread` of a narrowed round, if it was picked on this machine."""
    path = state.folder.local / _CONDITIONS / f"{record.narrowed}.json"
    if not (record.narrowed and path.exists()):
        return None
    conditions = json.loads(path.read_text("utf-8"))
    return conditions["where"], conditions["spread"]


def warn_of_denials(state: State, where: Sequence[str]) -> None:
    """Tells whoever looks for a word with `~` that some texts only deny it."""
    for condition in (parse_condition(text, state.columns) for text in where):
        if condition.sign == "~":
            ColumnCells(condition.column, state.columns[condition.column]).warn_of_denials(condition.value)


def spread_groups(state: State, ids: Sequence[str], column: str, budget: int) -> tuple[int, ...]:
    """Returns each item's group: its value. Where there are more numbers or dates than picks, neighbours share one."""
    columns = current_columns(state)
    name = columns.spelling(column)
    of_all = columns[name]
    values = {key: of_all[key] for key in ids if key in of_all}
    if not values:
        raise NothingMeets(f"Nothing that could be picked has a value under {name!r}, so there is none to spread over.")
    cells = ColumnCells(name, values)
    kinds: dict[str, object] = {cell: comparable(cell) for cell in cells.counts}
    if len(kinds) > budget and cells.sure_spans:
        ranks = {span: rank for rank, span in enumerate(sorted(set(cells.spans.values())))}
        kinds = {cell: ranks[span] * budget // len(ranks) for cell, span in cells.spans.items()}
    numbers: dict[frozenset[object], int] = {}
    groups: dict[tuple[str, ...], int] = {}
    for own in dict.fromkeys(values.values()):
        if kind := frozenset(kinds[cell] for cell in own if cell in kinds):
            groups[own] = numbers.setdefault(kind, len(numbers))
    return tuple(groups.get(values.get(key, ()), NO_GROUP) for key in ids)
