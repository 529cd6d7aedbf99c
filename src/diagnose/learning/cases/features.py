"""The pretrained features of every part of an item, computed once and kept in a file for each item."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from diagnose.base.code import code_digest
from diagnose.base.devices import arithmetic
from diagnose.base.files import digest_json, replacing
from diagnose.base.progress import working
from diagnose.data.images import Cases
from diagnose.imaging.cases.describing import describe_parts
from diagnose.imaging.ids import id_list
from diagnose.learning.cases.network import describe
from diagnose.learning.encoders.features import loaded_encoder
from diagnose.learning.encoders.weights import Pretrained
from diagnose.learning.networks import as_input, batch_size


class PartFeatures(NamedTuple):
    values: np.ndarray  # [parts, channels, width]
    widths: list[int]  # of the views that lie side by side in that


class PartCache:
    """A file's fields are the views. Files are written whole and never changed, so processes can share the folder."""

    def __init__(self, root: Path, pretrained: Pretrained, cases: Cases, device: torch.device) -> None:
        self.pretrained, self.cases, self.device = pretrained, cases, device
        self.folder = root / digest_json([code_digest(__name__), pretrained.key, arithmetic(device)])

    def compute(self, ids: np.ndarray) -> None:
        """Describes those of these items that it lacks."""
        new = [key for key in id_list(ids) if self._read(key) is None]
        for done, key in enumerate(new):
            working(f"Looking at every part: {done:,} of {len(new):,} new items")
            self._write(key)
        if len(ids):
            os.utime(self.folder)  # pruning goes by last use

    def of(self, key: str) -> PartFeatures:
        """Returns an item's features, which `compute` must have seen. They are mapped into memory, and not read."""
        features = self._read(key)
        if features is None:
            raise OSError(f"Features vanished from {self.folder} while they were read.")
        return features

    def _path(self, key: str) -> Path:
        return self.folder / f"{digest_json(self.cases.version(key))}.npy"

    def _read(self, key: str) -> PartFeatures | None:
        with suppress(ValueError, EOFError, FileNotFoundError):  # a damaged file is a missing one
            stored = np.load(self._path(key), mmap_mode="c")
            widths = [stored.dtype[name].shape[0] for name in stored.dtype.names]
            return PartFeatures(np.asarray(stored[..., None]).view(np.float32), widths)
        return None

    def _write(self, key: str) -> None:
        pretrained, device = self.pretrained, self.device
        encoder = loaded_encoder(pretrained, device)
        widths: list[int] = []

        @torch.inference_mode()
        def side_by_side(pixels: np.ndarray) -> np.ndarray:
            views = describe(encoder, pretrained.pooling, as_input(torch.from_numpy(pixels).to(device)))
            widths[:] = [view.shape[1] for view in views]
            return torch.cat(views, 1).cpu().numpy()

        with self.cases.opened(key) as case:
            values = describe_parts(case, pretrained.size, side_by_side, batch_size(pretrained.size, 1, device))
        fields = [(f"view{number}", np.float32, (width,)) for number, width in enumerate(widths)]
        with replacing(self._path(key)) as stream:
            np.save(stream, values.view(fields)[..., 0])
