"""The features of all parts of a project's items, for a stored model. Its training has left them in the cache."""

from dataclasses import replace

import numpy as np

from diagnose.engine.runner import Runner
from diagnose.imaging.ids import id_array
from diagnose.imaging.reading import Reading
from diagnose.learning.cases.features import PartCache
from diagnose.learning.encoders.weights import Pretrained
from diagnose.learning.model import Model
from diagnose.project.pixels import SourceCases
from diagnose.project.state import State


def part_cache(state: State, run: Runner, model: Model) -> PartCache:
    """Returns the cache of a model that sees every part. It reads the files as the project does today."""
    pretrained = Pretrained.find(model.encoder, model.input_size, run.weights_dir)
    pooled = replace(pretrained, pooling=tuple(model.pooling))
    return PartCache(run.cache.features, pooled, SourceCases(state), run.device)


def kept_features(state: State, run: Runner, model: Model, reading: Reading, key: str) -> np.ndarray | None:
    """Returns an item's [parts, channels, width], unless the model has no use for them or reads in another way."""
    if not model.over_parts or reading != state.settings.reading:
        return None
    cache = part_cache(state, run, model)
    cache.compute(id_array([key]))
    return cache.of(key).values
