"""The simulation without Prefect or DVC, for notebooks and benchmarks."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from diagnose.data.dataset import Dataset, KnownLabels
from diagnose.data.splits import ScenarioSplit
from diagnose.engine.runner import Runner
from diagnose.engine.simulation import PlayedRound, SimulationLoop
from diagnose.engine.steps.selection import StrategyChoice
from diagnose.jobs import Machine
from diagnose.learning.model import Model, Outputs
from diagnose.learning.settings import LearnerSettings
from diagnose.selection.strategy import Strategy


class Loop(SimulationLoop):
    """The flow's own loop on the direct runner, with plain values in and out. It picks as the flow does."""

    def __init__(
        self,
        split: ScenarioSplit,
        learner: LearnerSettings,
        *,
        seed: int = 0,
        device: str = "auto",
        weights_dir: Path | None = None,
        cache_dir: Path | None = None,
        on_validation: bool = False,
    ) -> None:
        machine = Machine().changed(device=device, weights_dir=weights_dir, cache_dir=cache_dir)
        super().__init__(Runner(machine), split, learner, seed=seed, on_validation=on_validation)

    def play(self, strategy: Strategy, rounds: int = 9, budget: int = 30) -> Iterator[PlayedRound]:
        """Yields rounds 0 to `rounds`, each with its number, answers, model and scores."""
        return self.play_rounds(StrategyChoice.of(strategy), rounds, int(budget))

    def dataset(self, answers: KnownLabels) -> Dataset:
        """Returns the sets of a round that has these answers."""
        return self.run.get(self.pipeline.build_dataset(self.run.put(answers), self._fixed_query), Dataset)

    def fit(self, dataset: Dataset) -> Model:
        """Returns the model that the learner makes of a dataset."""
        return self.run.get(self.pipeline.train(self.run.put(dataset)).model, Model)

    def score(self, model: Model) -> dict[str, float]:
        """Returns the model's accuracy and balanced accuracy."""
        return self.pipeline.evaluate(self.run.put(model), self._test)

    def outputs(self, model: Model) -> Outputs:
        """Returns the model's features and logits for the corpus."""
        return self.run.get(self.pipeline.embed_gradients(self.run.put(model)), Outputs)

    def p_id(self, dataset: Dataset, outputs: Outputs) -> np.ndarray:
        """Returns each pool image's probability of being ID."""
        gated = self.pipeline.fit_gate(self.run.put(dataset), self.run.put(outputs))
        return self.run.get(gated.part("p_id"), np.ndarray)
