"""The task that trains a round's model."""

import numpy as np

from diagnose.data.dataset import Examples
from diagnose.learning import learners
from diagnose.learning.features import Features
from diagnose.learning.settings import LearnerSettings
from diagnose.learning.weights import Pretrained
from diagnose.project.store import Ref
from diagnose.tasks.caching import Workspace, cached_task
from diagnose.tasks.pixels import Pixels


@cached_task
def train(
    workspace: Workspace,
    settings: LearnerSettings,
    labeled: Ref,
    unlabeled: Ref | None,
    class_count: int,
    pixels: Pixels,
    features: Ref | None,
    pretrained: Pretrained | None,
    seed: int,
) -> Ref:
    store = workspace.store
    model = learners.train(
        settings,
        store.get(labeled, Examples),
        class_count,
        images=pixels.open(store),
        features=store.maybe(features, Features),
        pretrained=pretrained,
        seed=seed,
        device=workspace.device,
        unlabeled=store.maybe(unlabeled, np.ndarray),
    )
    return store.put(model)
