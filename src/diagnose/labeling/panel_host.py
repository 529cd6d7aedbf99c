"""What a problem's own routes can ask of the labelling session."""

from collections.abc import Callable
from typing import Annotated

from fastapi import Form, UploadFile

from diagnose.labeling import messages
from diagnose.labeling.messages import Answer, FromPage
from diagnose.labeling.session import LabelingSession
from diagnose.problems.parts.label_rows import LabelRow
from diagnose.problems.parts.panel import CurrentReader, Entry, Workplace
from diagnose.project.importing.matching import ItemFinder
from diagnose.project.state import State
from diagnose.project.storage.project_lock import is_held

AnswerForm = Annotated[str, Form()]  # a `OneAnswer` as JSON, beside its file


class SessionHost:
    """A `PanelHost`, which says what each member does, with the routes that hand an answer's file to the problem."""

    def __init__(self, session: LabelingSession) -> None:
        self._session, self._live, self._folder = session, session.live, session.folder
        self.snapshot, self.item, self.opened = session.live.snapshot, session.live.item, session.items.series
        self._finder: ItemFinder | None = None

    def upload(self, reader: CurrentReader, answer: AnswerForm, file: UploadFile) -> dict[str, object]:
        sent, read = self._parsed(answer), self._session.backend.read_upload
        return self._save(reader, sent, *read(self, sent.id, file.filename or "", file.file.read()))

    def drawing(self, reader: CurrentReader, answer: AnswerForm, file: UploadFile) -> dict[str, object]:
        sent, drawing = self._parsed(answer), file.file.read()
        saved = self._save(reader, sent, *self._session.backend.read_drawing(self, sent.id, drawing))
        self._session.drawings.mark_given(reader, sent.queue, sent.id, drawing)
        return saved

    def project(self) -> State:
        return self._live.state

    def finder(self) -> ItemFinder:
        state = self.snapshot()
        if self._finder is None or self._finder.state.items is not state.items:  # making one goes through the pool
            self._finder = ItemFinder(state)
        return self._finder

    def check_may_see(self, reader: str, queue: str, key: str, file: str) -> None:
        with self._session.visiting(reader, FromPage.model_validate({"queue": queue})) as listed:
            listed.check_may_see(reader, key, file)

    def entries(self, reader: str) -> list[Entry]:
        return self._session.batch(reader)["items"]

    def waiting_keys(self) -> list[str]:
        with self._live.lock:
            return [pick.id for pick in self._live.state.pending]

    def workplace(self) -> Workplace:
        return Workplace(self._folder.settings.click_model, self._folder.local, self._folder.linked("weights"))

    def is_busy(self) -> bool:
        return self._live.job_progress() is not None or is_held(self._folder.local)

    def claim_next(self, reader: str, after: str | None, seconds: float) -> str | None:
        if not self.snapshot().pending:
            self._session.next_batch(reader)
        with self._session.visiting(reader, FromPage()) as queue:
            start = queue.keys[(queue.keys.index(after) + 1) % len(queue.keys)] if after in queue.keys else None
            page = f"editor of {reader}"  # which may be longer than a browser's name for its page
            claim = messages.Claim.model_construct(page=page, start=start)
            return next(iter(self._session.claims.claim(queue, reader, claim, seconds).keys), None)

    def answer_with(self, reader: str, key: str, row: LabelRow) -> None:
        self._session.answer(reader, FromPage(reader=reader), [Answer(id=key, label=row.label)], row)

    def score(self) -> float | None:
        state = self._live.state
        score = state.settings.scoring.score(state.latest.evaluation if state.latest else None)
        return score[0] if score else None

    def redraft(self, on_step: Callable[[str], None]) -> int:
        with self._live.working("Training the model", on_step) as runner:
            from diagnose.project.rounds import redraft

            return redraft(self._folder, runner)

    def _parsed(self, answer: str) -> messages.OneAnswer:
        sent = messages.OneAnswer.model_validate_json(answer)
        self.item(sent.id)  # refuses an image that the page has not been shown
        return sent

    def _save(self, reader: str, sent: messages.OneAnswer, row: LabelRow, notes: list[str]) -> dict[str, object]:
        sent.label = row.label
        return {**self._session.answer(reader, sent, [sent], row), "notes": notes}
