"""What the labelling page can ask of a project."""

import subprocess
import sys
import threading
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from diagnose.data.images import image_id
from diagnose.data.pictures import NotAnImage, Picture, Unreadable, read_picture
from diagnose.errors import UserError
from diagnose.project.history import History
from diagnose.project.importing import label_record
from diagnose.project.project import Project
from diagnose.project.rounds import Pick
from diagnose.project.state import State


class Desk:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.state = State(Project(root))

    def batch(self) -> dict[str, Any]:
        """The model's guesses, the reasons and the file names are not in it: they would bias the reader."""
        self.state = state = State(Project(self.root))
        items = [
            {"id": pick.id, **{key: state.labels.get(pick.id, {}).get(key, "") for key in ("label", "on_target")}}
            for pick in state.batch
        ]
        return {
            "round": state.latest.number if state.latest else 0,
            "classes": state.settings.classes,
            "site_mode": state.settings.mode == "site",
            "items": items,
        }

    def hint(self, key: str) -> dict[str, Any]:
        pick = self._pick(key)
        return {**vars(pick), "guess": self.state.settings.spellings().get(pick.guess.casefold(), pick.guess)}

    def picture(self, key: str) -> Picture:
        path = self.state.index.file(self.state.paths.get(key, self._pick(key).path))
        try:
            return _read(path, key, self.state.settings.ct_window)
        except (OSError, Unreadable, NotAnImage):
            raise UserError("This image cannot be read just now. Check the image folder, or skip it.") from None

    def answer(self, key: str, label: str, on_target: bool, reader: str) -> None:
        """On disk when it returns. An empty label takes the answer back."""
        project = Project(self.root)
        if label and label.casefold() not in project.settings.spellings():
            raise UserError(f"{label!r} is not a class. Reload the page.")
        on_target = on_target or project.settings.mode != "site"
        label = label and project.settings.spellings()[label.casefold()]
        project.journal("labels").append([label_record(key, label, reader, self._pick(key).path, on_target)])
        picked = {pick.id for pick in self.state.batch}
        if picked <= {key for key, record in project.journal("labels").latest().items() if record["label"]}:
            threading.Thread(target=self.commit).start()

    def commit(self) -> None:
        """Puts the answers in git. If the project is busy or that fails, the next command does it."""
        project = Project(self.root)
        with suppress(UserError, OSError), project.locked(wait=False):
            history = History(project)
            history.commit("Record labels from the page")
            history.exchange()

    def next_batch(self) -> None:
        """In a process of its own, so that this one never loads a model."""
        command = [sys.executable, "-P", "-m", "diagnose", "next", str(self.root.absolute())]
        result = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
        if result.returncode or not State(Project(self.root)).pending:
            said = (result.stderr if result.returncode else result.stdout).strip()
            raise UserError(said.rpartition("Error: ")[2][-500:])

    def _pick(self, key: str) -> Pick:
        """Of any round, since a page may still show a batch that has been closed."""
        for record in reversed(self.state.rounds):
            if pick := next((pick for pick in record.picks if pick.id == key), None):
                return pick
        raise UserError("This image is in no batch. Reload the page.")


@lru_cache(maxsize=4)
def _read(path: Path, key: str, window: tuple[float, float] | None) -> Picture:
    picture = read_picture(path, window)
    if image_id(picture.stored) != key:
        raise UserError("This file has changed since the batch was made. Skip it.")
    return picture
