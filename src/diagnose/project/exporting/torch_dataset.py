"""A project's labelled images for PyTorch."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils.data import Dataset

from diagnose.base.errors import unknown
from diagnose.data.labels import OOD
from diagnose.imaging.archives.faults import reading_now
from diagnose.imaging.preprocessing import letterbox_all, slices_of
from diagnose.learning.networks import as_input
from diagnose.problems.parts.answer_files import TorchExamples
from diagnose.project.exporting.dataset import dataset_labels, split_of, table_row
from diagnose.project.state import State

Transform = Callable[..., Any]  # of a PIL image, and where the answer is a file, of its target too


class LabeledImages(Dataset[tuple[Any, Any]]):
    """Pairs of an image and its answer, such as its place in `classes`. A value for each class comes as a tensor.

    `rows` has each one's row of `diagnose dataset`'s table.
    """

    def __init__(
        self,
        state: State,
        split: str,
        *,
        size: int | None,
        transform: Transform | None,
        with_ood: bool,
        all_parts: bool,
    ) -> None:
        if split not in ("train", "test"):
            raise unknown("split", split, ("train", "test"))
        settings = state.settings
        in_split = (label for label in dataset_labels(state) if split_of(state, label) == split)
        labels = [label for label in in_split if with_ood or label.label != OOD]
        self.rows = [table_row(state, label) for label in labels]
        self._of_files: TorchExamples | None = None
        if state.answer_files.option:
            self._of_files = state.answer_files.torch_examples([label.id for label in labels], size, transform)
            self.classes, self.targets = self._of_files.classes, self._of_files.targets
            return
        self.classes = [*settings.classes, OOD] if with_ood else list(settings.classes)
        head = settings.problem.head.for_classes(len(settings.classes))
        targets = torch.tensor(head.targets(labels, settings.classes))
        self.targets = list(targets[:, : len(self.classes)]) if targets.ndim > 1 else targets.tolist()
        self._size = size or max(settings.input_sizes)
        self._sources = [state.source(label.id) for label in labels]
        self._reading, self._transform, self._all_parts = settings.reading, transform, all_parts

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        if self._of_files is not None:
            return self._of_files[index]
        source, reading = self._sources[index], self._reading
        with reading_now(source):
            case = source.case(reading)
            if reading.has_parts:
                parts = [self._of_part(part) for part in case.parts(None if self._all_parts else case.spread())]
            else:
                parts = [self._of_part(case.overview())]
        return parts[0] if reading.unit in ("image", "tile") else _stacked(parts), self.targets[index]

    def _of_part(self, part: np.ndarray) -> Any:
        if self._transform:
            channels = [self._transform(Image.fromarray(pixels).convert("RGB")) for pixels in slices_of(part)]
        else:
            channels = list(as_input(torch.from_numpy(letterbox_all(slices_of(part), self._size))))
        return _stacked(channels) if self._reading.channels else channels[0]


def _stacked(images: list[Any]) -> Any:
    """Whatever a transform makes that is no tensor, or that differs in size, stays a list."""
    can_stack = all(torch.is_tensor(image) and image.shape == images[0].shape for image in images)
    return torch.stack(images) if can_stack else images
