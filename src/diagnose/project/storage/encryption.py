"""Encrypts what a journal must share and may name a patient, with a key that git never holds in the clear."""

import base64
import hashlib
import json
import secrets
from collections.abc import Callable
from pathlib import Path

from diagnose.base.files import write
from diagnose.project.storage.records import Record

SEALED = "sealed"  # the field of a stored record that holds its private fields, each encrypted
_PRIVATE_FIELDS = ("patient", "folder", "text", "source")
_BUILT_IN_SOURCES = ("page", "python", "merge", "put-back", "search")  # any other source is the name of a user's file
_WITHOUT_KEY = {"source": "a file", "text": ""}  # any other field stays encrypted, which still tells equal from unequal
_KEY_BYTES = 32
_PADDING = 32  # bytes; so that a name's length does not show


class KeyRing:
    """The keys that this machine has, as files in `folder`. Clones that had not met may each have made one."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._read: dict[str, bytes] = {}

    def names(self) -> list[str]:
        return sorted(path.stem for path in self.folder.glob("*.key"))

    def key(self, name: str) -> bytes:
        if name not in self._read:
            self._read[name] = bytes.fromhex((self.folder / f"{name}.key").read_text("ascii"))
        return self._read[name]

    def add(self, key: bytes) -> str:
        """Stores the key, and returns its name."""
        # Whoever may use the project's folder may read its images too, so the key takes the folder's permissions.
        write(self.folder / f"{name_of(key)}.key", key.hex(), durable=True)
        return name_of(key)

    def add_new(self) -> str:
        return self.add(secrets.token_bytes(_KEY_BYTES))

    def seal(self, text: str, name: str) -> str:
        """Returns a token for the text, which is always the same under the key `name`."""
        from cryptography.hazmat.primitives.ciphers.aead import AESSIV

        plain = json.dumps(text).encode()
        padded = plain + b" " * (-len(plain) % _PADDING)
        return f"{name}.{base64.urlsafe_b64encode(AESSIV(self.key(name)).encrypt(padded, None)).decode()}"

    def open(self, token: str) -> str | None:
        """Returns a token's text, or None if its key is not here or it is no token."""
        name, _, sealed = token.partition(".")
        if name not in self._read and name not in self.names():
            return None
        from cryptography.exceptions import InvalidTag
        from cryptography.hazmat.primitives.ciphers.aead import AESSIV

        try:
            return json.loads(AESSIV(self.key(name)).decrypt(base64.urlsafe_b64decode(sealed), None))
        except (InvalidTag, ValueError):
            return None


def name_of(key: bytes) -> str:
    return "k" + hashlib.sha256(key).hexdigest()[:12]


def private_fields(record: Record) -> list[str]:
    """Returns the names of the private fields that the record holds in the clear."""
    fields = [name for name in _PRIVATE_FIELDS if record.get(name)]
    return [name for name in fields if name != "source" or record[name] not in _BUILT_IN_SOURCES]


def is_nameless(record: Record) -> bool:
    return "path" not in record and not private_fields(record)


def nameless(record: Record, seal: Callable[[str], str]) -> Record:
    """Returns the record as git may hold it: without its path, and with its private fields sealed."""
    private = private_fields(record)
    stored = {name: value for name, value in record.items() if name != "path" and name not in private}
    if "folder" in record:
        stored["id"] = ""  # up to format 2, the id repeated the folder's name
    if private:
        stored[SEALED] = {name: _applied(seal, record[name]) for name in private}
    return stored


def opened(stored: Record, open_token: Callable[[str], str | None]) -> Record:
    """Returns the record with its private fields. It keeps the field SEALED only if a key is lacking."""
    if SEALED not in stored:
        return stored
    fields = {name: _applied(open_token, token) for name, token in stored[SEALED].items()}
    if any(value is None or (isinstance(value, list) and None in value) for value in fields.values()):
        return stored | {name: _WITHOUT_KEY.get(name, token) for name, token in stored[SEALED].items()}
    return {name: value for name, value in stored.items() if name != SEALED} | fields


def identity(stored: Record) -> str:
    """Returns a text that is the same for a record in the clear, and for that record sealed with any key."""
    left_out = {"path", "version", SEALED, *_PRIVATE_FIELDS}
    if "folder" in stored or "folder" in stored.get(SEALED, ()):
        left_out.add("id")
    return json.dumps({name: value for name, value in stored.items() if name not in left_out}, sort_keys=True)


def _applied(change: Callable[[str], str | None], value: str | list[str]) -> object:
    return [change(text) for text in value] if isinstance(value, list) else change(value)
