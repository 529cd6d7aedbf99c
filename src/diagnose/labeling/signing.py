"""Turns what a page sends into an answer for the journal."""

from diagnose.labeling.live_state import LiveState
from diagnose.labeling.messages import Answer, FromPage
from diagnose.labeling.parts import ItemParts
from diagnose.labeling.queues import BatchQueue, Queue
from diagnose.problems.parts.annotations import NO_ANSWERS, PAGE, PANEL, PLAIN, WITHDRAWN, Annotation
from diagnose.problems.parts.answers import UnknownClass
from diagnose.problems.parts.label_rows import LabelRow
from diagnose.problems.parts.panel import PanelBackend, Stale


class AnswerSigner:
    """The caller holds the state's lock."""

    def __init__(self, live: LiveState, backend: PanelBackend, parts: ItemParts, *, is_shared: bool) -> None:
        self.live, self.backend, self.parts, self.is_shared = live, backend, parts, is_shared

    def annotation(
        self, queue: Queue, reader: str, page: FromPage, answer: Answer, upload: LabelRow | None
    ) -> Annotation:
        """Returns the answer as it goes in the journal, once any file is in the store. `upload` came as a file."""
        state, key = queue.state, answer.id
        is_listed = self.live.pick(key) if isinstance(queue, BatchQueue) else key in queue.keys or not answer.label
        if not is_listed:
            raise Stale(f"This {state.settings.unit} is not in the list now.")
        if answer.mask and not upload:
            queue.check_may_see(reader, key, answer.mask)
        row = upload or self.backend.row_of(state, key, answer.label, answer.mask)
        try:
            parsed = state.rules.parse(row)
        except UnknownClass as error:
            raise Stale(f"{error.name!r} is not a class now.") from None
        if row.mask:
            state.store.add(row.mask)
        on_target = answer.on_target or state.settings.mode != "site"
        annotation = parsed.signed(key, reader=reader, path=self.live.path(key), source=PAGE, on_target=on_target)

        kind = queue.kind_of(key)
        is_withdrawal = annotation.label == WITHDRAWN
        has_others = any(read.reader != reader for read in queue.reads(key).standing)
        is_blind = self.is_shared and bool(page.reader)  # a shared page shows nobody else's answer
        if kind == PLAIN and (is_withdrawal or (has_others and is_blind)):
            kind = PANEL  # it must neither correct nor withdraw an answer that the reader has not seen
        earlier = queue.own(reader, key)  # a correction is no new look, and keeps its time
        seconds = earlier.seconds if earlier else answer.seconds and round(answer.seconds, 1)
        key_parts = () if annotation.label in NO_ANSWERS else self._key_parts(answer, earlier)
        return annotation._replace(kind=kind, seconds=None if is_withdrawal else seconds, key_parts=key_parts)

    def _key_parts(self, answer: Answer, earlier: Annotation | None) -> tuple[str, ...]:
        """An earlier mark may stay though its part has gone, since that may come back."""
        marked = earlier.key_parts if earlier else ()
        if answer.key_parts is None:
            return marked
        self.parts.check_marks(answer.id, set(answer.key_parts).difference(marked))
        return tuple(dict.fromkeys(answer.key_parts))
