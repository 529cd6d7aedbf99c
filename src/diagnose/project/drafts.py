"""The journal of drafts. A line ends the item's earlier draft, and one that names no file leaves the item none."""

from collections.abc import Callable, Iterable, Mapping

from diagnose.problems.parts.answer_store import PackedAnswer
from diagnose.problems.parts.project_view import Draft
from diagnose.problems.parts.scheme import ClassHistory
from diagnose.project.folder import ProjectFolder
from diagnose.project.storage.records import DRAFTS, DraftRecord


def read_drafts(folder: ProjectFolder, history: ClassHistory) -> list[Draft]:
    """Returns every line, oldest first."""
    drafts = []
    for line in folder.read(DRAFTS):
        made_for = history.list_of(line.get("classes_id", ""), line["seq"])
        origin = line.get("suggestion", ""), line.get("of_model", "")
        drafts.append(Draft(line["id"], line["mask"], made_for, tuple(line.get("doubts", ())), *origin))
    return drafts


def shown_drafts(lines: Iterable[Draft], may_hint: Callable[[str], bool]) -> dict[str, list[Draft]]:
    """Returns the drafts that a reader may have of each item, oldest first."""
    shown: dict[str, list[Draft]] = {}
    for draft in lines:
        if draft.mask and (not draft.suggestion or may_hint(draft.id)):
            shown.setdefault(draft.id, []).append(draft)
        else:
            shown.pop(draft.id, None)
    return shown


def store_drafts(
    folder: ProjectFolder, drafts: Mapping[str, PackedAnswer | None], earlier: Iterable[Draft], classes_id: str
) -> None:
    """Journals those that differ from their item's latest."""
    latest = {draft.id: (draft.mask, draft.doubts, draft.suggestion, draft.of_model) for draft in earlier}
    store, records = folder.history.store, []
    for key, draft in drafts.items():
        record = DraftRecord(id=key, mask="", classes_id=classes_id)
        if draft:
            store.add(draft)
            record["mask"] = draft.name
        if draft and draft.suggestion:
            record["suggestion"] = draft.suggestion
        if draft and draft.of_model:
            store.add(draft.of_model)
            record["of_model"] = draft.of_model.name
        if draft and draft.doubts:
            record["doubts"] = list(draft.doubts)
        now = record["mask"], draft.doubts if draft else (), record.get("suggestion", ""), record.get("of_model", "")
        if now != latest.get(key, ("", (), "", "")):
            records.append(record)
    folder.append(DRAFTS, records)
