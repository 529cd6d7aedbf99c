"""What the labelling page can ask of a project."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from diagnose.base.errors import UserError
from diagnose.base.files import digest_json
from diagnose.data.labels import OOD
from diagnose.imaging.masks.writing import colour_of
from diagnose.imaging.reading import PLURALS
from diagnose.labeling import messages
from diagnose.labeling.ahead.opening import BatchOpener, seen_by_batch
from diagnose.labeling.chores import Chores
from diagnose.labeling.claims import Claims
from diagnose.labeling.guide import Guide, read_guide
from diagnose.labeling.live_state import LiveState
from diagnose.labeling.messages import Answer, ChosenImages, FromPage, NothingToDo, QueueContent, QueueName
from diagnose.labeling.open_items import OpenItems
from diagnose.labeling.parts import ItemParts
from diagnose.labeling.queues import Doubted, Queue
from diagnose.labeling.signing import AnswerSigner
from diagnose.labeling.undo import MARKS, UndoHistory, UndoStep
from diagnose.labeling.unsaved import UnsavedDrawings
from diagnose.problems.parts.annotations import PANEL, Annotation
from diagnose.problems.parts.label_rows import LabelRow
from diagnose.problems.parts.panel import CurrentReader, Stale
from diagnose.project.folder import ProjectFolder
from diagnose.project.state import State
from diagnose.project.storage.records import NOTES, NoteRecord
from diagnose.reports.audit import audit_project

_SEARCH = "search"  # the source of a mark


class LabelingSession:
    """Serves all readers of one project. `is_shared` says that there are several.

    A method that takes the `CurrentReader` is a route: the server fills its parameters from the request.
    """

    def __init__(self, folder: ProjectFolder, *, settlers: Collection[str] = (), is_shared: bool = False) -> None:
        self.folder, self.settlers, self.is_shared = folder, settlers, is_shared
        self.backend = folder.settings.problem.panel_backend()
        self.live = LiveState(folder)
        self.claims = Claims(folder.local / "desks.json", is_shared=is_shared)
        self.items = OpenItems(self.live)
        self.parts = ItemParts(self.items)
        self.chores = Chores(self.live)
        self.opener = BatchOpener(self.live, self.chores)
        self._signer = AnswerSigner(self.live, self.backend, self.parts, is_shared=is_shared)
        self._history = UndoHistory(self.live)
        self.drawings = UnsavedDrawings(folder.local)

    # What there is to read

    def batch(self, reader: CurrentReader, queue: QueueName = "batch") -> QueueContent:
        """Returns the queue of that name."""
        with self.live.current(afresh=True) as state:
            listed, doubted, settings = self._queue(reader, queue), self.live.queue("doubted"), state.settings
            drawn_on = self.drawings.keys(reader, queue)
            return {
                "round": state.round,
                "task": settings.task,
                "classes": settings.classes,
                "classes_digest": digest_json(settings.classes),
                "no_finding": settings.no_finding,
                "colours": [colour_of(value) for value, _ in enumerate(settings.classes, 1)],
                "site_mode": settings.mode == "site",
                "unit": settings.unit,
                "units": PLURALS[settings.unit],
                "most_key_parts": messages.MOST_KEY_PARTS,
                "reader": reader,
                "shared": self.is_shared or settings.reads > 1 or settings.check_share > 0,
                "seen": seen_by_batch(state),
                "queue": queue,
                "queues": self._waiting_by_queue(reader),
                "audited": isinstance(doubted, Doubted) and doubted.is_audited,
                "items": [listed.entry(reader, key) for key in listed.keys],
                "undo": self._history.named(reader),
                "workspace": self.drawings.workspace,
                "drawn_on": [key for key in drawn_on if key in listed.keys or key not in state.labels],
            }

    def claim(self, reader: CurrentReader, claim: messages.Claim) -> messages.Claimed:
        with self.visiting(reader, claim) as queue:
            claimed = self.claims.claim(queue, reader, claim)
            if claimed.keys:
                self.live.preload_soon()
            return {"ids": claimed.keys, "following": claimed.following, **self._progress(queue, reader, claim.page)}

    def hold(self, reader: CurrentReader, hold: messages.Hold) -> messages.Held:
        with self.visiting(reader, hold) as queue:
            return {"lost": self.claims.hold(queue, reader, hold), **self._progress(queue, reader, hold.page)}

    def opinions(self, reader: CurrentReader, key: str, queue: QueueName) -> dict[str, list[messages.Opinion]]:
        """Returns the answers that stand beside the image in that queue."""
        with self.visiting(reader, FromPage(queue=queue)) as listed:
            if key not in listed.keys:
                raise Stale(f"This {listed.state.settings.unit} has left the list.")
            return {"reads": listed.opinions(key)}

    def guide(self) -> Guide:
        with self.live.current() as state:
            guide = read_guide(state, {*self.live.queue("batch").keys, *self.live.queue("doubted").keys})
            self.live.shown.update(key for section in guide["sections"] for key in section["examples"])
            return guide

    # Answers

    def label(self, reader: CurrentReader, sent: messages.OneAnswer) -> messages.Saved:
        return self.answer(reader, sent, [sent])

    def labels(self, reader: CurrentReader, sent: messages.AnswerList) -> messages.Saved:
        return self.answer(reader, sent, sent.answers)

    def answer(
        self, reader: str, page: FromPage, answers: list[Answer], upload: LabelRow | None = None
    ) -> messages.Saved:
        """Puts all answers on disk, or none, and returns what that has changed. It touches only this reader's own."""
        with self.visiting(reader, page) as queue:
            annotations = [self._signer.annotation(queue, reader, page, answer, upload) for answer in answers]
            new = list(filter(queue.is_changed_by, annotations))
            settled = [annotation.id for annotation in new if queue.is_overruled(annotation)]
            self._history.record(reader, page.queue, new)
            self.drawings.forget_given(reader, page.queue, [annotation.id for annotation in new])
            if new and page.queue == "batch":
                self.opener.note_answers(queue.state)
            elif new and not queue.unfinished():
                self.chores.later(0, self.chores.commit)
            return {
                "saved": True,
                "items": [queue.entry(reader, answer.id) for answer in answers],
                "undo": self._history.named(reader),
                "reopened": [key for key in settled if not queue.reads(key).decision],
                "overruled": [annotation.id for annotation in annotations if queue.is_overruled(annotation)],
            }

    def junk(self, reader: CurrentReader, chosen: ChosenImages) -> dict[str, list[str]]:
        """Marks pool images OOD, or takes the latest marks back, and returns which. No other answer changes."""
        with self._signing(reader, chosen, afresh=not chosen.undo) as state:
            if chosen.undo:
                step = self._history.latest(reader)
                return {"ids": self._take_back_marks(reader, step) if step and step.where == MARKS else []}
            free = state.pool_beyond_batch
            paths = {key: state.items[key].path for key in chosen.ids if key in free}
            marks = (Annotation.new(key, OOD, reader=reader, path=path, source=_SEARCH) for key, path in paths.items())
            self._history.record(reader, MARKS, [mark._replace(kind=PANEL) for mark in marks])
        self.chores.later(0, self.chores.commit)
        return {"ids": list(paths)}

    def undo(self, reader: CurrentReader, request: messages.Undo) -> messages.Changed:
        """Takes back the step that the page has named, and never another, however often it is asked."""
        with self._signing(reader, request):
            step = self._history.latest(reader)
            if step is None or step.number != request.step:
                raise NothingToDo("Nothing was taken back: that is no longer your latest step.")
            if step.where == MARKS:
                self._take_back_marks(reader, step)
                return {"items": [], "undo": self._history.named(reader)}
            queue = self._queue(reader, step.where)
            self._history.take_back(reader, step)
            self.drawings.bring_back(reader, step.where, step.keys)
            return {"items": [queue.entry(reader, key) for key in step.keys], "undo": self._history.named(reader)}

    def note(self, reader: CurrentReader, note: messages.Note) -> dict[str, bool]:
        with self._signing(reader, note) as state:
            self.live.path(note.id)  # refuses an image that the page has not been shown
            self.folder.append(NOTES, [NoteRecord(id=note.id, reader=reader, text=note.text.strip())])
            vars(state).pop("notes", None)
        return {"saved": True}

    # Long work, which returns the queue that comes of it. The page starts without the imports that it needs

    def next_batch(self, reader: CurrentReader) -> QueueContent:
        self.opener.open_next()
        return self.batch(reader)

    def offer(self, reader: CurrentReader, chosen: ChosenImages) -> QueueContent:
        with self.live.working("Making the batch") as runner:
            from diagnose.project.rounds import open_chosen

            open_chosen(self.folder, chosen.ids, runner)
        return self.batch(reader)

    def audit(self, reader: CurrentReader) -> QueueContent:
        with self.live.working("Looking for doubtful labels") as runner:
            audit_project(self.folder, runner)
        return self.batch(reader, "doubted")

    @contextmanager
    def visiting(self, reader: str, page: FromPage) -> Iterator[Queue]:
        """Holds the lock and yields the page's queue, unless the page shows what no longer holds."""
        with self._signing(reader, page) as state:
            if page.queue == "batch" and page.round not in (None, state.round):
                raise Stale(f"Round {page.round} has ended, and round {state.round} is open.")
            if page.classes_digest not in (None, digest_json(state.settings.classes)):
                raise Stale("The classes have changed, and so may their keys.")
            yield self._queue(reader, page.queue)

    @contextmanager
    def _signing(self, reader: str, page: FromPage, *, afresh: bool = False) -> Iterator[State]:
        """Holds the lock and yields the state, unless the page shows another reader's name."""
        if page.reader not in (None, reader):
            raise UserError(
                f"This page is {page.reader}'s, but the server now signs as {reader}. Reload it if that is you."
            )
        with self.live.current(afresh=afresh) as state:
            yield state
        self.opener.picker.notice()

    def _queue(self, reader: str, name: str) -> Queue:
        if name == "disputes" and reader not in self.settlers:
            raise UserError("Only a reader who is named with `diagnose label --settler` may settle disputes.")
        return self.live.queue(name)

    def _waiting_by_queue(self, reader: str) -> dict[str, int]:
        names = ["batch", "disputes", "doubted"] if reader in self.settlers else ["batch", "doubted"]
        return {name: self.live.queue(name).waiting_for(reader) for name in names}

    def _progress(self, queue: Queue, reader: str, page: str) -> messages.QueueProgress:
        return {
            "round": queue.state.round,
            "total": len(queue.keys),
            "unfinished": queue.unfinished(),
            "waiting": queue.waiting_for(reader),
            "unsettled": queue.unsettled(),
            "queues": self._waiting_by_queue(reader),
            "free": len(self.claims.free(queue, reader, page, queue.keys)),
            "ready": self.opener.ready(queue.state),
            "job": self.live.job_progress(),
            "undo": self._history.named(reader),
        }

    def _take_back_marks(self, reader: str, step: UndoStep) -> list[str]:
        self.live.shown.update(step.keys)
        self._history.take_back(reader, step)
        self.chores.later(0, self.chores.commit)
        return step.keys
