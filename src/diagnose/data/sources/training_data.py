"""Opens the files and published folders that `diagnose train` is pointed at."""

from dataclasses import dataclass
from pathlib import Path

from diagnose.base.errors import UserError, missing
from diagnose.base.files import digest_file, digest_json
from diagnose.data.phantom import phantom_arrays
from diagnose.data.sources import catalog, challenges
from diagnose.data.sources.collections import Collection, Division, divide, from_arrays
from diagnose.data.sources.source import ArraySource, read_npz
from diagnose.imaging.archives.folders import list_files

_PAPER_SIZES = {"acdc": 154, "aptos": 256, "pcam": 96}


@dataclass(frozen=True)
class TrainingData:
    """Known to the cache by its content, or for a published folder by its files' sizes and times."""

    kind: str
    path: Path
    key: str

    @classmethod
    def find(cls, name: str) -> "TrainingData":
        path = Path(name)
        if name == catalog.PHANTOM:
            return cls(name, path, name)
        if not path.exists():
            raise missing(name, "file or folder")
        if path.is_file():
            return cls("npz", path, digest_file(path))
        kind = challenges.recognize(path) if path.is_dir() else None
        if kind:
            return cls(kind, path, digest_json([kind, list_files(path).files]))
        raise UserError(
            f"{name} is not an npz file, a project, or a folder in the layout of ACDC, APTOS 2019 or PatchCamelyon. "
            "For a folder of images, name its masks with --masks."
        )

    def open(self, with_masks: bool, size: int | None) -> Collection:
        """Returns the images with their masks, or else their classes. Large pictures are read at `size`."""
        if self.kind == catalog.PHANTOM:
            arrays = phantom_arrays()
            axial = {name: values[arrays[f"{name.split('_')[0]}_view"] == 0] for name, values in arrays.items()}
            return from_arrays(ArraySource("the synthetic phantom", axial), with_masks)
        if self.kind == "npz":
            return from_arrays(read_npz(self.path), with_masks)
        if with_masks != (self.kind == "acdc"):
            has = "masks, so its task is" if self.kind == "acdc" else "no masks, so its task cannot be"
            raise UserError(f"{self.path} has {has} segmentation.")
        return challenges.open_challenge(self.kind, self.path, size or _PAPER_SIZES[self.kind])


def divide_data(
    data: TrainingData, *, with_masks: bool, size: int | None, budget: int | None, validation: int | None, seed: int
) -> Division:
    """Returns the data, read and divided."""
    return divide(data.open(with_masks, size), budget, seed, validation)
