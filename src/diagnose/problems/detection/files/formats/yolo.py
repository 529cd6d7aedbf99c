"""YOLO: a text file for each image. A line has a class's number, then a centre and a size as shares of the image."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from diagnose.base.errors import UserError
from diagnose.base.files import write
from diagnose.base.yaml_files import parse_yaml, write_yaml
from diagnose.data.tables import clean, plain_number, read_bytes, read_text
from diagnose.problems.detection.files.listing import (
    AROUND,
    MOST_RELATIVE,
    BoxListing,
    ListedBox,
    ListedImage,
    around,
    from_centre,
    number,
)

_NUMBER = rb"[-+]?[\d.,]+(?:[eE][-+]?\d+)?"
# Such a line may still be faulty. But a README or a list of images has none.
_LIKE_A_BOX = re.compile(rb"(?m)^(?:\xef\xbb\xbf)?[ \t]*\w+(?:\.0*)?(?:[ \t]+%s){3,}[ \t]*$" % _NUMBER)
_LISTS_OF_NAMES = ("classes.txt", "*.names", "_darknet.labels")
_LISTS_OF_IMAGES = ("train", "val", "valid", "test", "trainval")
_HAS_NAMES = re.compile(rb"(?m)^(?:\xef\xbb\xbf)?names:")

ClassNames = dict[str, str]  # by their number


def is_yolo(path: Path) -> bool:
    """An empty file says that nothing is there."""
    content = read_bytes(path).replace(b"\r", b"\n")
    is_empty = not content.strip(b"\xef\xbb\xbf \t\n") and path.stem not in _LISTS_OF_IMAGES
    return path.name != "classes.txt" and (is_empty or bool(_LIKE_A_BOX.search(content)))


def names_in(folder: Path) -> ClassNames:
    """Returns the classes that the files in this very folder list, if any do."""
    lists = {path: read_text(path).rstrip().splitlines() for name in _LISTS_OF_NAMES for path in folder.glob(name)}
    found = {path: _numbered(names) for path, names in lists.items()}
    for path in (*folder.glob("*.yaml"), *folder.glob("*.yml")):
        if _HAS_NAMES.search(read_bytes(path)):
            found[path] = _numbered(parse_yaml(read_text(path), str(path))["names"])
    first, *others = sorted(found) or [folder]
    if other := next((path for path in others if found[path] != found[first]), None):
        raise UserError(f"{first} and {other} list different classes. Keep the right one")
    return found.get(first, {})


def _numbered(names: object) -> ClassNames:
    pairs = names.items() if isinstance(names, dict) else enumerate(names if isinstance(names, list) else [])
    return {str(place): clean(str(name)) for place, name in pairs}


def read_file(path: Path, names: ClassNames) -> BoxListing:
    image = ListedImage("", is_relative=True)
    listing = BoxListing(path, [image], list(filter(None, names.values())), True, is_numbered=not names)
    for count, line in enumerate(read_text(path).splitlines(), 1):
        words, place = line.split(), f"line {count}"
        if not words or words[0].startswith("#"):
            continue
        try:
            score = listing.score_in({"score (the sixth number)": words.pop()} if len(words) == 6 else {})
            image.boxes.append(_box(words, names, place)._replace(score=score))
        except UserError as error:
            raise UserError(f"in {place}, {error}") from None
        if len(words) > 5:
            listing.notes.append((AROUND, place))
    return listing


def _box(words: list[str], names: ClassNames, place: str) -> ListedBox:
    key, values = plain_number(words[0]), list(map(number, words[1:]))
    if len(values) < 4 or len(values) % 2:
        raise UserError(f"there are {len(words)} values. A box has 5: class, x and y of its centre, width and height")
    if max(values) > MOST_RELATIVE:
        raise UserError(f"{max(values):g} is no share of the image. Divide by its width and height")
    if names and not names.get(key):
        raise UserError(f"the class {key[:40]} has no name. The list of classes has {len(names)}, counted from 0")
    points = list(zip(values[::2], values[1::2], strict=True))
    return ListedBox(names.get(key, key), from_centre(*values) if len(values) == 4 else around(points), place)


def write_file(path: Path, image: ListedImage, classes: Sequence[str]) -> None:
    assert image.size
    (width, height), lines = image.size, []
    for box in image.boxes:
        left, top, right, bottom = box.corners
        centre = (left + right) / 2 / width, (top + bottom) / 2 / height
        shares = *centre, (right - left) / width, (bottom - top) / height
        lines.append(" ".join([str(classes.index(box.name)), *(f"{share:.8f}" for share in shares)]) + "\n")
    write(path, "".join(lines))


def write_description(folder: Path, classes: Sequence[str], parts: Mapping[str, Sequence[str]]) -> None:
    """Writes Ultralytics' data.yaml, and a list of images for each of the `parts`. Paths are from the `folder`."""
    for part, names in parts.items():
        write(folder / f"{part}.txt", "".join(f"./{name}\n" for name in names))
    lists = {part: f"{part}.txt" for part, names in parts.items() if names}
    write_yaml(folder / "data.yaml", {**lists, "nc": len(classes), "names": list(classes)})
