"""A project's labelled images for PyTorch."""

from collections.abc import Callable
from typing import Any

import torch
from PIL import Image
from torch.utils.data import Dataset

from diagnose.base.errors import unknown
from diagnose.data.labels import OOD
from diagnose.imaging.preprocessing import letterbox_all, slices_of
from diagnose.learning.networks import as_input
from diagnose.project.exporting.dataset import labelled_items, table_row
from diagnose.project.pixels import read_view
from diagnose.project.state import State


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
        with_ood: bool,
        transform: Callable[[Image.Image], Any] | None,
    ) -> None:
        if split not in ("train", "test"):
            raise unknown("split", split, ("train", "test"))
        settings = state.settings
        items = [item for item in labelled_items(state) if item.split == split and (with_ood or item.label != OOD)]
        self.classes = [*settings.classes, OOD] if with_ood else list(settings.classes)
        self.rows = [table_row(state, item) for item in items]
        self.targets: list[Any] = [
            torch.tensor(target[: len(self.classes)]) if isinstance(target, list) else target
            for target in state.rules.targets([state.labels[item.id] for item in items])
        ]
        self._size = size or max(settings.input_sizes)
        self._sources = [state.source(item.id) for item in items]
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
