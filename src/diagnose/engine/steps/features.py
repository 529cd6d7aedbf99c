"""The step that computes pretrained features."""

import numpy as np

from diagnose.engine.blobs import Ref
from diagnose.engine.cache import Pixels, Workspace
from diagnose.learning.encoders.features import FeatureCache, Features, standardised_features
from diagnose.learning.encoders.weights import Pretrained


def extract_features(workspace: Workspace, pixels: Pixels, ids: Ref, pretrained: Pretrained, like: Ref | None) -> Ref:
    store = workspace.store
    cache = FeatureCache(workspace.features, pretrained, pixels.images, workspace.device)
    return store.put(standardised_features(cache, store.get(ids, np.ndarray), store.maybe(like, Features)))
