"""Where a mask's geometry is not quite its image's, it lies on the voxels that it was drawn on, or is refused."""

import numpy as np
import pytest
from nibabel.affines import from_matvec

from diagnose.imaging.limits import Unreadable
from diagnose.imaging.masks import UNJUDGED
from diagnose.imaging.masks.grid import XYZ, VoxelGrid
from diagnose.imaging.masks.placing import merged, place

MASK = np.zeros((12, 14, 16), np.uint8)
MASK[4:9, 3:8, 5:11] = 1
STRAIGHT = from_matvec(np.diag([3.0, 1, 1]), [-9, -6, -8])
TILTED = from_matvec(np.array([[3.0, 0, 0], [1.5, 1, 0], [0, 0, 1]]), [-9, -6, -8])
AS_ITK = STRAIGHT @ np.diag([np.hypot(3, 1.5) / 3, 1, 1, 1])
UNEVEN = [0.0, 1, 2, 3, 4, 5, 6, 11.4, 16.8, 22.2, 27.6, 33]


def moved(affine, start, steps=(1, 1, 1)):
    return affine @ from_matvec(np.diag(steps), start)


@pytest.mark.parametrize(
    "own, offsets, theirs",
    [(TILTED, None, TILTED), (TILTED, None, STRAIGHT), (TILTED, None, AS_ITK), (STRAIGHT, UNEVEN, STRAIGHT)],
)
def test_tilted_or_uneven_slices_may_be_stacked_in_any_programs_way(own, offsets, theirs):
    grid = VoxelGrid(MASK.shape, own, is_oriented=True, offsets=offsets)
    for values, affine in (
        (MASK, theirs),
        (MASK, moved(theirs, [0, 0, 0], [1 / 3, 1, 1])),  # with the step between the first two slices
        (MASK[::-1], moved(theirs, [11, 0, 0], [-1, 1, 1])),
        (MASK[4:9, 3:8, 5:11], moved(theirs, [4, 3, 5])),
        (MASK.repeat(2, 1).repeat(2, 2), moved(theirs, [0, -0.25, -0.25], [1, 0.5, 0.5])),
    ):
        assert np.array_equal(place(values, [affine], grid).mask, MASK)


@pytest.mark.parametrize(
    "values, affine",
    [
        (MASK, np.diag([-1, -1, 1, 1])[:, XYZ]),
        (MASK[::2], np.eye(4)[:, XYZ]),
        (MASK, np.diag([3, 1, 1, 1])),
        (MASK.repeat(2, 1), np.diag([3, 0.5, 1, 1])),
        (MASK, moved(STRAIGHT, [0, 1, 0])),
        (MASK, moved(STRAIGHT, [0, 0, 0], [0.8, 1, 1])),
        (MASK.T, STRAIGHT),
    ],
)
def test_a_mask_that_lost_its_geometry_is_not_moved(values, affine):
    for is_one_file in (False, True):
        with pytest.raises(Unreadable, match="Save it with the image's"):
            place(values, [affine], VoxelGrid(MASK.shape, STRAIGHT, is_oriented=True, is_one_file=is_one_file))


@pytest.mark.parametrize(
    "rows, expected",
    [
        (["111000", "002220"], "112220"),
        (["001000", "022200", "333330"], "321230"),
        (["111110", "022200"], "122210"),
    ],
)
def test_the_later_class_counts_unless_it_would_hide_another(rows, expected):
    parts = [(slice(1, 2), np.array([[list(row)]]).astype(np.uint8)) for row in rows]
    mask, overlaps = merged(lambda: parts, (2, 1, 6))
    assert "".join(map(str, mask[1, 0])) == expected and overlaps and not mask[0].any()


def test_a_mask_of_fewer_slices_leaves_the_rest_of_a_series_unjudged():
    grid = VoxelGrid(MASK.shape, STRAIGHT, is_oriented=True)
    for numbers in (range(2, 10), range(0, 12, 2)):
        placed = place(MASK[numbers], [moved(STRAIGHT, [numbers.start, 0, 0], [numbers.step, 1, 1])], grid).mask
        assert np.array_equal(placed[numbers], MASK[numbers]) and (np.delete(placed, numbers, 0) == UNJUDGED).all()
    assert np.array_equal(place(MASK[2:10], [moved(STRAIGHT, [2, 0, 0])], grid, is_cropped=True).mask, MASK)
    with pytest.raises(Unreadable, match="had a gap"):
        place(np.delete(MASK, [1, 2], 0), [moved(STRAIGHT, [0, 0, 0], [11 / 9, 1, 1])], grid)
