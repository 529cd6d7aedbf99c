"""The reports of studies and trainings claim only what their runs show."""

from itertools import combinations

import pytest

from diagnose.engine.runs import Run
from diagnose.learning.training_metrics import ending_of
from diagnose.reports.studies.comparison import sections
from diagnose.reports.studies.training_page import convergence_figure, lambdas_figure, scores_figure

RANDOM = [0.5, 0.6, 0.7, 0.8]


def savings(**by_strategy):
    """Each strategy has a curve for each seed, at 10, 40, 70 and 100 labels."""
    runs = [
        Run("s", "", False, name, False, seed, {}, rounds, [])
        for name, curves in by_strategy.items()
        for seed, curve in enumerate(curves)
        for rounds in [[{"labeled": 10 + 30 * at, "balanced_accuracy": score} for at, score in enumerate(curve)]]
    ]
    return sections(runs)[0].savings()


def test_one_seed_gets_no_claim():
    (line,) = savings(random=[RANDOM], quick=[[0.5, 0.9, 0.9, 0.9]])
    assert line.startswith("One seed cannot show") and "saved" not in line


def test_all_strategies_have_randoms_final_score_for_their_target():
    quick, fading, lucky = savings(
        random=[RANDOM] * 2,
        quick=[[0.5, 0.7, 0.9, 0.9]] * 2,
        fading=[[0.5, 0.85, 0.75, 0.75]] * 2,
        lucky=[[0.5, 1, 1, 1], [0.5, 0.5, 0.7, 0.7]],
    )
    assert "quick saved 45 labels" in quick and "80.0% balanced accuracy with 55 labels" in quick
    assert "fading saved no labels" in fading and "ended at 75.0% balanced accuracy, below their 80.0%" in fading
    assert "cannot be told" in lucky


@pytest.mark.parametrize(
    "scores, ending",
    [([0.8, 0.7, 0.6], "limit"), ([0.8, 0.6, 0.7], "limit"), ([0.8, 0.8], "limit"), ([0.6, 0.5, 0.7], "improving")],
)
def test_still_improving_is_true(scores, ending):
    assert ending_of({"converged": False, "curve": [{"validation_score": score} for score in scores]}) == ending


@pytest.mark.parametrize("draw", [scores_figure, lambdas_figure, convergence_figure])
def test_no_axis_labels_run_together(draw):
    search = [{"lambda": step / 1000, "validation_score": 0.8} for step in (0, 1, 2, 3, 10, 20, 25, 30, 75, 100)]
    curve = [{"step": step, "validation_score": 0.8} for step in (0, 120_000)]
    run = {"search": search, "curve": curve, "best_step": 0, "validation_score": 0.8, "seconds": 120_000}
    groups = {
        (method, 22): {seed: run | {"test_score": 0.83121 + seed / 7000} for seed in range(2)}
        for method in ("baseline", "control", "vat", "vat-late")
    }
    figure = draw(groups, "quadratic weighted kappa")
    figure.draw_without_rendering()
    for axis in figure.axes:
        boxes = [label.get_window_extent().padded(2) for label in axis.get_xticklabels()]
        assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))
    for text in figure.texts:
        assert all(figure.bbox.contains(*corner) for corner in text.get_window_extent().corners())
