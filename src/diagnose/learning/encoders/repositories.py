"""Finds a model that is laid out as on the Hugging Face hub: in a folder, in the hub's cache, or on the hub."""

import json
import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any, TypedDict

from diagnose.base.environment import offline
from diagnose.base.errors import UserError
from diagnose.base.files import replacing
from diagnose.base.progress import announce
from diagnose.learning.encoders.embeddings.kept import EmbeddingMarks
from diagnose.learning.encoders.names import Kind, kind_of

CONFIG, PREPROCESSING = "config.json", "preprocessor_config.json"
TRUST = "DIAGNOSE_TRUST_CODE"
_WEIGHTS = ("model.safetensors", "pytorch_model.bin")  # of the second, torch reads only the tensors

HubFile = dict[str, Any]  # the content of one of the hub's JSON files, which the libraries read


class Blueprint(TypedDict, total=False):
    """All that builds a network and prepares its input, but the weights. It has the keys of one kind."""

    embeddings: EmbeddingMarks
    timm: HubFile
    config: HubFile
    preprocessing: HubFile
    version: int


def weights_of(repository: Path) -> Path:
    """Returns the file of weights in a model's folder."""
    if path := _weights_in(repository):
        return path
    raise UserError(f"{repository} has no {' or '.join(_WEIGHTS)}. Save the weights there, as one file.")


def blueprint_of(repository: Path) -> Blueprint:
    config = _read(repository / CONFIG)
    config.pop("_name_or_path", None)
    if _is_of_timm(config):
        return {"timm": {key: config.get(key, {}) for key in ("architecture", "pretrained_cfg", "model_args")}}
    return {"config": config, "preprocessing": _read(repository / PREPROCESSING)}


def _read(path: Path) -> HubFile:
    if not path.is_file():
        raise UserError(f"{path.parent} has no {path.name}. Save the model and its image processor there.")
    with suppress(ValueError):
        content = json.loads(path.read_bytes())
        if isinstance(content, dict):
            return content
    raise UserError(f"{path} is not a JSON object. Fetch or save it again.")


def is_trusted(name: str) -> bool:
    """Returns whether the user lets this model's code run. A project cannot say so: anybody may have written it."""
    trusted = [entry.strip() for entry in os.environ.get(TRUST, "").split(",")]
    return name in trusted or (kind_of(name) is Kind.FOLDER and Path(name).name in trusted)


def on_disk(name: str, folder: Path | None) -> Path | None:
    """Returns the model's folder if it is here. With a `folder` of weights, the hub's cache does not count."""
    is_hub = kind_of(name) is Kind.HUB
    places = [] if is_hub else [Path(name).expanduser()]
    if folder:
        places += [folder / name, folder / Path(name).name] if is_hub else [folder / Path(name).name]
    for place in places:
        if (place / CONFIG).is_file():
            return place.absolute()
    config = in_hub_cache(name, CONFIG) if is_hub and not folder else None
    return config.parent if config and _weights_in(config.parent) and not _lacks_code(name, config) else None


def in_hub_cache(repository: str, file: str) -> Path | None:
    """Returns a file of the main branch. The hub's own function for this would import its HTTP client first."""
    from huggingface_hub import constants

    folder = Path(constants.HF_HUB_CACHE, f"models--{repository.replace('/', '--')}")
    try:
        path = folder / "snapshots" / (folder / "refs" / "main").read_text().strip() / file
    except (OSError, ValueError):
        return None
    return path if path.is_file() else None


def find_repository(name: str, folder: Path | None) -> Path:
    """Returns the model's folder, which is downloaded if it must and may be."""
    if repository := on_disk(name, folder):
        return repository
    if kind_of(name) is Kind.FOLDER:
        raise UserError(
            f"There is no {CONFIG} in {name}. An encoder's folder holds that and {_WEIGHTS[0]}. If it is elsewhere "
            "on this machine, name the folder above it with --weights-dir."
        )
    fetch = f"Run `diagnose fetch {name} --out FOLDER` on a connected machine, and name that folder with --weights-dir."
    if folder:
        raise UserError(f"{name} is not in {folder}. {fetch}")
    if offline():
        raise UserError(f"The weights of {name} are not on disk, and offline mode is on. {fetch}")
    announce(f"Downloading {name} from huggingface.co")
    try:
        return _download(name)
    except UserError:
        raise
    except Exception as error:  # the hub's client raises those of whichever HTTP library it uses
        raise UserError(
            f"Could not download {name} ({type(error).__name__}). Check the name. A gated model needs HF_TOKEN. "
            f"Is this machine cut off? {fetch}"
        ) from None


def fetch_repository(name: str, folder: Path) -> Path:
    """Puts a copy where `find_repository(name, folder)` finds it, and returns its folder."""
    if repository := on_disk(name, folder):
        return repository
    source = find_repository(name, None)
    for file in sorted(source.iterdir(), key=lambda file: file.name == CONFIG):  # which marks the copy as whole
        if file.is_file():
            with file.open("rb") as original, replacing(folder / name / file.name) as copy:
                shutil.copyfileobj(original, copy)
    return folder / name


def _download(name: str) -> Path:
    """The weights come last, so that where they are, all is."""
    from huggingface_hub import hf_hub_download, snapshot_download
    from huggingface_hub.errors import EntryNotFoundError

    config = Path(hf_hub_download(name, CONFIG))
    if not _is_of_timm(json.loads(config.read_bytes())):
        try:
            hf_hub_download(name, PREPROCESSING)
        except EntryNotFoundError:
            raise UserError(f"{name} has no {PREPROCESSING}, so it is no model of images. Check the name.") from None
    if _lacks_code(name, config):
        snapshot_download(name, allow_patterns="*.py")
    try:
        hf_hub_download(name, _WEIGHTS[0])
    except EntryNotFoundError:
        hf_hub_download(name, _WEIGHTS[1])
    return config.parent


def _lacks_code(name: str, config: Path) -> bool:
    return is_trusted(name) and "auto_map" in json.loads(config.read_bytes()) and not any(config.parent.glob("*.py"))


def _is_of_timm(config: HubFile) -> bool:
    return "architecture" in config


def _weights_in(folder: Path) -> Path | None:
    return next((folder / file for file in _WEIGHTS if (folder / file).is_file()), None)
