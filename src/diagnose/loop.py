"""The simulation: Algorithm 1 of DIAGNOSE, with hidden labels standing in for the reader. It needs no Prefect."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from diagnose.base.blobs import Ref
from diagnose.data.dataset import Dataset, KnownLabels
from diagnose.data.splits import ScenarioSplit
from diagnose.engine.round import Pipeline
from diagnose.engine.runner import Runner
from diagnose.engine.steps.selection import SelectionRequest, StrategyChoice
from diagnose.jobs import Machine
from diagnose.learning.model import Model, Outputs
from diagnose.learning.settings import LearnerSettings
from diagnose.problems.registry import DEFAULT_PROBLEM
from diagnose.selection.rounds import round_seed
from diagnose.selection.settings import WARY_AT_FIRST
from diagnose.selection.strategy import Strategy


@dataclass
class Round:
    """A round of a simulation."""

    number: int
    answers: KnownLabels  # all so far, in the order in which they were given
    pipeline: Pipeline = field(repr=False)
    test: Ref = field(repr=False)

    @property
    def model(self) -> Model:
        return self.pipeline.run.get(self.pipeline.train(), Model)

    @cached_property
    def scores(self) -> dict[str, float]:
        return self.pipeline.evaluate(self.test)


class Loop:
    """One learner on one split, scored on the test set or on the split's validation images.

    The flow runs it on a `run` of its own, which then decides the device and the folders.
    """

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
        run: Runner | None = None,
    ) -> None:
        self.run = run or Runner(Machine().changed(device=device, weights_dir=weights_dir, cache_dir=cache_dir))
        self.split, self.learner, self.seed = split, learner, seed
        self.test = split.validation if on_validation else split.test

    def play(self, strategy: Strategy, rounds: int = 9, budget: int = 30) -> Iterator[Round]:
        """Yields rounds 0 to `rounds`, each with its number, answers, model and scores."""
        for current in self.rounds(StrategyChoice.of(strategy), rounds, int(budget)):
            current.pipeline.train()
            yield current

    def rounds(
        self, strategy: StrategyChoice, last: int, budget: int, final_learner: LearnerSettings | None = None
    ) -> Iterator[Round]:
        """Yields rounds 0 to `last`, before any of their steps has run. A `final_learner` trains the last one."""
        first, answers, test = self.pipeline, self.split.start, self.run.put(self.test)
        corpus = first.corpus
        for number in range(last):
            self.run.stage = f"{strategy.name} round {number}"
            request = SelectionRequest(strategy, budget, round_seed(self.seed, number), is_first_batch=number == 0)
            pipeline = first.changed(corpus=corpus, answers=answers, request=request)  # L, Q ← I, P ← O, and U
            yield Round(number, answers, pipeline, test)
            batch = pipeline.select()  # A ← argmax I(A; Q | P)
            assert batch is not None
            answers = answers.joined(self.split.truth.about(batch.ids))  # L, I and O grow by A
            if number == 0 and strategy.name.lower() == WARY_AT_FIRST:  # a caller's object goes by its class
                corpus = self.run.put(replace(self.split.corpus, narrow=np.sort(batch.ids)))
        self.run.stage = f"{strategy.name} round {last}"
        final = self._pipeline_of(final_learner) if final_learner else first
        yield Round(last, answers, final.changed(corpus=corpus, answers=answers), test)

    @cached_property
    def pipeline(self) -> Pipeline:
        """The pipeline on the starting labels."""
        return self._pipeline_of(self.learner)

    # Single steps, with plain values in and out.

    def dataset(self, answers: KnownLabels) -> Dataset:
        """Returns the sets of a round that has these answers."""
        return self.run.get(self.pipeline.changed(answers=answers).build_dataset(), Dataset)

    def fit(self, dataset: Dataset) -> Model:
        """Returns the model that the learner makes of a dataset."""
        return self.run.get(self._after(build_dataset=dataset).train(), Model)

    def score(self, model: Model) -> dict[str, float]:
        """Returns the model's accuracy and balanced accuracy."""
        return self._after(train=model).evaluate(self.run.put(self.test))

    def outputs(self, model: Model) -> Outputs:
        """Returns the model's features and logits for the corpus."""
        return self.run.get(self._after(train=model).outputs(), Outputs)

    def p_id(self, dataset: Dataset, outputs: Outputs) -> np.ndarray:
        """Returns each pool image's probability of being ID."""
        gated = self._after(build_dataset=dataset, outputs=outputs).fit_gate()
        return self.run.get(gated.part("probabilities"), np.ndarray)

    def _after(self, **results: object) -> Pipeline:
        """Returns the pipeline in which these steps have had these results."""
        return self.pipeline.changed(results={step: self.run.put(result) for step, result in results.items()})

    def _pipeline_of(self, learner: LearnerSettings) -> Pipeline:
        run, split = self.run, self.split
        head = DEFAULT_PROBLEM.head.for_classes(len(split.classes))  # a scenario has classes
        pipeline = Pipeline.prepare(
            run, split.images, split.corpus, split.start, head=head, learner=learner, seed=self.seed
        )
        fixed_query = None if split.fixed_query is None else run.put(split.fixed_query)
        return pipeline.changed(fixed_query=fixed_query, truth=split.truth)
