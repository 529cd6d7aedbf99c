"""Hidden labels that stand in for the reader."""

import numpy as np

from diagnose.data.dataset import KnownLabels
from diagnose.engine.blobs import Ref
from diagnose.engine.runner import Runner
from diagnose.engine.steps.selection import StrategyChoice
from diagnose.selection.strategy import Need


class SimulatedReader:
    """The only holder of the truth in a simulation."""

    def __init__(self, run: Runner, truth: KnownLabels) -> None:
        self._run, self._truth = run, truth

    def label(self, answers: Ref, batch: Ref) -> Ref:
        """The answers so far, and those for this batch."""
        new = self._truth.about(self._run.get(batch.part("ids"), np.ndarray))
        return self._run.put(self._run.get(answers, KnownLabels).joined(new))

    def tell_oracle(self, strategy: StrategyChoice, dataset: Ref) -> Ref | None:
        """Which pool images are ID, if the strategy is an oracle. Any other is told nothing."""
        if Need.TRUTH not in strategy.needs:
            return None
        pool = self._run.get(dataset.part("pool"), np.ndarray)
        return self._run.put(self._truth.about(pool).on_target)
