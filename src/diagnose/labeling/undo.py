"""Each reader's one history of answers, masks and junk marks, for Undo.

It is kept on this machine, a file for each step, and so outlives a reload and a restart. It only says what to record
next: the journal keeps every answer, also one that was taken back.
"""

import json
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from diagnose.base.files import digest_json, write_json
from diagnose.labeling.live_state import LiveState
from diagnose.labeling.messages import NamedStep
from diagnose.problems.parts.annotations import EARLIER, NO_READS, PANEL, PLAIN, WITHDRAWN, Annotation
from diagnose.project.state import State
from diagnose.project.storage.journal import now

MARKS = "marks"
_MOST_STEPS = 500


@dataclass(frozen=True)
class _Change:
    before: Annotation | None  # the reader's own answer, of the kind that it would come back as
    after: Annotation


@dataclass(frozen=True)
class UndoStep:
    number: int
    where: str  # the name of a queue, or MARKS
    round: int
    changes: list[_Change]

    @property
    def keys(self) -> list[str]:
        return [change.after.id for change in self.changes]


class UndoHistory:
    """The caller holds the state's lock."""

    def __init__(self, live: LiveState) -> None:
        self._live = live
        self._steps = cache(lambda reader: _read_steps(self._folder(reader)))  # a reader's list, the oldest first

    def record(self, reader: str, where: str, annotations: Sequence[Annotation]) -> None:
        """Puts the annotations in the journal, as one step."""
        if not annotations:
            return
        state, steps = self._live.state, self._steps(reader)
        changes = [_change_by(state, annotation) for annotation in annotations]
        self._live.record(annotations)
        number = max(time.time_ns() // 1_000_000, steps[-1].number + 1 if steps else 0)
        steps.append(UndoStep(number, where, state.round, changes))
        with suppress(OSError):  # the answer itself is safe, and Undo works until a restart
            _write_step(self._folder(reader), steps[-1])
        self._forget(reader, steps[:-_MOST_STEPS])

    def latest(self, reader: str) -> UndoStep | None:
        """Returns the latest step, less what an import has changed since. The history stops at an ended round."""
        state = self._live.state
        for step in reversed(self._steps(reader)):
            if step.where != MARKS and step.round != state.round:
                return None
            standing = [change for change in step.changes if _still_stands(state, change.after)]
            if standing:
                # An answer of a class that has been struck from params.yaml cannot come back.
                earlier = (state.rules.translate(change.before) for change in standing if change.before)
                return replace(step, changes=standing) if all(map(state.rules.is_valid, earlier)) else None
        return None

    def named(self, reader: str) -> NamedStep | None:
        """Returns the latest step as the page names it."""
        step = self.latest(reader)
        if step is None:
            return None
        first = self._live.state.rules.translate(step.changes[0].after)
        return NamedStep(step=step.number, where=step.where, count=len(step.changes), id=first.id, label=first.label)

    def take_back(self, reader: str, step: UndoStep) -> None:
        state = self._live.state
        self._live.record([annotation for change in step.changes for annotation in _reversal(state, change)])
        self._forget(reader, [later for later in self._steps(reader) if later.number >= step.number])

    def _forget(self, reader: str, steps: list[UndoStep]) -> None:
        for step in steps:
            self._steps(reader).remove(step)
            with suppress(OSError):
                (self._folder(reader) / f"{step.number}.json").unlink()

    def _folder(self, reader: str) -> Path:
        return self._live.folder.local / "undo" / digest_json(reader)


def _change_by(state: State, new: Annotation) -> _Change:
    """Both answers name today's list of classes, so that they keep their meaning if that changes."""
    before, today = _replaced_by(state, new), state.class_history.id
    return _Change(before and before._replace(classes_id=today), new._replace(classes_id=today))


def _replaced_by(state: State, new: Annotation) -> Annotation | None:
    reads = state.reads.get(new.id, NO_READS)
    before = reads.in_slot(new.slot)
    if before is None or not before.is_blind:
        return before
    if before not in reads.counting(state.settings.reads).standing:
        return before._replace(kind=EARLIER)  # coming back, it must not overrule whoever had corrected it
    return before._replace(kind=new.kind) if before.kind == PLAIN else before


def _still_stands(state: State, answer: Annotation) -> bool:
    own = state.reads.get(answer.id, NO_READS).in_slot(answer.slot)
    if own is None:
        return answer.label == WITHDRAWN
    return own.answer == state.rules.translate(answer).answer


def _reversal(state: State, change: _Change) -> list[Annotation]:
    """Returns the annotations that put the reader's answer back as it was. They touch nobody else's."""
    after = change.after
    path = state.path(after)
    withdrawal = Annotation.new(after.id, WITHDRAWN, reader=after.reader, path=path, source=after.source)
    withdrawal = withdrawal._replace(kind=PANEL if after.is_blind else after.kind)
    if change.before is None:
        return [withdrawal]
    restored = state.rules.translate(change.before)
    restored = restored._replace(path=path, time=now(), dated=True, source=after.source)
    if restored.unjudged(state.settings.classes):
        return [withdrawal, restored]  # or it would keep the undone answer's word on what it leaves unknown
    return [restored]


def _write_step(folder: Path, step: UndoStep) -> None:
    changes = [[change.before and change.before.as_record(), change.after.as_record()] for change in step.changes]
    write_json(folder / f"{step.number}.json", {"where": step.where, "round": step.round, "changes": changes})


def _read_steps(folder: Path) -> list[UndoStep]:
    steps = []
    try:
        for file in sorted(folder.glob("*.json")):
            stored = json.loads(file.read_text("utf-8"))
            changes = [
                _Change(Annotation.from_record(before) if before else None, Annotation.from_record(after))
                for before, after in stored["changes"]
            ]
            steps.append(UndoStep(int(file.stem), stored["where"], stored["round"], changes))
    except (OSError, ValueError, KeyError):
        return []  # with a step missing, Undo would skip to an older one
    return sorted(steps, key=lambda step: step.number)
