"""The format of an image's stored boxes, and how they are read in today's classes."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import safetensors.numpy
from safetensors import safe_open

from diagnose.base.errors import UserError
from diagnose.problems.detection.boxes import Boxes
from diagnose.problems.parts.answer_store import AnswerStore, PackedAnswer
from diagnose.problems.parts.project_view import ProjectView

BOX_FORMAT = 1
_DECIMALS = 2  # of a pixel, so that the same boxes get the same name from any unit


class ImageSize(NamedTuple):
    """Of the upright image, in pixels."""

    width: int
    height: int


class StoredBoxes(NamedTuple):
    boxes: Boxes
    size: ImageSize  # that the image had when they were drawn


@dataclass(frozen=True)
class BoxStore:
    """It gives boxes in today's `classes`. `spellings` has today's name for each former one, in lower case."""

    files: AnswerStore
    classes: Sequence[str]
    spellings: Mapping[str, str]

    @classmethod
    def of(cls, project: ProjectView) -> Self:
        return cls(project.store, project.settings.classes, project.settings.spellings())

    def read(self, name: str) -> StoredBoxes:
        """Returns the boxes of a label or a draft, without those of a class that has been dropped."""
        path = self.files.find(name)
        if path is None:
            raise UserError(f"The boxes {name} are not here. Run `diagnose sync`.")
        with safe_open(path, "numpy") as file:
            header = json.loads(file.metadata()["diagnose"])
        if header["version"] > BOX_FORMAT:
            raise UserError(f"{path} has box format {header['version']}. Upgrade diagnose.")
        arrays = safetensors.numpy.load_file(path)
        place_of = {name: place for place, name in enumerate(self.classes)}
        places = [place_of.get(self.spellings.get(held.casefold(), ""), -1) for held in header["classes"]]
        boxes = Boxes.of(arrays["corners"], np.array(places, np.int64)[arrays["classes"]])
        return StoredBoxes(boxes.where(boxes.classes >= 0), ImageSize(*header["size"]))


def pack_boxes(boxes: Boxes, size: ImageSize, classes: Sequence[str]) -> PackedAnswer:
    """Returns the boxes for the store. Their order and their confidences are no part of an answer."""
    corners = boxes.corners.round(_DECIMALS) + 0.0
    order = np.lexsort((*corners.T[::-1], boxes.classes))
    places, numbers = np.unique(boxes.classes[order], return_inverse=True)
    held = [classes[place] for place in places]
    header = {"version": BOX_FORMAT, "size": size, "classes": held}
    arrays = {"corners": corners[order], "classes": numbers.astype(np.int32)}
    return PackedAnswer(safetensors.numpy.save(arrays, {"diagnose": json.dumps(header)}), held)
