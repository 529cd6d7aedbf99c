"""The format of an image's stored boxes, and how they are read in today's classes."""

import json
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import safetensors.numpy
from safetensors import safe_open

from diagnose.base.errors import UserError
from diagnose.imaging.archives.faults import reading_now
from diagnose.imaging.picture import Picture
from diagnose.problems.detection.boxes import Boxes
from diagnose.problems.detection.joining import consensus
from diagnose.problems.parts.answer_store import PANEL, PackedAnswer
from diagnose.problems.parts.drawn_store import DrawnStore
from diagnose.problems.parts.project_view import ProjectView

BOX_FORMAT = 2  # it adds the confidences of a machine's boxes. A reader's still have format 1, and so their names
_DECIMALS = 2  # of a pixel, so that the same boxes get the same name from any unit


class ImageSize(NamedTuple):
    """Of the upright image, in pixels."""

    width: int
    height: int

    @classmethod
    def of(cls, pixels: np.ndarray) -> "ImageSize":
        return cls(pixels.shape[1], pixels.shape[0])


class StoredBoxes(NamedTuple):
    boxes: Boxes
    size: ImageSize  # that the image had when they were drawn


class BoxStore(DrawnStore):
    noun = "file of boxes"

    def read(self, name: str) -> StoredBoxes:
        """Returns the boxes of a label or a draft. Those of several readers are joined."""
        first, *others = map(self._drawn, name.split(PANEL))
        return first._replace(boxes=consensus([each.boxes for each in (first, *others)])) if others else first

    def pack_as(self, name: str) -> PackedAnswer:
        """Returns a label or a draft as one answer. A single file keeps its name, though a class was renamed."""
        boxes, size = self.read(name)
        packed, path = pack_boxes(boxes, size, self.classes), self.files.find(name)
        return PackedAnswer(path.read_bytes(), packed.classes) if path else packed

    def _drawn(self, name: str) -> StoredBoxes:
        """Returns one file's boxes. Of a machine's, these are the sure ones."""
        (boxes, size), are_sure = self.scored(name)
        return StoredBoxes(Boxes.of(boxes.corners[are_sure], boxes.classes[are_sure]), size)

    def scored(self, name: str) -> tuple[StoredBoxes, np.ndarray]:
        """Returns all of one file's boxes, but for those of a class that has been dropped, and which are sure."""
        path = self._path(name)
        with safe_open(path, "numpy") as file:
            header = json.loads(file.metadata()["diagnose"])
        if header["version"] > BOX_FORMAT:
            raise UserError(f"{path} has box format {header['version']}. Upgrade diagnose.")
        arrays = safetensors.numpy.load_file(path)
        places = self._places_today(header["classes"])
        boxes = Boxes.of(arrays["corners"], np.array(places, np.int64)[arrays["classes"]], arrays.get("scores"))
        are_sure, are_kept = arrays.get("sure", np.ones(len(boxes), bool)), boxes.classes >= 0
        return StoredBoxes(boxes.where(are_kept), ImageSize(*header["size"])), are_sure[are_kept]


def opened_picture(project: ProjectView, key: str) -> Picture:
    """Returns the item, upright. Its pixels need not be square."""
    if key not in project.items:
        raise UserError("its image is not here, and boxes are laid on their image")
    source = project.source(key)
    with reading_now(source):
        return source.open().middle


def image_size(project: ProjectView, key: str) -> ImageSize:
    return ImageSize.of(opened_picture(project, key).values)


def pack_boxes(boxes: Boxes, size: ImageSize, classes: Sequence[str]) -> PackedAnswer:
    """Returns the boxes for the store. Their order and their confidences are no part of an answer."""
    return _packed(boxes, size, classes, {})


def pack_scored_boxes(boxes: Boxes, are_sure: np.ndarray, size: ImageSize, classes: Sequence[str]) -> PackedAnswer:
    """Returns a machine's boxes for the store. The file is said to hold only the classes that have a sure one."""
    packed = _packed(boxes, size, classes, {"scores": boxes.confidences, "sure": are_sure})
    return PackedAnswer(packed.content, [classes[place] for place in np.unique(boxes.classes[are_sure])])


def _packed(boxes: Boxes, size: ImageSize, classes: Sequence[str], further: dict[str, np.ndarray]) -> PackedAnswer:
    corners = boxes.corners.round(_DECIMALS) + 0.0
    order = np.lexsort((*corners.T[::-1], boxes.classes))
    places, numbers = np.unique(boxes.classes[order], return_inverse=True)
    held = [classes[place] for place in places]
    header = {"version": BOX_FORMAT if further else 1, "size": size, "classes": held}
    arrays = {"corners": corners[order], "classes": numbers.astype(np.int32)}
    arrays |= {name: values[order] for name, values in further.items()}
    return PackedAnswer(safetensors.numpy.save(arrays, {"diagnose": json.dumps(header)}), held)
