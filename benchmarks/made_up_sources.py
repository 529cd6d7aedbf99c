"""Sources of suggestions for a set's images, whose faults are known."""

import numpy as np
from PIL import Image
from real_sets import RealSet
from sklearn.model_selection import GroupKFold

from diagnose.learning.linear import PROBE_C

RIGHT = {"90% right": 0.9, "70% right": 0.7}
RANDOM, SWAPPED, WEAK = "random", "90% right, then swapped", "a weaker model"
SOURCES = [*RIGHT, RANDOM, SWAPPED, WEAK]
_WEAK_SIDE = 16  # pixels


def suggested(real_set: RealSet, source: str, seed: int) -> np.ndarray:
    """Returns what the source says of each image of the set, as `Head.as_numbers`."""
    head, random = real_set.head, np.random.default_rng([seed, SOURCES.index(source)])
    if source == WEAK:
        return _by_pixels(real_set)
    said = head.as_numbers(corrupted(real_set, RIGHT.get(source, 0.9), random, is_random=source == RANDOM))
    if source != SWAPPED:
        return said.astype(float)
    return -said if said.shape[1] == 1 else said[:, [1, 0, *range(2, said.shape[1])]].astype(float)


def corrupted(real_set: RealSet, right: float, random: np.random.Generator, *, is_random: bool = False) -> np.ndarray:
    """Returns the targets, of which a share is right. The others have another class, or another image's answer."""
    targets, classes = real_set.targets, len(real_set.classes)
    if real_set.task in ("classification", "ordinal"):
        others = (targets + random.integers(0 if is_random else 1, classes, len(targets))) % classes
    else:
        others = random.permutation(targets)
    is_wrong = is_random | (random.random(len(targets)) >= right)
    targets[is_wrong] = others[is_wrong]
    return targets


def _by_pixels(real_set: RealSet) -> np.ndarray:
    """A linear model on small grey pictures, trained on the other half of the patients. Its mistakes are not random."""
    small = [Image.fromarray(picture).convert("L").resize((_WEAK_SIDE, _WEAK_SIDE)) for picture in real_set.pictures]
    rows = np.stack([np.asarray(picture, float).ravel() for picture in small])
    rows = (rows - rows.mean(0)) / rows.std() / _WEAK_SIDE
    head, targets = real_set.head, real_set.targets
    said = np.zeros((len(rows), head.classes))
    for taught, answered in GroupKFold(2).split(rows, groups=real_set.patients):
        layer = head.fit_probe(rows[taught], head.standardised(targets[taught]), PROBE_C)
        weight, bias = head.unstandardised(layer, targets[taught])
        said[answered] = head.predict(rows[answered] @ weight.T + bias)
    return said
