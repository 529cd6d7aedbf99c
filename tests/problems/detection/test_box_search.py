"""How pictures reach the detector and its boxes come back. Painted rectangles are the oracle."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy import ndimage
from torchvision.ops import batched_nms

from diagnose.imaging.picture import Picture
from diagnose.problems.detection.boxes import Boxes, overlaps
from diagnose.problems.detection.network.head import cell_boxes
from diagnose.problems.detection.network.objective import cell_targets, centre_loss
from diagnose.problems.detection.network.plan import STRIDE, BoxFinder, BoxPlan, peak_boxes, without_duplicates
from diagnose.problems.detection.network.planning import BoxSurvey, Turns, plan_search, plan_turns
from diagnose.problems.detection.network.windows import TrainingWindow, WindowSampler
from diagnose.problems.detection.picks import doubts_for_work
from diagnose.problems.detection.store import ImageSize, StoredBoxes

NONE = Boxes.of([], [])


def painted(size, corners, dtype=np.uint8, **fields):
    values = np.zeros(size[::-1], dtype)
    for left, top, right, bottom in corners:
        values[top:bottom, left:right] = fields.get("high", 255)
    return Picture(values, values, **fields)


def bright_things(plane):
    places = ndimage.find_objects(ndimage.label(plane > 100)[0])
    return np.reshape([[across.start, down.start, across.stop, down.stop] for down, across in places], (-1, 4))


def flawless_network(windows):
    """Marks whatever is bright in the window, also where that is only a part of something."""
    cells = np.zeros((1, 1, *np.array(windows.shape[2:]) // STRIDE, 5), np.float32)
    for corners in bright_things(windows[0, 0]):
        column, row = (corners[:2] + corners[2:]) // 2 // STRIDE
        cells[0, 0, row, column] = [0.9, *corners]
    return cells


def answer(size, corners, classes=None):
    return StoredBoxes(Boxes.of(corners, classes or [0] * len(corners)), ImageSize(*size))


def scattered(size, side, count, seed=0):
    starts = np.random.default_rng(seed).uniform(0, np.subtract(size, side), (count, 2))
    return answer(size, np.hstack([starts, starts + side]).tolist())


def best_overlaps(truth, found):
    return overlaps(np.array(truth, float), found.corners).max(1)


@pytest.mark.parametrize(
    "fields", [{}, {"aspect": 2.0}, {"aspect": 0.5}, {"dtype": np.float32, "low": 0, "high": 40_000}], ids=str
)
def test_boxes_come_back_in_the_pictures_own_pixels(fields):
    truth = [[0, 0, 90, 60], [300, 200, 420, 300], [150, 90, 240, 180]]
    found = BoxFinder(BoxPlan(160, 160, 40), flawless_network).find(painted((420, 300), truth, **fields))
    assert len(found) == 3 and best_overlaps(truth, found).min() > 0.87


def test_tiny_things_in_a_large_picture_are_each_found_once_and_a_large_one_too():
    tiny = [[x, y, x + 12, y + 12] for x in range(3, 1580, 67) for y in range(5, 400, 71)]
    truth = [*tiny, [500, 500, 1150, 1000]]
    plan = plan_search(BoxSurvey.of([answer((1600, 1100), truth, [0] * len(tiny) + [1])]))
    found = BoxFinder(plan, flawless_network).find(painted((1600, 1100), truth))
    assert plan.side >= 1600 and plan.window <= 384 and plan.levels == 3
    assert best_overlaps(truth, found).min() > 0.7
    assert (overlaps(found.corners, np.array(tiny, float)).max(1) > 0).sum() == len(tiny)


def test_the_size_follows_the_boxes():
    lungs = plan_search(BoxSurvey.of([answer((3000, 2500), [[300, 300, 1400, 2200]])]))
    assert (lungs.side, lungs.usual_windows) == (160, 1)
    platelets = plan_search(BoxSurvey.of([scattered((640, 480), 32, 20)]))
    assert (platelets.side, platelets.usual_windows) == (288, 1)
    slip = answer((640, 480), [[5, 5, 6, 6]], [1])
    assert plan_search(BoxSurvey.of([scattered((640, 480), 32, 20), slip])).side == 288
    assert plan_search(BoxSurvey.of([scattered((640, 480), 32, 20)]), 100).side == 100
    assert plan_search(BoxSurvey.of([answer((640, 480), [])])).usual_windows == 1


def test_cells_keep_their_size_in_pixels_and_organs_their_share_of_the_picture():
    sizes = [(400, 400), (800, 800), (1600, 1600)]
    cells = plan_search(BoxSurvey.of([scattered(size, 40, 5) for size in sizes]))
    organs = plan_search(BoxSurvey.of([scattered(size, size[0] / 10, 5) for size in sizes]))
    assert [cells.scaled_size(size, 0)[0] / size[0] for size in sizes] == [cells.side / 800] * 3
    assert [organs.scaled_size(size, 0)[0] for size in sizes] == [organs.side] * 3


def test_a_left_and_a_right_lung_are_never_swapped_and_cells_are_turned_freely():
    lungs = [[10, 10, 45, 90], [55, 10, 90, 90]]
    assert plan_turns(BoxSurvey.of([answer((100, 100), lungs, [0, 1])] * 3)) == (False, False)
    assert plan_turns(BoxSurvey.of([answer((100, 100), lungs)] * 3)) == (True, False)
    rare = answer((640, 480), [[0, 0, 30, 30]], [1])
    assert plan_turns(BoxSurvey.of([scattered((640, 480), 32, 60), rare])) == (True, True)


@pytest.mark.parametrize("plan", [BoxPlan(160, 160, 40), BoxPlan(400, 160, 56, levels=2)])
def test_a_training_windows_boxes_lie_on_what_it_shows(plan):
    truth = [[20, 30, 56, 54], [210, 20, 234, 56], [300, 150, 336, 186]]
    items = SimpleNamespace(picture=lambda _: painted((400, 200), truth, aspect=1.5), unjudged=lambda _: ())
    sampler, boxes = WindowSampler(items, [answer((400, 200), truth)], plan, Turns(True, True), 0), 0
    for window in (sampler.draw() for _ in range(40)):
        shown = bright_things(window.pixels[0])
        told = np.concatenate([window.boxes.corners, window.cut_off.corners])
        assert all(np.abs(shown - corners).max(1).min() <= 1.5 for corners in window.boxes.corners)
        assert all(np.abs(told - corners).max(1).min() <= 1.5 for corners in shown)
        boxes += len(window.boxes)
    assert boxes > 30


def targets_of(boxes, cut_off=NONE, unjudged=()):
    return torch.tensor(cell_targets(TrainingWindow(np.zeros((3, 96, 96)), boxes, cut_off, unjudged), 2))[None]


def test_the_targets_decode_to_their_boxes_though_one_is_tiny_and_one_lies_in_another():
    truth = Boxes.of([[1, 2, 4, 6], [20, 30, 90, 80], [45, 45, 65, 65]], [0, 0, 1])
    outputs = targets_of(truth)[:, :, :5].clone()
    outputs[:, :, 0] = outputs[:, :, 0].logit(1e-6)
    found = without_duplicates(peak_boxes(cell_boxes(outputs)[0].numpy()))
    assert found.classes.tolist() == [0, 0, 1]
    np.testing.assert_allclose(found.corners, truth.corners, atol=0.05)


def test_nothing_is_learnt_where_nobody_has_judged():
    def pushed_down(targets):
        outputs = torch.zeros(1, 2, 5, 12, 12, requires_grad=True)
        centre_loss(outputs, targets).backward()
        return outputs.grad[0, :, 0] > 0

    assert pushed_down(targets_of(NONE)).all()
    assert pushed_down(targets_of(NONE, unjudged=(1,))).sum((1, 2)).tolist() == [144, 0]
    assert pushed_down(targets_of(NONE, cut_off=Boxes.of([[0, 0, 16, 24]], [0]))).sum((1, 2)).tolist() == [138, 144]


def test_duplicates_go_as_in_torchvision():
    random = np.random.default_rng(0)
    boxes = Boxes.of(scattered((100, 100), 30, 200).boxes.corners, random.integers(3, size=200), random.random(200))
    kept = batched_nms(*map(torch.tensor, (boxes.corners, boxes.confidences, boxes.classes)), 0.45)
    assert np.array_equal(without_duplicates(boxes).corners, boxes.corners[kept])


def test_a_doubt_counts_for_less_among_many_boxes_and_in_a_common_class():
    def picture(*boxes):
        return Boxes.of(np.zeros((len(boxes), 4)), *zip(*boxes, strict=True))

    common, rare, sure = (0, 0.4), (1, 0.4), (0, 0.95)
    pictures = [picture(rare, sure), picture(rare, *[sure] * 30), picture(common, sure), picture(sure), NONE]
    doubts = doubts_for_work(pictures, BoxPlan(160, 160, 40, thresholds=[0.4, 0.4]))
    assert doubts[0] > 2 * doubts[1] > 2 * doubts[2] > doubts[3] == doubts[4] == 0
