"""The project as the page's server has it, kept up with what commands and other clones do meanwhile."""

import copy
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from diagnose.base.code import preload
from diagnose.base.errors import UserError
from diagnose.base.files import stamp
from diagnose.base.progress import listening
from diagnose.data.items import Item
from diagnose.engine.runs import round_folder
from diagnose.jobs import Machine
from diagnose.labeling.messages import JobProgress
from diagnose.labeling.queues import QUEUES, Queue
from diagnose.problems.parts.annotations import Annotation
from diagnose.project.batches import Pick
from diagnose.project.folder import ProjectFolder
from diagnose.project.state import State
from diagnose.project.storage.git import is_on_branch
from diagnose.project.storage.history import RECORD
from diagnose.project.storage.journal import now
from diagnose.project.storage.records import DRAFTS, LABELS
from diagnose.reports import audit

if TYPE_CHECKING:
    from diagnose.engine.runner import Runner

_FIRST_IMAGE_SECONDS = 1.0  # in which it has loaded
UNREADABLE = "This image cannot be read just now. Check the image folder, or skip it."


@dataclass
class _Job:
    title: str
    began: float
    step: str = "Reading the images"


class LiveState:
    """Whoever changes it holds its `lock`."""

    def __init__(self, folder: ProjectFolder) -> None:
        self.folder = folder
        self.lock = threading.RLock()
        self.shown: set[str] = set()  # in the guide, by a search or on the map
        self._began = now()
        self._jobs: list[_Job] = []
        self._preloading: threading.Timer | None = None
        self._reload()

    @contextmanager
    def current(self, *, afresh: bool = False) -> Iterator[State]:
        """Holds the lock, and yields the state as it is on disk. A checked-out tag does not end the open round."""
        with self.lock:
            is_behind = len(self.folder.read(LABELS)) != self._seen_records or self._stamps() != self._seen_files
            if (afresh or is_behind) and is_on_branch(self.folder.root):
                self._reload()
            yield self.state

    def reload(self) -> State:
        """Returns the state as it is on disk, also after changes that `current` does not notice."""
        with self.current(afresh=True) as state:
            return state

    def snapshot(self) -> State:
        """Returns the state for long work, during which answers go on coming in."""
        with self.current() as state:
            snapshot = copy.copy(state)
            snapshot.reads = dict(state.reads)
            return snapshot

    @contextmanager
    def working(self, title: str, on_step: Callable[[str], None] = lambda step: None) -> Iterator["Runner"]:
        """Yields a runner for long work. Within it, modules that need torch can be imported."""
        with self.watched(title, on_step):
            preload()
            from diagnose.engine.runner import Runner

            yield Runner(self.folder.machine(Machine()))

    def preload_soon(self) -> None:
        """Loads what long work needs, once the first image is on its way. The caller holds the lock."""
        if self._preloading is None:
            self._preloading = threading.Timer(_FIRST_IMAGE_SECONDS, preload)
            self._preloading.daemon = True
            self._preloading.start()

    @contextmanager
    def watched(self, title: str, on_step: Callable[[str], None] = lambda step: None) -> Iterator[None]:
        """Lets every page watch the progress that this thread reports meanwhile."""
        job = _Job(title, time.monotonic())

        def hear(message: str) -> None:
            job.step = "Scoring the model" if message.startswith("fold ") else message.partition("\n")[0]
            on_step(job.step)

        self._jobs.append(job)
        try:
            with listening(hear):
                yield
        finally:
            self._jobs.remove(job)

    def job_progress(self) -> JobProgress | None:
        """Returns how far the oldest work is that still runs."""
        job = next(iter(self._jobs), None)
        if job is None:
            return None
        return JobProgress(title=job.title, step=job.step, seconds=round(time.monotonic() - job.began))

    def record(self, annotations: Sequence[Annotation]) -> None:
        self.state.record(annotations)
        self._seen_records += len(annotations)
        self._queues.pop("disputes", None)  # any answer may open one

    def queue(self, name: str) -> Queue:
        if name not in self._queues:
            self._queues[name] = QUEUES[name](self.state, self._began)
        return self._queues[name]

    def item(self, key: str) -> Item:
        """Returns the item as the latest scan found it, which another command may have made."""
        self.path(key)  # refuses an image that the page has not been shown
        item = self.folder.items().get(self.folder.merged_ids().get(key, key))
        if item is None:
            raise UserError(UNREADABLE)
        return item

    def path(self, key: str) -> str:
        """Returns the path of an image that was picked, answered, named in the guide or found from the page."""
        state, pick = self.state, self.pick(key)
        if pick or key in state.reads:
            return state.path(pick or state.reads[key].standing[-1])
        if key in self.shown and key in state.items:
            return state.items[key].path
        raise UserError("This image is in no batch. Reload the page.")

    def pick(self, key: str) -> Pick | None:
        """Returns the image's pick in the latest round that has it."""
        return next((pick for record in reversed(self.state.rounds) for pick in record.picks if pick.id == key), None)

    def _reload(self) -> None:
        self._seen_records = len(self.folder.read(LABELS))  # first, so that nothing slips in between unnoticed
        self.state = State(self.folder)
        self._seen_files = self._stamps()
        self._queues: dict[str, Queue] = {}

    def _stamps(self) -> list[object]:
        root = self.folder.root
        rounds = [round_folder(root, self.state.round + later) / RECORD for later in (0, 1)]
        files = [root / "params.yaml", root / audit.FOLDER / audit.DOUBTED, *rounds]
        return [*(path.exists() and stamp(path) for path in files), len(self.folder.read(DRAFTS))]
