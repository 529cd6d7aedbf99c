"""Gives the open batch the drafts that follow from a change of the sources. Nothing is trained for that."""

from dataclasses import replace

from diagnose.problems.parts.answer_store import PackedAnswer
from diagnose.problems.parts.draft_contest import DraftContest
from diagnose.project.exporting.batch_files import write_batch_files
from diagnose.project.exporting.draft_files import with_edited_files
from diagnose.project.state import State


def draft_open_batch(state: State) -> int:
    """Returns how many of the batch's images now have a suggestion as their draft. The caller holds the lock."""
    if not state.answer_files.option:
        return 0
    waiting = [pick.id for pick in state.pending if state.may_hint(pick.id)]
    keys = sorted(set(waiting) - with_edited_files(state, waiting))
    of_model = {key: draft for key in keys if (draft := _draft_of_model(state, key))}
    chosen = DraftContest(state).drafts(keys, of_model)
    was_suggested = {key for key in keys if key in state.drafts and state.drafts[key][-1].suggestion}
    changed = was_suggested.union(key for key in chosen if chosen[key].suggestion)
    if changed:
        state.add_drafts({key: chosen.get(key) for key in keys if key in changed})
        write_batch_files(state)
    return sum(bool(state.drafts[key][-1].suggestion) for key in waiting if key in state.drafts)


def draft_title(state: State, key: str) -> str:
    """Returns what a reader is told the item's draft is. The journal of drafts names no source, as that is private."""
    if not state.draft_of(key):
        return ""
    file = state.drafts[key][-1].suggestion
    if not file:
        return "the model's draft"
    sources = [name for name, source in state.suggestions.items() if key in source and source[key].answer.mask == file]
    return f"the draft from {sources[-1]}" if sources else "a suggested draft"


def _draft_of_model(state: State, key: str) -> PackedAnswer | None:
    latest = state.drafts[key][-1] if key in state.drafts else None
    if latest and latest.by_the_model and state.store.holds(latest.by_the_model):
        return replace(state.answer_files.as_draft(latest.by_the_model), doubts=latest.doubts)
    return None
