"""CVAT for images: one XML file for all of them, with corners in pixels."""

import math
from contextlib import suppress
from pathlib import Path
from xml.etree.ElementTree import Element

from diagnose.base.errors import UserError
from diagnose.data.tables import clean
from diagnose.problems.detection.files.listing import (
    AROUND,
    BoxListing,
    Corners,
    ListedBox,
    ListedImage,
    around,
    from_centre,
    number,
    stated_size,
)


def is_export(root: Element) -> bool:
    return root.tag == "annotations" and any(part.tag in ("image", "track") for part in root)


def read_content(path: Path, root: Element) -> BoxListing:
    if root.find("track") is not None:
        raise UserError('it has tracks, which name no image. Export it as "CVAT for images"')
    labels = [label for label in root.iterfind("meta/*/labels/label") if label.findtext("type") != "tag"]
    listing = BoxListing(path, [], [clean(label.findtext("name") or "") for label in labels])
    listing.images += [_image(image, listing) for image in root.iterfind("image")]
    return listing


def _image(element: Element, listing: BoxListing) -> ListedImage:
    image = ListedImage(clean(element.get("name", "")), size=stated_size(element.get("width"), element.get("height")))
    for count, shape in enumerate(element, 1):
        name, place = clean(shape.get("label", "")), f"{shape.tag} {count}"
        if shape.tag == "tag":
            image.choices.append(name)
            continue
        try:
            corners, score = _corners(shape), _score(shape)
        except UserError as error:
            raise UserError(f"in {place} of {image.name[:200]}, {error}. Export it again") from None
        if corners and (shape.tag == "polygon" or _turn(shape)):
            listing.notes.append((AROUND, f"{image.name[:200]}, {place}"))
        image.boxes.append(ListedBox(name, corners or (0, 0, 0, 0), place, not corners, score))
    return image


def _corners(shape: Element) -> Corners | None:
    """Returns None for a shape that gives no box, such as a point or a brush's stroke."""
    if shape.tag == "polygon":
        points = [point.partition(",") for point in shape.get("points", "").split(";")]
        return around([(number(across), number(down)) for across, _, down in points])
    if shape.tag != "box":
        return None
    left, top, right, bottom = (number(shape.get(edge)) for edge in ("xtl", "ytl", "xbr", "ybr"))
    if not (turn := _turn(shape)):
        return left, top, right, bottom
    # It turns about its centre.
    width, height, cos, sin = abs(right - left), abs(bottom - top), abs(math.cos(turn)), abs(math.sin(turn))
    return from_centre((left + right) / 2, (top + bottom) / 2, width * cos + height * sin, width * sin + height * cos)


def _score(shape: Element) -> float:
    """A box that a reader has corrected keeps the score of CVAT's model, which so is no sign of a machine's file."""
    texts = (shape.findtext(f"attribute[@name='{name}']") for name in ("score", "confidence"))
    with suppress(UserError):  # a reader's confidence may be a word
        return number(shape.get("score") or next(filter(None, texts), 1))
    return 1.0


def _turn(shape: Element) -> float:
    return math.radians(number(shape.get("rotation") or 0))
