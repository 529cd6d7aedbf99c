"""What the page is told of a queue and of its images."""

from typing import Any, TypedDict

from diagnose.base.files import digest_json
from diagnose.data.labels import BAR
from diagnose.imaging.masks.writing import colour_of
from diagnose.labeling.queues import BatchQueue, Queue
from diagnose.problems.outputs import gated_answer
from diagnose.project.batches import Pick
from diagnose.project.settings import ProjectSettings


class QueueCounts(TypedDict):
    total: int
    unfinished: int  # need a reader
    waiting: int  # need this reader
    unsettled: int  # have all their reads, and no label


def task_of(settings: ProjectSettings) -> dict[str, Any]:
    return {
        "task": settings.task,
        "classes": settings.classes,
        "classes_digest": digest_json(settings.classes),
        "no_finding": settings.no_finding,
        "colours": [colour_of(value) for value, _ in enumerate(settings.classes, 1)],
        "site_mode": settings.mode == "site",
        "unit": settings.unit,
    }


def entry_of(queue: Queue, reader: str, key: str) -> dict[str, Any]:
    """`own` is this reader's answer, and `label` also another's where no blind read is to come."""
    state = queue.state
    shown, own = queue.shown(reader, key), queue.own(reader, key)
    label, on_target = shown.answer[:2] if shown else ("", "")
    masks = {"mask": shown.mask if shown else "", "draft": state.draft_of(key)}
    return {
        "id": key,
        "label": label,
        "on_target": on_target,
        "own": own and {"label": own.label, "on_target": own.on_target} | ({"mask": own.mask} if own.mask else {}),
        **(masks if state.settings.task == "segmentation" else {}),
        "finished": not queue.missing(key),
        "note": state.notes.get(key, {}).get(reader, ""),
    }


def waiting_for(queue: Queue, reader: str) -> int:
    return sum(queue.missing(key) > 0 and not queue.own(reader, key) for key in queue.keys)


def counts_of(queue: Queue, reader: str) -> QueueCounts:
    unfinished = sum(queue.missing(key) > 0 for key in queue.keys)
    # Not before the batch's end: a reader would learn from it what the others had said.
    has_ended = isinstance(queue, BatchQueue) and not unfinished
    unsettled = sum(key not in queue.state.labels for key in queue.keys) if has_ended else 0
    return QueueCounts(
        total=len(queue.keys), unfinished=unfinished, waiting=waiting_for(queue, reader), unsettled=unsettled
    )


def hint_of(pick: Pick, settings: ProjectSettings) -> dict[str, Any]:
    """The guess is under today's class names, and is OOD where `predict` would say so."""
    spellings = settings.spellings()
    names = pick.guess.split(BAR) if settings.has_sets else [pick.guess]
    guess = BAR.join(dict.fromkeys(spellings.get(name.casefold(), name) for name in names))
    confidence = pick.confidence
    if pick.p_id is not None:
        guess, confidence = gated_answer((guess, confidence or 0.0), pick.p_id)
    return {**vars(pick), "guess": guess, "confidence": confidence}
