"""The project as the page's server has it, kept up with what commands and other clones do meanwhile."""

from collections.abc import Sequence

from diagnose.base.errors import UserError
from diagnose.base.files import stamp
from diagnose.data.items import Item
from diagnose.engine.runs import round_folder
from diagnose.labeling.queues import QUEUES, Queue
from diagnose.problems.annotations import Annotation
from diagnose.project.batches import Pick
from diagnose.project.folder import ProjectFolder
from diagnose.project.state import State
from diagnose.project.storage.git import is_on_branch
from diagnose.project.storage.history import RECORD
from diagnose.project.storage.journal import now
from diagnose.project.storage.sealed_journals import DRAFTS
from diagnose.reports import audit


class LiveState:
    """Whoever changes it holds the session's lock."""

    def __init__(self, folder: ProjectFolder) -> None:
        self.folder = folder
        self.shown: set[str] = set()  # in the guide, by a search or on the map
        self._began = now()
        self._reload()

    def catch_up(self, *, afresh: bool = False) -> None:
        """A checked-out tag does not end the open round."""
        is_behind = len(self.folder.read("labels")) != self._known_records or self._stamps() != self._known_files
        if (afresh or is_behind) and is_on_branch(self.folder.root):
            self._reload()

    def record(self, annotations: Sequence[Annotation]) -> None:
        self.state.record(annotations)
        self._known_records += len(annotations)
        self._queues.pop("disputes", None)  # any answer may open one

    def queue(self, name: str) -> Queue:
        if name not in self._queues:
            self._queues[name] = QUEUES[name](self.state, self._began)
        return self._queues[name]

    def item(self, key: str) -> Item:
        """As the latest scan found it, which another command may have made."""
        self.path(key)
        if item := self.folder.items().get(self.folder.merged_ids().get(key, key)):
            return item
        raise UserError("This image cannot be read just now. Check the image folder, or skip it.")

    def path(self, key: str) -> str:
        """Only images that were picked, answered, named in the guide or found from the page are served."""
        state = self.state
        if known := self.pick(key) or (key in state.reads and state.reads[key].standing[-1]):
            return state.path(known)
        if key in self.shown and key in state.items:
            return state.items[key].path
        raise UserError("This image is in no batch. Reload the page.")

    def pick(self, key: str) -> Pick | None:
        return next((pick for record in reversed(self.state.rounds) for pick in record.picks if pick.id == key), None)

    def _reload(self) -> None:
        self._known_records = len(self.folder.read("labels"))  # first, so that nothing slips in between unnoticed
        self.state = State(self.folder)
        self._known_files = self._stamps()
        self._queues: dict[str, Queue] = {}

    def _stamps(self) -> list[object]:
        root = self.folder.root
        rounds = [round_folder(root, self.state.round + later) / RECORD for later in (0, 1)]
        files = [root / "params.yaml", root / audit.FOLDER / audit.DOUBTED, *rounds]
        return [*(path.exists() and stamp(path) for path in files), len(self.folder.read(DRAFTS))]
