"""What the page is told of a queue and of its images."""

from typing import TypedDict

from diagnose.labeling.job import JobProgress
from diagnose.labeling.queues import Queue, shown_answer
from diagnose.labeling.undo import NamedStep
from diagnose.problems.parts.outputs import Guess, gated
from diagnose.problems.parts.panel import Entry, PanelBackend
from diagnose.project.batches import Pick
from diagnose.project.state import State


class QueueContent(TypedDict):
    """The model's guesses, the reasons and the file names are not in it: they would bias the reader."""

    round: int
    task: str
    classes: list[str]
    classes_digest: str
    no_finding: str
    colours: list[tuple[int, int, int]]  # of the classes
    site_mode: bool
    unit: str
    reader: str
    shared: bool  # whether readers are blind to each other
    queue: str
    queues: dict[str, int]  # how many images wait for the reader in each
    audited: bool
    items: list[Entry]
    undo: NamedStep | None


class QueueProgress(TypedDict):
    round: int
    total: int
    unfinished: int  # need a reader
    waiting: int  # need this reader
    unsettled: int  # have all their reads, and no label
    queues: dict[str, int]
    free: int  # need this reader, and are not open on another page
    job: JobProgress | None
    undo: NamedStep | None


class Claimed(QueueProgress):
    ids: list[str]
    following: str | None  # is likely to come next, so the page fetches it ahead


class Held(QueueProgress):
    lost: list[str]  # others have taken them


class Changed(TypedDict):
    items: list[Entry]
    undo: NamedStep | None


class Saved(Changed):
    saved: bool
    reopened: list[str]  # a settler had decided otherwise, and the dispute is open again
    overruled: list[str]  # a settler's other decision stands


class Hint(TypedDict):
    id: str
    path: str
    reason: str
    guess: str
    confidence: float | None
    p_id: float | None


def entry_of(queue: Queue, reader: str, key: str, backend: PanelBackend) -> Entry:
    """Returns an item of the queue as this reader may know it."""
    shown, own = queue.shown(reader, key), queue.own(reader, key)
    return {
        "id": key,
        "label": shown.label if shown else "",
        "on_target": shown.on_target if shown else "",
        "own": shown_answer(own) if own else None,
        **backend.entry_files(queue.state, key, shown),
        "finished": not queue.missing(key),
        "note": queue.state.notes.get(key, {}).get(reader, ""),
    }


def hint_of(pick: Pick, state: State) -> Hint:
    """Returns why the item was picked, and the guess: under today's class names, and OOD where `predict` says so."""
    guess, confidence = gated(Guess(state.class_history.respell(pick.guess), pick.confidence), pick.p_id)
    return Hint(id=pick.id, path=pick.path, reason=pick.reason, guess=guess, confidence=confidence, p_id=pick.p_id)
