"""A project's masks. Each is named by a digest of its content, so none is ever overwritten.

Like a journal's lines, each is kept twice: in the working tree, from where DVC shares it, and inside git's own folder.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from diagnose.base.errors import UserError
from diagnose.base.files import write
from diagnose.imaging.masks import UNJUDGED
from diagnose.project.storage.git import is_on_branch, private_folder

if TYPE_CHECKING:
    import numpy as np

    from diagnose.imaging.masks.grid import VoxelGrid

FOLDER, SUFFIX = "masks", ".safetensors"
# Format 2 adds unjudged voxels, and where each slice of a DICOM series lay. A mask that needs neither is still written
# in format 1, and so keeps its name.
MASK_FORMAT = 2
PANEL = "+"  # joins the names of several readers' masks, whose consensus is meant


@dataclass(frozen=True)
class PackedMask:
    """As runs of equal values. That is small, and unlike compression gives the same bytes on every machine."""

    content: bytes
    classes: list[str]  # those that it holds

    @classmethod
    def of(cls, mask: "np.ndarray", grid: "VoxelGrid", classes: Sequence[str]) -> "PackedMask":
        import numpy as np
        import safetensors.numpy

        flat = mask.ravel()
        starts = np.r_[0, np.flatnonzero(flat[1:] != flat[:-1]) + 1]
        values = flat[starts]
        is_judged = values != UNJUDGED
        numbers = np.union1d(values[is_judged], [0])
        held = [classes[number - 1] for number in numbers[1:]]
        affine = (grid.affine.round(4) + 0.0).tolist() if grid.is_oriented and grid.affine is not None else None
        slices = _slices_of(grid)
        version = MASK_FORMAT if slices or not is_judged.all() else 1
        header = {"version": version, "shape": mask.shape, "classes": held, "affine": affine, **slices}
        values = np.where(is_judged, np.searchsorted(numbers, values), UNJUDGED)
        runs = {"values": values.astype(np.uint8), "starts": starts.astype(np.uint32)}
        return cls(safetensors.numpy.save(runs, {"diagnose": json.dumps(header)}), held)

    @cached_property
    def name(self) -> str:
        return "m" + hashlib.sha256(self.content).hexdigest()[:24]


class Drawn(NamedTuple):
    """A stored mask, on the grid that its image had when it was drawn."""

    mask: "np.ndarray"
    grid: "VoxelGrid"


@dataclass(frozen=True)
class MaskStore:
    """It gives masks in today's `classes`. `spellings` has today's name for each former one, in lower case."""

    root: Path
    classes: Sequence[str]
    spellings: Mapping[str, str]

    def add(self, mask: PackedMask) -> None:
        """On disk when it returns."""
        backup, shared = _places(self.root, mask.name)
        for path in (backup, shared) if is_on_branch(self.root) else (backup,):
            if not path.exists():
                write(path, mask.content, durable=True)

    def holds(self, name: str) -> bool:
        return all(any(map(Path.exists, _places(self.root, each))) for each in name.split(PANEL))

    def read(self, name: str, grid: "VoxelGrid | None" = None) -> "np.ndarray":
        """On `grid`, whose slices are UNJUDGED if they came after the outline. Raises `Misfit` if that is in doubt."""
        from diagnose.imaging.masks.slices import carried

        drawn = [self.drawn(each) for each in name.split(PANEL)]
        grid = grid or max((each.grid for each in drawn), key=lambda own: own.shape[0])
        masks = [carried(each.mask, each.grid, grid) for each in drawn]
        return masks[0] if len(masks) == 1 else _consensus(masks)

    def depths(self, name: str) -> set[int]:
        """How many slices its series had for each reader. No voxel is unpacked."""
        from safetensors import safe_open

        depths = set()
        for each in name.split(PANEL):
            with safe_open(self._path(each), "numpy") as file:
                depths.add(json.loads(file.metadata()["diagnose"])["shape"][0])
        return depths

    def lost_slices(self, name: str, grid: "VoxelGrid") -> list[int]:
        """The slices with an outline that `grid` no longer has, counted from 1 as the series was then."""
        from diagnose.imaging.masks.slices import lost_slices

        return max((lost_slices(*self.drawn(each), grid) for each in name.split(PANEL)), key=len)

    def late_slices(self, name: str, grid: "VoxelGrid") -> list[int]:
        """The slices of `grid` that came after the outline, counted from 0."""
        from diagnose.imaging.masks.slices import frames_now

        seen = {number for each in name.split(PANEL) for number in frames_now(self.drawn(each).grid, grid).tolist()}
        return [number for number in range(grid.shape[0]) if number not in seen]

    def says(self, name: str, mask: "np.ndarray", grid: "VoxelGrid") -> bool:
        """Whether the stored mask is this one on this grid, in whatever format and under whatever classes' names."""
        import numpy as np

        from diagnose.imaging.masks.slices import Misfit

        try:
            return self.holds(name) and np.array_equal(self.read(name, grid), mask)
        except Misfit:
            return False

    def pack(self, mask: "np.ndarray", grid: "VoxelGrid", known: Iterable[str]) -> PackedMask:
        """If one of the `known` masks says the same, it is that one. So equal answers have equal names."""
        packed = PackedMask.of(mask, grid, self.classes)
        names = [name for name in known if PANEL not in name]
        if packed.name in names:
            return packed
        same = next((name for name in reversed(names) if self.says(name, mask, grid)), None)
        return PackedMask(self._path(same).read_bytes(), packed.classes) if same else packed

    def drawn(self, name: str) -> Drawn:
        """One reader's mask, and no consensus."""
        import numpy as np
        from safetensors import safe_open

        from diagnose.imaging.masks.grid import VoxelGrid

        path = self._path(name)
        with safe_open(path, "numpy") as file:
            header = json.loads(file.metadata()["diagnose"])
            if header["version"] > MASK_FORMAT:
                raise UserError(f"{path} has mask format {header['version']}. Upgrade diagnose.")
            values, starts = file.get_tensor("values"), file.get_tensor("starts")
        number_of = {each: number for number, each in enumerate(self.classes, 1)}
        numbers = np.zeros(UNJUDGED + 1, np.uint8)
        numbers[UNJUDGED] = UNJUDGED
        for value, held in enumerate(header["classes"], 1):
            numbers[value] = number_of.get(self.spellings.get(held.casefold(), ""), 0)
        lengths = np.diff(np.r_[starts.astype(np.int64), np.prod(header["shape"])])
        mask = np.repeat(numbers[values], lengths).reshape(header["shape"])
        grid = VoxelGrid(
            mask.shape,
            np.array(header["affine"]) if header["affine"] else None,
            is_oriented=bool(header["affine"]),
            offsets=header.get("offsets") or None,
            marks=tuple(header.get("marks", ())),
            knows_steps="offsets" in header or len(mask) < 3,
        )
        return Drawn(mask, grid)

    def _path(self, name: str) -> Path:
        """Of a copy that is whole."""
        path = next((each for each in _places(self.root, name) if each.exists()), None)
        if path is None:
            raise UserError(
                f"The mask {name} is neither here nor on a DVC remote. In the clone that has it, add a remote with "
                "`dvc remote add`, and run `diagnose sync`."
            )
        if PackedMask(path.read_bytes(), []).name != name:
            raise UserError(f"{path} is damaged. Delete it, and `diagnose sync` brings back another copy.")
        return path


def mirror(root: Path) -> None:
    """Gives the working tree and the backup the masks that each lacks."""
    held = {path.name: path for folder in _folders(root) for path in folder.glob(f"m*{SUFFIX}")}
    for name, source in held.items():
        for path in (folder / name for folder in _folders(root)):
            if not path.exists():
                write(path, source.read_bytes(), durable=True)


def _folders(root: Path) -> list[Path]:
    return [private_folder(root) / FOLDER, root / FOLDER]


def _places(root: Path, name: str) -> list[Path]:
    return [folder / f"{name}{SUFFIX}" for folder in _folders(root)]


def _slices_of(grid: "VoxelGrid") -> dict[str, list[float] | list[str]]:
    """The fields by which a series' slices are found again when others have arrived. Even steps have no offsets."""
    if grid.marks:
        return {"marks": list(grid.marks)}
    if grid.is_oriented and grid.knows_steps and not grid.is_one_file and grid.shape[0] > 2:
        return {"offsets": [round(offset, 4) for offset in grid.offsets or ()]}
    return {}


def _consensus(masks: "list[np.ndarray]") -> "np.ndarray":
    """Each voxel's majority among those who judged it. At a tie, as between two readers, the line runs midway."""
    import numpy as np
    from scipy.ndimage import gaussian_filter

    best, mask = np.zeros(masks[0].shape, np.float32), np.full_like(masks[0], UNJUDGED)
    for value in range(max(each.max(where=each != UNJUDGED, initial=0) for each in masks) + 1):
        votes = np.sum([each == value for each in masks], 0, np.float32)
        nearby = gaussian_filter(votes, 2) / (len(masks) + 1)
        votes = np.where(votes > 0, votes + nearby, 0)
        mask[votes > best] = value
        np.maximum(best, votes, out=best)
    return mask
