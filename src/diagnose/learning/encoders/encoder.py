"""Encoders. Each takes [n, 3, h, w] in 0..1 and returns the map of every stage."""

from collections.abc import Callable
from functools import wraps
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from diagnose.base.errors import UserError
from diagnose.learning.encoders.repositories import HubFile


class Encoder(nn.Module):
    widths: list[int]  # channels of each stage

    @property
    def stage_counts(self) -> list[int]:
        """How many of the stages each of the joined encoders gives."""
        return [len(self.widths)]

    def try_out(self, name: str, size: int) -> None:
        """Sets `widths`, and refuses a network of somebody else's that cannot serve."""
        images = torch.linspace(0, 1, 3 * size * size).view(1, 3, size, size)
        try:
            with torch.no_grad():
                first, again = (self.eval()(images) for _ in range(2))
        except Exception as error:  # other people's code may raise anything
            reason = f"{type(error).__name__}: {(str(error).splitlines() or [''])[0]}"
            raise UserError(f"{name} does not work at {size} px ({reason}). Check it, and the input size.") from None
        if not all(torch.allclose(*pair, atol=1e-4) for pair in zip(first, again, strict=True)):
            raise UserError(f"{name} gives random features, or NaN, so it cannot serve as an encoder.")
        self.widths = [stage.shape[1] for stage in first]


class NoEncoder(Encoder):
    """Stands in a model on embeddings, whose head is handed its features as one stage without places."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.widths = [width]

    def forward(self, images: Tensor) -> list[Tensor]:
        raise UserError("This model runs on embeddings, and cannot look at pixels. Name an image that they cover.")


class JoinedEncoder(Encoder):
    """The stages of several encoders, one after the other."""

    def __init__(self, parts: list[Encoder]) -> None:
        super().__init__()
        self.parts = nn.ModuleList(parts)
        self.widths = [width for part in parts for width in part.widths]

    @property
    def stage_counts(self) -> list[int]:
        return [len(cast(Encoder, part).widths) for part in self.parts]

    def forward(self, images: Tensor) -> list[Tensor]:
        return [stage for part in self.parts for stage in part(images)]


def over_slices(forward: Callable[[Any, Tensor], list[Tensor]]) -> Callable[[Any, Tensor], list[Tensor]]:
    """Lets an encoder take stacks, [n, 3 × slices, h, w]. It sees each slice alone, and their maps are averaged."""

    @wraps(forward)
    def pooled(encoder: Any, images: Tensor) -> list[Tensor]:
        slices = images.shape[1] // 3
        if slices < 2:
            return forward(encoder, images)
        singles = images.reshape(-1, 3, *images.shape[2:]).contiguous(memory_format=torch.channels_last)
        return [stage.unflatten(0, (-1, slices)).mean(1) for stage in forward(encoder, singles)]

    return pooled


class ResNet18(Encoder):
    """The paper's network. Up to 64 px it has a 3×3 stem and no max-pool.

    Train it at a `width` of 8 or more: on AVX2, torch 2.14 corrupts memory in the gradient of a narrower shortcut.
    """

    def __init__(self, width: int, size: int) -> None:
        super().__init__()
        self.widths = [width, width, 2 * width, 4 * width, 8 * width]
        stem = convolution(3, width, 3, 1) if size <= 64 else convolution(3, width, 7, 2)
        pooling = [] if size <= 64 else [nn.MaxPool2d(3, 2, 1)]
        self.stages = nn.ModuleList([nn.Sequential(stem, nn.ReLU(True), *pooling)])
        for before, after in zip(self.widths, self.widths[1:], strict=False):
            self.stages.append(nn.Sequential(_Block(before, after), _Block(after, after)))

    @over_slices
    def forward(self, images: Tensor) -> list[Tensor]:
        maps = [images * 2 - 1]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return maps[1:]


class _Block(nn.Module):
    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        stride = after // before
        self.body = nn.Sequential(convolution(before, after, 3, stride), nn.ReLU(True), convolution(after, after, 3, 1))
        self.shortcut = nn.Identity() if stride == 1 else convolution(before, after, 1, stride)

    def forward(self, maps: Tensor) -> Tensor:
        return (self.body(maps) + self.shortcut(maps)).relu_()


def convolution(before: int, after: int, kernel: int, stride: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(before, after, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(after))


class DenseBlock(nn.Module):
    """Two convolutions, of which the second sees the block's input too."""

    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        self.first = convolution(before, after, 3, 1)
        self.second = convolution(before + after, after, 3, 1)

    def forward(self, maps: Tensor) -> Tensor:
        first = self.first(maps).relu_()
        return self.second(torch.cat([maps.to(first.dtype), first], 1)).relu_()


class DenseEncoder(Encoder):
    """The Dense U-Net of Variance-Aware Training's paper. Its six levels start at `width` channels, which double."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.widths = [width << level for level in range(6)]
        self.levels = nn.ModuleList(map(DenseBlock, [3, *self.widths], self.widths))

    @over_slices
    def forward(self, images: Tensor) -> list[Tensor]:
        centred = images - images.mean((2, 3), keepdim=True)  # each image is standardised by channel
        current, maps = centred * (centred.square().mean((2, 3), keepdim=True) + 1e-6).rsqrt(), []
        for level in self.levels:
            maps.append(level(current))
            current = F.max_pool2d(maps[-1], 2, ceil_mode=True)
        return maps


class TimmEncoder(Encoder):
    """Any timm model, with the normalisation that its weights were trained with."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, name: str, size: int, weights: str | None = None, hub_config: HubFile | None = None) -> None:
        """`hub_config` is what the config.json of a model outside timm's own list says of it."""
        import timm
        from safetensors import SafetensorError

        super().__init__()
        if not timm.is_model(name):
            raise UserError(f"timm has no model {name!r}.")
        config = vars(timm.get_pretrained_cfg(name)) | (hub_config["pretrained_cfg"] if hub_config else {})
        options: dict[str, Any] = dict(hub_config["model_args"]) if hub_config else {}
        options.pop("num_classes", None)
        if config["fixed_input_size"]:
            options["img_size"] = size
        if weights:
            options |= {"pretrained": True, "pretrained_cfg_overlay": {"file": weights, "custom_load": False}}
        try:
            self.model: Any = timm.create_model(name, num_classes=0, **options)
            if not hasattr(self.model, "forward_intermediates"):
                self.model = timm.create_model(name, features_only=True, **options)
            self.register_buffer("mean", torch.tensor(config["mean"]).view(1, -1, 1, 1))
            self.register_buffer("deviation", torch.tensor(config["std"]).view(1, -1, 1, 1))
            with torch.no_grad():
                self.widths = [stage.shape[1] for stage in self.eval()(torch.zeros(1, 3, size, size))]
        except SafetensorError:
            raise UserError(f"{weights} is truncated or is no safetensors file. Fetch it again.") from None
        except (RuntimeError, AssertionError) as error:
            raise UserError(
                f"{name} does not work at {size} px with the weights {weights} ({str(error).splitlines()[0]}). "
                "Check the encoder's name, its weights and the input size."
            ) from None

    @over_slices
    def forward(self, images: Tensor) -> list[Tensor]:
        normalised = (images - self.mean) / self.deviation
        if not hasattr(self.model, "forward_intermediates"):
            return self.model(normalised)
        final, maps = self.model.forward_intermediates(normalised)
        # EfficientNet and its kin widen the last stage once more before their head.
        widened = final.ndim == 4 and final.shape[2:] == maps[-1].shape[2:] and final.shape[1] != maps[-1].shape[1]
        return [*maps, final] if widened else maps
