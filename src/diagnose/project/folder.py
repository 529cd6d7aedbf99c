"""A labelling project on disk: its settings, its journals, what only this machine knows, and its lock."""

import getpass
import io
import json
import os
import secrets
import socket
from collections.abc import Iterable
from contextlib import AbstractContextManager
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from diagnose.base.config import read_yaml
from diagnose.base.errors import UserError
from diagnose.base.files import digest_json, stamp, write, write_json
from diagnose.data.items import TEST_PREFIX, Item, gather_items
from diagnose.imaging.archives.archive import Archive, Place, as_place
from diagnose.imaging.archives.opening import open_archive
from diagnose.jobs import Machine
from diagnose.problems.answer_store import AnswerStore
from diagnose.project.batches import RoundRecord, read_rounds
from diagnose.project.copies import group_copies
from diagnose.project.settings import PROJECT_FORMAT, ProjectSettings
from diagnose.project.storage.encryption import SEALED
from diagnose.project.storage.git import LOCAL, is_on_branch, private_folder
from diagnose.project.storage.guide_file import hide_paths
from diagnose.project.storage.history import GUIDE, SERIES_JOURNAL, History
from diagnose.project.storage.index.identities import Identities
from diagnose.project.storage.index.pictures import Index
from diagnose.project.storage.index.series import SeriesIndex
from diagnose.project.storage.journal import Record
from diagnose.project.storage.project_lock import holding
from diagnose.project.storage.sealed_journals import SealedJournals, path_of

if TYPE_CHECKING:
    from diagnose.imaging.archives.archive import ItemSource

INITIALIZING = "initializing"


class ProjectFolder:
    def __init__(self, root: Path, settings: ProjectSettings | None = None) -> None:
        """Opens the project at `root`. `settings` are given only while it is being made."""
        self.root = root.absolute()
        self.local = self.root / LOCAL
        self.cache = self.local / "cache"
        self.journals = SealedJournals(self.root)
        self.given_settings = settings
        self._parsed: dict[tuple[int, ...], ProjectSettings] = {}
        self._found: tuple[object, dict[str, Item], Identities | None] = None, {}, None
        self._copies: tuple[object, list[list[str]]] = None, []
        self.history = History(self.root, self.settings.problem.files.folder)  # refuses a folder that is no project
        if not is_on_branch(self.root):  # so that a checked-out tag hides no label
            for name, journal in self.journals.stored.items():
                journal.restore(self.history.journals_of_branches(name))

    @property
    def settings(self) -> ProjectSettings:
        """As params.yaml has them now."""
        if self.given_settings:
            return self.given_settings
        path = self.root / "params.yaml"
        if (self.local / INITIALIZING).exists():
            raise UserError(f"`diagnose init` did not finish in {self.root}. Run it again: it resumes.")
        if not self.root.exists():
            raise UserError(f"The folder {self.root} is missing. Check its name, and that its disk is mounted.")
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
        kind = SeriesIndex if settings.unit == "series" else Index
        return kind(self.local, sizes=settings.input_sizes, reading=settings.reading, salt=settings.salt)

    @property
    def store(self) -> AnswerStore:
        return self.history.store

    def items(self) -> dict[str, Item]:
        """Those that the last scan found."""
        return self._gathered()[0]

    def copies(self) -> list[list[str]]:
        """Groups of items that are near-duplicates."""
        items = self.items()
        if self._copies[0] is not items:
            self._copies = items, group_copies(items, *self.index.copies())
        return self._copies[1] if self.settings.near_duplicates else []

    def merged_ids(self) -> dict[str, str]:
        """Further ids under which series have been recorded, with the id that each has now."""
        identities = self._gathered()[1] if self.settings.unit == "series" else None
        return identities.merged if identities else {}

    def fix_ids(self, ids: Iterable[str] = ()) -> None:
        """Call before anything is recorded about these items. A series then keeps its id when its files change."""
        if self.settings.unit == "series" and (identities := self._gathered()[1]):
            self.journals.append(SERIES_JOURNAL, identities.unrecorded(ids), self.writer)

    def _gathered(self) -> tuple[dict[str, Item], Identities | None]:
        """They are read again only when the index or the journal of series has changed."""
        index, journal = self.index, self.journals.read(SERIES_JOURNAL)
        key = index.path, index.path.exists() and stamp(index.path), len(journal)
        if not key[1] or key != self._found[0]:
            identities = Identities(journal, index) if isinstance(index, SeriesIndex) else None
            self._found = key, gather_items(identities.files if identities else index.files()), identities
        return self._found[1:]

    def machine(self, given: Machine) -> Machine:
        """With the project's own cache and weights, where the given settings name none."""
        return given.changed(
            cache_dir=given.cache_dir or self.cache, weights_dir=given.weights_dir or self.linked("weights")
        )

    def scan(self) -> int:
        return self.index.scan(self.archive, self.test_images, [self.root], self.settings.not_images)

    def read(self, journal: str) -> list[Record]:
        if journal == "labels":
            return self.journals.labels(self.items(), self.merged_ids())
        records, merged = self.journals.read(journal), self.merged_ids()
        return [record | {"id": merged.get(record["id"], record["id"])} for record in records] if merged else records

    def rounds(self) -> list[RoundRecord]:
        path = partial(path_of, known=self.journals.known_paths(), items=self.items())
        return read_rounds(self.root, self.merged_ids(), path)

    def remember_paths(self, keys: Iterable[str]) -> None:
        """So that these items can be named after their files have gone."""
        items = self.items()
        self.journals.remember({key: items[key].path for key in keys if key in items}, self.writer)

    def append(self, journal: str, records: Iterable[Record]) -> None:
        if records := list(records):
            if journal == "patients" and not (self.items() or self.journals.shared_key()):
                raise UserError(
                    "Patients are stored encrypted, with a key that a clone gets from its images. "
                    f"Run `diagnose link {self.root} --images FOLDER` first."
                )
            self.fix_ids(record["id"] for record in records)
            self.journals.append(journal, records, self.writer)

    def commit(self, message: str) -> None:
        """With any lines that a clean, a stash or a reset has taken from the working tree."""
        self.journals.restore(self.writer)
        if (self.root / GUIDE).exists():
            hide_paths(self.root / GUIDE, self.items(), self.journals)
        self.history.commit(message, GUIDE)

    def change_settings(self, **changes: object) -> None:
        """In params.yaml, whose comments stay. A value of None leaves that setting as it is."""
        before, after = self.settings.stored(), self.settings.changed(**changes).stored()
        if before == after:
            return
        from ruamel.yaml import YAML

        editor, text = YAML(), io.BytesIO()
        editor.preserve_quotes = True
        content = editor.load(self.root / "params.yaml")
        for key in before.keys() - after.keys():
            content.pop(key, None)
        content.update({key: value for key, value in after.items() if value != before.get(key)})
        editor.dump(content, text)
        write(self.root / "params.yaml", text.getvalue(), durable=True)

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

    def link(self, **places: Place | None) -> None:
        """Says where `images`, `test_images` or `weights` are on this machine. `images` may be a DICOMweb address."""
        given = {key: as_place(place) for key, place in places.items() if place is not None}
        for key, place in given.items():
            if isinstance(place, str) and key == "images":
                continue
            if not isinstance(place, Path) or not place.is_dir():
                hint = " An address starts with https:// or http://." * (
                    "dicom-web" in str(place) or ":" in str(place)[2:]
                )
                raise UserError(f"There is no folder {place}.{hint}")
            if key != "weights" and self.root.resolve().is_relative_to(place.resolve()):
                raise UserError(f"The project must not lie inside {place}, which is never written to.")
            given[key] = place.resolve()
        former = self.linked("images")
        if former and given.get("images", former) != former:
            given["former_images"] = former
        self.set_local(**given)

    def linked(self, key: str) -> Path | None:
        """The folder that this machine was told of. An address is none."""
        value = self.local_setting(key)
        return place if value and isinstance(place := as_place(value), Path) else None

    @property
    def place(self) -> Place | None:
        """Of the images."""
        given = self.local_setting("images") or os.environ.get("DIAGNOSE_IMAGES")
        return as_place(given) if given else None

    @property
    def archive(self) -> Archive:
        if self.place is None:
            raise UserError(f"Say where the images are on this machine: `diagnose link {self.root} --images FOLDER`.")
        return open_archive(self.place, self.local, self.settings.pacs)

    def archive_of(self, path: str) -> Archive:
        return Archive(self.test_images or Path()) if path.startswith(TEST_PREFIX) else self.archive

    @property
    def images(self) -> Path | None:
        """The image folder. With a PACS there is none."""
        return place if isinstance(place := self.archive.place, Path) else None

    @property
    def test_images(self) -> Path | None:
        """The folder that this machine was told of, or else the part of the image folder that the split names."""
        inner = [each["folder"] for each in self.journals.read("holdout") if "folder" in each and SEALED not in each]
        linked = self.linked("test_images")
        if inner and not (linked and linked.is_dir()) and self.images and (self.images / inner[-1]).is_dir():
            return self.images / inner[-1]
        return linked

    def source_at(self, path: str) -> "ItemSource":
        """Returns where the pixels are of the item that has this path now."""
        from diagnose.imaging.archives.archive import ItemSource

        index = self.index
        stack = index.stack(path)[0] if isinstance(index, SeriesIndex) else None
        return ItemSource(self.archive_of(path), path.removeprefix(TEST_PREFIX), self.settings.ct_window, stack)

    def locate(self, path: str) -> str:
        """An item's whole path, or its address."""
        return self.archive_of(path).locate(path.removeprefix(TEST_PREFIX))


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
