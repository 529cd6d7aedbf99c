"""What the labelling page can ask of a project."""

import copy
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from diagnose.base.config import distinct
from diagnose.base.errors import UserError
from diagnose.base.files import digest_json
from diagnose.data.items import Item
from diagnose.engine.runner import Runner
from diagnose.imaging.archives.faults import reading_now
from diagnose.imaging.ids import id_array
from diagnose.imaging.preprocessing import fit
from diagnose.jobs import BatchRequest, Machine
from diagnose.labeling.answers import Stale, annotation_of, check_may_see
from diagnose.labeling.claims import ABANDONED_SECONDS, Claims, OpenImages
from diagnose.labeling.exploring import Exploring
from diagnose.labeling.guide import read_guide
from diagnose.labeling.job import BackgroundJob
from diagnose.labeling.live_state import LiveState
from diagnose.labeling.messages import Answer, ChosenImages, Claim, FromPage, Hold, Note, Routine, Undo
from diagnose.labeling.pixels import SliceCache
from diagnose.labeling.queues import BatchQueue, Doubted, Queue
from diagnose.labeling.undo import MARKS, Step, UndoHistory
from diagnose.labeling.views import counts_of, entry_of, hint_of, task_of, waiting_for
from diagnose.problems.annotations import PANEL, PLAIN, WITHDRAWN, Annotation
from diagnose.problems.label_rows import LabelRow
from diagnose.problems.scheme import OOD
from diagnose.project.batches import Pick
from diagnose.project.folder import ProjectFolder
from diagnose.project.pixels import source_of
from diagnose.project.reads import NO_READS
from diagnose.project.rounds import next_batch, open_chosen
from diagnose.project.state import State
from diagnose.project.storage.index.series import PREVIEW
from diagnose.project.storage.index.thumbnails import Thumbnails
from diagnose.project.storage.sealed_journals import NOTES
from diagnose.project.updating import publish
from diagnose.reports.auditing import audit_project

THUMBNAIL = 224
_FROM_A_SEARCH = "search"  # the source of a mark


class LabelingSession:
    def __init__(self, folder: ProjectFolder, *, settlers: Collection[str] = (), is_shared: bool = False) -> None:
        self.folder, self.settlers, self.is_shared = folder, settlers, is_shared
        self.job = BackgroundJob()
        self.exploring = Exploring(folder, self.job, self.runner)
        self._lock = threading.RLock()
        self._desks = Claims(folder.local / "desks.json")
        self.pixels = SliceCache(folder)
        self._live = LiveState(folder)
        self._history = UndoHistory(self._live)

    @property
    def state(self) -> State:
        return self._live.state

    def batch(self, reader: str, page: FromPage) -> dict[str, Any]:
        """The model's guesses, the reasons and the file names are not in it: they would bias the reader."""
        with self._lock:
            self._live.catch_up(afresh=True)
            queue, settings = self._queue(reader, page.queue), self.state.settings
            doubted = self._queue(reader, "doubted")
            return {
                "round": self.state.round,
                **task_of(settings),
                "reader": reader,
                "shared": self.is_shared or settings.reads > 1 or settings.check_share > 0,
                "queue": page.queue,
                "queues": self._tabs(reader),
                "audited": isinstance(doubted, Doubted) and doubted.is_audited,
                "items": [entry_of(queue, reader, key) for key in queue.keys],
                "undo": self._history.named(reader),
            }

    def claim(self, reader: str, claim: Claim, patience: float = ABANDONED_SECONDS) -> dict[str, Any]:
        """Gives the page images that nobody else has open, in place of those that it had."""
        with self._visiting(reader, claim) as queue:
            start = queue.keys.index(claim.start) if claim.start in queue.keys else 0
            free = self._free(queue, reader, claim.page, queue.keys[start:] + queue.keys[:start])
            awaited = {desk.following for desk in self._desks.others(claim.page)}
            free.sort(key=awaited.__contains__)
            keys, following = free[: claim.count], next(iter(free[claim.count :]), None)
            self._desks.put(claim.page, OpenImages(reader, keys, following, patience=patience))
            return {"ids": keys, "following": following, **self._progress(queue, reader, claim.page)}

    def hold(self, reader: str, hold: Hold) -> dict[str, Any]:
        """Keeps for the page those images that are still free for it. `lost` are those that others have taken."""
        with self._visiting(reader, hold) as queue:
            unanswered = [key for key in hold.ids if not queue.own(reader, key)]
            kept = self._free(queue, reader, hold.page, unanswered)
            desk = self._desks.of(hold.page)
            self._desks.put(hold.page, OpenImages(reader, kept, desk.following if desk and kept == desk.keys else None))
            return {"lost": [key for key in unanswered if key not in kept], **self._progress(queue, reader, hold.page)}

    def answer(
        self, reader: str, page: FromPage, answers: list[Answer], drawn: LabelRow | None = None
    ) -> dict[str, Any]:
        """All on disk when it returns, or none. It touches only this reader's own answers."""
        with self._visiting(reader, page) as queue:
            annotations = [self._annotation(queue, reader, answer, page, drawn) for answer in answers]
            news = [each for each in annotations if _is_news(queue, each)]
            settled = [each.id for each in news if _is_overruled(self.state, each)]
            self._history.record(reader, page.queue, news)
            if news and not any(map(queue.missing, queue.keys)):
                threading.Thread(target=self.commit).start()
            return {
                "saved": True,
                "items": [entry_of(queue, reader, answer.id) for answer in answers],
                "undo": self._history.named(reader),
                "reopened": [key for key in settled if not self.state.reads.get(key, NO_READS).decision],
                "overruled": [each.id for each in annotations if _is_overruled(self.state, each)],
            }

    def undo(self, reader: str, asked: Undo) -> dict[str, Any]:
        """Takes back the step that the page has named, and never another, however often it is asked."""
        with self._lock:
            self._live.catch_up()
            self._check_signature(reader, asked)
            step = self._history.latest(reader)
            if step is None or step.number != asked.step:
                raise Routine("Nothing was taken back: that is no longer your latest step.")
            self._take_back(reader, step)
            keys = [] if step.where == MARKS else step.keys
            entries = [entry_of(self._live.queue(step.where), reader, key) for key in keys]
            return {"items": entries, "undo": self._history.named(reader)}

    def note(self, reader: str, note: Note) -> None:
        with self._lock:
            self._check_signature(reader, note)
            self._live.path(note.id)
            self.folder.append(NOTES, [{"id": note.id, "reader": reader, "text": note.text.strip()}])
            vars(self.state).pop("notes", None)

    def opinions(self, reader: str, page: FromPage, key: str) -> dict[str, Any]:
        with self._visiting(reader, page) as queue:
            if key not in queue.keys:
                raise Stale("This image has left the list.")
            return queue.opinions(key)

    def hint(self, key: str) -> dict[str, Any]:
        pick = self._live.pick(key) or Pick(key, self._live.path(key), "it came with the imported labels")
        return hint_of(pick, self.state.settings)

    def guide(self) -> dict[str, Any]:
        with self._lock:
            self._live.catch_up()
            in_question = {*self._live.queue("batch").keys, *self._live.queue("doubted").keys}
            guide = read_guide(self.state, in_question)
            self._live.shown.update(key for section in guide["sections"] for key in section["examples"])
            return guide

    def slice(self, key: str, plane: str | None, number: int | None) -> tuple[np.ndarray, dict[str, Any]]:
        return self.pixels.slice(self.item(key), plane, number)

    def thumbnail(self, key: str) -> np.ndarray:
        item = self.item(key)
        if self.state.settings.unit == "series":
            return Thumbnails(self.folder.index.path, PREVIEW, {item.id: item.version}).pictures(id_array([item.id]))[0]
        with reading_now(source := source_of(self.folder, item.path)):
            return fit(source.open().shown(), THUMBNAIL)

    def commit(self) -> None:
        """Puts the answers in git. If the project is busy or that fails, the next command does it."""
        with suppress(UserError, OSError), self.folder.locked(wait=False):
            self.folder.require_branch()
            self.folder.commit("Record labels from the page")
            publish(self.folder)

    def next_batch(self) -> None:
        with self.job.running("Picking the next batch"):
            outcome = next_batch(self.folder, BatchRequest(), self.runner())
        if outcome.status == "nothing left":
            raise Routine("There is nothing left to label.")

    def audit(self) -> None:
        with self.job.running("Looking for doubtful labels"):
            audit_project(self.folder, self.runner())

    def similar(self, keys: list[str]) -> list[str]:
        for key in keys:
            self._live.path(key)
        self._live.shown.update(found := self.exploring.similar(self.now(), keys))
        return found

    def now(self) -> State:
        """For long work, during which answers go on coming in."""
        with self._lock:
            self._live.catch_up()
            state = copy.copy(self.state)
            state.reads = dict(self.state.reads)
            return state

    def check_mask(self, reader: str, page: FromPage, key: str, mask: str) -> None:
        with self._visiting(reader, page) as queue:
            check_may_see(queue, reader, key, mask)

    def points(self) -> list[dict[str, Any]]:
        points = self.exploring.points(self.now())
        self._live.shown.update(point["id"] for point in points)
        return points

    def mark_junk(self, reader: str, found: ChosenImages) -> list[str]:
        """Labels pool images OOD, and returns which. It never touches another answer."""
        with self._lock:
            self._live.catch_up(afresh=True)
            self._check_signature(reader, found)
            state, free = self.state, self.state.pool_beyond_batch
            keys = [key for key in distinct(found.ids) if key in free]
            marks = (
                Annotation.new(key, OOD, reader=reader, path=state.items[key].path, source=_FROM_A_SEARCH)
                for key in keys
            )
            self._history.record(reader, MARKS, [mark._replace(kind=PANEL) for mark in marks])
        threading.Thread(target=self.commit).start()
        return keys

    def undo_marks(self, reader: str, page: FromPage) -> list[str]:
        """Takes back the reader's latest step if it marked junk, and returns the images."""
        with self._lock:
            self._live.catch_up()
            self._check_signature(reader, page)
            step = self._history.latest(reader)
            if step is None or step.where != MARKS:
                return []
            self._take_back(reader, step)
            return step.keys

    def offer(self, keys: list[str]) -> None:
        with self.job.running("Making the batch"):
            open_chosen(self.folder, keys, self.runner())

    def runner(self) -> Runner:
        return Runner(self.folder.machine(Machine()))

    def item(self, key: str) -> Item:
        return self._live.item(key)

    def _take_back(self, reader: str, step: Step) -> None:
        if step.where == MARKS:
            self._live.shown.update(step.keys)
        else:
            self._queue(reader, step.where)  # refuses a reader who may no longer settle
        self._history.take_back(reader, step)
        if step.where == MARKS:
            threading.Thread(target=self.commit).start()

    @contextmanager
    def _visiting(self, reader: str, page: FromPage) -> Iterator[Queue]:
        with self._lock:
            self._live.catch_up()
            self._check_signature(reader, page)
            if page.queue == "batch" and page.round not in (None, self.state.round):
                raise Stale(f"Round {page.round} has ended, and round {self.state.round} is open.")
            if page.classes_digest not in (None, digest_json(self.state.settings.classes)):
                raise Stale("The classes have changed, and so may their keys.")
            yield self._queue(reader, page.queue)

    def _check_signature(self, reader: str, page: FromPage) -> None:
        if page.reader not in (None, reader):
            raise UserError(
                f"This page is {page.reader}'s, but the server now signs as {reader}. Reload it if that is you."
            )

    def _queue(self, reader: str, name: str) -> Queue:
        if name == "disputes" and reader not in self.settlers:
            raise UserError("Only a reader who is named with `diagnose label --settler` may settle disputes.")
        return self._live.queue(name)

    def _free(self, queue: Queue, reader: str, page: str, keys: list[str]) -> list[str]:
        """Those that need this reader, beside all who have them open."""
        by_others, by_self = self._desks.open_elsewhere(page, reader, lambda name, key: bool(queue.own(name, key)))
        by_self = (
            by_self if self.is_shared else set()
        )  # a lone reader's old page must not keep an image from the new one
        return [
            key
            for key in keys
            if queue.missing(key) > by_others[key] and key not in by_self and not queue.own(reader, key)
        ]

    def _tabs(self, reader: str) -> dict[str, int]:
        """How many images wait for the reader in each of their queues."""
        names = ["batch", "disputes", "doubted"] if reader in self.settlers else ["batch", "doubted"]
        return {name: waiting_for(self._live.queue(name), reader) for name in names}

    def _progress(self, queue: Queue, reader: str, page: str) -> dict[str, Any]:
        return {
            "round": self.state.round,
            **counts_of(queue, reader),
            "queues": self._tabs(reader),
            "free": len(self._free(queue, reader, page, queue.keys)),
            "job": self.job.progress(),
            "undo": self._history.named(reader),
        }

    def _annotation(
        self, queue: Queue, reader: str, answer: Answer, page: FromPage, drawn: LabelRow | None
    ) -> Annotation:
        is_listed = answer.id in queue.keys or not answer.label
        if not (self._live.pick(answer.id) if isinstance(queue, BatchQueue) else is_listed):
            raise Stale("This image is not in the list now.")
        annotation = annotation_of(queue, reader, answer, self._live.path(answer.id), drawn)
        label = annotation.label
        kind = queue.kind_of(answer.id)
        # A shared page shows nobody else's answer, so it can neither correct nor withdraw one.
        others = {each.reader for each in self.state.reads.get(answer.id, NO_READS).standing} - {reader}
        if kind == PLAIN and (label == WITHDRAWN or (others and page.reader and self.is_shared)):
            kind = PANEL
        own = queue.own(reader, answer.id)
        seconds = own.seconds if own else answer.seconds and round(answer.seconds, 1)  # a correction is no new look
        return annotation._replace(kind=kind, seconds=seconds if label else None)


def _is_news(queue: Queue, annotation: Annotation) -> bool:
    """A page whose reply was lost sends its answer again."""
    own, shown = queue.own(annotation.reader, annotation.id), queue.shown(annotation.reader, annotation.id)
    if annotation.label == WITHDRAWN:
        return own is not None
    return not (own and shown and own.answer == shown.answer == annotation.answer)


def _is_overruled(state: State, annotation: Annotation) -> bool:
    """Whether a settler has decided otherwise."""
    decision = state.reads.get(annotation.id, NO_READS).decision
    return decision is not None and annotation.label != WITHDRAWN and decision.answer != annotation.answer
