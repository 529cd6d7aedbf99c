"""Sources of suggestions for a set's images, whose faults are known."""

from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image
from real_sets import RealSet, load_set
from sklearn.model_selection import GroupKFold

from diagnose.learning.linear import PROBE_C

NONE, GOOD, FAIR, RANDOM = "none", "90% right", "70% right", "random"
SWAPPED, WEAK = "90% right, then swapped", "a weaker model"
SOURCES = [GOOD, FAIR, RANDOM, SWAPPED, WEAK]
RIGHT = {GOOD: 0.9, FAIR: 0.7, SWAPPED: 0.9}
_WEAK_SIDE = 16  # pixels


def suggested(name: str, source: str, seed: int, data: Path) -> np.ndarray:
    """Returns what the source says of each image of the set, as `Head.as_numbers`."""
    real_set = load_set(name, data)
    head, random = real_set.head, np.random.default_rng([seed, SOURCES.index(source)])
    if source == WEAK:
        return _by_pixels(name, data)
    said = head.as_numbers(_corrupted(real_set, source, random))
    if source != SWAPPED:
        return said.astype(float)
    return -said if said.shape[1] == 1 else said[:, [1, 0, *range(2, said.shape[1])]].astype(float)


def _corrupted(real_set: RealSet, source: str, random: np.random.Generator) -> np.ndarray:
    """Returns the targets, of which a share is right. The others have another class, or another image's answer."""
    targets, classes = real_set.targets, len(real_set.classes)
    if real_set.task in ("classification", "ordinal"):
        return corrupted_classes(targets, classes, source, random)
    is_wrong = random.random(len(targets)) >= RIGHT.get(source, 0)
    targets[is_wrong] = random.permutation(targets)[is_wrong]
    return targets


def corrupted_classes(truth: np.ndarray, classes: int, source: str, random: np.random.Generator) -> np.ndarray:
    """A random source is right as often as a die."""
    is_right = random.random(len(truth)) < RIGHT.get(source, 1 / classes)
    return np.where(is_right, truth, (truth + random.integers(1, classes, len(truth))) % classes)


@cache
def _by_pixels(name: str, data: Path) -> np.ndarray:
    """A linear model on small grey pictures, trained on the other half of the patients. Its mistakes are not random."""
    real_set = load_set(name, data)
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
