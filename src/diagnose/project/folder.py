"""A labelling project on disk: its settings, its journals, what only this machine knows, and its lock."""

import getpass
import json
import os
import secrets
import socket
from collections.abc import Iterable
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path

from diagnose.base.config import read_yaml
from diagnose.base.errors import UserError
from diagnose.base.files import digest_json, stamp, write, write_json
from diagnose.jobs import Machine
from diagnose.project.items import Item, gather_items
from diagnose.project.settings import PROJECT_FORMAT, ProjectSettings
from diagnose.storage.git import LOCAL, is_on_branch, private_folder
from diagnose.storage.history import JOURNALS, History
from diagnose.storage.index import TEST_PREFIX, Index
from diagnose.storage.journal import Journal, Record
from diagnose.storage.locks import holding

INITIALIZING = "initializing"


class ProjectFolder:
    def __init__(self, root: Path, settings: ProjectSettings | None = None) -> None:
        """Opens the project at `root`. `settings` are given only while it is being made."""
        self.root = root.absolute()
        self.local = self.root / LOCAL
        self.cache = self.local / "cache"
        self.history = History(self.root)
        self._journals = {name: Journal(self.root, name) for name in JOURNALS}
        self._given_settings = settings
        self._parsed: dict[tuple[int, ...], ProjectSettings] = {}
        self._items: tuple[object, dict[str, Item]] = None, {}
        self.settings  # noqa: B018  # refuses a folder that is no project
        if not is_on_branch(self.root):  # so that a checked-out tag hides no label
            for name, journal in self._journals.items():
                journal.restore(self.history.journals_of_branches(name))

    @property
    def settings(self) -> ProjectSettings:
        """As params.yaml has them now."""
        if self._given_settings:
            return self._given_settings
        path = self.root / "params.yaml"
        if (self.local / INITIALIZING).exists():
            raise UserError(f"`diagnose init` did not finish in {self.root}. Run it again: it resumes.")
        if not path.is_file() or not (self.root / "labels").is_dir():
            mend = (
                "If it is a new clone, run `diagnose link`"
                if (self.root / ".git").exists()
                else "Make one with `diagnose init`"
            )
            raise UserError(f"{self.root} is not a labelling project. {mend}.")
        if (key := stamp(path)) not in self._parsed:
            self._parsed[key] = _read_settings(path)
        return self._parsed[key]

    @property
    def index(self) -> Index:
        settings = self.settings
        return Index(self.local, sizes=settings.input_sizes, ct_window=settings.ct_window, salt=settings.salt)

    def items(self) -> dict[str, Item]:
        """Those that the last scan found. They are read again only when the index has changed."""
        index = self.index
        key = index.path, index.path.exists() and stamp(index.path)
        if not key[1] or key != self._items[0]:
            self._items = key, gather_items(index.files())
        return self._items[1]

    def machine(self, given: Machine) -> Machine:
        """With the project's own cache and weights, where the given settings name none."""
        return given.changed(
            cache_dir=given.cache_dir or self.cache, weights_dir=given.weights_dir or self.linked("weights")
        )

    def scan(self) -> int:
        return self.index.scan(self.images, self.test_images, skip=[self.root])

    def read(self, journal: str) -> list[Record]:
        return self._journals[journal].read()

    def append(self, journal: str, records: Iterable[Record]) -> None:
        self._journals[journal].append(records, self.writer)

    def commit(self, message: str) -> None:
        """With any lines that a clean, a stash or a reset has taken from the working tree."""
        for journal in self._journals.values():
            journal.restore()
        self.history.commit(message)

    def locked(self, *, wait: bool = True) -> AbstractContextManager[None]:
        return holding(self.local, wait=wait, recover=self.history.git.recover)

    def require_branch(self) -> None:
        if not is_on_branch(self.root):
            raise UserError(
                f"{self.root} has a tag or an old commit checked out, so no branch would hold this. "
                f"Go back with `git switch {self.history.main_branch()}` there, and run it again."
            )

    @cached_property
    def writer(self) -> str:
        """Names this copy's journal files. A project that is copied or moved gets a new name, so none is shared."""
        path = self.local / "writer"
        if not path.exists():
            write(path, secrets.token_hex(8))
        return "w" + digest_json([path.read_text(), socket.gethostname(), str(self.root)])[:12]

    def local_setting(self, key: str) -> str | None:
        """A setting of this machine, which git never sees."""
        return _read_local(*self._local_files()).get(key)

    def set_local(self, **values: object) -> None:
        merged = {**_read_local(*self._local_files()), **values}
        kept = {key: str(value) for key, value in merged.items() if value is not None}
        for path in self._local_files():
            if kept != _read_local(path):
                write_json(path, kept, durable=True)

    def _local_files(self) -> list[Path]:
        """The second outlives `git clean`."""
        return [self.local / "local.json", private_folder(self.root) / "local.json"]

    def link(self, **folders: Path | None) -> None:
        """Says where `images`, `test_images` or `weights` are on this machine."""
        given = {key: folder for key, folder in folders.items() if folder is not None}
        for key, folder in given.items():
            if not folder.is_dir():
                raise UserError(f"There is no folder {folder}.")
            if key != "weights" and self.root.resolve().is_relative_to(folder.resolve()):
                raise UserError(f"The project must not lie inside {folder}, which is never written to.")
        former = self.linked("images")
        if former and given.get("images", former).resolve() != former:
            given["former_images"] = former
        self.set_local(**{key: folder.resolve() for key, folder in given.items()})

    def linked(self, key: str) -> Path | None:
        value = self.local_setting(key)
        return Path(value) if value else None

    @property
    def images(self) -> Path:
        if folder := self.linked("images") or os.environ.get("DIAGNOSE_IMAGES"):
            return Path(folder)
        raise UserError(f"Say where the images are on this machine: `diagnose link {self.root} --images FOLDER`.")

    @property
    def test_images(self) -> Path | None:
        """The folder that this machine was told of, or else the part of the image folder that the split names."""
        inner = [record["folder"] for record in self.read("holdout") if "folder" in record]
        linked = self.linked("test_images")
        if inner and not (linked and linked.is_dir()) and (self.images / inner[-1]).is_dir():
            return self.images / inner[-1]
        return linked

    def file(self, path: str) -> Path:
        if path.startswith(TEST_PREFIX):
            return (self.test_images or Path()) / path.removeprefix(TEST_PREFIX)
        return self.images / path


def _read_settings(path: Path) -> ProjectSettings:
    values = read_yaml(path)
    version = str(values.get("version", PROJECT_FORMAT))
    if version.isdecimal() and int(version) > PROJECT_FORMAT:
        raise UserError(
            f"{path.parent} has project format version {version}, and this release reads up to {PROJECT_FORMAT}. "
            "Upgrade diagnose."
        )
    return ProjectSettings.parse(values, str(path))


def _read_local(*paths: Path) -> dict[str, str]:
    return next((json.loads(path.read_text("utf-8")) for path in paths if path.exists()), {})


def default_reader() -> str:
    try:
        return os.environ.get("DIAGNOSE_READER") or getpass.getuser()
    except (KeyError, OSError):
        return "unknown"
