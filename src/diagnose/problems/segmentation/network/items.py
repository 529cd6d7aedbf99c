"""The items that the network of masks trains and runs on, each read from the archive when it is needed."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from diagnose.base.code import code_digest
from diagnose.base.errors import UserError
from diagnose.base.files import digest_json
from diagnose.imaging.archives.archive import ItemSource
from diagnose.imaging.masks.grid import VoxelGrid
from diagnose.imaging.masks.image import MaskImage
from diagnose.imaging.masks.slices import SeriesChanged
from diagnose.problems.parts.annotations import Annotation
from diagnose.problems.parts.project_view import ProjectView
from diagnose.problems.segmentation.head import Unjudged
from diagnose.problems.segmentation.store import MaskStore, open_image

MOST_OF_POOL, _MOST_VOXELS = 200, 1_000_000_000  # that are read for one purpose
_FEWEST_OF_POOL = 8


@dataclass(frozen=True)
class MaskItem:
    source: ItemSource
    version: str  # of its pixels
    mask: str = ""  # its name in the store, if it has one
    unjudged: Unjudged = ()  # the classes on which that mask is silent


@dataclass(frozen=True)
class MaskItems:
    items: list[MaskItem]
    store: MaskStore
    is_volumes: bool
    channels: Sequence[str] = ()  # by name, if there are several

    def __len__(self) -> int:
        return len(self.items)

    def open(self, row: int) -> MaskImage:
        return open_image(self.items[row].source, self.channels)

    def mask(self, row: int, grid: VoxelGrid) -> np.ndarray:
        """Returns an item's mask on that grid."""
        try:
            return self.store.read(self.items[row].mask, grid)
        except SeriesChanged as error:
            raise UserError(f"{self.items[row].source.path}: {error}.") from None

    def unjudged(self, row: int) -> Unjudged:
        return self.items[row].unjudged

    def only(self, rows: np.ndarray) -> Self:
        return replace(self, items=[self.items[row] for row in rows])

    def plus(self, other: Self) -> Self:
        return replace(self, items=self.items + other.items)

    @property
    def key(self) -> str:
        """What the cache knows them by. It covers the code that reads them, which the training does not import."""
        stacks = (item.source.stack for item in self.items)
        geometry = [stack and [stack.affine, stack.offsets] for stack in stacks]
        has_masks = any(item.mask for item in self.items)
        meaning = [list(self.store.classes), dict(self.store.spellings)] if has_masks else None
        content = [(item.version, item.mask, item.unjudged) for item in self.items]
        return digest_json([content, geometry, meaning, list(self.channels), code_digest(__name__)])


def items_of(project: ProjectView, keys: Sequence[str], answers: Mapping[str, Annotation] | None = None) -> MaskItems:
    """Returns these items of a project, with the masks of their labels if they have any, or of these `answers`."""
    classes, items = project.settings.classes, []
    for key in keys:
        item = MaskItem(project.source(key), project.items[key].version + key)
        if label := (project.labels if answers is None else answers).get(key):
            unjudged = tuple(classes.index(name) + 1 for name in label.unjudged(classes))
            item = replace(item, mask=label.mask, unjudged=unjudged)
        items.append(item)
    return MaskItems(items, MaskStore.of(project), project.settings.unit == "series", project.settings.channels)


def affordable(pool: MaskItems, fewest: int = _FEWEST_OF_POOL) -> MaskItems:
    """Returns the first that can be read in good time, without masks. Ids are digests, so that is a random sample."""
    stacks = (item.source.stack for item in pool.items)
    voxels = [len(stack.frames) * math.prod(stack.header.shape) if stack else 0 for stack in stacks]
    is_affordable = np.cumsum(voxels) * max(1, len(pool.channels)) <= _MOST_VOXELS
    count = max(fewest, min(MOST_OF_POOL, int(is_affordable.sum())))
    return replace(pool, items=[MaskItem(item.source, item.version) for item in pool.items[:count]])
