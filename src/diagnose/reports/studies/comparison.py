"""The statistics of a study, and the labels that its strategies save."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from diagnose.base.errors import UserError
from diagnose.base.text import counted
from diagnose.engine.runs import Run
from diagnose.evaluation.intervals import paired_p, spread

ALPHA = 0.05
SCORE = "balanced_accuracy"
RANDOM = "random"


class Curve(NamedTuple):
    strategy: str
    labels: list[float]
    scores: list[float]  # balanced accuracies

    def labels_needed(self, target: float) -> int | None:
        """Returns the labels that reach the `target` and stay there, interpolated between rounds, or else None.

        A score that falls back below it was luck.
        """
        labels, scores = self.labels, self.scores
        if scores[-1] < target:
            return None
        last_below = max((index for index, score in enumerate(scores) if score < target), default=None)
        if last_below is None:
            return round(labels[0])
        share = (target - scores[last_below]) / (scores[last_below + 1] - scores[last_below])
        return round(labels[last_below] + share * (labels[last_below + 1] - labels[last_below]))


def labels_saved(curve: Curve, baseline: Curve) -> int:
    """Returns how many fewer it needs for the baseline's final score, which is the one target for all strategies."""
    ours, theirs = curve.labels_needed(baseline.scores[-1]), baseline.labels_needed(baseline.scores[-1])
    return 0 if ours is None or theirs is None else max(theirs - ours, 0)


def saving_sentence(curve: Curve, baseline: Curve) -> str:
    """Returns what a strategy saved, as a sentence that starts with its name."""
    target, saved = baseline.scores[-1], labels_saved(curve, baseline)
    result = f"{curve.strategy} saved {counted(saved, 'label') if saved else 'no labels'}"
    result += f" against {baseline.strategy} picks"
    ours, theirs = curve.labels_needed(target), baseline.labels_needed(target)
    if ours is None:
        return f"{result}: it ended at {curve.scores[-1]:.1%} balanced accuracy, below their {target:.1%}."
    reached = f"it reached their final {target:.1%} balanced accuracy with {ours} labels"
    return f"{result}: {reached}, and they with {theirs}."


class StrategySummary(NamedTuple):
    """A row of summary.csv: means over the seeds, each with its standard deviation."""

    scenario: str
    strategy: str
    seeds: int
    id_picks: float
    id_picks_sd: float
    mean_balanced_accuracy: float
    mean_balanced_accuracy_sd: float
    final_balanced_accuracy: float
    final_balanced_accuracy_sd: float
    final_accuracy: float
    final_accuracy_sd: float


@dataclass(frozen=True)
class Section:
    """One scenario's runs, by strategy and seed."""

    name: str
    runs: dict[str, dict[int, Run]]

    @property
    def first(self) -> Run:
        return next(iter(next(iter(self.runs.values())).values()))

    @property
    def title(self) -> str:
        return f"{self.name} (synthetic)" if self.first.synthetic else self.name

    def label(self, strategy: str) -> str:
        oracle = next(iter(self.runs[strategy].values())).oracle
        return f"{strategy} (knows the truth)" if oracle else strategy

    def values(self, strategy: str, metric: str, seeds: Iterable[int] | None = None) -> np.ndarray:
        """Returns a metric as [seeds, rounds]."""
        runs = self.runs[strategy]
        seeds = runs if seeds is None else seeds
        return np.array([[row[metric] for row in runs[seed].metrics] for seed in seeds], float)

    def differences(self, strategy: str, rival: str) -> np.ndarray:
        """Returns the gains in score as [shared seeds, rounds], without round 0, whose model all strategies share."""
        seeds = sorted(self.runs[strategy].keys() & self.runs[rival].keys())
        gaps = self.values(strategy, SCORE, seeds) - self.values(rival, SCORE, seeds)
        return gaps.reshape(len(seeds), len(self.first.metrics))[:, 1:]

    def penalties(self, strategies: list[str]) -> np.ndarray:
        """Returns a matrix whose cell (i, j) is the share of rounds in which i is significantly better than j."""
        matrix = np.zeros((len(strategies), len(strategies)))
        for row, column in np.ndindex(matrix.shape):
            if strategies[row] in self.runs and strategies[column] in self.runs:
                by_round = self.differences(strategies[row], strategies[column]).T
                wins = sum(paired_p(gaps) < ALPHA and gaps.mean() > 0 for gaps in by_round)
                matrix[row, column] = wins / max(len(by_round), 1)
        return matrix

    def summary(self) -> list[StrategySummary]:
        """Returns a row for each strategy."""
        rows = []
        for strategy, runs in self.runs.items():
            scores, accuracies, picks = (self.values(strategy, name) for name in (SCORE, "accuracy", "id_picks"))
            after_round_0 = scores[:, 1:] if scores.shape[1] > 1 else scores
            by_seed = picks[:, -1], after_round_0.mean(1), scores[:, -1], accuracies[:, -1]
            figures = [float(figure) for values in by_seed for figure in (values.mean(), spread(values))]
            rows.append(StrategySummary(self.name, strategy, len(runs), *figures))
        return rows

    def default_targets(self) -> list[float]:
        """Returns half, three quarters and nine tenths of the way from the first model to the best mean curve."""
        curves = np.array([self.values(strategy, SCORE).mean(0) for strategy in self.runs])
        start = curves[:, 0].mean()
        return sorted({round(float(start + share * (curves.max() - start)), 3) for share in (0.5, 0.75, 0.9)})

    def curve(self, strategy: str) -> Curve:
        """Returns the mean over the seeds."""
        labels, scores = (self.values(strategy, name).mean(0).tolist() for name in ("labeled", SCORE))
        return Curve(self.label(strategy), labels, scores)

    def savings(self) -> list[str]:
        """Returns what each strategy saved against random picks. One seed shows nothing, and gets no claim."""
        if RANDOM not in self.runs or len(self.first.metrics) < 2:
            return []
        rivals = [name for name in self.runs if name != RANDOM]
        repeated = [name for name in rivals if len(self.differences(name, RANDOM)) > 1]
        lines = [self._saving(name) for name in repeated]
        once = [name for name in rivals if name not in repeated]
        if once:
            lines.append(
                f"One seed cannot show whether {' or '.join(once)} needs fewer labels than random picks. "
                "`diagnose study --seeds 5` runs several."
            )
        return lines

    def _saving(self, strategy: str) -> str:
        """It is claimed only where the strategy is significantly ahead over the rounds."""
        curve, baseline = self.curve(strategy), self.curve(RANDOM)
        gaps = self.differences(strategy, RANDOM).mean(1)
        is_ahead = gaps.mean() > 0 and paired_p(gaps) < ALPHA
        over = f"Over {counted(len(gaps), 'seed')}"
        if labels_saved(curve, baseline) and not is_ahead:
            return f"{over}, it cannot be told whether {curve.strategy} needs fewer labels than random picks."
        return f"{over}, {saving_sentence(curve, baseline)}"


def sections(runs: Iterable[Run]) -> list[Section]:
    """Returns the runs by scenario. Those of one scenario must have the same settings."""
    grouped: dict[str, dict[str, dict[int, Run]]] = defaultdict(lambda: defaultdict(dict))
    first_runs: dict[str, Run] = {}
    for run in runs:
        first, by_seed = first_runs.setdefault(run.scenario, run), grouped[run.scenario][run.strategy]
        if run.settings != first.settings or run.seed in by_seed:
            raise UserError(f"The runs on {run.scenario} repeat a seed or differ in their settings. Report them apart.")
        by_seed[run.seed] = run
    return [Section(name, dict(by_strategy)) for name, by_strategy in grouped.items()]
