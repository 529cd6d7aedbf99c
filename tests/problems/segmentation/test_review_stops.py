"""Which slices a reader is led through, and the network's doubt behind some of them."""

import numpy as np
import pytest
from outlined import GEOMETRIES, save

from diagnose.imaging.files import Files
from diagnose.imaging.masks import UNJUDGED
from diagnose.imaging.masks.grid import VoxelGrid
from diagnose.imaging.masks.image import MaskImage
from diagnose.imaging.masks.plan import MaskPlan, MaskPredictor
from diagnose.imaging.series import Plane, Series, opener
from diagnose.imaging.stacks import split_series
from diagnose.problems.segmentation.review.doubt import doubts_as_shown, slice_doubts
from diagnose.problems.segmentation.review.stops import stops_of_differences, stops_of_mask


def reasons(stops):
    return {stop["slice"]: stop["why"] for stop in stops}


def test_a_small_mask_is_seen_on_every_slice_and_so_is_what_was_nearly_drawn():
    mask, doubts = np.zeros((40, 10, 20), np.uint8), np.full(40, 0.1)
    mask[10:14, 2:5, 5:15], mask[30], doubts[[12, 25, 26]] = 1, UNJUDGED, (9, 3, 4)
    stops = stops_of_mask(mask, doubts)
    assert reasons(stops) == {10: "outlined", 11: "outlined", 12: "doubted", 13: "outlined", 26: "nearly"}
    assert stops[0]["box"] == [0.25, 0.2, 0.75, 0.5] and stops[-1]["box"] is None


def test_a_long_structure_takes_few_stops_which_miss_no_class_and_no_piece():
    mask = np.zeros((300, 16, 16), np.uint8)
    mask[40:240, 2:8, 2:8] = 1
    mask[100, 12, 12], mask[150:152, 3, 3], mask[280, 1, 1] = 1, 2, 1  # an island beside it, a class in it, and a stray
    numbers = sorted(reasons(stops_of_mask(mask, np.zeros(300))))
    assert len(numbers) <= 20 and {40, 100, 150, 239, 280} <= set(numbers)
    assert numbers[0] == 40 and np.diff(numbers[:-1]).max() <= 14


def test_an_empty_draft_is_looked_through_from_end_to_end():
    doubts = np.zeros(80)
    doubts[33] = 2
    found = reasons(stops_of_mask(np.zeros((80, 4, 4), np.uint8), doubts))
    assert found == dict.fromkeys(range(5, 80, 10), "empty") | {33: "nearly"}
    assert list(reasons(stops_of_mask(np.zeros((2, 4, 4), np.uint8), np.zeros(2)))) == [0, 1]


def test_a_settler_is_led_to_the_largest_differences_and_to_each_class():
    first = np.zeros((100, 20, 20), np.uint8)
    first[10:90, :10] = 1
    second = first.copy()
    second[10:90, 10, :5], second[57, 10:15], second[3, 0, 0], second[20] = 1, 1, 2, UNJUDGED
    stops = {stop["slice"]: stop["box"] for stop in stops_of_differences([first, second])}
    assert len(stops) <= 11 and 20 not in stops and set(stops) <= {3, *range(10, 90)}
    assert stops[57] == [0, 0.5, 1, 0.75] and stops[3] == [0, 0, 0.05, 0.05]
    assert stops_of_differences([first, first]) == []


@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_the_doubt_lies_on_the_slice_that_shows_the_faint_spot(tmp_path, geometry):
    voxels = np.zeros((24, 24, 24), np.int16)
    voxels[2:8, 2:8, 2:8], voxels[15:18, 17:20, 19:22] = 1000, 400
    save(tmp_path / "case.nii.gz", voxels, GEOMETRIES[geometry])
    files = Files(tmp_path)
    (stack,) = split_series({"case.nii.gz": files.header("case.nii.gz")})
    image = MaskImage.of(Series(opener(files, None), stack, None), files)

    def by_brightness(patches):
        return np.concatenate([1 - patches / 255, patches / 255], 1)

    plan = MaskPlan(patch=[8, 8, 8], spacing=[2, 2, 2], window=[0, 1000])
    probabilities = MaskPredictor(plan, by_brightness).probabilities(plan.prepare(image))
    doubts = slice_doubts(plan, probabilities, plan.restore(probabilities, image), image)
    series = image.series
    shown = np.stack(series.slices(series.plane, range(series.plane.count)))
    today = doubts_as_shown(doubts, image.grid, image.grid, series.plane)
    is_without_mask = ~(shown == 1000).any((1, 2))
    assert (shown[(today * is_without_mask).argmax()] == 400).any()
    is_far_from_both = np.convolve(shown.any((1, 2)), np.ones(3), "same") == 0
    assert is_far_from_both.any() and not today[is_far_from_both].any()


def test_doubts_stay_on_their_slices_when_others_come_and_go():
    then, now = (VoxelGrid((len(digests), 2, 2), digests=tuple(digests)) for digests in ("abc", "xacy"))
    backwards = Plane("axial", (0, 1, 2), (-1, 1, 1), 4)
    assert doubts_as_shown((1, 2, 3), then, now, backwards).tolist() == [0, 3, 1, 0]
    assert doubts_as_shown((), then, now, backwards).tolist() == [0, 0, 0, 0]  # an earlier release's draft
