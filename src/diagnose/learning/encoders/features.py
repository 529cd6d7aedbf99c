"""Pretrained features, computed once for each image and kept in shards."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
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
from diagnose.learning.encoders.weights import Pretrained
from diagnose.learning.networks import run_batches, stage_means

SHARD_SIZE = 1024


@dataclass(frozen=True)
class Features:
    """Standardised features of unit length."""

    ids: np.ndarray  # sorted
    matrix: np.ndarray
    mean: np.ndarray
    deviation: np.ndarray
    lengths: np.ndarray | None = None  # before the scaling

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
        ends = np.cumsum([part.width(ids) for part in self._parts])
        matrix = new_matrix(len(ids), int(ends[-1]), self.folder)
        for part, columns in zip(self._parts, np.split(matrix, ends[:-1], 1), strict=True):
            part.fill(columns, ids)
        return matrix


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
        grid = self.pretrained.grid
        for start in range(0, len(ids), SHARD_SIZE):
            working(f"Computing features: {start:,} of {len(ids):,} new images")
            part = ids[start : start + SHARD_SIZE]
            encoder = _encoder(self.pretrained, self.device)
            shard = np.empty(len(part), [("id", ID_DTYPE), ("features", np.float32, (sum(encoder.widths) * grid**2,))])
            batches = run_batches(partial(_means, encoder, grid), self.images, part, self.pretrained.size, self.device)
            shard["id"] = versions(self.images, part)
            shard["features"] = np.concatenate(list(batches))
            with replacing(self.folder / f"{digest_json(id_list(shard['id']))}.npy") as stream:
                np.save(stream, shard)

    def width(self, ids: np.ndarray) -> int:
        return next((shard["features"].shape[1] for shard, _, _ in self._matches(ids)), 0)

    def fill(self, matrix: np.ndarray, ids: np.ndarray) -> None:
        filled = np.zeros(len(ids), bool)
        for shard, rows, wanted in self._matches(ids):
            matrix[wanted], filled[wanted] = shard["features"][rows], True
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
    return Features(ids, matrix, mean, deviation, np.concatenate(lengths))


def _means(encoder: Encoder, grid: int, images: torch.Tensor) -> torch.Tensor:
    return stage_means(encoder(images), grid)


@lru_cache(maxsize=2)
def _encoder(pretrained: Pretrained, device: torch.device) -> Encoder:
    encoder = make_encoder(pretrained.name, pretrained.size, pretrained).eval()
    return encoder.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
