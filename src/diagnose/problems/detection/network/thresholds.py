"""Chooses, on the training labels, the confidence from which each class's boxes are drafted."""

from collections.abc import Sequence

import numpy as np

from diagnose.base.progress import working
from diagnose.problems.detection.boxes import SAME_OBJECT, overlaps
from diagnose.problems.detection.network.items import BoxItems
from diagnose.problems.detection.network.plan import BoxFinder
from diagnose.problems.detection.store import StoredBoxes

_CHOICES = np.linspace(0.2, 0.5, 13)
_DRAWING, _DELETING = 2, 1  # the work of mending a draft
_USUAL, _PULL = 0.3, 30  # a threshold leaves the usual one only if that saves so much work for each unit that it moves
_MOST_WINDOWS, _FEWEST_ITEMS = 40, 4


def choose_thresholds(finder: BoxFinder, labeled: BoxItems, answers: Sequence[StoredBoxes]) -> list[float]:
    """Returns the thresholds that leave a reader the least work in drawing and deleting boxes.

    The network knows these pictures, and so is surer of them than of new ones. Hence the choices are few, and it takes
    several mends to move a threshold far from the usual one.
    """
    classes = len(labeled.store.classes)
    mends = np.tile(_PULL * np.abs(_CHOICES - _USUAL), (classes, 1))
    rows = range(min(len(labeled), max(_FEWEST_ITEMS, _MOST_WINDOWS // finder.plan.usual_windows)))
    for row in rows:  # ids are digests, so the first are a random sample
        working(f"Choosing thresholds: {row + 1:,} of {len(rows):,}")
        truth, found = answers[row].boxes, finder.find(labeled.picture(row))
        for place in set(found.classes.tolist()).difference(labeled.unjudged(row)):
            own = found.where(found.classes == place)
            shared = overlaps(own.corners, truth.corners[truth.classes == place])
            is_right = shared.max(1, initial=0) >= SAME_OBJECT  # duplicates are gone, so few boxes count twice
            mends[place] += (own.confidences >= _CHOICES[:, None]) @ np.where(is_right, -_DRAWING, _DELETING)
    return _CHOICES[mends.argmin(1)].round(3).tolist()
