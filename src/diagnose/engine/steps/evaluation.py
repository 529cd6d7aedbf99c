"""The step that scores a simulation's model."""

from pathlib import Path

import torch

from diagnose.data.dataset import Examples
from diagnose.data.images import Images
from diagnose.evaluation.scores import accuracy_scores, confusion_matrix
from diagnose.learning.encoders.features import Features
from diagnose.learning.encoders.weights import Pretrained
from diagnose.learning.model import Model, embed


def evaluate(
    model: Model,
    test: Examples,
    images: Images,
    features: Features | None,
    device: torch.device,
    scratch: Path,
    pretrained: Pretrained | None,
) -> dict[str, float]:
    """Returns the accuracy and the balanced accuracy. Every test image is ID, so the OOD output is left out."""
    logits = embed(model, test.ids, images, features, device, scratch, pretrained).logits[:, :-1]
    return accuracy_scores(confusion_matrix(test.targets, logits.argmax(1), classes=logits.shape[1]))
