"""Steps that run a trained model."""

import numpy as np

from diagnose.data.dataset import Examples
from diagnose.engine.blobs import Ref
from diagnose.engine.cache import Pixels, Workspace
from diagnose.learning import model as models
from diagnose.learning.encoders.features import Features
from diagnose.learning.encoders.weights import Pretrained


def embed(
    workspace: Workspace, model: Ref, ids: Ref, pixels: Pixels, features: Ref | None, pretrained: Pretrained | None
) -> Ref:
    """The two factors of each image's last-layer gradient: its features and its logits."""
    return workspace.store.put(_outputs(workspace, model, ids, pixels, features, pretrained))


def evaluate(
    workspace: Workspace, model: Ref, test: Ref, pixels: Pixels, features: Ref | None, pretrained: Pretrained | None
) -> Ref:
    logits = _outputs(workspace, model, test.part("ids"), pixels, features, pretrained).logits
    task = workspace.store.get(model, models.Model).task
    return Ref(content=task.accuracies(logits, workspace.store.get(test, Examples).targets))


def _outputs(
    workspace: Workspace, model: Ref, ids: Ref, pixels: Pixels, features: Ref | None, pretrained: Pretrained | None
) -> models.Outputs:
    store = workspace.store
    return models.embed(
        store.get(model, models.Model),
        store.get(ids, np.ndarray),
        pixels.images,
        store.maybe(features, Features),
        workspace.device,
        workspace.root,
        pretrained,
    )
