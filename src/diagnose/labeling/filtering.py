"""The page's filter of the pool, which holds for the next batches, the search and the map, and for all readers."""

import json
import threading
from pathlib import Path
from typing import TypedDict

from pydantic import BaseModel, Field

from diagnose.base.errors import UserError
from diagnose.base.files import write_json
from diagnose.jobs import BatchRequest
from diagnose.labeling.live_state import LiveState
from diagnose.project.columns.blinding import ColumnChoice, column_choices
from diagnose.project.columns.narrowing import narrowed, spread_groups
from diagnose.project.folder import ProjectFolder
from diagnose.project.state import State

FILTER_FORMAT = 1


class PageCondition(BaseModel):
    column: str
    sign: str = Field(pattern=r"^(=|!=|>=|<=|~|~\+|!~)$")
    value: str


class PageFilter(BaseModel):
    conditions: list[PageCondition] = Field([], max_length=20)
    spread: str | None = None

    @property
    def where(self) -> list[str]:
        return [f"{condition.column} {condition.sign} {condition.value}" for condition in self.conditions]


class FilterCount(TypedDict):
    meeting: int
    pool: int


def page_request(folder: ProjectFolder) -> BatchRequest:
    """Returns what the page's next batch is to be."""
    chosen = _stored(folder)
    return BatchRequest(where=chosen.where, spread=chosen.spread)


def within_filter(state: State, keys: set[str]) -> set[str]:
    """Returns those of these pool items that the page's filter leaves."""
    where = _stored(state.folder).where
    return set(narrowed(_with_new_tables(state), where, keys)) if where and keys else keys


class PoolFilter:
    """The page never tells an image's values. Where reads are blind, it has no column that could hint at an answer."""

    def __init__(self, live: LiveState, *, is_shared: bool) -> None:
        self._live, self._is_shared = live, is_shared
        self._lock = threading.Lock()
        path = _file(live.folder)
        if self._is_blind and path.exists() and not json.loads(path.read_text("utf-8"))["is_blind"]:
            path.unlink()  # a lone reader has set it, who may use any column

    def current(self) -> dict[str, object]:
        return _stored(self._live.folder).model_dump()

    def columns(self) -> dict[str, list[ColumnChoice] | bool]:
        """Returns the columns to choose from."""
        with self._live.watched("Reading the columns"):
            return {"columns": self._choices(_with_new_tables(self._live.snapshot())), "is_blind": self._is_blind}

    def count(self, chosen: PageFilter) -> FilterCount:
        """Returns how much of the pool a filter would leave, and refuses one that leaves nothing."""
        state = _with_new_tables(self._live.snapshot())
        names = {condition.column for condition in chosen.conditions} | set(filter(None, [chosen.spread]))
        if names - {choice["name"] for choice in self._choices(state, names)}:
            raise UserError("The page has no such column. Open the filter again.")
        pool = sorted(state.pool_beyond_batch)
        meeting = narrowed(state, chosen.where, pool)
        if chosen.spread:
            spread_groups(state, meeting, chosen.spread, state.settings.budget)
        return FilterCount(meeting=len(meeting), pool=len(pool))

    def change(self, chosen: PageFilter) -> dict[str, object]:
        with self._lock:
            self.count(chosen)
            content = {"version": FILTER_FORMAT, "is_blind": self._is_blind, **chosen.model_dump()}
            write_json(_file(self._live.folder), content)
        return self.current()

    @property
    def _is_blind(self) -> bool:
        settings = self._live.folder.settings
        return self._is_shared or settings.reads > 1 or settings.check_share > 0

    def _choices(self, state: State, names: set[str] | None = None) -> list[ColumnChoice]:
        return column_choices(state, names, is_blind=self._is_blind)


def _with_new_tables(snapshot: State) -> State:
    """A command may have added one while the page is served."""
    vars(snapshot).pop("columns", None)
    return snapshot


def _file(folder: ProjectFolder) -> Path:
    """It is no local setting, since those have a backup in git's folder."""
    return folder.local / "page_filter.json"


def _stored(folder: ProjectFolder) -> PageFilter:
    path = _file(folder)
    return PageFilter.model_validate_json(path.read_bytes()) if path.exists() else PageFilter()
