"""The statistics of a study."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from diagnose.base.errors import UserError
from diagnose.base.text import counted
from diagnose.engine.runs import Run
from diagnose.evaluation.intervals import paired_p, spread
from diagnose.reports.studies.savings import Curve, labels_saved, saving_sentence

ALPHA = 0.05
SCORE = "balanced_accuracy"
RANDOM = "random"


@dataclass(frozen=True)
class Section:
    """One scenario's runs, by strategy and seed."""

    name: str
    runs: dict[str, dict[int, Run]]

    @property
    def first(self) -> Run:
        return next(iter(next(iter(self.runs.values())).values()))

    def label(self, strategy: str) -> str:
        oracle = next(iter(self.runs[strategy].values())).oracle
        return f"{strategy} (knows the truth)" if oracle else strategy

    def values(self, strategy: str, metric: str, seeds: Iterable[int] | None = None) -> np.ndarray:
        """[seeds, rounds]."""
        runs = self.runs[strategy]
        return np.array(
            [[row[metric] for row in runs[seed].metrics] for seed in (runs if seeds is None else seeds)], float
        )

    def differences(self, strategy: str, rival: str) -> np.ndarray:
        """[shared seeds, selections]. Round 0 is left out: all strategies share its model."""
        seeds = sorted(self.runs[strategy].keys() & self.runs[rival].keys())
        gaps = self.values(strategy, SCORE, seeds) - self.values(rival, SCORE, seeds)
        return gaps.reshape(len(seeds), len(self.first.metrics))[:, 1:]

    def penalties(self, strategies: list[str]) -> np.ndarray:
        """Cell (i, j) is the share of rounds in which i is significantly more accurate than j."""
        matrix = np.zeros((len(strategies), len(strategies)))
        for row, column in np.ndindex(matrix.shape):
            if strategies[row] in self.runs and strategies[column] in self.runs:
                by_round = self.differences(strategies[row], strategies[column]).T
                wins = sum(paired_p(gaps) < ALPHA and gaps.mean() > 0 for gaps in by_round)
                matrix[row, column] = wins / max(len(by_round), 1)
        return matrix

    def summary(self) -> list[dict[str, Any]]:
        rows = []
        for strategy, runs in self.runs.items():
            scores = self.values(strategy, SCORE)
            figures = {
                "id_picks": self.values(strategy, "id_picks")[:, -1],
                f"mean_{SCORE}": scores[:, 1 if scores.shape[1] > 1 else 0 :].mean(1),
                f"final_{SCORE}": scores[:, -1],
                "final_accuracy": self.values(strategy, "accuracy")[:, -1],
            }
            row: dict[str, Any] = {"strategy": strategy, "seeds": len(runs)}
            for name, values in figures.items():
                row |= {name: float(values.mean()), f"{name}_sd": float(spread(values))}
            rows.append(row)
        return rows

    def default_targets(self) -> list[float]:
        """Half, three quarters and nine tenths of the way from the first model to the best mean curve."""
        curves = np.array([self.values(strategy, SCORE).mean(0) for strategy in self.runs])
        start = curves[:, 0].mean()
        return sorted({round(float(start + share * (curves.max() - start)), 3) for share in (0.5, 0.75, 0.9)})

    def curve(self, strategy: str) -> Curve:
        """The mean over the seeds."""
        labels, scores = (self.values(strategy, name).mean(0).tolist() for name in ("labeled", SCORE))
        return Curve(self.label(strategy), labels, scores)

    def savings(self) -> list[str]:
        """What each strategy saved against random picks. One seed shows nothing, and gets no claim."""
        if RANDOM not in self.runs or len(self.first.metrics) < 2:
            return []
        rivals = [name for name in self.runs if name != RANDOM]
        repeated = [name for name in rivals if len(self.differences(name, RANDOM)) > 1]
        lines = [self._saving(name) for name in repeated]
        if once := [name for name in rivals if name not in repeated]:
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
    grouped: dict[str, dict[str, dict[int, Run]]] = defaultdict(lambda: defaultdict(dict))
    settings: dict[str, dict[str, Any]] = {}
    for run in runs:
        if (
            settings.setdefault(run.scenario, run.settings) != run.settings
            or run.seed in grouped[run.scenario][run.strategy]
        ):
            raise UserError(f"The runs on {run.scenario} repeat a seed or differ in their settings. Report them apart.")
        grouped[run.scenario][run.strategy][run.seed] = run
    return [Section(name, dict(by_strategy)) for name, by_strategy in grouped.items()]
