"""How much the network doubts each slice of its draft. That is journalled beside the draft's name."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage

from diagnose.imaging.masks.grid import VoxelGrid
from diagnose.imaging.masks.image import MaskImage
from diagnose.imaging.masks.plan import MaskPlan, MaskPredictor
from diagnose.imaging.masks.slices import GONE, matched_frames
from diagnose.imaging.series import Plane
from diagnose.problems.parts.answer_store import PackedAnswer
from diagnose.problems.segmentation.store import pack_mask


def draft_with_doubts(predictor: MaskPredictor, image: MaskImage, classes: Sequence[str]) -> PackedAnswer:
    plan = predictor.plan
    probabilities = predictor.probabilities(plan.prepare(image))
    mask = plan.restore(probabilities, image)
    return replace(pack_mask(mask, image.grid, classes), doubts=slice_doubts(plan, probabilities, mask, image))


def slice_doubts(plan: MaskPlan, probabilities: np.ndarray, mask: np.ndarray, image: MaskImage) -> tuple[float, ...]:
    """Returns the doubt on each slice of the series' own plane, in the order of the stack. A picture has none.

    A voxel adds the square of the chance that the mask is wrong there, so that a wide, nearly sure background does not
    outweigh one spot that was nearly drawn. An island that was dropped as noise counts as such a spot.
    """
    if plan.spacing is None:
        return ()
    drawn = plan.prepare_mask(mask, image)
    chance_of_wrong = 1 - np.take_along_axis(probabilities, drawn[None], 0)[0]
    plane = image.series.plane
    profile = image.grid.from_standard(chance_of_wrong**2).sum(plane.axes[1:], float)
    on_own_slices = ndimage.zoom(profile, plane.count / len(profile), order=1, mode="nearest", grid_mode=True)
    return tuple(on_own_slices.round(1).tolist())


def doubts_as_shown(doubts: tuple[float, ...], then: VoxelGrid, now: VoxelGrid, plane: Plane) -> np.ndarray:
    """Returns the doubts of a draft on the grid `then` for today's slices, in the page's order. Unknown ones are 0."""
    axis, today = plane.axes[0], np.zeros(plane.count)
    if len(doubts) != then.shape[axis]:
        return today
    numbers = matched_frames(then, now) if axis == 0 else np.arange(plane.count)
    today[numbers[numbers != GONE]] = np.array(doubts)[numbers != GONE]
    return today[:: plane.flips[0]]
