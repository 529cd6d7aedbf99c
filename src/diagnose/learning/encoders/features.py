"""Pretrained features, computed once for each image and kept in shards."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch

from diagnose.base.code import code_digest
from diagnose.base.devices import arithmetic
from diagnose.base.files import digest_json, replacing
from diagnose.base.matrices import new_matrix
from diagnose.base.progress import working
from diagnose.data.images import Images, versions
from diagnose.imaging.ids import ID_DTYPE, id_list, positions
from diagnose.learning.encoders.architectures import make_encoder
from diagnose.learning.encoders.encoder import Encoder
from diagnose.learning.encoders.pooling import stage_means, views_of
from diagnose.learning.encoders.weights import Pretrained
from diagnose.learning.networks import run_batches

SHARD_SIZE = 1024


@dataclass(frozen=True)
class Features:
    """Standardised features of unit length."""

    ids: np.ndarray  # sorted
    matrix: np.ndarray
    mean: np.ndarray
    deviation: np.ndarray
    lengths: np.ndarray | None = None  # before the scaling
    widths: list[int] | None = None  # of the views that lie side by side: each encoder, pooled in each way

    def of(self, ids: np.ndarray) -> np.ndarray:
        return np.asarray(self.matrix[positions(self.ids, ids)])


class FeatureCache:
    """Raw features by image version. Each of several joined encoders has its own, which serve it in any company."""

    def __init__(self, root: Path, pretrained: Pretrained, images: Images, device: torch.device) -> None:
        self._parts = [_Shards(root, part, images, device) for part in pretrained.parts]
        self.folder = self._parts[0].folder
        self.pretrained, self.images, self.device = pretrained, images, device

    def missing(self, ids: np.ndarray) -> np.ndarray:
        return ids[~np.all([part.holds(ids) for part in self._parts], 0)]

    def compute(self, ids: np.ndarray) -> None:
        for part in self._parts:
            part.compute(ids[~part.holds(ids)])

    def read(self, ids: np.ndarray) -> np.ndarray:
        """Returns the raw features in the order of the sorted `ids`, computing those that are missing."""
        self.compute(ids)
        widths = [sum(part.widths(ids)) for part in self._parts]
        matrix = new_matrix(len(ids), sum(widths), self.folder)
        for part, columns in zip(self._parts, _split(matrix, widths), strict=True):
            part.fill(columns, ids)
        return matrix

    def widths(self, ids: np.ndarray) -> list[int]:
        """Returns the width of each view in what `read` has given."""
        return [width for part in self._parts for width in part.widths(ids)]


class _Shards:
    """One encoder's features. Shards are written whole and never changed, so processes can share the folder."""

    def __init__(self, root: Path, pretrained: Pretrained, images: Images, device: torch.device) -> None:
        self.folder = root / digest_json([code_digest(__name__), pretrained.key, images.rendering, arithmetic(device)])
        self.pretrained, self.images, self.device = pretrained, images, device

    def holds(self, ids: np.ndarray) -> np.ndarray:
        is_held = np.zeros(len(ids), bool)
        for _, _, wanted in self._matches(ids):
            is_held[wanted] = True
        return is_held

    def compute(self, ids: np.ndarray) -> None:
        for start in range(0, len(ids), SHARD_SIZE):
            working(f"Computing features: {start:,} of {len(ids):,} new images")
            part = ids[start : start + SHARD_SIZE]
            encoder = _encoder(replace(self.pretrained, pooling=()), self.device)  # one serves every pooling
            views = _Views(encoder, self.pretrained)
            rows = np.concatenate(list(run_batches(views, self.images, part, self.pretrained.size, self.device)))
            fields = [(f"view {number}", np.float32, (width,)) for number, width in enumerate(views.widths)]
            shard = np.empty(len(part), [("id", ID_DTYPE), *fields])
            shard["id"] = versions(self.images, part)
            for name, columns in zip(_view_names(shard), _split(rows, views.widths), strict=True):
                shard[name] = columns
            with replacing(self.folder / f"{digest_json(id_list(shard['id']))}.npy") as stream:
                np.save(stream, shard)

    def widths(self, ids: np.ndarray) -> list[int]:
        return next((_widths(shard) for shard, _, _ in self._matches(ids)), [])

    def fill(self, matrix: np.ndarray, ids: np.ndarray) -> None:
        filled = np.zeros(len(ids), bool)
        for shard, rows, wanted in self._matches(ids):
            for name, columns in zip(_view_names(shard), _split(matrix, _widths(shard)), strict=True):
                columns[wanted] = shard[name][rows]
            filled[wanted] = True
        if not len(ids) or not filled.all():
            raise OSError(f"Features vanished from {self.folder} while they were read.")
        os.utime(self.folder)  # pruning goes by last use

    def _matches(self, ids: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Each shard that holds some of `ids`, with their rows in it and their places in `ids`."""
        if not len(ids):
            return
        wanted = versions(self.images, ids)
        order = np.argsort(wanted)
        for path in sorted(self.folder.glob("*.npy")):
            with suppress(ValueError, EOFError, FileNotFoundError):  # a damaged shard is a missing one
                shard = np.load(path, mmap_mode="r")
                held = np.array(shard["id"])
                where = order[np.searchsorted(wanted, held, sorter=order).clip(max=len(ids) - 1)]
                rows = np.flatnonzero(wanted[where] == held)
                if len(rows):
                    yield shard, rows, where[rows]


def standardised_features(cache: FeatureCache, ids: np.ndarray, like: Features | None = None) -> Features:
    """Returns the features, standardised over these images or as `like` was."""
    matrix = cache.read(ids)
    blocks = [matrix[start : start + 4096] for start in range(0, len(matrix), 4096)]
    if like is None:
        mean = np.sum([block.sum(0, dtype=np.float64) for block in blocks], 0) / len(ids)
        spread = np.sqrt(np.sum([np.square(block - mean).sum(0) for block in blocks], 0) / len(ids))
        # The floor keeps a channel that is silent here from swamping the others on a new image.
        mean = mean.astype(np.float32)
        deviation = np.maximum(spread, 0.02 * spread.mean() + 1e-6).astype(np.float32)
    else:
        mean, deviation = np.array(like.mean), np.array(like.deviation)
    lengths = []
    for block in blocks:
        block -= mean
        block /= deviation
        lengths.append(np.linalg.norm(block, axis=1).clip(min=1e-12))
        block /= lengths[-1][:, None]
    return Features(ids, matrix, mean, deviation, np.concatenate(lengths), cache.widths(ids))


class _Views:
    """Returns a batch's views side by side, and keeps their `widths`."""

    def __init__(self, encoder: Encoder, pretrained: Pretrained) -> None:
        self.encoder, self.pretrained = encoder, pretrained
        self.widths: list[int] = []

    def __call__(self, images: torch.Tensor) -> torch.Tensor:
        maps, pooling = self.encoder(images), self.pretrained.pooling
        views = views_of(maps, pooling) if pooling else [stage_means(maps, self.pretrained.grid)]
        self.widths = [view.shape[1] for view in views]
        return torch.cat(views, 1)


def _view_names(shard: np.ndarray) -> list[str]:
    return [name for name in shard.dtype.names or () if name != "id"]


def _widths(shard: np.ndarray) -> list[int]:
    return [shard[name].shape[1] for name in _view_names(shard)]


def _split(matrix: np.ndarray, widths: list[int]) -> list[np.ndarray]:
    return np.split(matrix, np.cumsum(widths)[:-1], 1)


@lru_cache(maxsize=4)
def _encoder(pretrained: Pretrained, device: torch.device) -> Encoder:
    encoder = make_encoder(pretrained.name, pretrained.size, pretrained).eval()
    return encoder.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
