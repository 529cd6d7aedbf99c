"""Lets a lossy JPEG in DICOM keep the id that an earlier release gave it.

Those releases used another decoder, so the pixels, and with them the id, were a little different. The index has that id
if it knew the file with the size and time that it has now. Otherwise it is worked out again from the file itself, and
never guessed from a path, so it cannot go to another image. It is then journalled, and no clone has to do this twice.
"""

from collections.abc import Iterable
from contextlib import AbstractContextManager

from diagnose.base.progress import working
from diagnose.data.items import IndexedFile
from diagnose.project.folder import ProjectFolder
from diagnose.project.storage.records import DRAFTS, FORMER_IDS, JOURNALS, LOCKS, NOTES, IdentityRecord

_NEW_PROJECT = IdentityRecord(id="", marks=[])
_SAVED_AT_ONCE = 200


def keep_former_ids(folder: ProjectFolder) -> None:
    """Journals the ids that the index has, and works out others if an id is recorded that no item has now.

    After an interruption it does what is left.
    """
    journal = folder.journals.read(FORMER_IDS)
    if folder.given_settings and not journal:  # the project is being made, so no earlier release has seen its images
        return folder.journals.append(FORMER_IDS, [_NEW_PROJECT], folder.writer)
    journalled = {tuple(record["marks"]) for record in journal if record["marks"]}
    remembered = [pair for pair in folder.index.former_ids() if pair not in journalled]
    examined = {digest for digest, _ in (*journalled, *remembered)}
    is_new_project = any(not record["marks"] for record in journal)
    files = [] if is_new_project else [file for file in folder.index.lossy_jpegs() if file.id not in examined]
    if not remembered and not files:
        return
    recorded = _recorded_ids(folder)
    _journal(folder, remembered, recorded)
    if recorded <= folder.items().keys() | folder.merged_ids().keys():
        return
    for start in range(0, len(files), _SAVED_AT_ONCE):
        working(f"Matching JPEG files with their earlier ids: {start:,} of {len(files):,}")
        pairs = [_decode_twice(folder, file) for file in files[start : start + _SAVED_AT_ONCE]]
        _journal(folder, filter(None, pairs), recorded)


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


def _journal(folder: ProjectFolder, pairs: Iterable[tuple[str, str]], recorded: set[str]) -> None:
    """Each item goes by its former id, unless the project knows it only by today's digest."""
    records = []
    for digest, former in pairs:
        is_known_as_it_is = digest in recorded and former not in recorded
        records.append(IdentityRecord(id=digest if is_known_as_it_is else former, marks=[digest, former]))
    folder.journals.append(FORMER_IDS, records, folder.writer)


def _decode_twice(folder: ProjectFolder, file: IndexedFile) -> tuple[str, str] | None:
    """Returns today's digest and the former id, or None for a file that has changed since it was indexed."""
    from diagnose.imaging.archives.faults import reading_now
    from diagnose.imaging.archives.items import content_id

    source, whole = folder.source_at(file.path), file.id != folder.index.sampled_id(file.path)
    with reading_now(source):
        with decoding_as_before():
            former = content_id(source.open(), whole=whole)
        return (file.id, former) if content_id(source.open(), whole=whole) == file.id else None
