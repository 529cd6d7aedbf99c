"""The round with plain values in and out, on the direct runner. It picks exactly as the flow does."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from diagnose.data.dataset import Dataset, KnownLabels
from diagnose.data.splits import ScenarioSplit
from diagnose.engine import round as engine
from diagnose.engine.runner import Runner
from diagnose.engine.simulation import SimulatedReader
from diagnose.engine.steps.selection import StrategyChoice
from diagnose.jobs import Machine
from diagnose.learning.encoders.features import Features
from diagnose.learning.head import ClassificationWithOod
from diagnose.learning.model import Model, Outputs
from diagnose.learning.settings import LearnerSettings
from diagnose.selection.rounds import round_seed
from diagnose.selection.strategy import Strategy


@dataclass(frozen=True)
class Round:
    number: int
    answers: KnownLabels
    model: Model
    scores: dict[str, float]


class Loop:
    """One learner on one split, scored on the test set or on the split's validation images."""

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
        self._run = run = Runner(Machine().changed(device=device, weights_dir=weights_dir, cache_dir=cache_dir))
        self.split, self.learner, self.seed, self.device = split, learner, seed, run.workspace.device
        self.test = split.validation if on_validation else split.test
        task = ClassificationWithOod(len(split.classes))
        self._round = engine.Pipeline(run, split.images, run.put(split.corpus), task=task, learner=learner, seed=seed)
        self.pretrained = self._round.pretrained
        self.features = run.workspace.store.maybe(self._round.features, Features)
        self.test_features = run.workspace.store.maybe(self._round.features_of(run.put(self.test.ids)), Features)

    def play(self, strategy: Strategy, rounds: int = 9, budget: int = 30) -> Iterator[Round]:
        """Yields rounds 0 to `rounds`."""
        answers = self.split.start
        for number in range(rounds + 1):
            dataset = self.dataset(answers)
            model = self.fit(dataset)
            yield Round(number, answers, model, self.score(model))
            if number < rounds:
                picks = self.pick(strategy, dataset, model, budget, round_seed(self.seed, number))
                answers = answers.joined(self.split.truth.about(picks))

    def dataset(self, answers: KnownLabels) -> Dataset:
        query = None if self.split.fixed_query is None else self._run.put(self.split.fixed_query)
        return self._run.get(self._round.build_dataset(self._run.put(answers), query), Dataset)

    def fit(self, dataset: Dataset) -> Model:
        return self._run.get(self._round.fit(self._run.put(dataset)).model, Model)

    def score(self, model: Model) -> dict[str, float]:
        return self._round.evaluate(self._run.put(model), self._run.put(self.test))

    def outputs(self, model: Model) -> Outputs:
        return self._run.get(self._round.embed(self._run.put(model)), Outputs)

    def p_id(self, dataset: Dataset, outputs: Outputs) -> np.ndarray:
        gated = self._round.gate(self._run.put(dataset), self._run.put(outputs))
        return self._run.get(gated.part("p_id"), np.ndarray)

    def pick(self, strategy: Strategy, dataset: Dataset, model: Model, budget: int, seed: int) -> np.ndarray:
        choice = StrategyChoice.given(strategy)
        fitted = engine.Fitted(self._run.put(dataset), self._run.put(model))
        is_id = SimulatedReader(self._run, self.split.truth).tell_oracle(choice, fitted.dataset)
        is_first = len(dataset.labeled) == len(self.split.start.ids)
        batch = self._round.propose(
            fitted, choice, budget=int(budget), seed=int(seed), is_id=is_id, is_first_batch=is_first
        )
        return self._run.get(batch.part("ids"), np.ndarray)
