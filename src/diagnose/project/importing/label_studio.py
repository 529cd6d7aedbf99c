"""Label Studio's task, configuration and export formats."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from diagnose.base.errors import UserError
from diagnose.base.text import bullets
from diagnose.data.labels import BAR
from diagnose.data.tables import Table, clean, read_text
from diagnose.problems.label_rows import LabelRow, LabelSource

_ID = re.compile(r"i[0-9a-f]{20}")
_SITE = {"this site": "yes", "another site": "no"}
_KINDS = {
    "rectangle": "rectangles",
    "polygon": "polygons",
    "brush": "brush labels",
    "ellipse": "ellipses",
    "keypoint": "key points",
    "taxonomy": "taxonomy entries",
    "rating": "ratings",
    "number": "numbers",
    "textarea": "texts",
}
_NO_CHOICE = "annotations in which nothing was chosen"
FLAT_COLUMNS = ("annotation_id", "annotator", "diagnose_id", "site", "updated_at", "lead_time")


def tasks(ids: list[str], images: str) -> list[dict[str, Any]]:
    """`images` is the PNGs' folder, relative to Label Studio's local document root."""
    return [{"data": {"image": f"/data/local-files/?d={images}/{key}.png", "diagnose_id": key}} for key in ids]


def labeling_config(labels: list[str], site_mode: bool, *, several: bool = False) -> str:
    view = ElementTree.Element("View")
    ElementTree.SubElement(view, "Image", name="image", value="$image", zoom="true", zoomControl="true")
    for name, options in [("label", labels), *[("site", list(_SITE))] * site_mode]:
        choice = "multiple" if several and name == "label" else "single"
        choices = ElementTree.SubElement(view, "Choices", name=name, toName="image", choice=choice, showInline="true")
        for option in options:
            # Label Studio reads `$name` in a value as a variable; the alias is what it exports.
            shown = {"value": option.replace("$", "＄"), "alias": option} if "$" in option else {"value": option}
            ElementTree.SubElement(choices, "Choice", shown)
    ElementTree.indent(view)
    return ElementTree.tostring(view, encoding="unicode") + "\n"


def read_export(path: Path, *, joins: bool = False) -> LabelSource:
    """A row for each annotation of a JSON export. A cancelled annotation is none, and nor is a prediction.

    `joins` makes one label of an annotation's choices.
    """
    try:
        content = json.loads(read_text(path))
        exported = [content] if isinstance(content, dict) else content
        rows = [row for task in exported for row in _rows(task, joins)]
        results = Counter(kind for task in exported for kind in _unread_results(task))
        lacks = Counter(lack for task in exported for lack in _lacks(task))
    except json.JSONDecodeError as error:
        raise UserError(f"{path} is not valid JSON (line {error.lineno}). Export it from Label Studio again.") from None
    except (KeyError, TypeError, AttributeError, RecursionError):
        raise UserError(f"{path} is not a Label Studio export. Choose JSON or CSV there, not JSON-MIN.") from None
    return _source(path, rows, results, lacks)


def is_flat_export(headers: dict[str, str]) -> bool:
    return "annotation_id" in headers and "annotator" in headers


def read_flat_export(table: Table, path: Path) -> LabelSource:
    """The CSV or TSV export, in which `id` is the task's and the image is an address."""
    rows, results, lacks = [], Counter[str](), Counter[str]()
    for number, cells in table.rows:
        cell = cells.get("label", "")
        kinds = _kinds_in_cell(cell)
        results.update(kinds)
        if not cell:
            lacks[_NO_CHOICE] += 1
        row = LabelRow(
            f"row {number}",
            **_image(cells.get("diagnose_id", ""), cells.get("path", "")),
            label="" if kinds else _choices(cell),
            on_target=_SITE.get(cells.get("site", ""), ""),
            reader=_reader(cells["annotator"]),
            time=cells.get("updated_at", ""),
            seconds=_seconds(cells.get("lead_time")),
        )
        rows.append(row)
    return _source(path, rows, results, lacks)


def _source(path: Path, rows: list[LabelRow], results: Counter[str], lacks: Counter[str]) -> LabelSource:
    """Says what gave no label: `results` of other kinds than choices, and tasks that lack an answer."""
    notes = []
    has_labels = any(row.label for row in rows)
    if results:
        listed = ", ".join(f"{_KINDS.get(kind, kind)} ({count:,})" for kind, count in results.most_common())
        mend = "Only Choices are read from Label Studio, as in a round's labelstudio/config.xml."
        if results.keys() & {"brush", "polygon"}:
            mend += " For masks, save the outlines as PNG files, each named as its image, and import that folder."
        if not has_labels:
            raise UserError(f"Nothing was imported from {path}, which has no choices, but {listed}. {mend}")
        notes.append(f"Passed over these results in {path.name}: {listed}. {mend}")
    if lacks:
        lines = [f"{lack}: {count:,}" for lack, count in lacks.most_common()]
        notes.append(f"These in {path.name} gave no label:\n{bullets(lines)}")
    if not (has_labels or notes):
        notes.append(f"{path.name} holds no task with a label.")
    return LabelSource(path.name, rows, path, notes)


def _unread_results(task: dict[str, Any]) -> Iterator[str]:
    for note in _standing(task):
        for part in note["result"]:
            if "choices" not in part.get("value", {}):
                yield _kind(part.get("type") or "other")


def _lacks(task: dict[str, Any]) -> Iterator[str]:
    if standing := _standing(task):
        yield from (_NO_CHOICE for note in standing if not note["result"])
    elif task.get("annotations") or task.get("cancelled_annotations"):
        yield "tasks that were skipped or cancelled"
    elif task.get("drafts"):
        yield "tasks with a draft that was never submitted"
    elif task.get("predictions"):
        yield "tasks with only a model's prediction"
    else:
        yield "tasks with no annotation"


def _standing(task: dict[str, Any]) -> list[Any]:
    return [note for note in task.get("annotations", []) if not note.get("was_cancelled")]


def _kinds_in_cell(cell: str) -> list[str]:
    """Regions and the like come as a JSON list, with each one's kind among its keys."""
    with suppress(ValueError, TypeError):
        if isinstance(regions := json.loads(cell), list):
            kinds = ({_kind(key) for key in dict(region)} & _KINDS.keys() for region in regions)
            return [min(found, default="regions") for found in kinds]
    return []


def _kind(name: str) -> str:
    """Most tools have a twin that also names a class, as `rectanglelabels` is of `rectangle`."""
    return name.removesuffix("labels") or name


def _rows(task: dict[str, Any], joins: bool) -> list[LabelRow]:
    data = task["data"]
    image = _image(str(data.get("diagnose_id") or ""), str(data.get("image") or task.get("file_upload") or ""))
    rows = []
    for note in _standing(task):
        reader = _reader(note.get("completed_by"))
        choices = [
            (part.get("from_name"), name)
            for part in note["result"]
            for name in part.get("value", {}).get("choices", [])
        ]
        on_target = next((_SITE.get(name, "") for field, name in choices if field == "site"), "")
        time = note.get("updated_at") or note.get("created_at") or ""
        place = f"task {task.get('id', '?')} ({reader})"
        labels = [clean(name) for field, name in choices if field != "site"]
        row = LabelRow(place, **image, on_target=on_target, reader=reader, time=time)
        row = replace(row, seconds=_seconds(note.get("lead_time")), settles=bool(note.get("ground_truth")))
        rows += [replace(row, label=label) for label in ([BAR.join(labels)] if joins else labels)]
    return rows


def _choices(cell: str) -> str:
    """Several come as JSON."""
    with suppress(ValueError, KeyError, TypeError):
        return BAR.join(json.loads(cell)["choices"])
    return cell


def _image(our_id: str, address: str) -> dict[str, Any]:
    """Our id, which an upload keeps in its name, or else the file's path."""
    if found := _ID.findall(our_id or address):
        return {"id": found[-1]}
    return {"path": re.sub(r"^/data/(upload/\d+/[0-9a-f]{8}-|local-files/\?d=)", "", address)}


def _seconds(lead_time: object) -> float | None:
    return round(float(str(lead_time)), 1) if re.fullmatch(r"\d{1,9}(\.\d+)?", str(lead_time)) else None


def _reader(author: Any) -> str:
    if isinstance(author, dict):
        return str(author.get("email") or author.get("id"))
    return str(author) if "@" in str(author) else f"Label Studio user {author}"
