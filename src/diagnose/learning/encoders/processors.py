"""How a model of the transformers library wants its pixels."""

import json
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import torch
from PIL import Image
from torch import Tensor

from diagnose.base.errors import UserError
from diagnose.learning.encoders.repositories import CONFIG, PREPROCESSING, Blueprint, HubFile

_BLACK, _PRIMARIES, _CHECK = (0, 0, 0), [(255, 0, 0), (0, 255, 0), (0, 0, 255)], (50, 120, 200)


class Normalisation(NamedTuple):
    """A model's input is `(images[:, channels] - mean) / deviation`, for RGB images in 0..1."""

    mean: Tensor
    deviation: Tensor
    channels: tuple[int, ...] = (0, 1, 2)


def normalisation(name: str, blueprint: Blueprint) -> Normalisation:
    """Returns what the model's processor does. That is measured, since its file leaves many defaults out."""
    settings = blueprint["preprocessing"]
    if "version" not in blueprint:  # a model that is stored so was trained with the file's numbers alone
        return _as_stated(name, settings)
    if not {"image_processor_type", "feature_extractor_type"} & settings.keys():
        _as_stated(name, settings)  # refuses a file that says nothing
    colours = _processed(blueprint, [_BLACK, *_PRIMARIES, _CHECK])
    return _as_stated(name, settings) if colours is None else _as_measured(name, colours)


def _processed(blueprint: Blueprint, colours: list[tuple[int, int, int]]) -> Tensor | None:
    """What the processor makes of each plain colour, [colours, channels]. None if transformers has no such one."""
    from transformers import AutoImageProcessor

    with tempfile.TemporaryDirectory() as folder:  # a stored model has its blueprint, and no folder
        Path(folder, CONFIG).write_text(json.dumps(blueprint["config"]))
        Path(folder, PREPROCESSING).write_text(json.dumps(blueprint["preprocessing"]))
        try:
            processor = AutoImageProcessor.from_pretrained(folder, local_files_only=True, trust_remote_code=False)
        except ValueError:
            return None
    pictures = [Image.new("RGB", (64, 64), colour) for colour in colours]
    pixels = processor(images=pictures, return_tensors="pt").get("pixel_values")
    if pixels is None or pixels.ndim != 4:  # patches or tiles
        return None
    return pixels[:, :, pixels.shape[2] // 2, pixels.shape[3] // 2].double()


def _as_measured(name: str, colours: Tensor) -> Normalisation:
    black, check = colours[0], colours[-1]
    responses = colours[1:4] - black  # of each of the model's channels to red, green and blue
    channels = responses.abs().argmax(0)
    slopes = responses.gather(0, channels[None])[0]
    expected = black + slopes * torch.tensor(_CHECK)[channels] / 255
    if not ((check - expected).abs() < 0.01 * slopes.abs()).all():
        raise UserError(
            f"The image processor of {name} does more than scale, shift and reorder the colours. "
            "Build the encoder in a module of your own."
        )
    return Normalisation(_per_channel(-black / slopes), _per_channel(1 / slopes), tuple(channels.tolist()))


def _as_stated(name: str, settings: HubFile) -> Normalisation:
    scale = 255 * (settings.get("rescale_factor", 1 / 255) if settings.get("do_rescale", True) else 1)
    if not settings.get("do_normalize", True):
        settings = {"image_mean": 0.0, "image_std": 1.0}
    if not {"image_mean", "image_std"} <= settings.keys():
        raise UserError(f"The image processor of {name} has no image_mean and image_std. Add them to its file.")
    return Normalisation(_per_channel(settings["image_mean"]) / scale, _per_channel(settings["image_std"]) / scale)


def _per_channel(values: Any) -> Tensor:
    return torch.as_tensor(values).float().view(1, -1, 1, 1)
