"""Pascal VOC: an XML file for each image.

The challenge counted pixels from 1, and most tools since count edges from 0. A file does not say which, so its numbers
are taken and written as they stand. A box is then `xmax - xmin` wide, as in every other format.
"""

from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from diagnose.base.errors import UserError
from diagnose.base.files import write
from diagnose.data.tables import clean
from diagnose.problems.detection.files.listing import (
    BoxListing,
    ListedBox,
    ListedImage,
    number,
    stated_size,
    written,
)

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_DIFFICULT = "These files mark boxes as difficult. They count like any other"


def is_voc(root: Element) -> bool:
    return root.tag == "annotation"


def read_content(path: Path, root: Element) -> BoxListing:
    things = root.findall("object")
    size = stated_size(root.findtext("size/width"), root.findtext("size/height"))
    unjudged = [clean(name.text or "") for name in root.findall("unjudged")]
    image = ListedImage(_text(root, "filename"), size=size, unjudged=unjudged)
    notes = [(_DIFFICULT, "")] if any(_text(thing, "difficult") == "1" for thing in things) else []
    listing = BoxListing(path, [image], is_named_as_image=True, notes=notes)
    image.boxes += [_box(thing, f"object {count}", listing) for count, thing in enumerate(things, 1)]
    return listing


def _box(thing: Element, place: str, listing: BoxListing) -> ListedBox:
    score = listing.score_in({name: _text(thing, name) for name in ("score", "confidence")})
    try:
        left, top, right, bottom = (number(_text(thing, f"bndbox/{corner}")) for corner in _CORNERS)
    except UserError as error:
        raise UserError(f"in the bndbox of {place}, {error}. It needs {', '.join(_CORNERS)}") from None
    return ListedBox(_text(thing, "name"), (left, top, right, bottom), place, score=score)


def _text(element: Element, path: str) -> str:
    return clean(element.findtext(path) or "")


def write_file(path: Path, image: ListedImage) -> None:
    assert image.size
    root = Element("annotation")
    _add(root, filename=image.name)
    _add(SubElement(root, "size"), width=image.size.width, height=image.size.height, depth=3)
    for name in image.unjudged:
        _add(root, unjudged=name)
    for box in image.boxes:
        thing = SubElement(root, "object")
        _add(thing, name=box.name, pose="Unspecified", truncated=0, difficult=0)
        _add(SubElement(thing, "bndbox"), **dict(zip(_CORNERS, map(written, box.corners), strict=True)))
    ElementTree.indent(root)
    write(path, ElementTree.tostring(root, encoding="unicode") + "\n")


def _add(parent: Element, **texts: object) -> None:
    for tag, text in texts.items():
        SubElement(parent, tag).text = str(text)
