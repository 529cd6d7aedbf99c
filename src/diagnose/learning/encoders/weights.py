"""Finds a pretrained encoder's weights: in a folder, in the hub's cache, or on the hub."""

import os
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from pathlib import Path

from diagnose.base.environment import home, offline
from diagnose.base.errors import UserError
from diagnose.base.files import digest_file, digest_json, stamp, write
from diagnose.base.progress import announce
from diagnose.learning.encoders import repositories
from diagnose.learning.encoders.embeddings.kept import KeptEmbeddings, folder_for, not_here
from diagnose.learning.encoders.names import (
    DEFAULT_PRETRAINED,
    UNTRAINED,
    Kind,
    Pooling,
    is_file_of_embeddings,
    kind_of,
    normal_name,
    parts_of,
)
from diagnose.learning.encoders.repositories import Blueprint, in_hub_cache

_FILE = "model.safetensors"
_SETTLED = 2  # seconds, within which a file could change again and keep its times
ONLY_FOR_PROJECTS = (
    "Embeddings hold no network, so they serve only as a project's own encoder. Name a network here, or give the file "
    "to `diagnose init --encoder` or `diagnose encoders PROJECT --use`."
)
BLUEPRINT_VERSION = 2  # the input is as the image processor makes it; with no version, as the numbers in its file say
Blueprints = list[Blueprint | None]  # one for each part of an encoder


@dataclass(frozen=True)
class Pretrained:
    """An encoder with particular weights, at an input size, and how its maps are pooled."""

    name: str
    size: int
    digest: str
    path: str = field(compare=False)
    grid: int = 1
    blueprint: Blueprint | None = field(default=None, compare=False)  # of a model from the hub or a folder
    joined: tuple["Pretrained", ...] = ()
    pooling: tuple[Pooling, ...] = ()
    contents: str = ""  # a digest of the embeddings, once a project has given them. `digest` does not cover them

    @classmethod
    def find(cls, name: str, size: int, folder: Path | None = None, grid: int = 1) -> "Pretrained":
        """Returns the encoder with its weights, which are downloaded if they must and may be."""
        if name in UNTRAINED:
            raise UserError(f"{name} has no pretrained weights. Name another encoder, such as {DEFAULT_PRETRAINED}.")
        folder = weights_folder(folder)
        names = parts_of(name)
        if len(names) > 1:
            parts = tuple(cls.find(part, size, folder, grid) for part in names)
            paths = " and ".join(part.path for part in parts)
            return cls(name, size, digest_json([part.digest for part in parts]), paths, grid, joined=parts)
        if is_file_of_embeddings(name):
            raise UserError(ONLY_FOR_PROJECTS)
        if kind_of(name) is Kind.EMBEDDINGS:
            return cls(name, size, name, "")
        if kind_of(name) is Kind.TIMM:
            path = locate_weights(name, folder)
            return cls(name, size, lasting_digest(path), str(path), grid)
        if kind_of(name) is Kind.OWN:
            from diagnose.learning.encoders.own import find_source, own_digest  # imports torch

            source = find_source(name, folder)
            return cls(name, size, own_digest(name, source), str(source), grid)
        repository = repositories.find_repository(name, folder)
        path, blueprint = repositories.weights_of(repository), repositories.blueprint_of(repository)
        code = [digest_file(file) for file in sorted(repository.glob("*.py"))]
        digest = digest_json([lasting_digest(path), blueprint, code])  # of the files alone, as models store it
        if "config" in blueprint and not _has_code(blueprint):
            blueprint["version"] = BLUEPRINT_VERSION
        return cls(name, size, digest, str(path), grid, blueprint)

    def with_embeddings(self, root: Path | None) -> "Pretrained":
        """Returns the encoder with a project's copies of its embeddings, which lie in `root`."""
        if self.joined:
            parts = tuple(part.with_embeddings(root) for part in self.joined)
            return replace(self, joined=parts, contents="".join(part.contents for part in parts))
        if kind_of(self.name) is not Kind.EMBEDDINGS:
            return self
        if root is None:
            raise UserError(ONLY_FOR_PROJECTS)
        kept = KeptEmbeddings.in_folder(folder_for(root, self.name))
        if kept is None:
            raise not_here(self.name)
        blueprint = Blueprint(embeddings=kept.record["marks"])
        return replace(self, path=str(kept.matrix), contents=kept.record["contents"], blueprint=blueprint)

    @property
    def parts(self) -> tuple["Pretrained", ...]:
        return self.joined or (replace(self, pooling=()),)

    @property
    def blueprints(self) -> Blueprints | None:
        """What a trained model keeps so as to be built without the hub. An encoder with its own code has none."""
        kept = [None if _has_code(part.blueprint) else part.blueprint for part in self.parts]
        return kept if any(kept) else None

    @property
    def key(self) -> str:
        return f"{self.name}-{self.size}-{self.digest}{self.contents}-{self.grid}-{','.join(self.pooling)}"


def _has_code(blueprint: Blueprint | None) -> bool:
    return blueprint is not None and "auto_map" in blueprint.get("config", ())


def lasting_digest(path: Path) -> str:
    """Returns a digest of a large file. It is noted in the user's cache, so that later commands need not read it."""
    note = home() / "digests" / digest_json([str(path.resolve()), stamp(path)])
    with suppress(OSError):
        return note.read_text()
    digest = digest_file(path)[:32]
    if time.time() - path.stat().st_ctime > _SETTLED:
        with suppress(OSError):  # the user's cache may be read-only
            write(note, digest, durable=True)
    return digest


def weights_folder(folder: Path | None) -> Path | None:
    """Returns the folder of weights that an option or the environment names."""
    named = folder or os.environ.get("DIAGNOSE_WEIGHTS_DIR")
    return Path(named) if named else None


def _in_folder(folder: Path, name: str, *other_places: str) -> Path | None:
    places = (f"{name}.safetensors", f"{name}/{_FILE}", f"timm/{name}/{_FILE}", *other_places)
    return next((folder / place for place in places if (folder / place).is_file()), None)


def is_on_disk(name: str, folder: Path | None = None) -> bool:
    """Returns whether this machine has the weights of every part."""
    folder = weights_folder(folder)

    def has(part: str) -> object:
        if kind_of(part) is Kind.TIMM:
            return _in_folder(folder, part, _FILE) if folder else in_hub_cache(f"timm/{part}", _FILE)
        return kind_of(part) in (Kind.OWN, Kind.EMBEDDINGS) or repositories.on_disk(part, folder)

    return all(map(has, parts_of(name)))


def locate_weights(name: str, folder: Path | None = None) -> Path:
    """Returns a timm model's weights. It never touches the network if they are on disk, or a folder is named."""
    folder = weights_folder(folder)
    path = _in_folder(folder, name, _FILE) if folder else _from_hub(name)
    if path is None:
        raise UserError(
            f"{name}.safetensors is not in {folder}. Run `diagnose fetch {name} --out FOLDER` on a connected "
            "machine and put the file there."
        )
    return path.absolute()


def check_timm_name(name: str) -> None:
    import timm

    tagged = timm.list_pretrained()
    names = {*tagged, *(model.split(".")[0] for model in tagged)}
    if name not in names:
        close = "".join(f" Did you mean {match!r}?" for match in get_close_matches(name, names, 1, 0.8))
        raise UserError(
            f"timm has no pretrained encoder {name!r}.{close} A model of Hugging Face is named with its owner, as "
            f"{Kind.HUB.value}, and a folder as {Kind.FOLDER.value}."
        )


def _from_hub(name: str) -> Path:
    """A timm model's weights in the hub's cache, to which they are downloaded if they must be."""
    if path := in_hub_cache(f"timm/{name}", _FILE):
        return path
    import timm
    from huggingface_hub import hf_hub_download

    check_timm_name(name)
    repository = timm.get_pretrained_cfg(name).hf_hub_id or f"timm/{name}"
    if path := in_hub_cache(repository, _FILE):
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
    """Copies one encoder, and no joined ones, to where `Pretrained.find` looks in this folder. Returns the copy."""
    name = normal_name(name)
    if kind_of(name) is Kind.EMBEDDINGS:
        raise UserError(f"{name} stands for embeddings of your own, so there is nothing to fetch. Copy their file.")
    if kind_of(name) is Kind.OWN:
        raise UserError(f"{name} is code of your own. Copy its file into {folder}.")
    if kind_of(name) is not Kind.TIMM:
        return repositories.fetch_repository(name, folder)
    if path := _in_folder(folder, name):
        return path
    path = folder / f"{name}.safetensors"
    write(path, _from_hub(name).read_bytes())
    return path
