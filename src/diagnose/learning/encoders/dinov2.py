"""DINOv2 (Oquab et al., 2024), written out, since importing transformers takes seconds of a project's start."""

import re
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from diagnose.learning.encoders.encoder import Encoder, over_slices
from diagnose.learning.encoders.hugging_face import as_stated, kept_blocks, spread_over_channels
from diagnose.learning.encoders.repositories import Blueprint
from diagnose.learning.encoders.tensors import read_tensors, with_tensors

# A configuration that says otherwise is left to transformers.
_USUAL = dict(hidden_act="gelu", use_swiglu_ffn=False, qkv_bias=True, num_channels=3, auto_map=None)
_USUAL |= dict(hidden_dropout_prob=0, attention_probs_dropout_prob=0, drop_path_rate=0)
# From the tensors' names in files of the hub, and in models that were stored with any release of transformers.
_RENAMED = {
    r"^dinov2\.": "",
    r"embeddings\.(patch_embeddings\.)?(?=cls_token|position_embeddings|projection)": "",
    r"encoder\.layer\.": "blocks.",
    r"attention\.(attention\.query|q_proj)": "query",
    r"attention\.(attention\.key|k_proj)": "key",
    r"attention\.(attention\.value|v_proj)": "value",
    r"attention\.(output\.dense|o_proj)": "mixing",
    r"mlp\.(?=fc)": "",
    r"\.lambda1$": "",
}


class _Sizes(NamedTuple):
    """As a config.json names them."""

    hidden_size: int
    num_hidden_layers: int
    num_attention_heads: int
    mlp_ratio: float
    patch_size: int
    image_size: int
    layer_norm_eps: float


def is_usual_dinov2(blueprint: Blueprint) -> bool:
    """Returns whether `Dinov2` is this model, and its processor's file states all that is done to the colours."""
    config, processor = blueprint["config"], blueprint["preprocessing"]
    has_sizes = all(isinstance(config.get(key), int | float) for key in _Sizes._fields)
    is_usual = all(config.get(key, value) == value for key, value in _USUAL.items())
    kind = processor.get("image_processor_type") or processor.get("feature_extractor_type")
    is_stated = kind in (None, "BitImageProcessor") and {"image_mean", "image_std"} <= processor.keys()
    return config.get("model_type") == "dinov2" and has_sizes and is_usual and is_stated


class Dinov2(Encoder):
    """It gives what a `HuggingFaceEncoder` of the same model does: the patches of some blocks, then the class token."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, name: str, size: int, blueprint: Blueprint, weights: Path | None) -> None:
        """Without `weights`, they are random."""
        super().__init__()
        sizes = _Sizes(*(blueprint["config"][key] for key in _Sizes._fields))
        if weights:
            tensors = {_own_name(key): values for key, values in read_tensors(weights).items()}
            self.model = with_tensors(partial(_Transformer, sizes), tensors, weights)
        else:
            self.model = _Transformer(sizes)
        mean, deviation, _ = as_stated(name, blueprint["preprocessing"])
        self.register_buffer("mean", mean)
        self.register_buffer("deviation", deviation)
        self.side = max(1, round(size / sizes.patch_size)) * sizes.patch_size  # or the last rows would be dropped
        self.widths = [sizes.hidden_size] * (len(kept_blocks(sizes.num_hidden_layers)) + 1)
        self.register_load_state_dict_pre_hook(_take_former_names)
        self.register_load_state_dict_pre_hook(spread_over_channels)
        self.eval()

    @over_slices
    def forward(self, images: Tensor) -> list[Tensor]:
        if images.shape[-1] != self.side:
            images = F.interpolate(images, (self.side, self.side), mode="bilinear")
        return self.model((images - self.mean) / self.deviation)


def _own_name(name: str) -> str:
    for pattern, replacement in _RENAMED.items():
        name = re.sub(pattern, replacement, name)
    return name


def _take_former_names(_: Dinov2, state: dict[str, Tensor], prefix: str, *__: Any) -> None:
    state.pop(f"{prefix}model.embeddings.mask_token", None)  # which only pre-training uses
    for name in [name for name in state if name.startswith(prefix)]:
        own_name = prefix + _own_name(name.removeprefix(prefix))
        if own_name != name:
            state[own_name] = state.pop(name)


class _Transformer(nn.Module):
    def __init__(self, sizes: _Sizes) -> None:
        super().__init__()
        width, self.trained_cells = sizes.hidden_size, sizes.image_size // sizes.patch_size
        self.projection = nn.Conv2d(3, width, sizes.patch_size, sizes.patch_size)
        self.cls_token = nn.Parameter(torch.zeros(1, 1, width))
        self.position_embeddings = nn.Parameter(torch.zeros(1, 1 + self.trained_cells**2, width))
        self.blocks = nn.ModuleList(_Block(sizes) for _ in range(sizes.num_hidden_layers))
        self.layernorm = nn.LayerNorm(width, sizes.layer_norm_eps)

    def forward(self, images: Tensor) -> list[Tensor]:
        patches = self.projection(images)
        cells, kept, maps = patches.shape[2:], kept_blocks(len(self.blocks)), []
        tokens = torch.cat([self.cls_token.expand(patches.shape[0], -1, -1), patches.flatten(2).transpose(1, 2)], 1)
        tokens = tokens + self._positions(cells)
        for number, block in enumerate(self.blocks, 1):
            tokens = block(tokens)
            if number in kept:
                maps.append(tokens[:, 1:].transpose(1, 2).unflatten(2, cells))
        return [*maps, self.layernorm(tokens[:, 0])[:, :, None, None]]

    def _positions(self, cells: torch.Size) -> Tensor:
        of_class, of_patches = self.position_embeddings[:, :1], self.position_embeddings[:, 1:]
        grid = of_patches.transpose(1, 2).unflatten(2, (self.trained_cells, self.trained_cells))
        resized = F.interpolate(grid, cells, mode="bicubic")
        return torch.cat([of_class, resized.flatten(2).transpose(1, 2)], 1)


class _Block(nn.Module):
    def __init__(self, sizes: _Sizes) -> None:
        super().__init__()
        width, inner = sizes.hidden_size, int(sizes.hidden_size * sizes.mlp_ratio)
        self.heads = sizes.num_attention_heads
        self.norm1, self.norm2 = (nn.LayerNorm(width, sizes.layer_norm_eps) for _ in range(2))
        self.query, self.key, self.value, self.mixing = (nn.Linear(width, width) for _ in range(4))
        self.fc1, self.fc2 = nn.Linear(width, inner), nn.Linear(inner, width)
        self.layer_scale1, self.layer_scale2 = (nn.Parameter(torch.ones(width)) for _ in range(2))

    def forward(self, tokens: Tensor) -> Tensor:
        normed = self.norm1(tokens)
        query, key, value = (self._by_head(layer(normed)) for layer in (self.query, self.key, self.value))
        attended = F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        tokens = tokens + self.mixing(attended) * self.layer_scale1
        return tokens + self.fc2(F.gelu(self.fc1(self.norm2(tokens)))) * self.layer_scale2

    def _by_head(self, tokens: Tensor) -> Tensor:
        return tokens.unflatten(2, (self.heads, -1)).transpose(1, 2)
