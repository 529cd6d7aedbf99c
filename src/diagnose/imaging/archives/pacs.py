"""A PACS as an archive. Its paths are digests of the UIDs, which so stay out of git."""

import hashlib
import io
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from pydicom import Dataset

from diagnose.base.files import digest_json
from diagnose.base.progress import working

from ..files import Files
from ..formats.dicom import START_BYTES, admit_dicom, frame_count, starts_lossy_jpeg
from ..formats.dicom_headers import describe, is_mosaic
from ..headers import DICOM, Header
from ..limits import explaining_faults
from .archive import Archive, PacsError, PacsFilter
from .dicomweb import Attributes, DicomWeb, FileFault, as_dataset, value, values
from .folders import Listing
from .pacs_studies import all_instances, all_studies

_SCHEMA = """
CREATE TABLE IF NOT EXISTS studies (study PRIMARY KEY, count);
CREATE TABLE IF NOT EXISTS instances (path PRIMARY KEY, study, series, instance, rows, columns, frames);
CREATE INDEX IF NOT EXISTS of_study ON instances (study);
"""
# A catalogue of version 0 was not compared with the counts. A study that has fewer files there is looked into again.
_TO_VERSION_1 = """
UPDATE studies SET count = ''
WHERE CAST(count AS INTEGER) > (SELECT COUNT(*) FROM instances WHERE instances.study = studies.study);
PRAGMA user_version = 1;
"""


@dataclass(frozen=True)
class PacsArchive(Archive):
    """Its catalogue holds the UIDs and sizes of what was listed, and no pixel or other header field."""

    if_empty = "Check the address, and the filter of --modality, --since and --until."
    threads: int = 4
    folder: Path = Path()
    wanted: PacsFilter = field(default_factory=PacsFilter)

    @property
    def files(self) -> Files:
        return _files_of(str(self.place), self._catalogue)

    @property
    def _catalogue(self) -> Path:
        return self.folder / f"pacs-{digest_json([self.place, self.wanted.model_dump(mode='json')])[:12]}.sqlite"

    def list(self, skip: Sequence[Path] = ()) -> Listing:
        """Returns all its files. Only a study that is new, or whose number of files has changed, is looked into."""
        server, listing = DicomWeb(str(self.place)), Listing()
        with _opened(self._catalogue) as catalogue:
            if catalogue.execute("PRAGMA user_version").fetchone() == (0,):
                catalogue.executescript(_TO_VERSION_1)
            catalogued = dict(catalogue.execute("SELECT study, count FROM studies"))
            counts = self._studies(server)
            for study in catalogued.keys() - counts.keys():  # a study that arrives between two pages can hide another
                counts |= self._studies(server, StudyInstanceUID=study)
            for study in catalogued.keys() - counts.keys():
                _forget(catalogue, study)
            changed = [study for study, count in counts.items() if not count or catalogued.get(study) != count]
            for number, study in enumerate(changed):
                working(f"Listing the PACS: {number:,} of {len(changed):,} new or changed studies")
                try:
                    rows = list(self._instances(server, study, counts[study]))
                except FileFault as error:
                    listing.failed[f"{_digest(study)}/"] = f"it could not be listed ({error.strerror})"
                    continue
                _forget(catalogue, study)
                catalogue.executemany("INSERT OR IGNORE INTO instances VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
                catalogue.execute("INSERT INTO studies VALUES (?, ?)", (study, counts[study]))
                catalogue.commit()
            catalogue.commit()
            listing.files = {path: (0, 0) for (path,) in catalogue.execute("SELECT path FROM instances ORDER BY path")}
        return listing

    def locate(self, path: str) -> str:
        """Returns the address of the instance, or of the series or the study that a folder stands for."""
        query = "SELECT path, study, series, instance FROM instances WHERE path >= ? ORDER BY path LIMIT 1"
        start = path.partition("#")[0]
        with _opened(self._catalogue) as catalogue:
            row = catalogue.execute(query, (start,)).fetchone()
        if row is None or not row[0].startswith(start):  # it has left the PACS or the filter
            return ""
        _, study, series, instance = row
        levels = f"studies/{study}", f"series/{series}", f"instances/{instance}"
        return "/".join([str(self.place), *levels[: path.count("/") + 1]])

    def _studies(self, server: DicomWeb, **filters: str) -> dict[str, str]:
        """Returns each study's number of files, if the server tells it."""
        days = [f"{day:%Y%m%d}" if day else "" for day in (self.wanted.since, self.wanted.until)]
        filters |= {"StudyDate": "-".join(days)} if any(days) else {}
        try:
            studies = all_studies(server, filters)
        except FileFault as error:
            mend = "Check the address, which often ends in /dicom-web"
            raise PacsError(f"No studies can be listed at {self.place}: {error.strerror}. {mend}.") from None
        return {
            uid: value(study, "NumberOfStudyRelatedInstances") for uid, study in studies.items() if self._fits(study)
        }

    def _fits(self, study: Attributes) -> bool:
        """The server is not asked to choose by modality, since one that does so after its cap hides the cap."""
        held = values(study, "ModalitiesInStudy")
        return not (self.wanted.modalities and held) or any(name in held for name in self.wanted.modalities)

    def _instances(self, server: DicomWeb, study: str, count: str) -> Iterator[tuple]:
        for series, answer in all_instances(server, study, count, self.wanted.modalities):
            uids = study, series, value(answer, "SOPInstanceUID")
            sizes = [value(answer, name) for name in ("Rows", "Columns", "NumberOfFrames")]
            yield "/".join(map(_digest, uids)), *uids, *(int(size) if size else None for size in sizes)


class _PacsFiles(Files):
    """Files are fetched into memory, and never onto the disk."""

    def __init__(self, address: str, catalogue: Path) -> None:
        self.server, self.catalogue = DicomWeb(address), catalogue
        self._fetching = threading.Lock()
        self._metadata: dict[str, Attributes] = {}  # of the series that was asked for last
        self._is_lossy_jpeg: dict[tuple, bool] = {}

    def may_be_lossy_jpeg(self, path: str) -> bool:
        """Few servers tell how a file is stored. So the start of one stands for all of its size in its series."""
        uids, sizes = self._entry(path)
        kind = uids[1], sizes
        with self._fetching, explaining_faults():
            if kind not in self._is_lossy_jpeg:
                start = self.server.start_of_instance(*uids, START_BYTES)
                self._is_lossy_jpeg[kind] = starts_lossy_jpeg(io.BytesIO(start))
        return self._is_lossy_jpeg[kind]

    def dicom_fields(self, path: str) -> Dataset:
        with explaining_faults():
            return self._header_of(*self._entry(path)[0])

    def _kind(self, path: str) -> str:
        return DICOM

    def _dicom_header(self, path: str) -> Header:
        uids, _ = self._entry(path)
        header = self._header_of(*uids)
        return describe(self.server.instance(*uids) if is_mosaic(header) else header)  # which needs a private header

    def _dataset(self, path: str, *, alone: bool) -> Dataset:
        uids, sizes = self._entry(path)
        if sizes[0] is None:  # the listing did not say
            header = self._header_of(*uids)
            sizes = header.get("Rows") or 0, header.get("Columns") or 0, frame_count(header)
            with _opened(self.catalogue) as catalogue, catalogue:
                catalogue.execute(
                    "UPDATE instances SET rows = ?, columns = ?, frames = ? WHERE path = ?", (*sizes, path)
                )
        stated = Dataset()
        if sizes[0]:
            stated.Rows, stated.Columns, stated.NumberOfFrames = sizes
        admit_dicom(stated, alone=alone)
        return self.server.instance(*uids)

    def _header_of(self, study: str, series: str, instance: str) -> Dataset:
        with self._fetching:
            if instance not in self._metadata:
                recent = list(self._metadata.items())[-64:]  # other threads may still be at the series before
                fetched = self.server.metadata(study, series)
                self._metadata = dict(recent) | {value(header, "SOPInstanceUID"): header for header in fetched}
            answer = self._metadata.get(instance)
        return as_dataset(answer or self.server.header(study, series, instance))  # the series' may be cut short

    def _entry(self, path: str) -> tuple[tuple[str, str, str], tuple]:
        with _opened(self.catalogue) as catalogue:
            row = catalogue.execute("SELECT * FROM instances WHERE path = ?", (path,)).fetchone()
        if row is None:
            raise FileFault(404, "the PACS no longer has it")
        return row[1:4], row[4:]


_files_of = lru_cache(2)(_PacsFiles)  # which keeps its connections


@contextmanager
def _opened(path: Path) -> Iterator[sqlite3.Connection]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path, timeout=60)) as catalogue:
        catalogue.executescript(_SCHEMA)
        yield catalogue


def _forget(catalogue: sqlite3.Connection, study: str) -> None:
    catalogue.execute("DELETE FROM instances WHERE study = ?", (study,))
    catalogue.execute("DELETE FROM studies WHERE study = ?", (study,))


def _digest(uid: str) -> str:
    return "u" + hashlib.sha256(uid.encode()).hexdigest()[:15]
