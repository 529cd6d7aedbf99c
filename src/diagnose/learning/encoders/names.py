"""What an encoder's name says about where it comes from."""

import os
import re
from enum import Enum
from pathlib import Path, PurePath
from typing import Literal

from diagnose.base.errors import UserError

DEFAULT_PRETRAINED = "resnet18.a1_in1k"
SCRATCH_WIDTHS = {"resnet18": 64, "resnet18-small": 16}
UNET_WIDTHS = {"dense-unet": 16, "dense-unet-small": 4}
UNTRAINED = SCRATCH_WIDTHS | UNET_WIDTHS
JOIN = "+"
DINO, LARGE_DINO = "facebook/dinov2-small", "facebook/dinov2-base"
BEST = f"{DEFAULT_PRETRAINED}{JOIN}{DINO}"  # by benchmarks/encoders.py
DEFAULT_CLICK_MODEL = "facebook/sam2.1-hiera-tiny"  # which outlines from a box or a click
Pooling = Literal["mean", "centre", "cells", "max"]  # of an encoder's maps
OverParts = Literal["mean", "max", "top"]  # how an item's parts are pooled: `top` is the best part by a learnt score
EMBEDDINGS = "embeddings:"  # and 8 digits: what a project calls a file of embeddings, whose path stays on its machine
_NAMED_EMBEDDINGS = re.compile(EMBEDDINGS + "[0-9a-f]{8}")
_FILE_OF_EMBEDDINGS = re.compile(r".*\.(np[yz]|parquet|pq|safetensors|csv|tsv|h5|hdf5|pth?|pkl|pickle|feather)", re.I)
_HUB_PREFIX = re.compile(r"^(https://huggingface\.co/|hf[-_]hub:|hf:)")
_OWN = re.compile(r"(?P<module>.+\.py|[\w.]+):(?P<function>\w+)")


class Kind(Enum):
    """Where an encoder comes from. The values are examples of names."""

    TIMM = "resnet18.a1_in1k"
    HUB = "facebook/dinov2-small"
    FOLDER = "./my-model"
    OWN = "my_encoder.py:make"
    EMBEDDINGS = "./features.parquet"


def normal_name(name: str) -> str:
    """Returns the one spelling of a pretrained encoder's name. A page's address on the hub names its repository."""
    if JOIN in name and is_file_of_embeddings(name) and os.path.exists(name):
        raise UserError(f"{JOIN} joins encoders, so it cannot be in the path of {name}. Rename the file.")
    parts = [_HUB_PREFIX.sub("", part.strip()).rstrip("/").removeprefix("timm/") for part in name.split(JOIN)]
    if not all(parts):
        raise UserError(f"{name!r} names no encoder. Examples: {', '.join(kind.value for kind in Kind)}.")
    for part in parts:
        if part.endswith(".py"):
            raise UserError(f"Name the function in {part} that makes the encoder too, as in {part}:make.")
    # Without its tag, timm's ResNet-18 would be taken for the untrained one.
    return JOIN.join(DEFAULT_PRETRAINED if part == "resnet18" else part for part in parts)


def parts_of(name: str) -> list[str]:
    return name.split(JOIN)


def is_file_of_embeddings(part: str) -> bool:
    """Formats that are not read count too, so that their refusal can say which are."""
    return bool(_FILE_OF_EMBEDDINGS.fullmatch(part))


def embeddings_in(name: str) -> list[str]:
    """Returns the parts of an encoder that are the user's own embeddings."""
    return [part for part in parts_of(name) if kind_of(part) is Kind.EMBEDDINGS]


def kind_of(part: str) -> Kind:
    if _NAMED_EMBEDDINGS.fullmatch(part) or is_file_of_embeddings(part):
        return Kind.EMBEDDINGS
    if _OWN.fullmatch(part):
        return Kind.OWN
    if PurePath(part).is_absolute() or part.startswith((".", "~")) or part.count("/") > 1:
        return Kind.FOLDER
    if "/" not in part:
        return Kind.TIMM
    return Kind.FOLDER if Path(part, "config.json").is_file() else Kind.HUB


def anchored(name: str) -> str:
    """Returns the name with paths that mean the same from any working directory."""

    def whole(part: str) -> str:
        kind = kind_of(part)
        is_bare_folder = kind is Kind.TIMM and Path(part).is_dir() and not _is_of_timm(part)
        is_file = is_file_of_embeddings(part) or (kind is Kind.OWN and ".py:" in part)
        is_path = kind is Kind.FOLDER or is_bare_folder or is_file
        return str(Path(part).expanduser().absolute()) if is_path else part

    return JOIN.join(map(whole, parts_of(normal_name(name))))


def _is_of_timm(name: str) -> bool:
    import timm  # which takes seconds

    return timm.is_model(name)


def costs_nothing(name: str) -> bool:
    """Returns whether the features are all the user's own embeddings, which are looked up and not computed."""
    return embeddings_in(name) == parts_of(name)


def without_folders(name: str) -> str:
    """Returns the name as it may leave the machine. `--weights-dir` finds a folder or a file by this much."""

    def short(part: str) -> str:
        return f"./{PurePath(part).name}" if PurePath(part).is_absolute() else part

    return JOIN.join(map(short, parts_of(name)))
