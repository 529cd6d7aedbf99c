"""A project's labelled images for PyTorch."""

from collections.abc import Callable
from typing import Any

import torch
from PIL import Image
from torch.utils.data import Dataset

from diagnose.base.errors import UserError, unknown
from diagnose.data.labels import OOD
from diagnose.imaging.preprocessing import letterbox_all, slices_of
from diagnose.learning.networks import as_input
from diagnose.project.exporting.dataset import dataset_labels, split_of, table_row
from diagnose.project.pixels import read_view
from diagnose.project.state import State

Transform = Callable[[Image.Image], Any]


class LabeledImages(Dataset[tuple[Any, Any]]):
    """Pairs of an image and its answer, such as its place in `classes`. A value for each class comes as a tensor.

    `rows` has each one's row of `diagnose dataset`'s table.
    """

    def __init__(self, state: State, split: str, size: int | None, transform: Transform | None, with_ood: bool) -> None:
        if split not in ("train", "test"):
            raise unknown("split", split, ("train", "test"))
        if state.answer_files.option:
            raise UserError(f"The {state.answer_files.option} go to other tools as files: `dataset` writes them.")
        settings = state.settings
        in_split = (label for label in dataset_labels(state) if split_of(state, label) == split)
        labels = [label for label in in_split if with_ood or label.label != OOD]
        self.classes = [*settings.classes, OOD] if with_ood else list(settings.classes)
        self.rows = [table_row(state, label) for label in labels]
        head = settings.problem.head.for_classes(len(settings.classes))
        targets = torch.tensor(head.targets(labels, settings.classes))
        self.targets: list[Any] = list(targets[:, : len(self.classes)]) if targets.ndim > 1 else targets.tolist()
        self._size = size or max(settings.input_sizes)
        self._sources = [state.source(label.id) for label in labels]
        self._reading, self._transform = settings.reading, transform

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        slices = slices_of(read_view(self._sources[index], self._reading))
        if self._transform:
            images: Any = [self._transform(Image.fromarray(pixels).convert("RGB")) for pixels in slices]
            images = torch.stack(images) if all(map(torch.is_tensor, images)) else images
        else:
            images = as_input(torch.from_numpy(letterbox_all(slices, self._size)))
        return images if self._reading.slices else images[0], self.targets[index]
