"""A table with a box a row. A row that has no box says that nothing is there, or is `ood`, `skip` or `accept`."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from diagnose.base.errors import UserError
from diagnose.base.files import write_csv
from diagnose.data import tables
from diagnose.data.items import OUR_ID
from diagnose.data.labels import BAR
from diagnose.data.tables import Column, Table, plain_number
from diagnose.problems.detection.answers import STUDIO_VERDICT
from diagnose.problems.detection.files.listing import (
    BoxListing,
    Corners,
    ListedBox,
    ListedImage,
    from_centre,
    from_corner,
    number,
    stated_size,
    written,
)
from diagnose.problems.parts.label_rows import YES_NO, ImportOptions, LabelRow, parse_chance
from diagnose.problems.parts.studio_exports import FLAT_COLUMNS

CORNER_COLUMNS = ("x_min", "y_min", "x_max", "y_max")
KEYS = ("path", "id", "instance")  # the roles by which a row names its image
_BLANKS = ("", "nan", "na", "n/a", "null", "none")
_CLASS_NAMES = (*tables.LABEL_NAMES, "class_name", "category_name", "label_name", "finding", "finding_label")
_SCORES = ("confidence", "score", "conf", "probability", "prob", "scores", "confidence_score")
_SURE_COMMA = re.compile(r"-?(0,\d+|\d+,(\d\d?|\d{4,}))")  # 1,234 may be a thousand


class _Layout(NamedTuple):
    headers: Sequence[str]
    corners: Callable[[float, float, float, float], Corners]


def _from_corners(left: float, top: float, right: float, bottom: float) -> Corners:
    return left, top, right, bottom


_CORNERS = ["xmin ymin xmax ymax", "x1 y1 x2 y2", "x0 y0 x1 y1", "left top right bottom", "xtl ytl xbr ybr"]
_CORNERS += ["minx miny maxx maxy", "xstart ystart xend yend"]
_CENTRES = ("xcenter ycenter", "centerx centery", "xcentre ycentre", "centrex centrey", "cx cy", "xc yc")
_STARTS = ("xmin ymin", "left top", "x y", "x1 y1", "x0 y0")
_SIDES = ("boxwidth boxheight", "w h", "width height")
_LAYOUTS = [  # of several that fit, the first counts
    *(_Layout(names.split(), _from_corners) for names in _CORNERS),
    *(_Layout(f"{centre} {sides}".split(), from_centre) for centre in _CENTRES for sides in _SIDES),
    *(_Layout(f"{start} {sides}".split(), from_corner) for start in _STARTS for sides in _SIDES),
]
FIRST_EDGES = tuple(dict.fromkeys(layout.headers[0] for layout in _LAYOUTS))


def columns(options: ImportOptions) -> dict[str, Column]:
    """Returns the columns that a table of boxes may have, by their roles."""
    edges = {name for layout in _LAYOUTS for name in layout.headers}
    # ChestX-ray8 has the headers `Bbox [x`, `y`, `w` and `h]`.
    forms = ("{}", "bbox{}", "box{}", "bbox[{}", "{}]", "{}norm", "{}px")
    found = {name: Column(tuple(form.format(name) for form in forms)) for name in sorted(edges)}
    found |= {f"box{side}": Column((f"box{side}", f"bbox{side}")) for side in ("width", "height")}
    found |= {f"image {side}": Column((f"image{side}", f"img{side}", f"img{side[0]}")) for side in ("width", "height")}
    found |= {
        name: Column((name,))
        for name in ("time", "p_id", "sure", "reason", "number", "unjudged_classes", STUDIO_VERDICT, *FLAT_COLUMNS)
    }
    found |= {name: Column((name,)) for name in _SCORES}
    return found | {
        "path": Column(tables.PATH_NAMES, "--path-column", options.path_column),
        "confidence": Column(("confidence",), "--confidence-column", options.score_column),
        "id": Column(("id",), "--path-column"),
        "instance": Column(("SOPInstanceUID", "sop_uid", "instance_uid"), "--path-column"),
        "label": Column(_CLASS_NAMES, "--label-column", options.label_column),
        "class number": Column(("class_id", "category_id", "label_id", "cls"), "--label-column"),
        "patient": Column(tables.PATIENT_NAMES, "--patient-column", options.patient_column),
        "reader": Column(("reader", "rad_id", "reader_id", "annotator"), "--reader-column", options.reader_column),
    }


def answer_headers(headers: Sequence[str], options: ImportOptions) -> tuple[str, ...]:
    """Returns those that speak of the boxes, and not of their image."""
    of_image = (*KEYS, "patient", "time", "reason", *FLAT_COLUMNS)
    of_boxes = [column for role, column in columns(options).items() if role not in of_image]
    return tuple(header for header in headers if any(column.find([header]) for column in of_boxes))


def has_boxes(roles: Collection[str]) -> bool:
    return _layout(roles) is not None


def names_boxes(headers: Sequence[str]) -> bool:
    return has_boxes([role for role, column in columns(ImportOptions()).items() if column.find(headers)])


def _layout(roles: Collection[str]) -> _Layout | None:
    return next((layout for layout in _LAYOUTS if set(layout.headers) <= set(roles)), None)


def read_rows(path: Path | None, table: Table) -> BoxListing:
    """Returns the boxes of a table that `has_boxes`."""
    layout = _layout(table.headers)
    assert layout
    listing = BoxListing(path, [], headers=(*table.headers.values(), *table.other_headers))
    listing.is_of_predict = "p_id" in table.headers
    has_commas = any(_SURE_COMMA.fullmatch(cells[name]) for _, cells in table.rows for name in layout.headers)
    is_batch = {"id", "number", "reason"} <= table.headers.keys()
    images: dict[tuple[str, ...], ListedImage] = {}
    for count, cells in table.rows:
        if is_batch and not any(cells.get(role) for role in ("label", *layout.headers)):
            continue  # it was listed for a reader, who has yet to come to it
        image = _image(f"row {count}", cells)
        image = images.setdefault((image.name, image.row.id, image.row.instance, image.row.reader), image)
        try:
            texts = {name: cells.get(name, "").replace(",", ".") for name in _SCORES}
            score = listing.score_in({name: text for name, text in texts.items() if text.casefold() not in _BLANKS})
            _add_row(image, f"row {count}", cells, layout, score, has_commas=has_commas)
            image.row = replace(image.row, p_id=parse_chance(cells.get("p_id", "")))
        except UserError as error:
            raise UserError(f"in row {count}, {error}") from None
    listing.images += images.values()
    if layout.headers[0] == "x" and _are_centres([box.corners for image in listing.images for box in image.boxes]):
        raise UserError(
            "its x and y fit the images only as centres. Call them x_center and y_center, or x_min and y_min"
        )
    return listing


def _image(place: str, cells: dict[str, str]) -> ListedImage:
    key, instance, reader = cells.get("id", ""), cells.get("instance", ""), plain_number(cells.get("reader", ""))
    name = cells.get("path") or instance or key
    if not name:
        raise UserError(f"{place} names no image. Fill that in, in every row")
    # A time says when the answer was given only in tables like ours, which also name the reader.
    time, patient = cells.get("time", "") if reader else "", plain_number(cells.get("patient", ""))
    our_id = key if OUR_ID.fullmatch(key) else ""  # any other is most likely the box's
    row = LabelRow(place, id=our_id, instance=instance, patient=patient, reader=reader, time=time)
    return ListedImage(name, unjudged=list(filter(None, cells.get("unjudged_classes", "").split(BAR))), row=row)


def _add_row(
    image: ListedImage, place: str, cells: dict[str, str], layout: _Layout, score: float, *, has_commas: bool
) -> None:
    name = plain_number(cells.get("label", cells.get("class number", "")))
    texts = [cells[role].replace(",", ".") if has_commas else cells[role] for role in layout.headers]
    if all(text.casefold() in _BLANKS for text in texts):
        if name.casefold() not in _BLANKS:
            image.verdicts.append(name)
        return
    left, top, right, bottom = corners = layout.corners(*map(number, texts))
    is_sure = YES_NO.get(plain_number(cells.get("sure", "")).casefold())
    image.boxes.append(ListedBox(name, corners, place, score=score, is_sure=is_sure))
    size = stated_size(cells.get("image width"), cells.get("image height"))
    if not size and "width" not in layout.headers:  # so these are the image's, as TensorFlow has them, or the box's
        size = stated_size(cells.get("width"), cells.get("height"))
        if size and abs(size.width - abs(right - left)) < 2 and abs(size.height - abs(bottom - top)) < 2:
            size = None
    image.size = size or image.size


def _are_centres(boxes: list[Corners]) -> bool:
    """Whether shares pass the edge if they begin at x and y, and all fit if they lie around them, as in YOLO."""
    around_them = [from_centre(left, top, right - left, bottom - top) for left, top, right, bottom in boxes]
    fit = all(min(box) >= -0.001 and max(box) <= 1.001 for box in around_them)
    return fit and any(max(box) > 1.01 for box in boxes)


def write_file(path: Path, images: Sequence[ListedImage], splits: Sequence[str], no_finding: str) -> None:
    rows = []
    for image, split in zip(images, splits, strict=True):
        assert image.size
        of_image = {"path": image.name, "split": split, "unjudged_classes": BAR.join(image.unjudged)}
        of_image |= {"image_width": str(image.size.width), "image_height": str(image.size.height)}
        for box in image.boxes:
            corners = {name: str(written(edge)) for name, edge in zip(CORNER_COLUMNS, box.corners, strict=True)}
            rows.append(of_image | corners | {"label": box.name})
        if not image.boxes:
            rows.append(of_image | {"label": no_finding})
    write_csv(
        path, ["path", "label", *CORNER_COLUMNS, "image_width", "image_height", "split", "unjudged_classes"], rows
    )
