"""Finds a source by name in the data folder, checks it, and downloads it on request."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from diagnose.base.environment import offline
from diagnose.base.errors import UserError
from diagnose.base.files import digest_file, digest_json
from diagnose.base.progress import announce
from diagnose.data.phantom import phantom_arrays
from diagnose.data.phantom.volumes import volume_arrays
from diagnose.data.sources import camelyon
from diagnose.data.sources.source import ArraySource, Source, read_npz

PHANTOM, PHANTOM_3D, CIFAR10, CAMELYON = "phantom", "phantom-3d", "cifar10", "camelyon17"
_CIFAR_FOLDER, _CIFAR_ARCHIVE = "cifar-10-batches-py", "cifar-10-python.tar.gz"


def is_public(name: str) -> bool:
    return name in (CIFAR10, CAMELYON) or _medmnist_entry(name) is not None


def locate(name: str, folder: Path, download: bool = False) -> list[Path]:
    """Returns the files of a source, which are present and, for a public set, true to its checksum."""
    if name in (PHANTOM, PHANTOM_3D):
        return []
    if name == CIFAR10:
        return _locate_cifar(folder, download)
    if name == CAMELYON:
        metadata = folder / camelyon.FOLDER / "metadata.csv"
        if not metadata.is_file():
            may_download(CAMELYON, metadata.parent, camelyon.URL, download)
            camelyon.wilds_dataset(folder, download=True)
        return [metadata]
    path = folder / (name if name.lower().endswith(".npz") else f"{name}.npz")
    if entry := _medmnist_entry(name):
        _ensure(path, *entry, name=path.stem, download=download)
    elif not path.is_file():
        raise UserError(f"There is no {path.name} in {path.parent}. Put it there, or name its folder with --data-dir.")
    return [path]


def fingerprint(name: str, folder: Path, download: bool = False) -> str:
    """Returns a digest that changes when the source's content does."""
    digests = [digest_file(path) for path in locate(name, folder, download)]
    if name == CAMELYON:  # too many patches to read, so a slide counts as changed when a file in it comes or goes
        slides = sorted((folder / camelyon.FOLDER).glob("patches/*"))
        digests += [f"{slide.name} {slide.stat().st_mtime_ns}" for slide in slides]
    return digest_json(digests)


def open_source(name: str, folder: Path) -> Source:
    if name == PHANTOM:
        return ArraySource("the synthetic phantom", phantom_arrays())
    if name == PHANTOM_3D:
        return ArraySource("the synthetic 3D phantom", volume_arrays())
    files = locate(name, folder)
    if name == CAMELYON:
        return camelyon.Camelyon(files[0].parent)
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
    if path.is_file() and digest_file(path, "md5") == md5:
        return
    if path.is_file():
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


def _cifar_class() -> Any:
    from torchvision.datasets import CIFAR10 as Cifar

    return Cifar


def _locate_cifar(folder: Path, download: bool) -> list[Path]:
    cifar = _cifar_class()
    files = [folder / _CIFAR_FOLDER / name for name, _ in cifar.train_list + cifar.test_list]
    if not all(path.is_file() for path in files):
        from torchvision.datasets.utils import extract_archive

        _ensure(folder / _CIFAR_ARCHIVE, cifar.url, cifar.tgz_md5, name=CIFAR10, download=download)
        extract_archive(folder / _CIFAR_ARCHIVE, folder)
    return files


def _open_cifar(folder: Path) -> ArraySource:
    arrays: dict[str, np.ndarray] = {}
    for split in ("train", "test"):
        try:
            part = _cifar_class()(folder, train=split == "train")
        except RuntimeError:
            raise UserError(
                f"{folder / _CIFAR_FOLDER} does not match the official checksums. Delete it and run "
                "`diagnose fetch cifar10`."
            ) from None
        arrays |= {f"{split}_images": part.data, f"{split}_labels": np.array(part.targets)}
    return ArraySource(CIFAR10, arrays)
