"""Writes the predictions on each slide as GeoJSON that QuPath opens. Exported models carry this file.

Places are in pixels of the slide's full size, from the top left of its scanned area, as QuPath counts them.
"""

import colorsys
import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from ...base.files import write
from ...data.labels import OOD
from ...imaging.cases.describing import deciding_parts
from ...imaging.slides.cases import SlideCase
from ...imaging.slides.layouts import SlideLayout, TileLayout
from ...imaging.slides.pyramid import Box
from ...problems.parts.outputs import OutputFormat, PredictedItem, Record, SlideObject

Feature = dict[str, object]
_GREY = [128, 128, 128]
_GOLDEN_TURN = 0.382  # between the hues of two classes, which keeps any number of them apart


def geojson_folder(table: Path) -> Path:
    """Returns the folder that goes with a table of predictions."""
    return table.with_name(f"{table.stem}-geojson")


def write_geojson(
    folder: Path,
    answers: Iterable[tuple[PredictedItem, Record]],
    output: OutputFormat,
    name_of: Callable[[str], str] = str,
) -> int:
    """Writes a file for each slide, and returns their number. Each item comes with what the user was told of it."""
    by_slide = defaultdict(list)
    for item, record in answers:
        if isinstance(item.layout, SlideLayout | TileLayout):
            by_slide[item.layout.files[0]].append((item, {**output.row(item), **record}))
    for path, own in by_slide.items():
        features = [feature for item, row in own for feature in _features(item, row, output.classes)]
        objects = (found for _, row in own for found in output.slide_objects(row))
        features += [_object_feature(found, output.classes) for found in objects]
        text = json.dumps({"type": "FeatureCollection", "features": features}, separators=(",", ":"), allow_nan=False)
        write(folder / f"{name_of(path)}.geojson", text)
    return len(by_slide)


def _features(item: PredictedItem, row: Record, classes: Sequence[str]) -> Iterator[Feature]:
    """Yields a tile with its answer. Or a slide with its answer, each tile's evidence, and the deciding tiles."""
    answer = _answer(row, classes)
    if isinstance(item.layout, TileLayout):
        yield _feature(item.layout.box, "tile", **answer)
        return
    case = item.open_case()
    assert isinstance(case, SlideCase)
    yield _feature(case.slide.box, "annotation", name="whole slide", isLocked=True, **answer)
    if item.evidence is None or row["label"] == OOD:
        return
    names = _evidence_names(classes, item.evidence.shape[1])
    evidence = [dict(zip(names, map(_short, own), strict=True)) for own in item.evidence.tolist()]
    for number, measurements in enumerate(evidence):
        yield _feature(case.box(number), "tile", measurements=measurements)
    for rank, number in enumerate(deciding_parts(item.evidence), 1):
        name = f"deciding tile {rank}"
        yield _feature(case.box(number), "annotation", name=name, isLocked=True, measurements=evidence[number])


def _answer(row: Record, classes: Sequence[str]) -> dict[str, object]:
    """The row's numbers become measurements, and its label, unless that is a number too, the class."""
    measurements = {name: _short(value) for name, value in row.items() if isinstance(value, float | int)}
    label = row["label"]
    if not isinstance(label, str):
        return dict(measurements=measurements)
    return dict(classification={"name": label, "color": _colour(label, classes)}, measurements=measurements)


def _evidence_names(classes: Sequence[str], count: int) -> list[str]:
    if count == len(classes):
        return [f"evidence:{name}" for name in classes]
    return ["evidence"] if count == 1 else [f"evidence:{number + 1}" for number in range(count)]


def _feature(box: Box, kind: str, **properties: object) -> Feature:
    return _rectangle([box.x, box.y, box.x + box.width, box.y + box.height], kind, properties)


def _object_feature(found: SlideObject, classes: Sequence[str]) -> Feature:
    answer = _answer({"label": found.label, "confidence": found.confidence}, classes)
    return _rectangle(found.corners, found.kind, answer)


def _rectangle(corners: Sequence[float], kind: str, properties: dict[str, object]) -> Feature:
    left, top, right, bottom = corners
    ring = [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]
    geometry = {"type": "Polygon", "coordinates": [ring]}
    return {"type": "Feature", "geometry": geometry, "properties": {"objectType": kind, **properties}}


def _colour(label: str, classes: Sequence[str]) -> list[int]:
    if label == OOD:
        return _GREY
    number = classes.index(label) if label in classes else len(classes)
    return [round(255 * level) for level in colorsys.hsv_to_rgb((0.4 - number * _GOLDEN_TURN) % 1, 0.9, 0.85)]


def _short(number: float) -> float:
    return float(f"{number:.6g}")
