"""What the labelling page can ask of a project."""

import copy
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from diagnose.actions.auditing import audit_project
from diagnose.actions.rounds import next_batch, open_chosen
from diagnose.actions.updating import publish
from diagnose.base.config import distinct
from diagnose.base.errors import UserError
from diagnose.base.files import stamp
from diagnose.data.images import id_array
from diagnose.data.masks.writing import colour_of
from diagnose.data.squares import fit
from diagnose.engine.runner import Runner
from diagnose.exchange.rows import LabelRow
from diagnose.findings import audit
from diagnose.jobs import BatchRequest, Machine
from diagnose.labeling.answers import Stale, annotation_of, check_may_see
from diagnose.labeling.desks import ABANDONED_SECONDS, Desk, Desks
from diagnose.labeling.exploring import Exploring
from diagnose.labeling.guide import read_guide
from diagnose.labeling.job import Job
from diagnose.labeling.messages import Answer, Claim, Found, FromPage, Hold, Note
from diagnose.labeling.pixels import Pixels
from diagnose.labeling.queues import QUEUES, Batch, Doubted, Queue
from diagnose.project.annotations import PANEL, PLAIN, WITHDRAWN, Annotation
from diagnose.project.batches import Pick
from diagnose.project.folder import DRAFTS, NOTES, ProjectFolder
from diagnose.project.items import Item
from diagnose.project.reads import NO_READS
from diagnose.project.settings import OOD
from diagnose.project.state import State
from diagnose.project.viewing import reading_now, source_of
from diagnose.storage.git import is_on_branch
from diagnose.storage.history import RECORD
from diagnose.storage.journal import now
from diagnose.storage.runs import round_folder
from diagnose.storage.series_index import PREVIEW
from diagnose.storage.thumbnails import Thumbnails

THUMBNAIL = 224
_FROM_A_SEARCH = "search"  # the source of a mark


class LabelingSession:
    def __init__(self, folder: ProjectFolder, *, settlers: Collection[str] = (), is_shared: bool = False) -> None:
        self.folder, self.settlers, self.is_shared = folder, settlers, is_shared
        self.job = Job()
        self.exploring = Exploring(folder, self.job, self.runner)
        self._began = now()
        self._lock = threading.RLock()
        self._desks = Desks(folder.local / "desks.json")
        self.pixels = Pixels(folder)
        self._shown: set[str] = set()  # in the guide, by a search or on the map
        self._reload()

    def batch(self, reader: str, page: FromPage) -> dict[str, Any]:
        """The model's guesses, the reasons and the file names are not in it: they would bias the reader."""
        with self._lock:
            self._catch_up(afresh=True)
            queue, settings = self._queue(reader, page.queue), self.state.settings
            names = ["batch", *["disputes"] * (reader in self.settlers), "doubted"]
            doubted = self._queue(reader, "doubted")
            return {
                "round": self.state.round,
                "task": settings.task,
                "classes": settings.classes,
                "no_finding": settings.no_finding,
                "colours": [colour_of(value) for value, _ in enumerate(settings.classes, 1)],
                "site_mode": settings.mode == "site",
                "unit": settings.unit,
                "reader": reader,
                "shared": self.is_shared or settings.reads > 1 or settings.check_share > 0,
                "queue": page.queue,
                "queues": {name: self._waiting(reader, self._queue(reader, name)) for name in names},
                "audited": isinstance(doubted, Doubted) and doubted.is_audited,
                "items": [self._entry(queue, reader, key) for key in queue.keys],
            }

    def claim(self, reader: str, claim: Claim, patience: float = ABANDONED_SECONDS) -> dict[str, Any]:
        """Gives the page images that nobody else has open, in place of those that it had."""
        with self._visiting(reader, claim) as queue:
            start = queue.keys.index(claim.start) if claim.start in queue.keys else 0
            free = self._free(queue, reader, claim.page, queue.keys[start:] + queue.keys[:start])
            awaited = {desk.following for desk in self._desks.others(claim.page)}
            free.sort(key=awaited.__contains__)
            keys, following = free[: claim.count], next(iter(free[claim.count :]), None)
            self._desks.put(claim.page, Desk(reader, keys, following, patience=patience))
            return {"ids": keys, "following": following, **self._progress(queue, reader, claim.page)}

    def hold(self, reader: str, hold: Hold) -> dict[str, Any]:
        """Keeps for the page those images that are still free for it. `lost` are those that others have taken."""
        with self._visiting(reader, hold) as queue:
            unanswered = [key for key in hold.ids if not queue.own(reader, key)]
            kept = self._free(queue, reader, hold.page, unanswered)
            desk = self._desks.of(hold.page)
            self._desks.put(hold.page, Desk(reader, kept, desk.following if desk and kept == desk.keys else None))
            return {"lost": [key for key in unanswered if key not in kept], **self._progress(queue, reader, hold.page)}

    def answer(
        self, reader: str, page: FromPage, answers: list[Answer], drawn: LabelRow | None = None
    ) -> dict[str, Any]:
        """All on disk when it returns, or none. It touches only this reader's own answers."""
        with self._visiting(reader, page) as queue:
            annotations = [self._annotation(queue, reader, answer, page, drawn) for answer in answers]
            self.state.record(news := [each for each in annotations if _is_news(queue, each)])
            self._known_records += len(news)
            if news and not any(map(queue.missing, queue.keys)):
                threading.Thread(target=self.commit).start()
            return {"saved": True, "items": [self._entry(queue, reader, answer.id) for answer in answers]}

    def note(self, reader: str, note: Note) -> None:
        with self._lock:
            self._check_signature(reader, note)
            self._path(note.id)
            self.folder.append(NOTES, [{"id": note.id, "reader": reader, "text": note.text.strip()}])
            vars(self.state).pop("notes", None)

    def opinions(self, reader: str, page: FromPage, key: str) -> dict[str, Any]:
        with self._visiting(reader, page) as queue:
            if key not in queue.keys:
                raise Stale("This image has left the list.")
            return queue.opinions(key)

    def hint(self, key: str) -> dict[str, Any]:
        pick = self._pick(key) or Pick(key, self._path(key), "it came with the imported labels")
        return {**vars(pick), "guess": self.state.settings.spellings().get(pick.guess.casefold(), pick.guess)}

    def guide(self) -> dict[str, Any]:
        with self._lock:
            self._catch_up()
            in_question = {*Batch(self.state, self._began).keys, *Doubted(self.state, self._began).keys}
            guide = read_guide(self.state, in_question)
            self._shown.update(key for section in guide["sections"] for key in section["examples"])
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
            raise UserError("There is nothing left to label.")

    def audit(self) -> None:
        with self.job.running("Looking for doubtful labels"):
            audit_project(self.folder, self.runner())

    def similar(self, keys: list[str]) -> list[str]:
        for key in keys:
            self._path(key)
        self._shown.update(found := self.exploring.similar(self.now(), keys))
        return found

    def now(self) -> State:
        """For long work, during which answers go on coming in."""
        with self._lock:
            self._catch_up()
            state = copy.copy(self.state)
            state.reads = dict(self.state.reads)
            return state

    def check_mask(self, reader: str, page: FromPage, key: str, mask: str) -> None:
        with self._visiting(reader, page) as queue:
            check_may_see(queue, reader, key, mask)

    def points(self) -> list[dict[str, Any]]:
        points = self.exploring.points(self.now())
        self._shown.update(point["id"] for point in points)
        return points

    def mark_junk(self, reader: str, found: Found) -> list[str]:
        """Labels pool images OOD, or takes that back, and returns which. It never touches another answer."""
        with self._lock:
            self._catch_up(afresh=True)
            self._check_signature(reader, found)
            state = self.state
            if found.undo:
                self._shown.update(keys := _latest_marks(state, reader))
            else:
                free = state.pool_beyond_batch
                keys = [key for key in distinct(found.ids) if key in free]
            label = WITHDRAWN if found.undo else OOD
            marks = (
                Annotation.new(key, label, reader=reader, path=state.items[key].path, source=_FROM_A_SEARCH)
                for key in keys
            )
            state.record([mark._replace(kind=PANEL) for mark in marks])
            self._known_records += len(keys)
        threading.Thread(target=self.commit).start()
        return keys

    def offer(self, keys: list[str]) -> None:
        with self.job.running("Making the batch"):
            open_chosen(self.folder, keys, self.runner())

    def runner(self) -> Runner:
        return Runner(self.folder.machine(Machine()))

    @contextmanager
    def _visiting(self, reader: str, page: FromPage) -> Iterator[Queue]:
        with self._lock:
            self._catch_up()
            self._check_signature(reader, page)
            if page.queue == "batch" and page.round not in (None, self.state.round):
                raise Stale(f"Round {page.round} has ended, and round {self.state.round} is open.")
            yield self._queue(reader, page.queue)

    def _check_signature(self, reader: str, page: FromPage) -> None:
        if page.reader not in (None, reader):
            raise UserError(
                f"This page is {page.reader}'s, but the server now signs as {reader}. Reload it if that is you."
            )

    def _queue(self, reader: str, name: str) -> Queue:
        if name == "disputes" and reader not in self.settlers:
            raise UserError("Only a reader who is named with `diagnose label --settler` may settle disputes.")
        if name not in self._queues:
            self._queues[name] = QUEUES[name](self.state, self._began)
        return self._queues[name]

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

    def _waiting(self, reader: str, queue: Queue) -> int:
        return sum(queue.missing(key) > 0 and not queue.own(reader, key) for key in queue.keys)

    def _progress(self, queue: Queue, reader: str, page: str) -> dict[str, Any]:
        return {
            "round": self.state.round,
            "unfinished": sum(queue.missing(key) > 0 for key in queue.keys),
            "waiting": self._waiting(reader, queue),
            "free": len(self._free(queue, reader, page, queue.keys)),
            "job": self.job.progress(),
        }

    def _entry(self, queue: Queue, reader: str, key: str) -> dict[str, Any]:
        """`own` is this reader's answer, and `label` also another's where no blind read is to come."""
        shown, own = queue.shown(reader, key), queue.own(reader, key)
        label, on_target = shown.answer[:2] if shown else ("", "")
        masks = {"mask": shown.mask if shown else "", "draft": self.state.draft_of(key)}
        return {
            "id": key,
            "label": label,
            "on_target": on_target,
            "own": own and {"label": own.label, "on_target": own.on_target} | ({"mask": own.mask} if own.mask else {}),
            **(masks if self.state.settings.task == "segmentation" else {}),
            "finished": not queue.missing(key),
            "note": self.state.notes.get(key, {}).get(reader, ""),
        }

    def _annotation(
        self, queue: Queue, reader: str, answer: Answer, page: FromPage, drawn: LabelRow | None
    ) -> Annotation:
        if not (self._pick(answer.id) if isinstance(queue, Batch) else answer.id in queue.keys or not answer.label):
            raise Stale("This image is not in the list now.")
        annotation = annotation_of(queue, reader, answer, self._path(answer.id), drawn)
        label = annotation.label
        kind = queue.kind_of(answer.id)
        # A shared page shows nobody else's answer, so it can neither correct nor withdraw one.
        others = {each.reader for each in self.state.reads.get(answer.id, NO_READS).standing} - {reader}
        if kind == PLAIN and (label == WITHDRAWN or (others and page.reader and self.is_shared)):
            kind = PANEL
        own = queue.own(reader, answer.id)
        seconds = own.seconds if own else answer.seconds and round(answer.seconds, 1)  # a correction is no new look
        return annotation._replace(kind=kind, seconds=seconds if label else None)

    def _reload(self) -> None:
        self._known_records = len(self.folder.read("labels"))  # first, so that nothing slips in between unnoticed
        self.state = State(self.folder)
        self._known_files = self._stamps()
        self._queues: dict[str, Queue] = {}

    def _catch_up(self, *, afresh: bool = False) -> None:
        """With what commands and other clones have done meanwhile. A checked-out tag does not end the open round."""
        is_behind = len(self.folder.read("labels")) != self._known_records or self._stamps() != self._known_files
        if (afresh or is_behind) and is_on_branch(self.folder.root):
            self._reload()

    def _stamps(self) -> list[object]:
        root = self.folder.root
        rounds = [round_folder(root, self.state.round + later) / RECORD for later in (0, 1)]
        files = [root / "params.yaml", root / audit.FOLDER / audit.DOUBTED, *rounds]
        return [*(path.exists() and stamp(path) for path in files), len(self.folder.read(DRAFTS))]

    def item(self, key: str) -> Item:
        """As the latest scan found it, which another command may have made."""
        self._path(key)
        if item := self.folder.items().get(self.folder.merged_ids().get(key, key)):
            return item
        raise UserError("This image cannot be read just now. Check the image folder, or skip it.")

    def _path(self, key: str) -> str:
        """Only images that were picked, answered, named in the guide or found from the page are served."""
        state = self.state
        if known := self._pick(key) or (key in state.reads and state.reads[key].standing[-1]):
            return state.path(known)
        if key in self._shown and key in state.items:
            return state.items[key].path
        raise UserError("This image is in no batch. Reload the page.")

    def _pick(self, key: str) -> Pick | None:
        return next((pick for record in reversed(self.state.rounds) for pick in record.picks if pick.id == key), None)


def _is_news(queue: Queue, annotation: Annotation) -> bool:
    """A page whose reply was lost sends its answer again."""
    own, shown = queue.own(annotation.reader, annotation.id), queue.shown(annotation.reader, annotation.id)
    if annotation.label == WITHDRAWN:
        return own is not None
    return not (own and shown and own.answer == shown.answer == annotation.answer)


def _latest_marks(state: State, reader: str) -> list[str]:
    own = (reads.in_slot((reader, PLAIN)) for key, reads in state.reads.items() if key in state.items)
    marks = [each for each in own if each and each.source == _FROM_A_SEARCH]
    latest = max((each.seq for each in marks), default=0)
    return [each.id for each in marks if each.seq == latest]
