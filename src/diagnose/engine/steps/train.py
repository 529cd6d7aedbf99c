"""The step that trains a round's model."""

import numpy as np

from diagnose.base.blobs import Ref
from diagnose.data.dataset import Examples
from diagnose.engine.cache import Pixels, Workspace
from diagnose.learning import learners
from diagnose.learning.encoders.features import Features
from diagnose.learning.encoders.weights import Pretrained
from diagnose.learning.head import ClassificationWithOod
from diagnose.learning.settings import LearnerSettings


def train(
    workspace: Workspace,
    settings: LearnerSettings,
    task: ClassificationWithOod,
    *,
    labeled: Ref,
    unlabeled: Ref | None,
    pixels: Pixels,
    features: Ref | None,
    pretrained: Pretrained | None,
    seed: int,
) -> Ref:
    store = workspace.store
    model = learners.train(
        settings,
        store.get(labeled, Examples),
        task.classes,
        images=pixels.images,
        features=store.maybe(features, Features),
        pretrained=pretrained,
        seed=seed,
        device=workspace.device,
        unlabeled=store.maybe(unlabeled, np.ndarray),
        task_name=task.name,
    )
    return store.put(model)
