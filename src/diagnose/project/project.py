"""A labelling project on disk: its settings, its per-machine state and its lock."""

import getpass
import json
import os
import secrets
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

from filelock import FileLock, Timeout

from diagnose.config import read_yaml
from diagnose.errors import UserError
from diagnose.files import digest_json, write, write_json
from diagnose.progress import announce
from diagnose.project.journal import Journal
from diagnose.project.settings import PROJECT_FORMAT, ProjectSettings

LOCAL = ".diagnose"
JOURNALS = ("labels", "patients", "holdout")


class Project:
    def __init__(self, root: Path, settings: ProjectSettings | None = None) -> None:
        """Opens the project at `root`. `settings` are given only while it is being made."""
        self.root = root.absolute()
        self.local = self.root / LOCAL
        self.settings = settings or self._read_settings()

    def reload(self) -> None:
        self.settings = self._read_settings()

    def _read_settings(self) -> ProjectSettings:
        path = self.root / "params.yaml"
        if (self.local / "initializing").exists():
            raise UserError(f"`diagnose init` did not finish in {self.root}. Run it again: it resumes.")
        if not path.is_file() or not (self.root / "labels").is_dir():
            raise UserError(f"{self.root} is not a labelling project. Make one with `diagnose init`.")
        values = read_yaml(path)
        version = str(values.get("version", PROJECT_FORMAT))
        if version.isdecimal() and int(version) > PROJECT_FORMAT:
            raise UserError(
                f"{self.root} has project format version {version}, and this release reads up to {PROJECT_FORMAT}. "
                "Upgrade diagnose."
            )
        return ProjectSettings.parse(values, str(path))

    @property
    def cache(self) -> Path:
        return self.local / "cache"

    def journal(self, name: str) -> Journal:
        return Journal(self.root / name, self.local / "journal.lock", lambda: self.writer)

    @cached_property
    def writer(self) -> str:
        """Names this copy's journal files. A project that is copied or moved gets a new name, so none is shared."""
        path = self.local / "writer"
        if not path.exists():
            write(path, secrets.token_hex(8))
        return "w" + digest_json([path.read_text(), socket.gethostname(), str(self.root)])[:12]

    def local_setting(self, key: str) -> str | None:
        """A setting of this machine, which git never sees."""
        return self._local_settings().get(key)

    def set_local(self, **values: object) -> None:
        merged = {**self._local_settings(), **values}
        if merged != self._local_settings():
            kept = {key: str(value) for key, value in merged.items() if value is not None}
            write_json(self.local / "local.json", kept, durable=True)

    def _local_settings(self) -> dict[str, str]:
        try:
            return json.loads((self.local / "local.json").read_text("utf-8"))
        except FileNotFoundError:
            return {}

    def link(self, **folders: Path | None) -> None:
        """Says where `images`, `test_images` or `weights` are on this machine."""
        for key, folder in folders.items():
            if folder is not None:
                if not folder.is_dir():
                    raise UserError(f"There is no folder {folder}.")
                if key != "weights" and self.root.resolve().is_relative_to(folder.resolve()):
                    raise UserError(f"The project must not lie inside {folder}, which is never written to.")
        self.set_local(**{key: folder.resolve() for key, folder in folders.items() if folder is not None})

    def folder(self, key: str) -> Path | None:
        value = self.local_setting(key)
        return Path(value) if value else None

    @property
    def images(self) -> Path:
        if folder := self.folder("images") or os.environ.get("DIAGNOSE_IMAGES"):
            return Path(folder)
        raise UserError(f"Say where the images are on this machine: `diagnose link {self.root} --images FOLDER`.")

    @contextmanager
    def locked(self, *, wait: bool = True) -> Iterator[None]:
        """One command at a time. The system frees the lock of a process that dies."""
        self.local.mkdir(parents=True, exist_ok=True)
        lock, holder = FileLock(self.local / "lock", is_singleton=True), self.local / "holder"
        try:
            lock.acquire(timeout=0.2)
        except Timeout:
            who = holder.read_text("utf-8") if holder.exists() else "another command"
            if not wait:
                raise UserError(f"The project is in use by {who}.") from None
            announce(f"Waiting for {who}, which holds the project.")
            lock.acquire()
        try:
            with suppress(OSError):
                write(holder, f"`diagnose {' '.join(sys.argv[1:2])}` (process {os.getpid()} on {socket.gethostname()})")
            yield
        finally:
            lock.release()


def default_reader() -> str:
    try:
        return os.environ.get("DIAGNOSE_READER") or getpass.getuser()
    except (KeyError, OSError):
        return "unknown"
