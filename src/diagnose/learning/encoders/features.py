"""Pretrained features, computed once for each image and kept in shards."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain
from pathlib import Path

import numpy as np
import torch

from diagnose.base.code import code_digest
from diagnose.base.devices import arithmetic
from diagnose.base.files import digest_json, replacing, stamp
from diagnose.base.matrices import new_matrix
from diagnose.base.progress import working
from diagnose.data.images import Images, versions
from diagnose.imaging.ids import ID_DTYPE, id_list, positions
from diagnose.learning.encoders.architectures import make_encoder
from diagnose.learning.encoders.embeddings.lookup import GivenView
from diagnose.learning.encoders.encoder import Encoder
from diagnose.learning.encoders.names import Kind, Pooling, kind_of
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

    def scaled_by(self, mean: np.ndarray, deviation: np.ndarray) -> "Features":
        """Returns the same images' features, standardised by these instead."""
        if np.array_equal(mean, self.mean) and np.array_equal(deviation, self.deviation):
            return self
        assert self.lengths is not None
        rows = (self.matrix * self.lengths[:, None] * self.deviation + (self.mean - mean)) / deviation
        lengths = np.linalg.norm(rows, axis=1).clip(min=1e-12)
        return replace(self, matrix=rows / lengths[:, None], mean=mean, deviation=deviation, lengths=lengths)


class FeatureCache:
    """Raw features by image version. Each view has its own, which serve it in any company.

    A view is one encoder's maps, pooled in one way. One pass of an encoder gives all its views.
    """

    def __init__(self, root: Path, pretrained: Pretrained, images: Images, device: torch.device) -> None:
        self.pretrained, self.images, self.device = pretrained, images, device
        self._views: list[_Shards | GivenView] = []
        self._views_by_network: dict[Pretrained, list[_Shards]] = {}
        for part in pretrained.parts:
            if kind_of(part.name) is Kind.EMBEDDINGS:
                self._views.append(GivenView(Path(part.path)))
            else:
                views = [_Shards(root, part, pooling, images, device) for pooling in pretrained.pooling or ("mean",)]
                self._views += views
                self._views_by_network[part] = views
        self._computed = list(chain.from_iterable(self._views_by_network.values()))
        self.folder = self._computed[0].folder if self._computed else root.parent

    def missing(self, ids: np.ndarray) -> np.ndarray:
        """Returns those that a network has yet to look at."""
        return _missing_from(self._computed, ids) if self._computed else ids[:0]

    def compute(self, ids: np.ndarray, pause: Callable[[], None] = lambda: None) -> None:
        """Computes the features that are missing. `pause` is called before each batch goes through a network."""
        for part, views in self._views_by_network.items():
            new = _missing_from(views, ids)
            for start in range(0, len(new), SHARD_SIZE):
                working(f"Computing features: {start:,} of {len(new):,} new images")
                shard = new[start : start + SHARD_SIZE]
                for view, rows in zip(views, self._encode(part, shard, pause), strict=True):
                    view.write(shard, rows)

    def read(self, ids: np.ndarray) -> np.ndarray:
        """Returns the raw features in the order of the sorted `ids`, computing those that are missing."""
        self.compute(ids)
        widths = self.widths(ids)
        matrix = new_matrix(len(ids), sum(widths), self.folder)
        for view, columns in zip(self._views, np.split(matrix, np.cumsum(widths)[:-1], 1), strict=True):
            view.fill(columns, ids)
        return matrix

    def widths(self, ids: np.ndarray) -> list[int]:
        """Returns the width of each view, once these images' features are computed."""
        return [view.width(ids) for view in self._views]

    def _encode(self, part: Pretrained, ids: np.ndarray, pause: Callable[[], None]) -> list[np.ndarray]:
        """Returns each view of one encoder."""
        encoder, pooling = loaded_encoder(part, self.device), self.pretrained.pooling
        widths: list[int] = []

        def side_by_side(images: torch.Tensor) -> torch.Tensor:
            pause()
            maps = encoder(images)
            views = views_of(maps, pooling) if pooling else [stage_means(maps, part.grid)]
            widths[:] = [view.shape[1] for view in views]
            return torch.cat(views, 1)

        rows = np.concatenate(list(run_batches(side_by_side, self.images, ids, part.size, self.device)))
        return np.split(rows, np.cumsum(widths)[:-1], 1)


class _Shards:
    """One view's features. Shards are written whole and never changed, so processes can share the folder."""

    def __init__(self, root: Path, part: Pretrained, pooling: Pooling, images: Images, device: torch.device) -> None:
        key = [code_digest(__name__), part.key, pooling, images.rendering, arithmetic(device)]
        self.folder, self.images = root / digest_json(key), images

    def holds(self, ids: np.ndarray) -> np.ndarray:
        is_held = np.zeros(len(ids), bool)
        for _, _, wanted in self._matches(ids):
            is_held[wanted] = True
        return is_held

    def write(self, ids: np.ndarray, rows: np.ndarray) -> None:
        """Keeps the rows that it lacks."""
        is_new = ~self.holds(ids)
        if not is_new.any():
            return
        shard = np.empty(is_new.sum(), [("id", ID_DTYPE), ("features", np.float32, rows.shape[1:])])
        shard["id"], shard["features"] = versions(self.images, ids[is_new]), rows[is_new]
        with replacing(self.folder / f"{digest_json(id_list(shard['id']))}.npy") as stream:
            np.save(stream, shard)

    def width(self, ids: np.ndarray) -> int:
        return next((_opened(path)["features"].shape[1] for path, _, _ in self._matches(ids)), 0)

    def fill(self, matrix: np.ndarray, ids: np.ndarray) -> None:
        filled = np.zeros(len(ids), bool)
        for path, rows, wanted in self._matches(ids):
            matrix[wanted], filled[wanted] = _opened(path)["features"][rows], True
        if not len(ids) or not filled.all():
            raise OSError(f"Features vanished from {self.folder} while they were read.")
        os.utime(self.folder)  # pruning goes by last use

    def _matches(self, ids: np.ndarray) -> Iterator[tuple[Path, np.ndarray, np.ndarray]]:
        """Each shard that holds some of `ids`, with their rows in it and their places in `ids`."""
        if not len(ids):
            return
        wanted = versions(self.images, ids)
        order = np.argsort(wanted)
        for path in sorted(self.folder.glob("*.npy")):
            with suppress(ValueError, EOFError, FileNotFoundError):  # a damaged shard is a missing one
                held = _ids_in(path, stamp(path))
                where = order[np.searchsorted(wanted, held, sorter=order).clip(max=len(ids) - 1)]
                rows = np.flatnonzero(wanted[where] == held)
                if len(rows):
                    yield path, rows, where[rows]


def standardised_features(cache: FeatureCache, ids: np.ndarray, like: Features | None = None) -> Features:
    """Returns the features, standardised over these images or as `like` was."""
    matrix = cache.read(ids)
    blocks = [matrix[start : start + 4096] for start in range(0, len(matrix), 4096)]
    if like is None:
        mean = np.sum([block.sum(0, dtype=np.float64) for block in blocks], 0) / len(ids)
        spread = np.sqrt(np.sum([np.square(block - mean).sum(0) for block in blocks], 0) / len(ids))
        mean = mean.astype(np.float32)
        deviation = floored(spread).astype(np.float32)
    else:
        mean, deviation = np.array(like.mean), np.array(like.deviation)
    lengths = []
    for block in blocks:
        block -= mean
        block /= deviation
        lengths.append(np.linalg.norm(block, axis=1).clip(min=1e-12))
        block /= lengths[-1][:, None]
    return Features(ids, matrix, mean, deviation, np.concatenate(lengths), cache.widths(ids))


@lru_cache(maxsize=4096)
def _ids_in(shard: Path, _stamp: tuple[int, ...]) -> np.ndarray:
    """They are kept, since they lie between the wide rows, and reading them touches the whole file."""
    return np.array(_opened(shard)["id"])


def _opened(shard: Path) -> np.ndarray:
    return np.load(shard, mmap_mode="r")


def _missing_from(views: list[_Shards], ids: np.ndarray) -> np.ndarray:
    return ids[~np.all([view.holds(ids) for view in views], 0)]


@lru_cache(maxsize=4)
def loaded_encoder(pretrained: Pretrained, device: torch.device) -> Encoder:
    """Returns the frozen encoder on the device. The last few are kept."""
    encoder = make_encoder(pretrained.name, pretrained.size, pretrained).eval()
    return encoder.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def floored(spread: np.ndarray) -> np.ndarray:
    """The floor keeps a feature that is silent in these items from swamping the others on a new one."""
    return np.maximum(spread, 0.02 * spread.mean() + 1e-6)
