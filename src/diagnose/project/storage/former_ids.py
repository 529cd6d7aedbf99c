"""Lets a lossy JPEG in DICOM keep the id that an earlier release gave it.

Those releases used another decoder, so the pixels, and with them the id, were a little different. That id is worked out
again from the file itself, and never guessed from a path, so it cannot go to another image. It is then journalled, and
no clone has to do this twice.
"""

from contextlib import AbstractContextManager

from diagnose.base.progress import working
from diagnose.data.items import IndexedFile
from diagnose.project.folder import ProjectFolder
from diagnose.project.storage.records import DRAFTS, FORMER_IDS, JOURNALS, LOCKS, NOTES, IdentityRecord

_NEW_PROJECT = IdentityRecord(id="", marks=[])
_SAVED_AT_ONCE = 200


def keep_former_ids(folder: ProjectFolder) -> None:
    """Works them out if the project has recorded an id that no item has. After an interruption it does what is left."""
    journal = folder.journals.read(FORMER_IDS)
    if any(record["id"] == _NEW_PROJECT["id"] for record in journal):
        return
    if folder.given_settings:  # the project is being made, so no earlier release has seen its images
        return folder.journals.append(FORMER_IDS, [_NEW_PROJECT], folder.writer)
    examined = {record["marks"][0] for record in journal}
    files = [file for file in folder.index.lossy_jpegs() if file.id not in examined]
    recorded = _recorded_ids(folder) if files else set()
    if recorded <= folder.items().keys() | folder.merged_ids().keys():
        return
    for start in range(0, len(files), _SAVED_AT_ONCE):
        working(f"Matching JPEG files with their earlier ids: {start:,} of {len(files):,}")
        records = [_record_of(folder, file, recorded) for file in files[start : start + _SAVED_AT_ONCE]]
        folder.journals.append(FORMER_IDS, filter(None, records), folder.writer)


def decoding_as_before() -> AbstractContextManager[None]:
    """Returns a context in which lossy JPEG has the pixels that it had in earlier releases."""
    from diagnose.imaging.formats.dicom_codecs import decoding_lossy_jpeg_with
    from diagnose.imaging.formats.former_jpeg import decode_as_before

    return decoding_lossy_jpeg_with(decode_as_before)


def _recorded_ids(folder: ProjectFolder) -> set[str]:
    ids = {pick.id for record in folder.rounds() for pick in record.picks}
    for name in (*JOURNALS, NOTES, DRAFTS):
        ids.update(record["id"] for record in folder.journals.stored[name].read() if "folder" not in record)
    for record in folder.journals.read(LOCKS):
        ids.update(record["locks"])
    return ids - {""}


def _record_of(folder: ProjectFolder, file: IndexedFile, recorded: set[str]) -> IdentityRecord | None:
    """Returns None for a file that has changed since it was indexed."""
    from diagnose.imaging.archives.faults import reading_now
    from diagnose.imaging.archives.items import content_id

    source, whole = folder.source_at(file.path), file.id != folder.index.sampled_id(file.path)
    with reading_now(source):
        with decoding_as_before():
            former = content_id(source.open(), whole=whole)
        if content_id(source.open(), whole=whole) != file.id:
            return None
    is_known_as_it_is = file.id in recorded and former not in recorded
    return IdentityRecord(id=file.id if is_known_as_it_is else former, marks=[file.id, former])
