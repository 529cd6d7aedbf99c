"""Who answered which image in an export of Label Studio. What they answered is for each kind of control to read."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from diagnose.data.items import OUR_ID
from diagnose.problems.parts.label_rows import LabelRow

Unchecked = dict[str, Any]  # a part of an export
FLAT_COLUMNS = ("annotation_id", "annotator", "diagnose_id", "site", "updated_at", "lead_time")  # of a CSV export


class StudioAnnotation(NamedTuple):
    row: LabelRow  # with its image, its reader and its time, and no label yet
    results: list[Unchecked]


def annotations_in(content: Any, unanswered: Counter[str]) -> Iterator[StudioAnnotation]:
    """Yields those of a JSON export. A cancelled annotation is none, and nor is a prediction.

    `unanswered` counts the tasks that have none, by the reason.
    """
    for task in [content] if isinstance(content, dict) else content:
        data = task["data"]
        row = _row_of_image(str(data.get("diagnose_id") or ""), str(data.get("image") or task.get("file_upload") or ""))
        annotations = [annotation for annotation in task.get("annotations", []) if not annotation.get("was_cancelled")]
        if not annotations:
            unanswered[_why_unanswered(task)] += 1
        for annotation in annotations:
            reader = _reader(annotation.get("completed_by"))
            place = f"task {task.get('id', '?')}" + (f" ({reader})" if reader else "")
            signed = replace(row, place=place, reader=reader, settles=bool(annotation.get("ground_truth")))
            yield StudioAnnotation(_timed(signed, annotation), annotation["result"])


def flat_row(number: int, cells: dict[str, str]) -> LabelRow:
    """Returns the image, the reader and the time of a row in a CSV export."""
    row = _row_of_image(cells.get("diagnose_id", ""), cells.get("path", ""))
    return _timed(replace(row, place=f"row {number}", reader=_reader(cells["annotator"])), cells)


def _timed(row: LabelRow, annotation: Unchecked) -> LabelRow:
    time = annotation.get("updated_at") or annotation.get("created_at") or ""
    lead_time = str(annotation.get("lead_time"))
    seconds = round(float(lead_time), 1) if re.fullmatch(r"\d{1,9}(\.\d+)?", lead_time) else None
    return replace(row, time=time, seconds=seconds)


def _why_unanswered(task: Unchecked) -> str:
    if task.get("annotations") or task.get("cancelled_annotations"):
        return "tasks that were skipped or cancelled"
    if task.get("drafts"):
        return "tasks with a draft that was never submitted"
    return "tasks with only a model's prediction" if task.get("predictions") else "tasks with no annotation"


def _row_of_image(our_id: str, address: str) -> LabelRow:
    """The row has our id, which an upload keeps in its name, or else the file's path."""
    if ids := OUR_ID.findall(our_id or address):
        return LabelRow("", id=ids[-1])
    return LabelRow("", path=re.sub(r"^/data/(upload/\d+/[0-9a-f]{8}-|local-files/\?d=)", "", address))


def _reader(author: object) -> str:
    if author is None:
        return ""
    if isinstance(author, dict):
        return str(author.get("email") or author.get("id"))
    return str(author) if "@" in str(author) else f"Label Studio user {author}"
