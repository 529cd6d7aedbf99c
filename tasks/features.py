"""The task that computes pretrained features."""

import numpy as np

from diagnose.learning.features import FeatureCache, Features, standardised_features
from diagnose.learning.weights import Pretrained
from diagnose.project.store import Ref
from diagnose.tasks.caching import Workspace, cached_task
from diagnose.tasks.code import code_digest
from diagnose.tasks.pixels import Pixels


def feature_cache(workspace: Workspace, pixels: Pixels, pretrained: Pretrained) -> FeatureCache:
    folder = workspace.features / code_digest(FeatureCache.__module__)
    return FeatureCache(folder, pretrained, pixels.open(workspace.store), workspace.device)


@cached_task
def extract_features(workspace: Workspace, pixels: Pixels, ids: Ref, pretrained: Pretrained, like: Ref | None) -> Ref:
    store, cache = workspace.store, feature_cache(workspace, pixels, pretrained)
    return store.put(standardised_features(cache, store.get(ids, np.ndarray), store.maybe(like, Features)))
