"""What the labelling page can ask of a project."""

import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress

from diagnose.base.config import distinct
from diagnose.base.errors import UserError
from diagnose.base.files import digest_json
from diagnose.data.labels import OOD
from diagnose.imaging.masks.writing import colour_of
from diagnose.jobs import BatchRequest
from diagnose.labeling.answers import annotation_of, is_new, is_overruled
from diagnose.labeling.claims import ABANDONED_SECONDS, Claims, OpenImages
from diagnose.labeling.exploring import PoolSearch
from diagnose.labeling.guide import Guide, read_guide
from diagnose.labeling.job import BackgroundJob
from diagnose.labeling.live_state import LiveState
from diagnose.labeling.messages import Answer, ChosenImages, Claim, FromPage, Hold, Note, NothingToDo, Undo
from diagnose.labeling.pixels import SliceCache
from diagnose.labeling.queues import Doubted, Opinion, Queue
from diagnose.labeling.replies import (
    Changed,
    Claimed,
    Held,
    Hint,
    QueueContent,
    QueueProgress,
    Saved,
    entry_of,
    hint_of,
)
from diagnose.labeling.undo import MARKS, UndoHistory, UndoStep
from diagnose.problems.parts.annotations import NO_READS, PANEL, Annotation
from diagnose.problems.parts.label_rows import LabelRow
from diagnose.problems.parts.panel import Entry, Stale
from diagnose.project.batches import Pick
from diagnose.project.folder import ProjectFolder
from diagnose.project.rounds import next_batch, open_chosen
from diagnose.project.state import State
from diagnose.project.storage.records import NOTES, NoteRecord
from diagnose.project.updating import publish
from diagnose.reports.audit import audit_project

_FROM_A_SEARCH = "search"  # the source of a mark


class LabelingSession:
    """Serves all readers of one project. `is_shared` says that there are several."""

    def __init__(self, folder: ProjectFolder, *, settlers: Collection[str] = (), is_shared: bool = False) -> None:
        self.folder, self.settlers, self.is_shared = folder, settlers, is_shared
        self.live = LiveState(folder)
        self.job = BackgroundJob()
        self.pixels = SliceCache(self.live)
        self.search = PoolSearch(self.live, self.job)
        self._claims = Claims(folder.local / "desks.json")
        self._history = UndoHistory(self.live)

    @property
    def state(self) -> State:
        return self.live.state

    # What there is to read

    def batch(self, reader: str, page: FromPage) -> QueueContent:
        """Returns the queue that the page names."""
        with self.live.current(afresh=True) as state:
            queue, doubted, settings = self._queue(reader, page.queue), self.live.queue("doubted"), state.settings
            return {
                "round": state.round,
                "task": settings.task,
                "classes": settings.classes,
                "classes_digest": digest_json(settings.classes),
                "no_finding": settings.no_finding,
                "colours": [colour_of(value) for value, _ in enumerate(settings.classes, 1)],
                "site_mode": settings.mode == "site",
                "unit": settings.unit,
                "reader": reader,
                "shared": self.is_shared or settings.reads > 1 or settings.check_share > 0,
                "queue": page.queue,
                "queues": self._waiting_by_queue(reader),
                "audited": isinstance(doubted, Doubted) and doubted.is_audited,
                "items": self._entries(queue, reader, queue.keys),
                "undo": self._history.named(reader),
            }

    def claim(self, reader: str, claim: Claim, patience: float = ABANDONED_SECONDS) -> Claimed:
        """Returns images that nobody else has open, and keeps them for the page in place of those that it had."""
        with self.visiting(reader, claim) as queue:
            start = queue.keys.index(claim.start) if claim.start in queue.keys else 0
            free = self._free(queue, reader, claim.page, queue.keys[start:] + queue.keys[:start])
            awaited = {other.following for other in self._claims.others(claim.page)}
            free.sort(key=lambda key: key in awaited)
            keys, following = free[: claim.count], next(iter(free[claim.count :]), None)
            self._claims.put(claim.page, OpenImages(reader, keys, following, patience=patience))
            return {"ids": keys, "following": following, **self._progress(queue, reader, claim.page)}

    def hold(self, reader: str, hold: Hold) -> Held:
        """Keeps for the page those images that are still free for it, and returns the others."""
        with self.visiting(reader, hold) as queue:
            unanswered = [key for key in hold.ids if not queue.own(reader, key)]
            kept = self._free(queue, reader, hold.page, unanswered)
            before = self._claims.of(hold.page)
            following = before.following if before and kept == before.keys else None
            self._claims.put(hold.page, OpenImages(reader, kept, following))
            return {"lost": [key for key in unanswered if key not in kept], **self._progress(queue, reader, hold.page)}

    def opinions(self, reader: str, page: FromPage, key: str) -> list[Opinion]:
        """Returns the answers that stand beside the image in the page's queue."""
        with self.visiting(reader, page) as queue:
            if key not in queue.keys:
                raise Stale("This image has left the list.")
            return queue.opinions(key)

    def hint(self, key: str) -> Hint:
        pick = self.live.pick(key) or Pick(key, self.live.path(key), "it came with the imported labels")
        return hint_of(pick, self.state)

    def guide(self) -> Guide:
        with self.live.current() as state:
            guide = read_guide(state, {*self.live.queue("batch").keys, *self.live.queue("doubted").keys})
            self.live.shown.update(key for section in guide["sections"] for key in section["examples"])
            return guide

    # Answers

    def answer(self, reader: str, page: FromPage, answers: list[Answer], upload: LabelRow | None = None) -> Saved:
        """Puts all answers on disk, or none, and returns what that has changed. It touches only this reader's own."""
        with self.visiting(reader, page) as queue:
            is_blind = self.is_shared and bool(page.reader)
            annotations = [
                annotation_of(self.live, queue, reader, answer, upload=upload, is_blind=is_blind) for answer in answers
            ]
            new = [annotation for annotation in annotations if is_new(queue, annotation)]
            settled = [annotation.id for annotation in new if is_overruled(self.state, annotation)]
            self._history.record(reader, page.queue, new)
            if new and not any(map(queue.missing, queue.keys)):
                self._commit_soon()
            return {
                "saved": True,
                "items": self._entries(queue, reader, [answer.id for answer in answers]),
                "undo": self._history.named(reader),
                "reopened": [key for key in settled if not self.state.reads.get(key, NO_READS).decision],
                "overruled": [annotation.id for annotation in annotations if is_overruled(self.state, annotation)],
            }

    def mark_junk(self, reader: str, chosen: ChosenImages) -> list[str]:
        """Labels pool images OOD, and returns which. It never touches another answer."""
        with self.live.current(afresh=True) as state:
            chosen.check_reader(reader)
            free = state.pool_beyond_batch
            keys = [key for key in distinct(chosen.ids) if key in free]
            marks = (
                Annotation.new(key, OOD, reader=reader, path=state.items[key].path, source=_FROM_A_SEARCH)
                for key in keys
            )
            self._history.record(reader, MARKS, [mark._replace(kind=PANEL) for mark in marks])
        self._commit_soon()
        return keys

    def undo(self, reader: str, request: Undo) -> Changed:
        """Takes back the step that the page has named, and never another, however often it is asked."""
        with self.live.current():
            request.check_reader(reader)
            step = self._history.latest(reader)
            if step is None or step.number != request.step:
                raise NothingToDo("Nothing was taken back: that is no longer your latest step.")
            if step.where == MARKS:
                self._take_back_marks(reader, step)
                return {"items": [], "undo": self._history.named(reader)}
            self._queue(reader, step.where)  # refuses a reader who may no longer settle
            self._history.take_back(reader, step)
            entries = self._entries(self.live.queue(step.where), reader, step.keys)
            return {"items": entries, "undo": self._history.named(reader)}

    def undo_marks(self, reader: str, page: FromPage) -> list[str]:
        """Takes back the reader's latest step if it marked junk, and returns the images."""
        with self.live.current():
            page.check_reader(reader)
            step = self._history.latest(reader)
            if step is None or step.where != MARKS:
                return []
            self._take_back_marks(reader, step)
            return step.keys

    def note(self, reader: str, note: Note) -> None:
        with self.live.lock:
            note.check_reader(reader)
            self.live.path(note.id)  # refuses an image that the page has not been shown
            self.folder.append(NOTES, [NoteRecord(id=note.id, reader=reader, text=note.text.strip())])
            vars(self.state).pop("notes", None)

    def commit(self) -> None:
        """Puts the answers in git. If the project is busy or that fails, the next command does it."""
        with suppress(UserError, OSError), self.folder.locked(wait=False):
            self.folder.require_branch()
            self.folder.commit("Record labels from the page")
            publish(self.folder)

    # Long work

    def next_batch(self) -> None:
        with self.job.running("Picking the next batch"):
            outcome = next_batch(self.folder, BatchRequest(), self.live.runner())
        if outcome.status == "nothing left":
            raise NothingToDo("There is nothing left to label.")

    def offer(self, keys: list[str]) -> None:
        with self.job.running("Making the batch"):
            open_chosen(self.folder, keys, self.live.runner())

    def audit(self) -> None:
        with self.job.running("Looking for doubtful labels"):
            audit_project(self.folder, self.live.runner())

    @contextmanager
    def visiting(self, reader: str, page: FromPage) -> Iterator[Queue]:
        """Holds the lock and yields the page's queue, unless the page shows what no longer holds."""
        with self.live.current() as state:
            page.check_reader(reader)
            if page.queue == "batch" and page.round not in (None, state.round):
                raise Stale(f"Round {page.round} has ended, and round {state.round} is open.")
            if page.classes_digest not in (None, digest_json(state.settings.classes)):
                raise Stale("The classes have changed, and so may their keys.")
            yield self._queue(reader, page.queue)

    def _queue(self, reader: str, name: str) -> Queue:
        if name == "disputes" and reader not in self.settlers:
            raise UserError("Only a reader who is named with `diagnose label --settler` may settle disputes.")
        return self.live.queue(name)

    def _entries(self, queue: Queue, reader: str, keys: list[str]) -> list[Entry]:
        return [entry_of(queue, reader, key, self.live.backend) for key in keys]

    def _free(self, queue: Queue, reader: str, page: str, keys: list[str]) -> list[str]:
        """Returns the images that need this reader, beside all who have them open."""
        by_others, by_self = self._claims.open_elsewhere(page, reader, lambda name, key: bool(queue.own(name, key)))
        if not self.is_shared:  # a lone reader's old page must not keep an image from the new one
            by_self = set()
        needed = (key for key in keys if queue.missing(key) > by_others[key] and not queue.own(reader, key))
        return [key for key in needed if key not in by_self]

    def _waiting_by_queue(self, reader: str) -> dict[str, int]:
        names = ["batch", "disputes", "doubted"] if reader in self.settlers else ["batch", "doubted"]
        return {name: self.live.queue(name).waiting_for(reader) for name in names}

    def _progress(self, queue: Queue, reader: str, page: str) -> QueueProgress:
        return {
            "round": self.state.round,
            "total": len(queue.keys),
            "unfinished": queue.unfinished(),
            "waiting": queue.waiting_for(reader),
            "unsettled": queue.unsettled(),
            "queues": self._waiting_by_queue(reader),
            "free": len(self._free(queue, reader, page, queue.keys)),
            "job": self.job.progress(),
            "undo": self._history.named(reader),
        }

    def _take_back_marks(self, reader: str, step: UndoStep) -> None:
        self.live.shown.update(step.keys)
        self._history.take_back(reader, step)
        self._commit_soon()

    def _commit_soon(self) -> None:
        threading.Thread(target=self.commit).start()
