"""What the labelling page can ask of a project."""

import threading
from contextlib import suppress
from typing import Any

import numpy as np

from diagnose.actions.rounds import next_batch
from diagnose.actions.updating import publish
from diagnose.base.errors import UserError
from diagnose.data.images import id_array
from diagnose.data.squares import fit
from diagnose.engine.runner import Runner
from diagnose.jobs import BatchRequest, Machine
from diagnose.labeling.pixels import Pixels
from diagnose.project.annotations import Annotation
from diagnose.project.batches import Pick
from diagnose.project.folder import ProjectFolder
from diagnose.project.items import Item
from diagnose.project.state import State
from diagnose.project.viewing import reading_now, source_of
from diagnose.storage.series_index import PREVIEW
from diagnose.storage.thumbnails import Thumbnails


class LabelingSession:
    def __init__(self, folder: ProjectFolder) -> None:
        self.folder = folder
        self._unanswered: set[str] = set()
        self._pixels = Pixels(folder)
        self._reload()

    def batch(self) -> dict[str, Any]:
        """The model's guesses, the reasons and the file names are not in it: they would bias the reader."""
        state = self._reload()
        items = []
        for pick in state.batch:
            label, on_target = state.labels[pick.id].answer if pick.id in state.labels else ("", "")
            items.append({"id": pick.id, "label": label, "on_target": on_target})
        site_mode = state.settings.mode == "site"
        project = {"classes": state.settings.classes, "site_mode": site_mode, "unit": state.settings.unit}
        return {"round": state.round, **project, "items": items}

    def hint(self, key: str) -> dict[str, Any]:
        pick = self._pick(key)
        return {**vars(pick), "guess": self.state.settings.spellings().get(pick.guess.casefold(), pick.guess)}

    def slice(self, key: str, plane: str | None, number: int | None) -> tuple[np.ndarray, dict[str, Any]]:
        return self._pixels.slice(self._item(key), plane, number)

    def thumbnail(self, key: str) -> np.ndarray:
        item = self._item(key)
        if self.state.settings.unit == "series":
            return Thumbnails(self.folder.index.path, PREVIEW, {item.id: item.version}).pictures(id_array([item.id]))[0]
        with reading_now(source := source_of(self.folder, item.path)):
            return fit(source.open().shown(), 224)

    def answer(self, key: str, label: str, *, on_target: bool, reader: str) -> None:
        """On disk when it returns. An empty label takes the answer back."""
        settings = self.folder.settings
        if label and label.casefold() not in settings.spellings():
            raise UserError(f"{label!r} is not a class. Reload the page.")
        label = label and settings.spellings()[label.casefold()]
        on_target = on_target or settings.mode != "site"
        annotation = Annotation.new(
            key, label, reader=reader, path=self._pick(key).path, source="page", on_target=on_target
        )
        self.folder.append("labels", [annotation._asdict()])
        if label and self._unanswered == {key}:
            threading.Thread(target=self.commit).start()
        self._unanswered = self._unanswered - {key} if label else self._unanswered | {key}

    def commit(self) -> None:
        """Puts the answers in git. If the project is busy or that fails, the next command does it."""
        with suppress(UserError, OSError), self.folder.locked(wait=False):
            self.folder.require_branch()
            self.folder.commit("Record labels from the page")
            publish(self.folder)

    def next_batch(self) -> None:
        outcome = next_batch(self.folder, BatchRequest(), Runner(self.folder.machine(Machine())))
        if outcome.status == "nothing left":
            raise UserError("There is nothing left to label.")

    def _reload(self) -> State:
        self.state = state = State(self.folder)
        self._unanswered = {pick.id for pick in state.pending}
        return state

    def _item(self, key: str) -> Item:
        """As the latest scan found it, which another command may have made."""
        if item := self.folder.items().get(self.folder.merged_ids().get(key, self._pick(key).id)):
            return item
        raise UserError("This image cannot be read just now. Check the image folder, or skip it.")

    def _pick(self, key: str) -> Pick:
        """Of any round, since a page may still show a batch that has been closed."""
        for record in reversed(self.state.rounds):
            if pick := next((pick for pick in record.picks if pick.id == key), None):
                return pick
        raise UserError("This image is in no batch. Reload the page.")
