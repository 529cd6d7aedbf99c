"""A labelling project on disk: its settings, its journals, what only this machine knows, and its lock."""

import getpass
import json
import os
import secrets
import socket
from collections.abc import Iterable
from contextlib import AbstractContextManager
from functools import cached_property, partial
from pathlib import Path
from typing import cast

from diagnose.base.config import read_yaml
from diagnose.base.errors import UserError
from diagnose.base.files import digest_json, stamp, write, write_json
from diagnose.base.yaml_files import edit_yaml
from diagnose.data.items import TEST_PREFIX, Item
from diagnose.data.studies import studies_of_files
from diagnose.imaging.archives.archive import Archive, ItemSource, Place, as_place
from diagnose.imaging.archives.opening import open_archive
from diagnose.jobs import Machine
from diagnose.project.batches import RoundRecord, read_rounds
from diagnose.project.patients import Patients, group_copies
from diagnose.project.settings import PROJECT_FORMAT, ProjectSettings
from diagnose.project.storage import records
from diagnose.project.storage.busy import being_busy, is_busy
from diagnose.project.storage.encryption import SEALED
from diagnose.project.storage.git import LOCAL, is_on_branch, private_folder
from diagnose.project.storage.history import GUIDE, History
from diagnose.project.storage.index.database import Index
from diagnose.project.storage.index.identities import Identities
from diagnose.project.storage.index.last_listing import is_as_listed
from diagnose.project.storage.project_lock import holding, is_in_use
from diagnose.project.storage.records import JournalName, R, Record
from diagnose.project.storage.sealed_journals import SealedJournals, hide_paths, path_of
from diagnose.project.storage.study_names import StudyNames

INITIALIZING = "initializing"


class ProjectFolder:
    def __init__(self, root: Path, settings: ProjectSettings | None = None) -> None:
        """Opens the project at `root`. `settings` are given only while it is being made."""
        self.root = root.absolute()
        self.local = self.root / LOCAL
        self.cache = self.local / "cache"
        self.journals = SealedJournals(self.root)
        self.study_names = StudyNames(self.local)
        self.given_settings = settings
        self._parsed: dict[tuple[int, ...], ProjectSettings] = {}
        self._identified: tuple[object, Identities] | None = None
        self._copies: tuple[object, list[list[str]]] = None, []
        self._patients: tuple[object, object, Patients | None] = None, None, None
        self.history = History(self.root, self.settings.problem.files.folder)  # refuses a folder that is no project
        if not is_on_branch(self.root):  # so that a checked-out tag hides no label
            for name, journal in self.journals.stored.items():
                journal.restore(self.history.journals_of_branches(name))

    @property
    def settings(self) -> ProjectSettings:
        """The settings as params.yaml has them now."""
        if self.given_settings:
            return self.given_settings
        path = self.root / "params.yaml"
        if (self.local / INITIALIZING).exists():
            raise UserError(f"`diagnose init` did not finish in {self.root}. Run it again: it resumes.")
        if not self.root.exists():
            raise UserError(f"The folder {self.root} is missing. Check its name, and that its disk is mounted.")
        if not path.is_file() or not (self.root / "labels").is_dir():
            is_clone = (self.root / ".git").exists()
            mend = "If it is a new clone, run `diagnose link`" if is_clone else "Make one with `diagnose init`"
            raise UserError(f"{self.root} is not a labelling project. {mend}.")
        key = stamp(path)
        if key not in self._parsed:
            self._parsed[key] = _read_settings(path)
        return self._parsed[key]

    @property
    def index(self) -> Index:
        settings = self.settings
        sizes, reading = settings.input_sizes, settings.reading
        return Index(self.local, sizes=sizes, reading=reading, salt=settings.salt, studies_of=self.studies_of)

    def studies_of(self, prefix: str, paths: list[str]) -> dict[str, str]:
        """Returns the study that the project's tables give each of these files of the archive with that prefix."""
        column, studies = self.settings.study_column, self.study_names.of(prefix)
        if column and not (studies or prefix):
            raise UserError(
                f"The column {column!r} of a table joins this project's studies, and only the machine that was given "
                f"it keeps it. Give it here: `diagnose link {self.root} --studies TABLE`."
            )
        return studies_of_files(studies, paths, self.test_images if prefix else self.images) if column else {}

    def items(self) -> dict[str, Item]:
        """Returns the items that the last scan found, by their ids."""
        return self._identities().items

    def copies(self) -> list[list[str]]:
        """Returns the groups of items that are near-duplicates."""
        items = self.items()
        if self._copies[0] is not items:
            self._copies = items, group_copies(items, *self.index.copies())
        return self._copies[1] if self.settings.near_duplicates else []

    def patients(
        self, items: dict[str, Item], table: dict[str, str], settings: ProjectSettings, copies: list[list[str]]
    ) -> Patients:
        """Returns who is whose. That takes long on a large pool, and so is kept until one of these changes."""
        kept_items, kept_from, patients = self._patients
        if patients is None or kept_items is not items or kept_from != (table, settings, copies):
            patients = Patients(items, table, settings, copies)
            self._patients = items, (table, settings, copies), patients
        return patients

    def merged_ids(self) -> dict[str, str]:
        """Returns today's id for each other one under which an item may have been recorded."""
        has_former = any(record["marks"] for record in self.journals.read(records.FORMER_IDS))
        return self._identities().merged if has_former or self.settings.reading.has_parts else {}

    def fix_ids(self, ids: Iterable[str] = ()) -> None:
        """Call before anything is recorded about these items. A series then keeps its id when its files change."""
        if self.settings.reading.has_parts:
            self.journals.append(records.SERIES_JOURNAL, self._identities().unrecorded(ids), self.writer)

    def _identities(self) -> Identities:
        """They are worked out again only when the index or one of their journals has changed."""
        index = self.index
        series, former_ids = self.journals.read(records.SERIES_JOURNAL), self.journals.read(records.FORMER_IDS)
        key = index.path, index.path.exists() and stamp(index.path), len(series), len(former_ids)
        cached = self._identified
        if cached is None or cached[0] != key or not key[1]:
            cached = self._identified = key, Identities(index, series, former_ids)
        return cached[1]

    def machine(self, given: Machine) -> Machine:
        """Returns the machine's settings with the project's own cache and weights, where they name none."""
        weights = given.weights_dir or self.linked("weights")
        return given.changed(cache_dir=given.cache_dir or self.cache, weights_dir=weights)

    def scan(self, *, at_a_glance: bool = False) -> int:
        """Brings the index up to date with the images, and returns how many files it read.

        `at_a_glance`, a large folder is passed over if no file has come or gone. The next scan finds any edited one.
        """
        if at_a_glance and not self.test_images and is_as_listed(self.index.path, self.place, self.settings.not_images):
            return 0
        return self.index.scan(self.archive, self.test_images, [self.root], self.settings.not_images)

    def read(self, journal: JournalName[R]) -> list[R]:
        """Returns a journal's records, oldest first, each under its item's id of today."""
        merged = self.merged_ids()
        if journal == records.LABELS:
            return cast(list[R], self.journals.labels(self.items(), merged))
        lines = cast(list[Record], self.journals.read(journal))
        if merged:
            lines = [line | {"id": merged.get(line["id"], line["id"])} for line in lines]
        return cast(list[R], lines)

    def rounds(self) -> list[RoundRecord]:
        path = partial(path_of, paths_seen=self.journals.known_paths(), items=self.items())
        return read_rounds(self.root, self.merged_ids(), path)

    def remember_paths(self, keys: Iterable[str]) -> None:
        """Notes where these items are, so that they can be named after their files have gone."""
        items = self.items()
        self.journals.remember({key: items[key].path for key in keys if key in items}, self.writer)

    def append(self, journal: JournalName[R], new: Iterable[R]) -> None:
        """Adds all the records or none. They are on disk when it returns."""
        lines = list(new)
        if not lines:
            return
        if journal == records.PATIENTS and not (self.items() or self.journals.shared_key()):
            raise UserError(
                "Patients are stored encrypted, with a key that a clone gets from its images. "
                f"Run `diagnose link {self.root} --images FOLDER` first."
            )
        self.fix_ids(line["id"] for line in cast(list[Record], lines))
        self.journals.append(journal, lines, self.writer)

    def commit(self, message: str) -> None:
        """Commits the shared files, with any lines that a clean, a stash or a reset has taken from the working tree."""
        self.journals.restore(self.writer)
        if (self.root / GUIDE).exists():
            hide_paths(self.root / GUIDE, self.items(), self.journals)
        self.history.commit(message, GUIDE)

    def change_settings(self, **changes: object) -> None:
        """Edits params.yaml, whose comments stay. A value of None leaves that setting as it is."""
        before, after = self.settings.stored(), self.settings.changed(**changes).stored()
        if before != after:
            changed = {key: value for key, value in after.items() if value != before.get(key)}
            changed["version"] = PROJECT_FORMAT  # an earlier release may not know the keys
            edit_yaml(self.root / "params.yaml", changed, before.keys() - after.keys())

    def locked(self, *, wait: bool = True) -> AbstractContextManager[None]:
        return holding(self.local, wait=wait, recover=self.history.git.recover)

    def busy(self) -> AbstractContextManager[None]:
        """Has the embedding in the background give way, as it does for the lock, but keeps no command waiting."""
        return being_busy(self.local)

    @property
    def is_at_work(self) -> bool:
        """Whether any process is `busy` with it, or holds its lock."""
        return is_in_use(self.local) or is_busy(self.local)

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
        """Returns a setting of this machine, which git never sees."""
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
        parsed = {key: as_place(place) for key, place in places.items() if place is not None}
        for key, place in parsed.items():
            if isinstance(place, str) and key == "images":
                continue
            if not isinstance(place, Path) or not place.is_dir():
                is_like_address = "dicom-web" in str(place) or ":" in str(place)[2:]
                hint = " An address starts with https:// or http://." if is_like_address else ""
                raise UserError(f"There is no folder {place}.{hint}")
            if key != "weights" and self.root.resolve().is_relative_to(place.resolve()):
                raise UserError(f"The project must not lie inside {place}, which is never written to.")
            parsed[key] = place.resolve()
        former = self.linked("images")
        if former and parsed.get("images", former) != former:
            parsed["former_images"] = former
        self.set_local(**parsed)

    def linked(self, key: str) -> Path | None:
        """Returns the folder that this machine was told of, or None if there is none or it is an address."""
        value = self.local_setting(key)
        place = as_place(value) if value else None
        return place if isinstance(place, Path) else None

    @property
    def place(self) -> Place | None:
        """Where the images are, if this machine has been told."""
        location = self.local_setting("images") or os.environ.get("DIAGNOSE_IMAGES")
        return as_place(location) if location else None

    @property
    def archive(self) -> Archive:
        if self.place is None:
            raise UserError(f"Say where the images are on this machine: `diagnose link {self.root} --images FOLDER`.")
        return open_archive(self.place, self.local, self.settings.pacs)

    def _archive_of(self, path: str) -> Archive:
        return Archive(self.test_images or Path()) if path.startswith(TEST_PREFIX) else self.archive

    @property
    def images(self) -> Path | None:
        """The image folder, or None with a PACS."""
        place = self.archive.place
        return place if isinstance(place, Path) else None

    @property
    def test_images(self) -> Path | None:
        """The folder that this machine was told of, or else the part of the image folder that the split names."""
        holdout = self.journals.read(records.HOLDOUT_JOURNAL)
        inner = [record["folder"] for record in holdout if "folder" in record and SEALED not in record]
        linked = self.linked("test_images")
        if inner and not (linked and linked.is_dir()) and self.images and (self.images / inner[-1]).is_dir():
            return self.images / inner[-1]
        return linked

    def source_at(self, path: str) -> ItemSource:
        """Returns where the pixels are of the item that has this path now."""
        stack, layout = self.index.pixels_of(path)
        within = path.removeprefix(TEST_PREFIX)
        return ItemSource(self._archive_of(path), within, self.settings.ct_window, stack, layout)

    def locate(self, path: str) -> str:
        """Returns an item's whole path, or its address."""
        return self._archive_of(path).locate(path.removeprefix(TEST_PREFIX))


def _read_settings(path: Path) -> ProjectSettings:
    values = read_yaml(path)
    version = str(values.get("version", PROJECT_FORMAT))
    if version.isdecimal() and int(version) > PROJECT_FORMAT:
        mend = f"this release reads up to {PROJECT_FORMAT}. Upgrade diagnose"
        raise UserError(f"{path.parent} has project format version {version}, and {mend}.")
    return ProjectSettings.parse(values, str(path))


def _read_local(*paths: Path) -> dict[str, str]:
    return next((json.loads(path.read_text("utf-8")) for path in paths if path.exists()), {})


def default_reader() -> str:
    try:
        return os.environ.get("DIAGNOSE_READER") or getpass.getuser()
    except (KeyError, OSError):
        return "unknown"
