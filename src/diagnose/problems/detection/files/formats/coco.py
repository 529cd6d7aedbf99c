"""COCO: one JSON file, with a box as the left, top, width and height in pixels."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from diagnose.base.errors import UserError
from diagnose.base.files import write_json
from diagnose.data.tables import clean, plain_number
from diagnose.problems.detection.files.listing import (
    AROUND,
    BoxListing,
    Corners,
    ListedBox,
    ListedImage,
    around,
    from_corner,
    number,
    stated_size,
    written,
)

Unchecked = dict[str, Any]  # a part of the file
_UNJUDGED = "not_exhaustive_category_ids"  # of an image, as LVIS has it


def is_coco(content: Any) -> bool:
    """A file of captions has no categories, and a list of images to predict on has no annotations."""
    return isinstance(content, dict) and {"images", "annotations", "categories"} <= content.keys()


def refuse_results(content: Any) -> None:
    """Refuses COCO's format for a model's results, which is a bare list of boxes."""
    if isinstance(content, list) and content and isinstance(content[0], dict) and "bbox" in content[0]:
        raise UserError(
            "it is a bare list of boxes, as a model's results are, and names no image and no class. Make it the "
            "`annotations` of the COCO file that has those `images` and `categories`. Then give it to "
            "`diagnose suggest`, since a machine's boxes are no labels"
        )


def read_content(path: Path, content: Unchecked) -> BoxListing:
    names = {key: clean(str(category["name"])) for key, category in _by_id(content, "categories").items()}
    images = {key: _image(image, names) for key, image in _by_id(content, "images").items()}
    listing = BoxListing(path, list(images.values()), _classes(content))
    for count, annotation in enumerate(content["annotations"], 1):
        place = f"annotation {annotation.get('id', count)}"
        try:
            score = listing.score_in({name: annotation.get(name) for name in ("score", "confidence")})
            image, name = _named(annotation, "image_id", images), _named(annotation, "category_id", names)
            is_crowd = bool(int(annotation.get("iscrowd") or 0))
            image.boxes.append(ListedBox(name, _corners(annotation), place, is_crowd, score))
        except UserError as error:
            raise UserError(f"in {place}, {error}") from None
        if not annotation.get("bbox"):
            listing.notes.append((AROUND, place))
    return listing


def _by_id(content: Unchecked, part: str) -> dict[str, Unchecked]:
    by_id: dict[str, Unchecked] = {}
    for entry in content[part]:
        if by_id.setdefault(_id(entry["id"]), entry) != entry:
            raise UserError(f"two of its {part} have the id {entry['id']}. Give each its own")
    return by_id


def _id(value: object) -> str:
    return plain_number(str(value))


def _named(annotation: Unchecked, key: str, by_id: Unchecked) -> Any:
    if _id(annotation[key]) not in by_id:
        raise UserError(f"the {key} {str(annotation[key])[:40]} is not listed. List it, or take the annotation out")
    return by_id[_id(annotation[key])]


def _image(image: Unchecked, names: dict[str, str]) -> ListedImage:
    unjudged = [names[_id(key)] for key in image.get(_UNJUDGED, [])]
    size = stated_size(image.get("width"), image.get("height"))
    return ListedImage(clean(str(image["file_name"])), size=size, unjudged=unjudged)


def _classes(content: Unchecked) -> list[str]:
    """Roboflow lists a category that only stands above the others, and other tools one for the background."""
    categories, used = content["categories"], {_id(each["category_id"]) for each in content["annotations"]}
    above = {each.get("supercategory") for each in categories if each.get("supercategory") != each["name"]}
    dummies = above | {"background", "_background_", "__background__"}
    return [clean(str(each["name"])) for each in categories if _id(each["id"]) in used or each["name"] not in dummies]


def _corners(annotation: Unchecked) -> Corners:
    box, outlines = annotation.get("bbox"), annotation.get("segmentation")
    if not box and outlines and isinstance(outlines, list):
        edges = [number(edge) for outline in outlines for edge in outline]
        return around(list(zip(edges[::2], edges[1::2], strict=True)))
    if not isinstance(box, list) or len(box) != 4:
        raise UserError("the bbox is not four numbers: x, y, width and height")
    return from_corner(*map(number, box))


def write_file(path: Path, images: Sequence[ListedImage], classes: Sequence[str]) -> None:
    """Ids count from 1, as 0 is the background to most detectors."""
    ids = {name: count for count, name in enumerate(classes, 1)}
    entries: list[Unchecked] = []
    annotations: list[Unchecked] = []
    for image_id, image in enumerate(images, 1):
        assert image.size
        unjudged = {_UNJUDGED: [ids[name] for name in image.unjudged]} if image.unjudged else {}
        entries.append({"id": image_id, "file_name": image.name, **image.size._asdict(), **unjudged})
        for box in image.boxes:
            left, top, right, bottom = box.corners
            width, height = right - left, bottom - top
            shape = {"bbox": list(map(written, (left, top, width, height))), "area": written(width * height)}
            names = {"id": len(annotations) + 1, "image_id": image_id, "category_id": ids[box.name]}
            annotations.append(names | shape | {"iscrowd": 0})
    categories = [{"id": count, "name": name} for name, count in ids.items()]
    write_json(path, {"info": {}, "images": entries, "annotations": annotations, "categories": categories})
