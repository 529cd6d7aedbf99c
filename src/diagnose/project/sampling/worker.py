"""The process that embeds a project's pool: `python -m diagnose.project.sampling.worker PROJECT`.

It writes no log. What it has done, and the kind of any error, go into the project's note on the embedding.
"""

import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

from diagnose.base import environment
from diagnose.base.files import stamp
from diagnose.jobs import Machine
from diagnose.project.folder import ProjectFolder
from diagnose.project.sampling.background import is_turned_off
from diagnose.project.sampling.progress import read_note, write_note
from diagnose.project.state import State

_LOOK_EVERY = 0.25  # seconds


class _ProjectChanged(Exception):
    """The images or the settings are no longer those for which the work was planned."""


class Worker:
    def __init__(self, folder: ProjectFolder) -> None:
        self.folder = folder
        self._settings_file, self._index = folder.root / "params.yaml", folder.index.path
        self._planned_for = self._stamps()

    def work(self) -> None:
        """Embeds all, and plans anew whenever the project changes."""
        while True:
            with suppress(_ProjectChanged):
                self._wait_until_idle()
                self._index = self.folder.index.path
                self._planned_for = self._stamps()
                return self._embed()

    def is_wanted(self) -> bool:
        images = self.folder.place if self._settings_file.exists() else None
        is_there = isinstance(images, str) or (images is not None and _holds_anything(images))
        return is_there and not is_turned_off(self.folder)

    def _embed(self) -> None:
        from diagnose.engine.runner import Runner  # which takes seconds, and so has waited too
        from diagnose.project.sampling.embedding import embed_pool

        self._pause()
        note = read_note(self.folder)
        run = Runner(self.folder.machine(Machine.parse(note["machine"] if note else {})))
        while embed_pool(State(self.folder), run, pause=self._pause):
            pass  # it looks again, since the cache may have been pruned meanwhile

    def _pause(self) -> None:
        self._wait_until_idle()
        if self._stamps() != self._planned_for:
            raise _ProjectChanged

    def _wait_until_idle(self) -> None:
        while self.is_wanted() and self.folder.is_at_work:
            time.sleep(_LOOK_EVERY)
        if not self.is_wanted():
            os._exit(0)  # before a write could bring a deleted folder back

    def _stamps(self) -> list[object]:
        return [path.exists() and stamp(path) for path in (self._settings_file, self._index)]


def _holds_anything(folder: Path) -> bool:
    """A mount point without its disk is empty."""
    with suppress(OSError), os.scandir(folder) as entries:
        return any(entries)
    return False


def main(project: str) -> None:
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # it outlives the terminal
    environment.configure()
    environment.collect_garbage_rarely()
    folder = ProjectFolder(Path(project))
    worker = Worker(folder)
    try:
        worker.work()
    except Exception as error:
        if worker.is_wanted() and (note := read_note(folder)):
            write_note(folder, note | {"fault": type(error).__name__})
        raise


if __name__ == "__main__":
    main(*sys.argv[1:])
