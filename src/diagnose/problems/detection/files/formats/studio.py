"""Label Studio: a box is the left, top, width and height in per cent of the image, and may be turned."""

import json
import math
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from diagnose.base.errors import UserError
from diagnose.base.files import write_json
from diagnose.data.tables import Table, clean
from diagnose.problems.detection.answers import STUDIO_BOXES, STUDIO_VERDICT
from diagnose.problems.detection.files.listing import (
    AROUND,
    BoxListing,
    Corners,
    ListedBox,
    ListedImage,
    around,
    number,
    stated_size,
)
from diagnose.problems.parts.label_rows import LabelRow
from diagnose.problems.parts.studio_exports import Unchecked, annotations_in, flat_row

_NO_LABEL = "These gave no label"
_UNJUDGED = "unjudged_classes"  # in the `meta` of a task that `dataset` wrote


def is_export(content: Any) -> bool:
    first = content[0] if isinstance(content, list) and content else content
    if isinstance(first, dict) and "annotation_id" in first and "data" not in first:
        raise UserError("it is Label Studio's JSON-MIN, which leaves out what was cancelled. Export it as JSON")
    return isinstance(first, dict) and isinstance(first.get("data"), dict)


def read_content(path: Path, content: Any) -> BoxListing:
    listing, unanswered = BoxListing(path, []), Counter[str]()
    for task in [content] if isinstance(content, dict) else content:
        for row, results in annotations_in(task, unanswered):
            image = _image(row, results, listing)
            listing.images.append(replace(image, unjudged=(task.get("meta") or {}).get(_UNJUDGED, ())))
    listing.notes += [(_NO_LABEL, f"{reason}: {count:,}") for reason, count in unanswered.most_common()]
    return listing


def with_predictions(content: Any) -> Any:
    """Returns an export with each task's last prediction in place of its annotations, if any task has one."""
    tasks = [content] if isinstance(content, dict) else content
    # An export may list a prediction by its number alone.
    predicted = [[each for each in task.get("predictions") or () if isinstance(each, dict)] for task in tasks]
    if not any(predicted):
        return tasks
    return [task | {"annotations": own[-1:]} for task, own in zip(tasks, predicted, strict=True) if own]


def read_flat_export(path: Path, table: Table) -> BoxListing:
    """Returns a CSV export, in which one cell holds an image's boxes as JSON. An empty row may have been skipped."""
    listing = BoxListing(path, [])
    for count, cells in table.rows:
        results = [{"value": {"choices": [cells[STUDIO_VERDICT]]}}] if cells.get(STUDIO_VERDICT) else []
        if cells.get(STUDIO_BOXES):
            regions: Any = None
            with suppress(ValueError):
                regions = json.loads(cells[STUDIO_BOXES])
            if not isinstance(regions, list):
                raise UserError(f"row {count} has no boxes under {STUDIO_BOXES!r}. Export the project as JSON")
            results += [region | {"value": region} for region in regions]
        if results:
            listing.images.append(_image(flat_row(count, cells), results, listing))
        else:
            listing.notes.append((_NO_LABEL, f"row {count}, which is empty. Only a JSON export tells it from a skip"))
    return listing


def _image(row: LabelRow, results: list[Unchecked], listing: BoxListing) -> ListedImage:
    """Whoever submits an annotation has accepted any draft in it."""
    row = replace(row, accepts=True)
    image = ListedImage(unquote(row.path) or row.id, is_relative=True, row=replace(row, id="", path=""))
    regions: dict[object, Unchecked] = {}  # a shape and its class may be two results of one id
    for count, result in enumerate(results):
        value = result.get("value", {})
        if "choices" in value and "x" not in value:
            image.choices += [clean(str(choice)) for choice in value["choices"]]
        elif "original_width" in result or "x" in value or "points" in value:
            scored = {"score": result["score"]} if isinstance(result.get("score"), int | float) else {}
            regions.setdefault(result.get("id") or count, {}).update(value | scored)
            image.size = stated_size(result.get("original_width"), result.get("original_height"))
    for count, region in enumerate(regions.values(), 1):
        place, corners = f"{row.place}, box {count}", _corners(region, image)
        if corners and (region.get("rotation") or "points" in region):
            listing.notes.append((AROUND, place))
        names = next((region[key] for key in region if key.endswith("labels") and region[key]), [""])
        score = region["score"] if isinstance(region.get("score"), int | float) else 1.0
        for name in names:
            image.boxes.append(ListedBox(clean(str(name)), corners or (0, 0, 0, 0), place, not corners, score))
    return image


def _corners(region: Unchecked, image: ListedImage) -> Corners | None:
    """Returns shares of the image, or None for a shape that gives no box, such as a point or a brush's stroke."""
    if "points" in region:
        return around([(number(across) / 100, number(down) / 100) for across, down in region["points"]])
    if "height" not in region:
        return None
    left, top, width, height = (number(region[key]) / 100 for key in ("x", "y", "width", "height"))
    turn = math.radians(number(region.get("rotation") or 0))
    if turn and not image.size:
        raise UserError("a turned box has no original_width and original_height. Export the project again")
    # It turns clockwise about its first corner, in pixels and not in shares.
    wide = image.size.width / image.size.height if image.size else 1
    cos, sin = math.cos(turn), math.sin(turn)
    steps = [(across, down) for across in (0, width) for down in (0, height)]
    return around([(left + x * cos - y * sin / wide, top + x * sin * wide + y * cos) for x, y in steps])


def results_of(image: ListedImage) -> list[Unchecked]:
    """Returns the image's boxes as the `result` of an annotation or a prediction."""
    assert image.size
    (width, height), results = image.size, []
    for count, box in enumerate(image.boxes, 1):
        left, top, right, bottom = box.corners
        shares = {"x": left / width, "y": top / height, "width": (right - left) / width}
        shares["height"] = (bottom - top) / height
        value = {key: round(100 * share, 6) for key, share in shares.items()}
        control = {"id": f"box{count}", "type": "rectanglelabels", "from_name": STUDIO_BOXES, "to_name": "image"}
        size = {"original_width": width, "original_height": height, "image_rotation": 0}
        results.append(control | size | {"value": value | {"rotation": 0, "rectanglelabels": [box.name]}})
    return results


def write_file(path: Path, images: Sequence[ListedImage]) -> None:
    """Writes tasks with their annotations. An image's name is its path from Label Studio's local document root."""
    tasks = [
        {
            "id": count,
            "data": {"image": f"/data/local-files/?d={image.name}"},
            "meta": {_UNJUDGED: list(image.unjudged)},
            "annotations": [{"result": results_of(image)}],
        }
        for count, image in enumerate(images, 1)
    ]
    write_json(path, tasks)
