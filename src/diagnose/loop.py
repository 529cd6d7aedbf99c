"""The simulation without Prefect or DVC, for notebooks and benchmarks. It picks exactly as the flow does."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from diagnose.data.dataset import Answers, build_dataset
from diagnose.data.splits import Split
from diagnose.devices import resolve_device
from diagnose.environment import default_cache
from diagnose.learning.features import FeatureCache, standardised_features
from diagnose.learning.gate import gate_pool
from diagnose.learning.learners import train
from diagnose.learning.metrics import accuracies
from diagnose.learning.model import Model, embed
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


def run_loop(
    split: Split,
    strategy: Strategy,
    learner: LearnerSettings,
    *,
    rounds: int = 9,
    budget: int = 30,
    seed: int = 0,
    device: str = "auto",
    weights_dir: Path | None = None,
    cache_dir: Path | None = None,
    on_validation: bool = False,
) -> Iterator[Round]:
    """Yields rounds 0 to `rounds`, scored on the test set or on the split's validation images."""
    where, images, answers = resolve_device(device), split.images, split.start
    test = split.validation if on_validation else split.test
    pretrained = features = test_features = None
    if learner.pretrained:
        pretrained = Pretrained.find(learner.encoder_name, learner.size(images.natural_size), weights_dir)
        cache = FeatureCache((cache_dir or default_cache()) / "features", pretrained, images, where)
        features = standardised_features(cache, split.corpus.ids)
        test_features = standardised_features(cache, test.ids, features)
    for number in range(rounds + 1):
        dataset = build_dataset(split.corpus, answers, split.fixed_query)
        model = train(
            learner,
            dataset.labeled,
            len(split.classes),
            images=images,
            features=features,
            pretrained=pretrained,
            seed=seed,
            device=where,
        )
        scores = accuracies(embed(model, test.ids, images, test_features, where).logits, test.targets)
        yield Round(number, answers, model, scores)
        if number == rounds:
            break
        outputs = embed(model, split.corpus.ids, images, features, where) if needs_outputs(strategy) else None
        is_id = split.truth.about(dataset.pool).on_target if Need.TRUTH in strategy.needs else None
        p_id = (
            gate_pool(dataset, outputs.ids, outputs.features, seed)[1]
            if outputs and Need.P_ID in strategy.needs
            else None
        )
        inputs = gather_inputs(strategy, dataset, outputs, where, p_id=p_id, is_id=is_id)
        picks = select_batch(
            strategy, dataset, inputs, build_kernel(strategy, inputs), budget, round_seed(seed, number)
        )
        answers = answers.joined(split.truth.about(picks.ids))
