"""What readers have drawn and not saved. It stays on this machine, and is never an answer."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from diagnose.base.errors import UserError
from diagnose.base.files import digest_json, write

_UNSAVED, _GIVEN = ".unsaved", ".given"
_MOST_GIVEN = 100  # of a reader's, in a queue


class UnsavedDrawings:
    """A drawing is bytes that the problem's panel has written. Each reader has their own, in each queue."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def keys(self, reader: str, queue: str) -> list[str]:
        """Returns the items that have one."""
        return sorted(file.stem for file in self._folder_of(reader, queue).glob(f"*{_UNSAVED}"))

    def read(self, reader: str, queue: str, key: str) -> bytes:
        """Returns the drawing, which is empty if there is none."""
        try:
            return self._file(reader, queue, key, _UNSAVED).read_bytes()
        except FileNotFoundError:
            return b""

    def keep(self, reader: str, queue: str, key: str, drawing: bytes) -> None:
        """An empty drawing drops what was kept."""
        file = self._file(reader, queue, key, _UNSAVED)
        if drawing:
            write(file, drawing, durable=True)
        else:
            file.unlink(missing_ok=True)

    def mark_given(self, reader: str, queue: str, key: str, drawing: bytes) -> None:
        """The drawing has become the answer. It is put aside, in case the reader takes that back."""
        self.keep(reader, queue, key, b"")
        with suppress(OSError):  # the answer itself is safe
            write(self._file(reader, queue, key, _GIVEN), drawing)
            given = sorted(self._folder_of(reader, queue).glob(f"*{_GIVEN}"), key=lambda file: file.stat().st_mtime)
            for file in given[:-_MOST_GIVEN]:
                file.unlink()

    def forget_given(self, reader: str, queue: str, keys: Iterable[str]) -> None:
        """These items have a later answer now, so Undo would not take back their drawing."""
        for key in keys:
            self._file(reader, queue, key, _GIVEN).unlink(missing_ok=True)

    def bring_back(self, reader: str, queue: str, keys: Iterable[str]) -> None:
        """Makes the drawings of answers that were taken back unsaved again, unless the reader has drawn on."""
        for key in keys:
            given = self._file(reader, queue, key, _GIVEN)
            if given.exists() and not given.with_suffix(_UNSAVED).exists():
                given.rename(given.with_suffix(_UNSAVED))

    def _folder_of(self, reader: str, queue: str) -> Path:
        return self._folder / digest_json(reader) / queue

    def _file(self, reader: str, queue: str, key: str, suffix: str) -> Path:
        if not re.fullmatch(r"[\w-]{1,100}", key, re.ASCII):
            raise UserError("That is not the id of an item.")
        return self._folder_of(reader, queue) / (key + suffix)
