"""What readers have drawn and not saved. It stays on this machine, and is never an answer."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from fastapi import Form, Response, UploadFile

from diagnose.base.errors import UserError
from diagnose.base.files import digest_json, write
from diagnose.labeling.messages import QueueName, UnsavedDrawing
from diagnose.problems.parts.panel import CurrentReader

_UNSAVED, _GIVEN = ".unsaved", ".given"
_MOST_GIVEN = 100  # of a reader's, in a queue


class UnsavedDrawings:
    """A drawing is bytes that the problem's panel has written. Each reader has their own, in each queue."""

    def __init__(self, local: Path) -> None:
        self._folder = local / "drawings"
        self.workspace = digest_json(str(local.resolve()))  # by which a browser tells the projects on one port apart

    def send(self, reader: CurrentReader, key: str, queue: QueueName) -> Response:
        """The route that gives the page its drawing, which is empty if there is none."""
        file = self._file(reader, queue, key, _UNSAVED)
        with suppress(FileNotFoundError):
            return Response(file.read_bytes(), media_type="application/octet-stream")
        return Response()

    def receive(self, reader: CurrentReader, about: Annotated[str, Form()], file: UploadFile) -> dict[str, bool]:
        """The route that keeps one. It asks for no round and no list of classes, whatever has become of those."""
        sent = UnsavedDrawing.model_validate_json(about)
        if (sent.workspace, sent.reader) != (self.workspace, reader):
            raise UserError("The server now has another project or reader, so your drawing waits in this browser.")
        self._keep(reader, sent.queue, sent.id, file.file.read())
        return {"kept": True}

    def keys(self, reader: str, queue: str) -> list[str]:
        """Returns the items that have one."""
        return sorted(file.stem for file in self._folder_of(reader, queue).glob(f"*{_UNSAVED}"))

    def _keep(self, reader: str, queue: str, key: str, drawing: bytes) -> None:
        """An empty drawing drops what was kept."""
        file = self._file(reader, queue, key, _UNSAVED)
        if drawing:
            write(file, drawing, durable=True)
        else:
            file.unlink(missing_ok=True)

    def mark_given(self, reader: str, queue: str, key: str, drawing: bytes) -> None:
        """The drawing has become the answer. It is put aside, in case the reader takes that back."""
        self._keep(reader, queue, key, b"")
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
