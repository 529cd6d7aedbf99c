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
from diagnose.project.examples import answers_of
from diagnose.project.exporting.dataset import labelled_rows
from diagnose.project.pixels import read_view, source_of
from diagnose.project.state import State


class LabeledImages(Dataset[tuple[Any, Any]]):
    """Pairs of an image and its place in `classes`, or for findings a tensor of 1, 0 and -1 for unknown.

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
        if settings.task == "segmentation":
            raise UserError("Masks go to other tools as files: `dataset` writes them in nnU-Net's layout.")
        self.classes = [*settings.classes, OOD] if with_ood else list(settings.classes)
        self.rows = [row for row in labelled_rows(state) if row["split"] == split and (with_ood or row["label"] != OOD)]
        targets = answers_of(state, {row["id"]: state.labels[row["id"]] for row in self.rows}).targets
        self.targets: list[Any] = (
            list(torch.tensor(targets[:, : len(self.classes)])) if settings.has_sets else targets.tolist()
        )
        self._size = size or max(settings.input_sizes)
        self._sources = [source_of(state.folder, state.items[row["id"]].path) for row in self.rows]
        self._reading, self._transform = settings.reading, transform

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        slices = slices_of(read_view(self._sources[index], self._reading))
        if self._transform:
            images: Any = [self._transform(Image.fromarray(each).convert("RGB")) for each in slices]
            images = torch.stack(images) if all(map(torch.is_tensor, images)) else images
        else:
            images = as_input(torch.from_numpy(letterbox_all(slices, self._size)))
        return images if self._reading.slices else images[0], self.targets[index]
