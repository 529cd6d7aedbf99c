"""The step that lays out the map of a pool."""

import numpy as np

from diagnose.engine.blobs import Ref
from diagnose.engine.cache import Workspace
from diagnose.learning import projection


def lay_out(workspace: Workspace, features: Ref, rows: Ref, seed: int) -> Ref:
    store = workspace.store
    return store.put(projection.lay_out(store.get(features, np.ndarray), store.get(rows, np.ndarray), seed))
