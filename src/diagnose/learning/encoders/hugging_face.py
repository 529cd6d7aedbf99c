"""Encoders of the transformers library, and how each wants its pixels."""

import inspect
import json
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import torch
from PIL import Image
from torch import Tensor, nn

from diagnose.base.errors import UserError
from diagnose.learning.encoders.encoder import Encoder, over_slices
from diagnose.learning.encoders.repositories import CONFIG, PREPROCESSING, TRUST, Blueprint, HubFile, is_trusted

_BLOCKS = 4  # of a transformer, evenly spaced up to the last, whose patches are kept
_BLACK, _PRIMARIES, _CHECK = (0, 0, 0), [(255, 0, 0), (0, 255, 0), (0, 0, 255)], (50, 120, 200)


class HuggingFaceEncoder(Encoder):
    """A convolutional network gives its stages. A transformer gives the patches of some blocks, then its class token.

    The input is normalised as the model's image processor does. It is not cropped, since a lesion may lie at the edge.
    """

    mean: Tensor
    deviation: Tensor

    def __init__(self, name: str, size: int, blueprint: Blueprint, folder: Path | None) -> None:
        """Without a `folder` the weights are random."""
        super().__init__()
        self.model: Any = _vision_part(_load(name, blueprint["config"], folder))
        mean, deviation, self.channels = _normalisation(name, blueprint)
        self.register_buffer("mean", mean)
        self.register_buffer("deviation", deviation)
        patch = getattr(self.model.config, "patch_size", None)
        self.patch = patch if isinstance(patch, int) else 1
        self.side = max(1, round(size / self.patch)) * self.patch  # or the last rows and columns would be dropped
        self.options = {"output_hidden_states": True}
        if "interpolate_pos_encoding" in inspect.signature(self.model.forward).parameters:
            self.options["interpolate_pos_encoding"] = True
        self.try_out(name, size)
        self.register_load_state_dict_pre_hook(spread_over_channels)

    @over_slices
    def forward(self, images: Tensor) -> list[Tensor]:
        if images.shape[-1] != self.side:
            images = nn.functional.interpolate(images, (self.side, self.side), mode="bilinear")
        if self.channels != (0, 1, 2):
            images = images[:, list(self.channels)]
        outputs = self.model(pixel_values=(images - self.mean) / self.deviation, **self.options)
        states = getattr(outputs, "reshaped_hidden_states", None) or outputs.hidden_states
        if states[-1].ndim == 4:
            return list(states)
        cells = self.side // self.patch
        blocks = kept_blocks(len(states) - 1)  # the first state is the input's
        maps = [states[block][:, -cells * cells :].transpose(1, 2).unflatten(2, (cells, cells)) for block in blocks]
        has_class_token = states[-1].shape[1] > cells * cells
        return [*maps, outputs.last_hidden_state[:, 0, :, None, None]] if has_class_token else maps


def kept_blocks(depth: int) -> list[int]:
    """Returns the numbers, from 1, of the blocks whose patches a transformer gives."""
    return sorted({-(-depth * step // _BLOCKS) for step in range(1, _BLOCKS + 1)})


def spread_over_channels(encoder: Encoder, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """Stored weights bring the normalisation that they were trained with, which may be one number for all channels."""
    for name in ("mean", "deviation"):
        if prefix + name in state:
            state[prefix + name] = state[prefix + name].expand_as(encoder.get_buffer(name))


def _load(name: str, config: HubFile, folder: Path | None) -> Any:
    transformers = quiet_transformers()
    needs_own_code = config.get("model_type") not in transformers.CONFIG_MAPPING
    if needs_own_code and "auto_map" not in config:
        raise UserError(
            f"transformers does not know the kind of model that {name} is ({config.get('model_type')!r}). "
            "Upgrade it, or build the encoder in a module of your own."
        )
    if needs_own_code and not is_trusted(name):
        raise UserError(f"{name} brings code of its own, which was not run. If you trust it, set {TRUST}={name}.")
    if folder is None:
        return transformers.AutoModel.from_config(transformers.AutoConfig.for_model(**config), dtype=torch.float32)
    return load_whole(transformers.AutoModel, folder, trust_remote_code=needs_own_code)


def quiet_transformers() -> Any:
    """Returns the library, which is slow to import, without its warnings and progress bars."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers


def load_whole(model_class: Any, folder: Path, **options: Any) -> Any:
    """Returns the model in this folder. Weights that are damaged, or that would leave a part random, are refused."""
    from safetensors import SafetensorError

    try:
        model, loading = model_class.from_pretrained(
            folder, local_files_only=True, dtype=torch.float32, output_loading_info=True, **options
        )
    except (SafetensorError, OSError, RuntimeError, ValueError) as error:
        reason = str(error).splitlines()[0]
        raise UserError(f"The weights in {folder} do not load ({reason}). Fetch or save them again.") from None
    missing = sorted(key for key in loading["missing_keys"] if not key.startswith("pooler."))
    if missing:
        raise UserError(f"The weights in {folder} lack {len(missing)} of the model's tensors, such as {missing[0]}.")
    return model


def _vision_part(model: Any) -> Any:
    """CLIP and its kin have a text model too."""
    model = getattr(model, "vision_model", model)
    if isinstance(getattr(getattr(model, "pooler", None), "dense", None), nn.Linear):
        model.pooler = None  # it is unused, and random where the weights lack it
    return model


class Normalisation(NamedTuple):
    """A model's input is `(images[:, channels] - mean) / deviation`, for RGB images in 0..1."""

    mean: Tensor
    deviation: Tensor
    channels: tuple[int, ...] = (0, 1, 2)


def _normalisation(name: str, blueprint: Blueprint) -> Normalisation:
    """Returns what the model's processor does. That is measured, since its file leaves many defaults out."""
    settings = blueprint["preprocessing"]
    if "version" not in blueprint:  # a model that is stored so was trained with the file's numbers alone
        return as_stated(name, settings)
    if not {"image_processor_type", "feature_extractor_type"} & settings.keys():
        as_stated(name, settings)  # refuses a file that says nothing
    colours = _processed(blueprint, [_BLACK, *_PRIMARIES, _CHECK])
    return as_stated(name, settings) if colours is None else _as_measured(name, colours)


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


def as_stated(name: str, settings: HubFile) -> Normalisation:
    scale = 255 * (settings.get("rescale_factor", 1 / 255) if settings.get("do_rescale", True) else 1)
    if not settings.get("do_normalize", True):
        settings = {"image_mean": 0.0, "image_std": 1.0}
    if not {"image_mean", "image_std"} <= settings.keys():
        raise UserError(f"The image processor of {name} has no image_mean and image_std. Add them to its file.")
    return Normalisation(_per_channel(settings["image_mean"]) / scale, _per_channel(settings["image_std"]) / scale)


def _per_channel(values: Any) -> Tensor:
    return torch.as_tensor(values).float().view(1, -1, 1, 1)
