"""The labelling session, as a problem's own routes use it. `PanelHost` says what each method does."""

import threading
from contextlib import AbstractContextManager

from diagnose.base.access import Access
from diagnose.data.items import Item
from diagnose.imaging.series import Plane, Series
from diagnose.labeling.job import Stopped
from diagnose.labeling.messages import Answer, Claim, FromPage
from diagnose.labeling.pixels import find_slice
from diagnose.labeling.session import LabelingSession
from diagnose.problems.parts.label_rows import LabelRow
from diagnose.problems.parts.panel import Entry
from diagnose.problems.parts.project_view import ItemLookup
from diagnose.project.importing.matching import ItemFinder
from diagnose.project.rounds import redraft
from diagnose.project.state import State


class SessionHost:
    def __init__(self, session: LabelingSession, access: Access) -> None:
        self._session, self.access = session, access

    def project(self) -> State:
        return self._session.live.snapshot()

    def finder(self) -> ItemLookup:
        return ItemFinder(self.project())

    def item(self, key: str) -> Item:
        return self._session.live.item(key)

    def opened(self, key: str) -> AbstractContextManager[Series]:
        return self._session.pixels.opened(key)

    def find_slice(self, key: str, plane: str, number: int) -> tuple[Plane, int]:
        with self.opened(key) as series:
            return find_slice(series, plane, number)

    def check_may_see(self, reader: str, queue: str, key: str, file: str) -> None:
        with self._session.visiting(reader, FromPage.model_validate({"queue": queue})) as open_queue:
            open_queue.check_may_see(reader, key, file)

    def entries(self, reader: str) -> list[Entry]:
        return self._session.batch(reader, FromPage())["items"]

    def claim(self, reader: str, after: str | None, seconds: float) -> str | None:
        if not self.project().pending:
            self._session.next_batch()
        keys = [pick.id for pick in self.project().batch]
        start = keys[(keys.index(after) + 1) % len(keys)] if after in keys else None
        claim = Claim.model_construct(page=f"editor of {reader}", start=start)  # a name may be longer than a page's
        return next(iter(self._session.claim(reader, claim, seconds)["ids"]), None)

    def answer(self, reader: str, key: str, row: LabelRow) -> None:
        self._session.answer(reader, FromPage(reader=reader), [Answer(id=key, label=row.label)], row)

    def score(self) -> float | None:
        state = self.project()
        score = state.settings.scoring.score(state.latest.evaluation if state.latest else None)
        return score[0] if score else None

    def redraft(self, stop: threading.Event) -> int | None:
        try:
            with self._session.job.running("Training the model", stop):
                return redraft(self._session.folder, self._session.live.runner())
        except Stopped:
            return None

    def current_step(self) -> str | None:
        progress = self._session.job.progress()
        return progress["step"] if progress else None
