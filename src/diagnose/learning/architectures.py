"""Encoders by name, and networks from an encoder and a task."""

from diagnose.learning.encoders import Encoder, ResNet18, TimmEncoder
from diagnose.learning.networks import Network
from diagnose.learning.settings import SCRATCH_WIDTHS, UNET_WIDTHS
from diagnose.learning.tasks import Task
from diagnose.learning.unet import DenseEncoder
from diagnose.learning.weights import Pretrained


def make_encoder(name: str, size: int, pretrained: Pretrained | None = None) -> Encoder:
    """A name that is not one of ours is a timm model."""
    if name in UNET_WIDTHS:
        return DenseEncoder(UNET_WIDTHS[name])
    if name in SCRATCH_WIDTHS:
        return ResNet18(SCRATCH_WIDTHS[name], size)
    return TimmEncoder(name, size, pretrained.path if pretrained else None)


def make_network(name: str, task: Task, size: int, pretrained: Pretrained | None = None) -> Network:
    encoder = make_encoder(name, size, pretrained)
    return Network(encoder, task.head(encoder.widths))
