"""Encoders of the transformers library."""

import inspect
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from diagnose.base.errors import UserError
from diagnose.learning.encoders.encoder import Encoder, over_slices
from diagnose.learning.encoders.processors import normalisation
from diagnose.learning.encoders.repositories import TRUST, Blueprint, HubFile, is_trusted

_BLOCKS = 4  # of a transformer, evenly spaced up to the last, whose patches are kept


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
        mean, deviation, self.channels = normalisation(name, blueprint)
        self.register_buffer("mean", mean)
        self.register_buffer("deviation", deviation)
        patch = getattr(self.model.config, "patch_size", None)
        self.patch = patch if isinstance(patch, int) else 1
        self.side = max(1, round(size / self.patch)) * self.patch  # or the last rows and columns would be dropped
        self.options = {"output_hidden_states": True}
        if "interpolate_pos_encoding" in inspect.signature(self.model.forward).parameters:
            self.options["interpolate_pos_encoding"] = True
        self.try_out(name, size)
        self.register_load_state_dict_pre_hook(_spread_over_channels)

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
        depth = len(states) - 1  # the first state is the input's
        blocks = sorted({-(-depth * step // _BLOCKS) for step in range(1, _BLOCKS + 1)})
        maps = [states[block][:, -cells * cells :].transpose(1, 2).unflatten(2, (cells, cells)) for block in blocks]
        has_class_token = states[-1].shape[1] > cells * cells
        return [*maps, outputs.last_hidden_state[:, 0, :, None, None]] if has_class_token else maps


def _spread_over_channels(encoder: HuggingFaceEncoder, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """Stored weights bring the normalisation that they were trained with, which may be one number for all channels."""
    for name in ("mean", "deviation"):
        if prefix + name in state:
            state[prefix + name] = state[prefix + name].expand_as(encoder.get_buffer(name))


def _load(name: str, config: HubFile, folder: Path | None) -> Any:
    import transformers
    from safetensors import SafetensorError

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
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
    try:
        model, loading = transformers.AutoModel.from_pretrained(
            folder,
            local_files_only=True,
            trust_remote_code=needs_own_code,
            dtype=torch.float32,
            output_loading_info=True,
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
