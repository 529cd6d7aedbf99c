"""What a file of boxes says, in whatever format. On the way in it has not been set against any image yet."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from diagnose.base.errors import UserError
from diagnose.data.tables import clean
from diagnose.problems.detection.store import ImageSize
from diagnose.problems.parts.label_rows import LabelRow

Corners = tuple[float, float, float, float]  # x and y of one corner, and of the opposite one
AROUND = "These are turned boxes or polygons. Each has become the upright box around it"
MOST_RELATIVE = 1.5  # a share of the image's side. It is over 1 where a box passes the edge


class ListedBox(NamedTuple):
    name: str  # of its class. It is empty where the file has none
    corners: Corners
    place: str = ""  # where it stands, for messages
    is_region: bool = False  # it marks a crowd, or has another shape, so that its things have no boxes of their own
    score: float = 1.0  # a model's confidence
    is_sure: bool | None = None  # whether that reaches the model's threshold, if the file says


@dataclass
class ListedImage:
    """One reader's boxes on one image. Without any, it says that nothing is there."""

    name: str  # as the file calls the image
    boxes: list[ListedBox] = field(default_factory=list)
    size: ImageSize | None = None  # that the file states
    is_relative: bool = False  # the corners are shares of the width and the height
    verdicts: list[str] = field(default_factory=list)  # in place of boxes: ood, skip, accept, or that there is nothing
    choices: list[str] = field(default_factory=list)  # on the whole image. They may be verdicts, or of another matter
    unjudged: Sequence[str] = ()  # classes that may be there without a box
    row: LabelRow = field(default_factory=lambda: LabelRow(""))  # its place, and any id, reader, time and patient


@dataclass
class BoxListing:
    """One file."""

    file: Path | None  # None for a table from Python
    images: list[ListedImage]
    classes: list[str] = field(default_factory=list)  # those that its readers could choose from, if it says
    is_named_as_image: bool = False  # the file is of one image, and has that image's name
    is_numbered: bool = False  # its boxes have numbers from 0, and nothing gives their names
    headers: tuple[str, ...] = ()  # of a table
    notes: list[tuple[str, str]] = field(default_factory=list)  # each a heading, and a line to go under it
    is_of_predict: bool = False
    machine_signs: list[str] = field(default_factory=list)  # the names of the fields which show that a model wrote it

    def score_in(self, fields: Mapping[str, object]) -> float:
        """Returns a box's score from the first of these fields that is filled. Some tools give a reader's boxes 1."""
        scores = {name: number(value) for name, value in fields.items() if value not in (None, "")}
        self.machine_signs += [name for name, score in scores.items() if score != 1 and name not in self.machine_signs]
        return next(iter(scores.values()), 1.0)


def number(value: object) -> float:
    """Returns a file's number, which may be text."""
    try:
        parsed = float(str(value))
    except ValueError:
        parsed = math.nan
    if not math.isfinite(parsed):
        raise UserError(f"{str(value)[:40]!r} is no number" if value not in ("", None) else "a number is missing")
    return parsed


def in_its_unit(listing: BoxListing) -> BoxListing:
    """Returns the file with its corners marked as shares, if they are. In pixels, they would all lie in one corner."""
    boxes = [box for image in listing.images if not image.is_relative for box in image.boxes]
    shares = [box for box in boxes if max(box.corners) <= MOST_RELATIVE and any(edge % 1 for edge in box.corners)]
    if not shares:
        return listing
    if in_pixels := next((box for box in boxes if max(box.corners) > MOST_RELATIVE), None):
        raise UserError(
            f"{shares[0].place} seems to be in shares of the image, and {in_pixels.place} in pixels. Use one unit"
        )
    return replace(listing, images=[replace(image, is_relative=True) for image in listing.images])


def around(points: Sequence[Sequence[float]]) -> Corners:
    """Returns the upright box around these pairs of x and y."""
    across, down = zip(*points, strict=True)
    return min(across), min(down), max(across), max(down)


def from_corner(left: float, top: float, width: float, height: float) -> Corners:
    return left, top, left + width, top + height


def from_centre(across: float, down: float, width: float, height: float) -> Corners:
    return from_corner(across - width / 2, down - height / 2, width, height)


def stated_size(width: object, height: object) -> ImageSize | None:
    """Returns None where a tool did not know the size, and wrote nothing or 0."""
    sides = [round(number(side)) if clean(str(side or "")) else 0 for side in (width, height)]
    return ImageSize(*sides) if min(sides) > 0 else None


def of_a_reader(listing: BoxListing) -> BoxListing:
    """Returns the file, unless a model has written it."""
    if listing.is_of_predict:
        raise UserError(
            "it is a table of `predict`, and a machine's boxes are no labels. `diagnose suggest` takes them. If a "
            "reader has checked them all, take the columns p_id and confidence out, and import it under that reader's "
            "name"
        )
    if signs := " and ".join(listing.machine_signs):
        raise UserError(
            f"it has a model's {signs}, and a machine's boxes are no labels. `diagnose suggest` takes them. If a "
            f"reader has checked them all, take every {signs} out, and import the file under that reader's name"
        )
    return listing


def written(value: float, decimals: int = 2) -> float:
    """Returns a number for a file. A whole one has no point, which some tools cannot read."""
    rounded = round(float(value), decimals)
    return int(rounded) if rounded.is_integer() else rounded
