"""The simulation without Prefect or DVC, for notebooks and benchmarks. It picks exactly as the flow does."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from diagnose.data.dataset import Answers, Dataset, build_dataset
from diagnose.data.splits import Split
from diagnose.devices import resolve_device
from diagnose.environment import default_cache
from diagnose.learning.features import FeatureCache, standardised_features
from diagnose.learning.gate import LIKELY, gate_pool
from diagnose.learning.learners import train
from diagnose.learning.metrics import accuracies
from diagnose.learning.model import Model, Outputs, embed
from diagnose.learning.settings import LearnerSettings
from diagnose.learning.weights import Pretrained
from diagnose.selection.rounds import build_kernel, gather_inputs, needs_outputs, round_seed, select_batch
from diagnose.selection.strategy import Need, Strategy


@dataclass(frozen=True)
class Round:
    number: int
    answers: Answers
    model: Model
    scores: dict[str, float]


class Loop:
    """One learner on one split, scored on the test set or on the split's validation images."""

    def __init__(
        self,
        split: Split,
        learner: LearnerSettings,
        *,
        seed: int = 0,
        device: str = "auto",
        weights_dir: Path | None = None,
        cache_dir: Path | None = None,
        on_validation: bool = False,
    ) -> None:
        self.split, self.learner, self.seed, self.device = split, learner, seed, resolve_device(device)
        self.test = split.validation if on_validation else split.test
        self.pretrained = self.features = self.test_features = None
        if learner.pretrained:
            size = learner.size(split.images.natural_size)
            self.pretrained = Pretrained.find(learner.encoder_name, size, weights_dir, learner.grid)
            cache = FeatureCache(
                (cache_dir or default_cache()) / "features", self.pretrained, split.images, self.device
            )
            self.features = standardised_features(cache, split.corpus.ids)
            self.test_features = standardised_features(cache, self.test.ids, self.features)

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

    def dataset(self, answers: Answers) -> Dataset:
        return build_dataset(self.split.corpus, answers, self.split.fixed_query)

    def fit(self, dataset: Dataset) -> Model:
        unlabeled = dataset.pool if self.learner.uses_pool else None
        if self.learner.uses_pool and self.learner.unlabeled == "likely-id":
            scout = self._train(self.learner.scout(), dataset, None)
            unlabeled = dataset.pool[self.p_id(dataset, self.outputs(scout)) >= LIKELY]
        return self._train(self.learner, dataset, unlabeled)

    def score(self, model: Model) -> dict[str, float]:
        logits = embed(model, self.test.ids, self.split.images, self.test_features, self.device).logits
        return accuracies(logits, self.test.targets)

    def outputs(self, model: Model) -> Outputs:
        return embed(model, self.split.corpus.ids, self.split.images, self.features, self.device)

    def p_id(self, dataset: Dataset, outputs: Outputs) -> np.ndarray:
        return gate_pool(dataset, outputs.ids, outputs.features, self.seed)[1]

    def pick(self, strategy: Strategy, dataset: Dataset, model: Model, budget: int, seed: int) -> np.ndarray:
        outputs = self.outputs(model) if needs_outputs(strategy) else None
        is_id = self.split.truth.about(dataset.pool).on_target if Need.TRUTH in strategy.needs else None
        p_id = self.p_id(dataset, outputs) if outputs and Need.P_ID in strategy.needs else None
        inputs = gather_inputs(strategy, dataset, outputs, self.device, p_id=p_id, is_id=is_id)
        return select_batch(strategy, dataset, inputs, build_kernel(strategy, inputs), budget, seed).ids

    def _train(self, learner: LearnerSettings, dataset: Dataset, unlabeled: np.ndarray | None) -> Model:
        return train(
            learner,
            dataset.labeled,
            len(self.split.classes),
            images=self.split.images,
            features=self.features,
            pretrained=self.pretrained,
            seed=self.seed,
            device=self.device,
            unlabeled=unlabeled,
        )
