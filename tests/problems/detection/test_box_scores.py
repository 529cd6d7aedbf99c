"""The scores of boxes, against pycocotools and against counting."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from diagnose.base.blocks import as_lines
from diagnose.evaluation.box_scores import FALSE_RATES, mean_ap50_parts
from diagnose.problems.detection.boxes import Boxes
from diagnose.problems.detection.held_out import HeldOutBoxes
from diagnose.problems.detection.scored_boxes import ScoredImage, class_ap50, detections_by_class
from diagnose.problems.detection.scores import BoxScoring

CLASSES = ["red", "white", "absent"]  # no reader draws the last, but the model does
ALL_JUDGED = np.ones(3, bool)
THRESHOLD = 0.4
SCORING = BoxScoring(SimpleNamespace(classes=CLASSES))


def random_image(random, most=8, skill=0.8):
    """Crowded boxes, and a model that shifts, doubles, misnames, misses and invents some."""
    starts = random.uniform(0, 60, (random.integers(most), 2))
    truth = Boxes.of(np.c_[starts, starts + random.uniform(10, 30, starts.shape)], random.integers(2, size=len(starts)))
    seen = truth.where(
        np.repeat(np.arange(len(truth)), random.binomial(1, skill, len(truth)) * random.choice([1, 1, 2]))
    )
    invented = random.uniform(0, 60, (random.integers(4), 2))
    corners = np.r_[seen.corners + random.normal(0, 1.5, seen.corners.shape), np.c_[invented, invented + 20]]
    classes = np.r_[seen.classes, random.integers(3, size=len(invented))]
    classes[random.random(len(classes)) < 0.1] = 0
    return truth, Boxes.of(corners, classes, np.r_[random.beta(3, 2, len(seen)), random.beta(2, 3, len(invented))])


def scored(pairs):
    return [ScoredImage.of(truth, predicted, ALL_JUDGED, THRESHOLD) for truth, predicted in pairs]


def held_out(images, patients=None):
    patients = np.arange(len(images)) if patients is None else patients
    return HeldOutBoxes.of(None, "test", [str(row) for row in range(len(images))], patients, images)


def coco_evaluation(pairs):
    def listed(side):
        boxes = [
            {"image_id": row, "category_id": int(place), "bbox": [*box[:2], *(box[2:] - box[:2])], "score": sure}
            for row, pair in enumerate(pairs)
            for box, place, sure in zip(pair[side].corners, pair[side].classes, pair[side].confidences, strict=True)
        ]
        return [box | {"id": number, "area": 1, "iscrowd": 0} for number, box in enumerate(boxes, 1)]

    truth = COCO()
    images, categories = ([{"id": number} for number in range(len(each))] for each in (pairs, CLASSES))
    truth.dataset = {"info": {}, "images": images, "categories": categories, "annotations": listed(0)}
    truth.createIndex()
    evaluation = COCOeval(truth, truth.loadRes(listed(1)), "bbox")
    evaluation.params.areaRng, evaluation.params.maxDets = [[0, 1e10]], [1000]
    evaluation.evaluate()
    evaluation.accumulate()
    return evaluation


@pytest.mark.parametrize(("seed", "images", "most"), [(0, 6, 8), (1, 20, 3), (2, 30, 8), (3, 12, 80)])
def test_figures_equal_those_of_pycocotools(seed, images, most):
    random = np.random.default_rng(seed)
    pairs = [random_image(random, most) for _ in range(images)]
    ours, coco = SCORING.measure(held_out(scored(pairs))), coco_evaluation(pairs)

    precisions = coco.eval["precision"][:, :, :2, 0, 0].mean(1)  # [levels, classes]
    assert [ours["score"], ours["ap"][0]] == pytest.approx([precisions[0].mean(), precisions.mean()])
    assert class_ap50(*zip(*pairs, strict=True), 3) == pytest.approx([*precisions[0], np.nan], nan_ok=True)
    for place, row in enumerate(ours["classes"][:2]):
        assert [row["ap50"][0], row["ap"][0]] == pytest.approx([precisions[0, place], precisions[:, place].mean()])

        matched = [each for each in coco.evalImgs if each and each["category_id"] == place]
        sure = np.concatenate([each["dtScores"] for each in matched])
        is_right = np.concatenate([each["dtMatches"][0] > 0 for each in matched])
        assert row["sensitivity"][0] == pytest.approx(is_right[sure >= THRESHOLD].sum() / row["boxes"])
        assert row["precision"][0] == pytest.approx(is_right[sure >= THRESHOLD].mean())
        assert row["false_per_image"] == pytest.approx((~is_right[sure >= THRESHOLD]).sum() / images)
        for rate, (value, low, high) in zip(FALSE_RATES, row["froc"], strict=True):
            allowed = [cut for cut in [2, *sure] if (~is_right[sure >= cut]).sum() <= rate * images]
            assert value == pytest.approx(is_right[sure >= min(allowed)].sum() / row["boxes"])
            assert 0 <= low <= value <= high <= 1

    assert ours["classes"][2]["ap50"] is None
    json.dumps(ours, allow_nan=False)
    assert mean_ap50_parts(detections_by_class(scored(pairs)), np.arange(images) // 2).sum() == pytest.approx(
        ours["score"]
    )


def test_an_empty_image_counts_and_an_unjudged_class_does_not():
    box, nothing = [[0, 0, 10, 10]], Boxes.of([], [])
    right = scored([(Boxes.of(box, [0]), Boxes.of(box, [0], [0.5]))] * 6)
    perfect = SCORING.evaluate(held_out(right))
    assert perfect["score"] == 1
    assert perfect["score_interval"][0] < 0.7  # six patients prove little

    false = Boxes.of(box, [0], [0.9])
    counted = SCORING.evaluate(held_out(right + scored([(nothing, false)] * 6)))
    assert (counted["score"], counted["classes"][0]["precision"][0]) == (0.5, 0.5)
    assert [value for value, _, _ in counted["classes"][0]["froc"]] == [0, 0, 1, 1, 1, 1, 1]

    silent = ScoredImage.of(Boxes.of([[20, 20, 30, 30]], [0]), false, np.array([False, True, True]))
    assert SCORING.evaluate(held_out(right + [silent] * 6))["score"] == 1


@pytest.mark.parametrize("has_truth", [False, True])
def test_a_model_that_finds_nothing_gets_words_and_no_nan(has_truth):
    truth = Boxes.of([[0, 0, 9, 9]], [0]) if has_truth else Boxes.of([], [])
    evaluation = SCORING.evaluate(held_out(scored([(truth, Boxes.of([], []))] * 6)))

    assert evaluation["score"] == (0 if has_truth else None)
    assert "nan" not in " ".join(as_lines(SCORING.blocks(json.loads(json.dumps(evaluation, allow_nan=False)))))
    assert ("next to none" if has_truth else "too few scored patients have a box") in SCORING.score_warnings(
        evaluation
    )[0]


def test_the_table_and_the_plot_show_the_sensitivity_at_each_rate():
    box = [[0, 0, 10, 10]]
    found, false = (Boxes.of(box, [0]), Boxes.of(box, [0], [0.5])), (Boxes.of([], []), Boxes.of(box, [0], [0.9]))
    items = held_out(scored([found, false] * 6))
    evaluation = SCORING.evaluate(items)

    table, (plot,) = SCORING.blocks(evaluation)[-1], SCORING.curves(items, evaluation, 0.9)[-1].plots
    assert [(rate, cell.split()[0]) for rate, cell in table.rows[1:3]] == [("1/4", "0%"), ("1/2", "100%")]
    assert plot.across_ticks[2] == "1/2"
    assert min(place for place, sensitivity in plot.line if sensitivity) == pytest.approx(2 / 6, abs=0.01)


def test_intervals_go_by_patient():
    random = np.random.default_rng(0)
    images = scored([random_image(random, 12, skill) for skill in random.uniform(0.2, 1, 12)])
    widths = [
        np.ptp(SCORING.measure(held_out(images * 6, patients))["score_interval"])
        for patients in (np.tile(np.arange(12), 6), np.arange(72))
    ]
    assert widths[0] > 1.8 * widths[1]  # six copies of a patient's image tell no more than one


def test_the_parts_of_the_score_vary_as_the_score_does():
    random = np.random.default_rng(0)
    scores, errors = [], []
    for _ in range(40):
        images = scored([random_image(random) for _ in range(25)])
        parts = mean_ap50_parts(detections_by_class(images), np.arange(25))
        scores.append(parts.sum())
        errors.append(np.sqrt(25 * parts.var(ddof=1)))
    assert np.mean(errors) == pytest.approx(np.std(scores), rel=0.3)
