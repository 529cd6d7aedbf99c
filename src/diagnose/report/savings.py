"""How many labels a learning curve needs to reach an accuracy."""

from collections.abc import Sequence

from diagnose.report.wording import counted
from diagnose.storage.runs import Run


def labels_to_reach(labels: Sequence[float], scores: Sequence[float], target: float) -> float | None:
    """Where the curve first reaches `target`, interpolated between rounds. None if it never does."""
    for index, score in enumerate(scores):
        if score >= target:
            if index == 0:
                return labels[0]
            share = (target - scores[index - 1]) / (score - scores[index - 1])
            return labels[index - 1] + share * (labels[index] - labels[index - 1])
    return None


def saving_sentence(run: Run, baseline: Run) -> str:
    """Compares the two at the best balanced accuracy that both reach."""
    curves = [
        ([row["labeled"] for row in each.metrics], [row["balanced_accuracy"] for row in each.metrics])
        for each in (run, baseline)
    ]
    target = min(max(scores) for _, scores in curves)
    ours, theirs = (round(labels_to_reach(*curve, target) or 0) for curve in curves)
    verdict = f"saved {counted(theirs - ours, 'label')}"
    if theirs <= ours:
        verdict = f"saved no labels (it needed {ours - theirs} more)"
    return (
        f"{run.strategy} {verdict} against {baseline.strategy} picks: it reached {target:.1%} balanced accuracy "
        f"with {ours} labels, where {baseline.strategy} needed {theirs}."
    )
