"""Finds a source by name in the data folder, checks it, and downloads it on request."""

import re
import sys
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from diagnose.base.environment import offline
from diagnose.base.errors import UserError
from diagnose.base.files import digest_file, digest_json
from diagnose.base.progress import announce
from diagnose.data.phantom import phantom_arrays
from diagnose.data.phantom.volumes import volume_arrays
from diagnose.data.sources.source import ArraySource, Source, TableSource, read_npz

PHANTOM, PHANTOM_3D, CIFAR10, CAMELYON = "phantom", "phantom-3d", "cifar10", "camelyon17"
_CIFAR_FOLDER, _CIFAR_ARCHIVE = "cifar-10-batches-py", "cifar-10-python.tar.gz"
CAMELYON_FOLDER = "camelyon17_v1.0"
_WILDS_URL = "https://wilds.stanford.edu/downloads"


def is_public(name: str) -> bool:
    return name in (CIFAR10, CAMELYON) or _medmnist_entry(name) is not None


def locate(name: str, folder: Path, download: bool = False) -> list[Path]:
    """Returns the files of a source, which are present and, for a public set, true to its checksum."""
    if name in (PHANTOM, PHANTOM_3D):
        return []
    if name == CIFAR10:
        return _locate_cifar(folder, download)
    if name == CAMELYON:
        metadata = folder / CAMELYON_FOLDER / "metadata.csv"
        if not metadata.is_file():
            may_download(CAMELYON, metadata.parent, _WILDS_URL, download)
            wilds_dataset(folder, download=True)
        return [metadata]
    path = folder / (name if name.lower().endswith(".npz") else f"{name}.npz")
    entry = _medmnist_entry(name)
    if entry:
        _ensure(path, *entry, name=path.stem, download=download)
    elif not path.is_file():
        raise UserError(f"There is no {path.name} in {path.parent}. Put it there, or name its folder with --data-dir.")
    return [path]


def fingerprint(name: str, folder: Path, download: bool = False) -> str:
    """Returns a digest that changes when the source's content does."""
    digests = [digest_file(path) for path in locate(name, folder, download)]
    if name == CAMELYON:  # too many patches to read, so a slide counts as changed when a file in it comes or goes
        slides = sorted((folder / CAMELYON_FOLDER).glob("patches/*"))
        digests += [f"{slide.name} {slide.stat().st_mtime_ns}" for slide in slides]
    return digest_json(digests)


def open_source(name: str, folder: Path) -> Source:
    if name == PHANTOM:
        return ArraySource("the synthetic phantom", phantom_arrays())
    if name == PHANTOM_3D:
        return ArraySource("the synthetic 3D phantom", volume_arrays())
    files = locate(name, folder)
    if name == CAMELYON:
        return _open_camelyon(files[0].parent)
    return _open_cifar(folder) if name == CIFAR10 else read_npz(files[0])


def may_download(what: str, path: Path, url: str, download: bool) -> None:
    """Announces a download, or refuses it with a message that says how to get the file."""
    if download and not offline():
        announce(f"Downloading {what} from {url}")
        return
    mend = "Downloads are off in offline mode" if download else f"Run `diagnose fetch {what}` or use --download"
    raise UserError(f"{path.name} is not in {path.parent}. {mend}; or get {url} and put it there.")


def _medmnist_entry(name: str) -> tuple[str, str] | None:
    """The address and MD5 of an official file, such as `dermamnist` or `dermamnist_64.npz`."""
    match = re.fullmatch(r"([a-z]+mnist(?:3d)?)(_\d+)?(\.npz)?", name)
    if not match:
        return None
    from medmnist.info import INFO

    info, size = INFO.get(match[1], {}), match[2] or ""
    return (info[f"url{size}"], info[f"MD5{size}"]) if f"url{size}" in info else None


def _ensure(path: Path, url: str, md5: str, *, name: str, download: bool) -> None:
    if path.is_file():
        if digest_file(path, "md5") == md5:
            return
        raise UserError(
            f"{path} does not match the official checksum: it is truncated or changed. "
            f"Delete it, then get {url} and put it in {path.parent}."
        )
    may_download(name, path, url, download)
    from torchvision.datasets.utils import download_url

    partial = path.with_name(f"{path.name}.partial")
    try:
        download_url(url, path.parent, partial.name, md5)
        partial.replace(path)
    except (OSError, RuntimeError) as error:
        raise UserError(f"Could not download {path.name} ({error}). Get {url} and put it in {path.parent}.") from None
    finally:
        partial.unlink(missing_ok=True)


def _locate_cifar(folder: Path, download: bool) -> list[Path]:
    from torchvision.datasets import CIFAR10 as Cifar
    from torchvision.datasets.utils import extract_archive

    files = [folder / _CIFAR_FOLDER / name for name, _ in Cifar.train_list + Cifar.test_list]
    if not all(path.is_file() for path in files):
        _ensure(folder / _CIFAR_ARCHIVE, Cifar.url, Cifar.tgz_md5, name=CIFAR10, download=download)
        extract_archive(folder / _CIFAR_ARCHIVE, folder)
    return files


def _open_cifar(folder: Path) -> ArraySource:
    from torchvision.datasets import CIFAR10 as Cifar

    arrays: dict[str, np.ndarray] = {}
    for split in ("train", "test"):
        try:
            part = Cifar(folder, train=split == "train")
        except RuntimeError:
            mend = "Delete it and run `diagnose fetch cifar10`."
            raise UserError(f"{folder / _CIFAR_FOLDER} does not match the official checksums. {mend}") from None
        arrays |= {f"{split}_images": part.data, f"{split}_labels": np.array(part.targets)}
    return ArraySource(CIFAR10, arrays)


def _open_camelyon(folder: Path) -> TableSource:
    """Camelyon17-WILDS, read one patch at a time. A fixed fifth of each slide's patches is the test split.

    WILDS keeps whole centres for testing, but scenario D needs both patches to pick and a test set from centre 1.
    """
    import pandas as pd

    types = {"patient": str, **dict.fromkeys(("node", "x_coord", "y_coord", "tumor", "slide", "center"), np.int64)}
    try:
        table = pd.read_csv(folder / "metadata.csv", usecols=list(types), dtype=types)
    except ValueError as error:
        raise UserError(f"{folder / 'metadata.csv'} is not the metadata of Camelyon17-WILDS: {error}") from None
    table["patient"] = table["patient"].str.zfill(3)  # a table saved again by a spreadsheet has lost its zeros
    table["labels"] = table["tumor"]

    def read(rows: np.ndarray) -> np.ndarray:
        patches = [_read_patch(folder, row) for row in table.iloc[rows].itertuples()]
        return np.stack(patches) if patches else np.zeros((0, 96, 96, 3), np.uint8)

    is_held_out = table.groupby(["slide", "tumor"]).cumcount() % 5 == 4
    return TableSource({name: table[name].to_numpy() for name in table}, np.where(is_held_out, "test", "train"), read)


def _read_patch(folder: Path, row: Any) -> np.ndarray:
    slide = f"patient_{row.patient}_node_{row.node}"
    path = folder / "patches" / slide / f"patch_{slide}_x_{row.x_coord}_y_{row.y_coord}.png"
    try:
        with Image.open(path) as patch:
            return np.asarray(patch.convert("RGB"))
    except OSError:
        raise UserError(f"{path} is missing or damaged. Get the set again from {_WILDS_URL}.") from None


def wilds_dataset(root: Path, download: bool) -> Any:
    """Returns WILDS's own data set, which serves only to download it."""
    sys.modules.setdefault("outdated", None)  # type: ignore[arg-type]  # or importing wilds would call PyPI
    try:
        from wilds.datasets.camelyon17_dataset import Camelyon17Dataset
    except ImportError:
        raise UserError("Downloading Camelyon17 needs the `wilds` extra. Install it, or unpack it yourself.") from None
    try:
        return Camelyon17Dataset(root_dir=str(root), download=download)
    except OSError:
        raise UserError(f"Could not download Camelyon17. Unpack it from {_WILDS_URL} into {root}.") from None
