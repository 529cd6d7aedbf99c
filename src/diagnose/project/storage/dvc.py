"""The DVC commands that a project needs, with DVC's failures put in our own words."""

import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from diagnose.base import environment
from diagnose.base.errors import UserError
from diagnose.project.storage.git import SyncError, private_folder


class Dvc:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._cache = root / ".dvc/cache"

    @property
    def _backup(self) -> Path:
        """`git clean` deletes DVC's cache, and with it the only copy of a round that was never pushed."""
        return private_folder(self.root) / "dvc"

    def create(self) -> None:
        with _explained(f"DVC could not be set up in {self.root}. Check that the folder can be written to."):
            from dvc.repo import Repo

            with Repo.init(str(self.root), force=True) as repository, repository.config.edit() as config:
                config["core"].update(analytics=False, check_update=False)

    def add(self, files: list[Path]) -> None:
        with self._open("DVC could not store the round's files. `dvc status` in the project says why.") as repository:
            for path in files:  # not `Repo.add`, which reads every earlier round's pointers for each new one
                place = {"fname": f"{path}.dvc", "wdir": str(path.parent), "outs": [path.name]}
                with repository.lock:
                    stage = repository.stage.create(single_stage=True, validate=False, **place)
                    stage.add_outs(relink=False)
                    stage.dump()
        _mirror(self._cache, self._backup)

    def check_out(self, pointers: list[Path], failure: str) -> None:
        with self._open(failure) as repository:
            repository.checkout([str(path) for path in pointers], force=True)

    def transfer(self, direction: str, pointers: list[Path]) -> None:
        """Runs `push` or `fetch`, as `direction` says. Without a remote it does nothing."""
        if not pointers or not self.has_remote():
            return
        failure = f"The DVC remote cannot be reached, or refused. Check it with `dvc {direction}` in the project."
        try:
            with self._open(failure) as repository:
                remote = repository.config["core"].get("remote") or next(iter(repository.config["remote"]), None)
                getattr(repository, direction)([str(path) for path in pointers], remote=remote)
        except Exception as error:  # each kind of remote raises errors of its own
            raise SyncError(str(error) if isinstance(error, UserError) else failure) from None

    def has_remote(self) -> bool:
        return any("remote" in path.read_text("utf-8") for path in self.root.glob(".dvc/config*"))

    @contextmanager
    def _open(self, failure: str) -> Iterator[Any]:
        with _explained(failure):
            from dvc.repo import Repo

            if not self._cache.exists():
                _mirror(self._backup, self._cache)
            # DVC does not write this list of its locks atomically, and refuses to run when it is torn.
            locks = self.root / ".dvc/tmp/rwlock"
            if locks.exists() and not locks.read_bytes().rstrip().endswith(b"}"):
                locks.unlink()
            with Repo(str(self.root)) as repository:
                repository.scm_context.quiet = True
                yield repository


def _mirror(source: Path, target: Path) -> None:
    """Makes one cache hold the objects of another, as hard links where the disk has them."""
    wanted, held = ({path.relative_to(cache) for path in cache.glob("files/md5/*/*")} for cache in (source, target))
    for name in held - wanted:
        (target / name).unlink()
    for name in wanted - held:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        try:
            os.link(source / name, target / name)
        except OSError:
            shutil.copy(source / name, target / name)


@contextmanager
def _explained(failure: str) -> Iterator[None]:
    environment.keep_offline()
    from dvc.config import ConfigError
    from dvc.exceptions import DvcException
    from dvc.lock import LockError
    from dvc.ui import ui

    ui._enabled = False
    for library in ("dvc", "dvc_data"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
    try:
        yield
    except ImportError as error:
        raise UserError(f"The DVC remote needs a plugin: {error}. Install it with pip.") from None
    except ConfigError:
        raise UserError("The project's .dvc/config is not valid. `dvc remote list` there says what is wrong.") from None
    except LockError:
        raise UserError("Another DVC command is at work in the project. Run this again when it has ended.") from None
    except DvcException as error:
        raise UserError(failure) from error
