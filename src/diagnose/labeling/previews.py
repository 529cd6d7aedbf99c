"""The pictures of the review grid, for answers that are files."""

import threading
from functools import lru_cache

from fastapi import Response

from diagnose.imaging.archives.faults import reading_now
from diagnose.imaging.contact_sheets import png_bytes
from diagnose.imaging.preprocessing import fit
from diagnose.labeling.panel_host import SessionHost
from diagnose.problems.parts.panel import CurrentReader

_SIDE = 336
_KEPT = 100


class AnswerPreviews:
    def __init__(self, host: SessionHost) -> None:
        self._host = host
        self._recent = lru_cache(_KEPT)(self._draw)
        self._lock = threading.Lock()  # a grid asks for all at once, and each may open a whole volume

    def preview(self, reader: CurrentReader, key: str, queue: str, file: str) -> Response:
        """Returns the item's thumbnail, with a stored answer or draft drawn on it."""
        self._host.check_may_see(reader, queue, key, file)
        item, project = self._host.item(key), self._host.project()
        depends_on = (item.version, project.store.holds(file), *project.settings.classes)
        with self._lock:
            return Response(self._recent(key, file, depends_on), media_type="image/png")

    def _draw(self, key: str, file: str, _depends_on: tuple[object, ...]) -> bytes:
        project = self._host.project()
        source = project.source_at(self._host.item(key).path)
        with reading_now(source):
            series = source.open()
            return png_bytes(project.answer_files.with_file(key, file, series, fit(series.shown(), _SIDE)))
