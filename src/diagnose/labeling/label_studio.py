"""Label Studio's task, configuration and export formats."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from diagnose.data.tables import clean, read_text
from diagnose.errors import UserError

_ID = re.compile(r"i[0-9a-f]{20}")
_SITE = {"this site": "yes", "another site": "no"}


@dataclass(frozen=True)
class Claim:
    """One row or annotation of a file, not yet checked. `place` says where it stands."""

    place: str
    id: str = ""
    path: str = ""
    label: str = ""
    on_target: str = ""
    patient: str = ""
    reader: str = ""
    time: str = ""


def tasks(ids: list[str], images: str) -> list[dict[str, Any]]:
    """`images` is the PNGs' folder, relative to Label Studio's local document root."""
    return [{"data": {"image": f"/data/local-files/?d={images}/{key}.png", "diagnose_id": key}} for key in ids]


def labeling_config(labels: list[str], site_mode: bool) -> str:
    view = ElementTree.Element("View")
    ElementTree.SubElement(view, "Image", name="image", value="$image", zoom="true", zoomControl="true")
    for name, options in [("label", labels), *[("site", list(_SITE))] * site_mode]:
        choices = ElementTree.SubElement(view, "Choices", name=name, toName="image", choice="single", showInline="true")
        for option in options:
            # Label Studio reads `$name` in a value as a variable; the alias is what it exports.
            shown = {"value": option.replace("$", "＄"), "alias": option} if "$" in option else {"value": option}
            ElementTree.SubElement(choices, "Choice", shown)
    ElementTree.indent(view)
    return ElementTree.tostring(view, encoding="unicode") + "\n"


def read_export(path: Path) -> list[Claim]:
    """One claim for each annotation of a JSON export. A cancelled annotation is none, and nor is a prediction."""
    try:
        content = json.loads(read_text(path))
        return [claim for task in ([content] if isinstance(content, dict) else content) for claim in _claims(task)]
    except json.JSONDecodeError as error:
        raise UserError(f"{path} is not valid JSON (line {error.lineno}). Export it from Label Studio again.") from None
    except (KeyError, TypeError, AttributeError, RecursionError):
        raise UserError(f"{path} is not a Label Studio export. Choose the format JSON there, not JSON-MIN.") from None


def _claims(task: dict[str, Any]) -> list[Claim]:
    data = task["data"]
    image = str(data.get("image") or task.get("file_upload") or "")
    found = _ID.findall(str(data.get("diagnose_id") or image))
    annotations = [note for note in task.get("annotations", []) if not note.get("was_cancelled")]
    claims = []
    for note in [note for note in annotations if note.get("ground_truth")] or annotations:
        author = note.get("completed_by")
        reader = author.get("email") or author.get("id") if isinstance(author, dict) else f"Label Studio user {author}"
        chosen = [
            (part.get("from_name"), name)
            for part in note["result"]
            for name in part.get("value", {}).get("choices", [])
        ]
        claims += [
            Claim(
                f"task {task.get('id', '?')} ({reader})",
                id=found[-1] if found else "",
                path="" if found else re.sub(r"^/data/(upload/\d+/[0-9a-f]{8}-|local-files/\?d=)", "", image),
                label=clean(name),
                on_target=next((_SITE.get(value, "") for field, value in chosen if field == "site"), ""),
                reader=str(reader),
                time=note.get("updated_at") or note.get("created_at") or "",
            )
            for field, name in chosen
            if field != "site"
        ]
    return claims
