"""Encoders by name."""

from pathlib import Path

from diagnose.base.errors import UserError
from diagnose.learning.encoders.dinov2 import Dinov2, is_usual_dinov2
from diagnose.learning.encoders.encoder import DenseEncoder, Encoder, JoinedEncoder, ResNet18, TimmEncoder
from diagnose.learning.encoders.hugging_face import HuggingFaceEncoder
from diagnose.learning.encoders.names import DEFAULT_PRETRAINED, SCRATCH_WIDTHS, UNET_WIDTHS, Kind, kind_of, parts_of
from diagnose.learning.encoders.own import OwnEncoder
from diagnose.learning.encoders.repositories import Blueprint
from diagnose.learning.encoders.resnet import ImageNetResNet
from diagnose.learning.encoders.weights import ONLY_FOR_PROJECTS, Blueprints, Pretrained


def make_encoder(
    name: str, size: int, pretrained: Pretrained | None = None, blueprints: Blueprints | None = None
) -> Encoder:
    """Returns the encoder of this name. With `blueprints` in place of `pretrained`, it is only ready for weights."""
    if name in UNET_WIDTHS:
        return DenseEncoder(UNET_WIDTHS[name])
    if name in SCRATCH_WIDTHS:
        return ResNet18(SCRATCH_WIDTHS[name], size)
    names = parts_of(name)
    unknown = [None] * len(names)
    sources = zip(names, pretrained.parts if pretrained else unknown, blueprints or unknown, strict=True)
    parts = [_make_part(part, size, weights, blueprint) for part, weights, blueprint in sources]
    return parts[0] if len(parts) == 1 else JoinedEncoder(parts)


def _make_part(name: str, size: int, pretrained: Pretrained | None, blueprint: Blueprint | None) -> Encoder:
    kind = kind_of(name)
    if kind is Kind.EMBEDDINGS:
        raise UserError(ONLY_FOR_PROJECTS)
    if pretrained is None and kind is not Kind.TIMM and blueprint is None:
        pretrained = Pretrained.find(name, size)
    path = pretrained.path if pretrained else None
    if blueprint is None and pretrained:  # a trained model's own comes first, since it says how that was fed
        blueprint = pretrained.blueprint
    if kind is Kind.OWN:
        return OwnEncoder(name, size, Path(str(path)))
    if name == DEFAULT_PRETRAINED:
        return ImageNetResNet(Path(path) if path else None)
    if blueprint is None:
        return TimmEncoder(name, size, path)
    if "timm" in blueprint:
        return TimmEncoder(blueprint["timm"]["architecture"], size, path, blueprint["timm"])
    if is_usual_dinov2(blueprint):
        return Dinov2(name, size, blueprint, Path(path) if path else None)
    return HuggingFaceEncoder(name, size, blueprint, Path(path).parent if path else None)
