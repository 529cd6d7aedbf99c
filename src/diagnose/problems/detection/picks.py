"""What a picture is worth to label: the detector's doubt, against the work that its boxes cost a reader."""

from collections.abc import Sequence

import numpy as np

from diagnose.problems.detection.boxes import Boxes
from diagnose.problems.detection.network.plan import BoxPlan

# In boxes drawn. These are assumed, not measured on readers.
_OPENING, _CHECKING = 3.0, 0.2  # to take in a picture, and to look at one drafted box


def doubts_for_work(found: Sequence[Boxes], plan: BoxPlan) -> np.ndarray:
    """Returns for each picture the mistakes that its draft is likely to hold, for each unit of work that it costs.

    Classes weigh alike in the score, so a doubted box of a rare class counts for more than one of a common class. But
    every box costs the same to mend.
    """
    thresholds = np.array(plan.thresholds)
    mistakes, drafted = np.zeros((2, len(found), len(thresholds)))
    for row, boxes in enumerate(found):
        is_right = np.minimum(boxes.confidences / thresholds[boxes.classes] / 2, 1)  # even odds at the threshold
        np.add.at(mistakes[row], boxes.classes, np.minimum(is_right, 1 - is_right) ** 2 * 2)
        np.add.at(drafted[row], boxes.classes, plan.are_sure(boxes))
    usual_counts = np.maximum((drafted + mistakes).sum(0) / max(1, len(found)), 1)
    work = _OPENING + _CHECKING * drafted.sum(1) + mistakes.sum(1)
    return (mistakes / usual_counts).sum(1) / work
