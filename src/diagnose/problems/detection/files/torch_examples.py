"""A project's images with their boxes, as torchvision's detectors and transforms take them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch
from PIL import Image
from torchvision.transforms import v2
from torchvision.tv_tensors import BoundingBoxes

from diagnose.imaging.archives.faults import reading_now
from diagnose.problems.detection.boxes import Boxes
from diagnose.problems.detection.store import BoxStore, StoredBoxes, image_size
from diagnose.problems.parts.project_view import ProjectView

Target = dict[str, Any]


class BoxExamples:
    """An image is float [3, height, width] in 0..1, and `size` scales its longer side. Labels count from 1.

    A `transform` takes the PIL image and its target, and returns both. Junk has no box.
    """

    def __init__(
        self, project: ProjectView, keys: Sequence[str], size: int | None, transform: Callable[..., Any] | None
    ) -> None:
        self.classes = ["background", *project.settings.classes]
        self.targets = [_target(project, key, index) for index, key in enumerate(keys)]
        self._sources, self._size, self._transform = [project.source(key) for key in keys], size, transform

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        source, target = self._sources[index], dict(self.targets[index])
        with reading_now(source):
            image = Image.fromarray(replace(source.open().middle, aspect=1.0).display()).convert("RGB")
        if self._size:
            sides = [max(1, round(side * self._size / max(image.size))) for side in (image.height, image.width)]
            image, target = v2.Resize(sides)(image, target)
        if self._transform:
            return self._transform(image, target)
        return v2.functional.pil_to_tensor(image) / 255, target


def _target(project: ProjectView, key: str, index: int) -> Target:
    name = project.labels[key].mask
    boxes, size = BoxStore.of(project).read(name) if name else StoredBoxes(Boxes.of([], []), image_size(project, key))
    corners = BoundingBoxes(boxes.corners, format="XYXY", canvas_size=(size.height, size.width), dtype=torch.float32)
    return {"boxes": corners, "labels": torch.from_numpy(boxes.classes + 1), "image_id": index}
