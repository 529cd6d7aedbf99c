"""How many labels a learning curve needs to reach an accuracy."""

from collections.abc import Sequence
from typing import NamedTuple

from diagnose.base.text import counted


def labels_to_reach(labels: Sequence[float], scores: Sequence[float], target: float) -> float | None:
    """Where the curve first reaches `target`, interpolated between rounds. None if it never does."""
    for index, score in enumerate(scores):
        if score >= target:
            if index == 0:
                return labels[0]
            share = (target - scores[index - 1]) / (score - scores[index - 1])
            return labels[index - 1] + share * (labels[index] - labels[index - 1])
    return None


class Curve(NamedTuple):
    strategy: str
    labels: list[float]
    scores: list[float]  # balanced accuracies

    def labels_needed(self, target: float) -> int | None:
        """To reach the `target` and stay there. A score that falls back below it was luck."""
        last_below = max((at for at, score in enumerate(self.scores) if score < target), default=0)
        needed = labels_to_reach(self.labels[last_below:], self.scores[last_below:], target)
        return None if needed is None else round(needed)


def labels_saved(curve: Curve, baseline: Curve) -> int:
    """In reaching the baseline's final score, which is the one target for all strategies."""
    ours, theirs = (each.labels_needed(baseline.scores[-1]) for each in (curve, baseline))
    return 0 if ours is None or theirs is None else max(theirs - ours, 0)


def saving_sentence(curve: Curve, baseline: Curve) -> str:
    target, saved = baseline.scores[-1], labels_saved(curve, baseline)
    result = f"{curve.strategy} saved {counted(saved, 'label') if saved else 'no labels'}"
    result += f" against {baseline.strategy} picks"
    ours, theirs = (each.labels_needed(target) for each in (curve, baseline))
    if ours is None:
        return f"{result}: it ended at {curve.scores[-1]:.1%} balanced accuracy, below their {target:.1%}."
    return (
        f"{result}: it reached their final {target:.1%} balanced accuracy with {ours} labels, and they with {theirs}."
    )
