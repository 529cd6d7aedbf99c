"""A project's masks. Each is named by a digest of its content, so none is ever overwritten.

Like a journal's lines, each is kept twice: in the working tree, from where DVC shares it, and inside git's own folder.
"""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from diagnose.base.errors import UserError
from diagnose.base.files import write
from diagnose.storage.git import is_on_branch, private_folder

if TYPE_CHECKING:
    import numpy as np

    from diagnose.data.masks.grid import Grid

FOLDER, SUFFIX = "masks", ".safetensors"
MASK_FORMAT = 1
PANEL = "+"  # joins the names of several readers' masks, whose consensus is meant


@dataclass(frozen=True)
class PackedMask:
    """As runs of equal values. That is small, and unlike compression gives the same bytes on every machine."""

    content: bytes
    classes: list[str]  # those that it holds

    @classmethod
    def of(cls, mask: "np.ndarray", grid: "Grid", classes: Sequence[str]) -> "PackedMask":
        import numpy as np
        import safetensors.numpy

        flat = mask.ravel()
        starts = np.r_[0, np.flatnonzero(flat[1:] != flat[:-1]) + 1]
        numbers = np.union1d(flat[starts], [0])
        held = [classes[number - 1] for number in numbers[1:]]
        affine = (grid.affine.round(4) + 0.0).tolist() if grid.is_oriented and grid.affine is not None else None
        header = {"version": MASK_FORMAT, "shape": mask.shape, "classes": held, "affine": affine}
        runs = {"values": np.searchsorted(numbers, flat[starts]).astype(np.uint8), "starts": starts.astype(np.uint32)}
        return cls(safetensors.numpy.save(runs, {"diagnose": json.dumps(header)}), held)

    @cached_property
    def name(self) -> str:
        return "m" + hashlib.sha256(self.content).hexdigest()[:24]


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

    def read(self, name: str, grid: "Grid | None" = None) -> "np.ndarray":
        """On `grid`, which may have gained slices since."""
        masks = [self._read(each, grid) for each in name.split(PANEL)]
        return masks[0] if len(masks) == 1 else _consensus(masks)

    def _read(self, name: str, grid: "Grid | None") -> "np.ndarray":
        import numpy as np
        from safetensors import safe_open

        from diagnose.data.imaging.limits import Unreadable
        from diagnose.data.masks.placing import place

        if (path := next((each for each in _places(self.root, name) if each.exists()), None)) is None:
            raise UserError(
                f"The mask {name} is neither here nor on a DVC remote. In the clone that has it, add a remote with "
                "`dvc remote add`, and run `diagnose sync`."
            )
        if PackedMask(path.read_bytes(), []).name != name:
            raise UserError(f"{path} is damaged. Delete it, and `diagnose sync` brings back another copy.")
        with safe_open(path, "numpy") as file:
            header = json.loads(file.metadata()["diagnose"])
            if header["version"] > MASK_FORMAT:
                raise UserError(f"{path} has mask format {header['version']}. Upgrade diagnose.")
            values, starts = file.get_tensor("values"), file.get_tensor("starts")
        number_of = {each: number for number, each in enumerate(self.classes, 1)}
        numbers = [0, *(number_of.get(self.spellings.get(each.casefold(), ""), 0) for each in header["classes"])]
        lengths = np.diff(np.r_[starts.astype(np.int64), np.prod(header["shape"])])
        mask = np.repeat(np.array(numbers, np.uint8)[values], lengths).reshape(header["shape"])
        if grid is None or mask.shape == grid.shape:
            return mask
        try:
            return place(mask, [np.array(header["affine"])] if header["affine"] else [], grid).mask
        except Unreadable:
            raise Unreadable("it has changed in size since it was outlined, and its mask no longer fits") from None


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


def _consensus(masks: "list[np.ndarray]") -> "np.ndarray":
    """Each voxel's majority. Where that is a tie, as between two readers, the line runs midway."""
    import numpy as np
    from scipy.ndimage import gaussian_filter

    best, mask = np.zeros(masks[0].shape, np.float32), np.zeros_like(masks[0])
    for value in range(max(each.max() for each in masks) + 1):
        votes = np.sum([each == value for each in masks], 0, np.float32)
        votes += gaussian_filter(votes, 2) / (len(masks) + 1)
        mask[votes > best] = value
        np.maximum(best, votes, out=best)
    return mask
