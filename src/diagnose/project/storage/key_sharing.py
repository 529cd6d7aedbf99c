"""Hands the key of the sealed records to every clone that has the images, and to nobody else.

A lock is the key, encrypted with a digest of one image's stored pixels. Git holds the locks of a few dozen images, and
any one of those images opens its lock. An image's id is another digest, which tells nothing of this one.
"""

import hashlib
import heapq
from collections import defaultdict
from contextlib import nullcontext, suppress

from diagnose.base.errors import UserError
from diagnose.data.items import TEST_PREFIX, Item
from diagnose.imaging.archives.folders import LeftOut, attempt
from diagnose.project.folder import ProjectFolder
from diagnose.project.storage.encryption import SEALED, name_of
from diagnose.project.storage.former_ids import decoding_as_before
from diagnose.project.storage.records import FORMER_IDS, HOLDOUT_JOURNAL, LOCKS, PATIENTS, KeyRecord

MOST_LOCKS = 64


def share_keys(folder: ProjectFolder) -> None:
    """Opens the keys that this machine lacks, and locks its own with enough of its images."""
    items, keys = folder.items(), folder.journals.keys
    if not items:
        return
    locks: dict[str, dict[str, str]] = defaultdict(dict)  # of each key, by item
    for record in folder.journals.read(LOCKS):
        locks[record["id"]].update(record["locks"])
    with suppress(UserError):  # the archive is away, and a later command catches up
        for name in locks.keys() - keys.names():
            _unlock(folder, name, locks[name])
        # Ids are digests, so the lowest are a random sample, and much the same one in every clone.
        usable = (key for key, item in items.items() if not (item.files[0].blank or item.path.startswith(TEST_PREFIX)))
        sample = heapq.nsmallest(MOST_LOCKS, usable)
        # A lossy JPEG's lock goes by today's digest, since one under its former id may be of other pixels.
        digests = [record["marks"][0] for record in folder.journals.read(FORMER_IDS) if record["marks"]]
        merged = folder.merged_ids()
        digest_of = {merged[digest]: digest for digest in digests if digest in merged}
        openers = {digest_of.get(key, key): items[key] for key in sample}
        for name in keys.names() or [keys.add_new()]:
            lacking = {key: item for key, item in openers.items() if key not in locks[name]}
            if 2 * len(lacking) > len(sample):
                _lock(folder, name, lacking)


def require_keys(folder: ProjectFolder) -> None:
    """Refuses to go on without the keys, since a test patient's images could then be trained on."""
    items, holdout = folder.items(), folder.read(HOLDOUT_JOURNAL)
    needed = {*items, *(record["id"] for record in holdout)}
    patients = [record for record in folder.read(PATIENTS) if record["id"] in needed]
    if any(SEALED in record for record in (*holdout, *patients)):
        raise UserError(
            "The project's patients are encrypted, and none of the images that open them is here. Link a folder with "
            "more of the project's images once, or copy .git/diagnose/keys from a clone that has them."
        )


def _lock(folder: ProjectFolder, name: str, items: dict[str, Item]) -> None:
    key = folder.journals.keys.key(name)
    pads = {item_id: _pad(folder, item, name) for item_id, item in items.items()}
    locks = {item_id: _xor(key, pad).hex() for item_id, pad in pads.items() if pad}
    if locks:
        folder.journals.append(LOCKS, [KeyRecord(id=name, locks=locks)], folder.writer)


def _unlock(folder: ProjectFolder, name: str, locks: dict[str, str]) -> None:
    items, merged = folder.items(), folder.merged_ids()
    # An earlier release made its locks from other pixels of a lossy JPEG.
    for decoding in (nullcontext, decoding_as_before):
        for item_id, lock in locks.items():
            item = items.get(merged.get(item_id, item_id))
            with decoding():
                pad = _pad(folder, item, name) if item else None
            key = _xor(bytes.fromhex(lock), pad) if pad else b""
            if name_of(key) == name:
                folder.journals.keys.add(key)
                return


def _pad(folder: ProjectFolder, item: Item, name: str) -> bytes | None:
    """Returns an image's secret for the key `name`, or None if it cannot be read, or is so plain as to be guessed."""
    pixels = attempt(lambda path: folder.source_at(path).open().middle.stored, item.path)
    if isinstance(pixels, LeftOut) or pixels.min() == pixels.max():
        return None
    return hashlib.sha256(name.encode() + pixels.astype(pixels.dtype.newbyteorder("<")).tobytes()).digest()


def _xor(first: bytes, second: bytes) -> bytes:
    return bytes(one ^ other for one, other in zip(first, second, strict=True))
