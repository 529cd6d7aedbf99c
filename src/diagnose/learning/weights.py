"""Finds a pretrained encoder's weights: in a folder, in the hub's cache, or on the hub."""

import os
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from diagnose.base.environment import offline
from diagnose.base.errors import UserError, nearest
from diagnose.base.files import digest_file, stamp, write
from diagnose.base.progress import announce

_FILE = "model.safetensors"


@dataclass(frozen=True)
class Pretrained:
    """A timm encoder with particular weights, at an input size, pooled over a grid."""

    name: str
    size: int
    digest: str
    path: str = field(compare=False)
    grid: int = 1

    @classmethod
    def find(cls, name: str, size: int, folder: Path | None = None, grid: int = 1) -> "Pretrained":
        path = locate_weights(name, folder)
        return cls(name, size, _digest(path, stamp(path)), str(path), grid)

    @property
    def key(self) -> str:
        return f"{self.name}-{self.size}-{self.digest}" + f"-{self.grid}" * (self.grid > 1)


@cache
def _digest(path: Path, _stamp: tuple[int, ...]) -> str:
    return digest_file(path)[:32]


def weights_in(folder: Path, name: str) -> Path | None:
    places = (f"{name}.safetensors", f"{name}/{_FILE}", f"timm/{name}/{_FILE}")
    return next((folder / place for place in places if (folder / place).is_file()), None)


def weights_are_local(name: str, folder: Path | None = None) -> bool:
    """Whether `locate_weights` would stay on this machine."""
    return bool(folder or os.environ.get("DIAGNOSE_WEIGHTS_DIR") or _cached(f"timm/{name}"))


def locate_weights(name: str, folder: Path | None = None) -> Path:
    """Never touches the network when the weights are on disk, or when a folder is named."""
    if folder is None and os.environ.get("DIAGNOSE_WEIGHTS_DIR"):
        folder = Path(os.environ["DIAGNOSE_WEIGHTS_DIR"])
    if folder is not None:
        path = weights_in(folder, name) or folder / _FILE
        if not path.is_file():
            raise UserError(
                f"{name}.safetensors is not in {folder}. Run `diagnose fetch {name} --out FOLDER` on a connected "
                "machine and put the file there."
            )
        return path.absolute()
    return _cached(f"timm/{name}") or _from_hub(name)


def _cached(repository: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    try:
        path = try_to_load_from_cache(repository, _FILE)
    except ValueError:  # no repository can have this name
        return None
    return Path(path) if isinstance(path, str) else None


def _from_hub(name: str) -> Path:
    import timm
    from huggingface_hub import hf_hub_download

    known = timm.list_pretrained()
    if name not in known and name not in {tagged.split(".")[0] for tagged in known}:
        raise UserError(f"timm has no pretrained encoder {name!r}. Did you mean {nearest(name, known)!r}?")
    repository = timm.get_pretrained_cfg(name).hf_hub_id or f"timm/{name}"
    if path := _cached(repository):
        return path
    mend = (
        f"Get https://huggingface.co/{repository}/resolve/main/{_FILE}, save it as {name}.safetensors in a folder, "
        "and name that folder with --weights-dir."
    )
    if offline():
        raise UserError(f"The weights of {name} are not on disk, and offline mode is on. {mend}")
    announce(f"Downloading the weights of {name} from huggingface.co")
    try:
        return Path(hf_hub_download(repository, _FILE))
    except Exception as error:  # the hub's client raises those of whichever HTTP library it uses
        raise UserError(f"Could not download the weights of {name} ({type(error).__name__}). {mend}") from None


def fetch_weights(name: str, folder: Path) -> Path:
    """Puts a copy where `locate_weights(name, folder)` finds it."""
    name = name.removeprefix("timm/")
    if path := weights_in(folder, name):
        return path
    source = _cached(f"timm/{name}") or _from_hub(name)
    path = folder / f"{name}.safetensors"
    write(path, source.read_bytes())
    return path
