"""The simulation: Algorithm 1 of DIAGNOSE, with hidden labels standing in for the reader."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from diagnose.base.blobs import Ref, Store
from diagnose.base.steps import Keyed
from diagnose.data.dataset import KnownLabels
from diagnose.data.scenario import Scenario
from diagnose.data.sources import catalog, table_source
from diagnose.data.splits import ScenarioSplit
from diagnose.engine.round import Fitted, Pipeline
from diagnose.engine.runner import Runner
from diagnose.engine.steps.selection import StrategyChoice
from diagnose.learning.model import Model
from diagnose.learning.settings import LearnerSettings
from diagnose.problems.registry import DEFAULT_PROBLEM
from diagnose.selection.rounds import Selection, round_seed
from diagnose.selection.strategy import Need


@dataclass(frozen=True)
class PlayedRound:
    number: int
    answers: KnownLabels  # all so far, in the order in which they were given
    scores: dict[str, float]
    notes: list[str]  # on the batch that led to this round
    fitted: Fitted = field(repr=False)
    store: Store = field(repr=False)

    @property
    def model(self) -> Model:
        return self.store.get(self.fitted.model, Model)


class SimulationLoop:
    """One learner on one split, scored on the test set or on the split's validation images.

    It is the only holder of the truth, of which a strategy is told nothing unless it is an oracle.
    """

    def __init__(
        self, run: Runner, split: ScenarioSplit, learner: LearnerSettings, *, seed: int, on_validation: bool
    ) -> None:
        self.run, self.split, self.learner, self.seed = run, split, learner, seed
        self.test = split.validation if on_validation else split.test

    @cached_property
    def pipeline(self) -> Pipeline:
        return self._pipeline_of(self.learner)

    def play_rounds(
        self, strategy: StrategyChoice, rounds: int, budget: int, final_learner: LearnerSettings | None = None
    ) -> Iterator[PlayedRound]:
        """Yields rounds 0 to `rounds`. A `final_learner` trains the last one's model."""
        run, pipeline = self.run, self.pipeline
        answers = self.split.start
        notes: list[str] = []
        for number in range(rounds + 1):
            run.stage = f"{strategy.name} round {number}"
            if number == rounds and final_learner:
                pipeline = self._pipeline_of(final_learner)
            dataset = pipeline.build_dataset(run.put(answers), self._fixed_query)  # L, Q ← I, P ← O, and U
            fitted = pipeline.train(dataset)  # on L
            scores = pipeline.evaluate(fitted.model, self._test)
            yield PlayedRound(number, answers, scores, notes, fitted, run.cache.store)
            if number == rounds:
                return
            proposed = pipeline.propose(  # A ← argmax I(A; Q | P)
                fitted,
                strategy,
                budget=budget,
                seed=round_seed(self.seed, number),
                is_id=self._is_id(dataset) if Need.TRUTH in strategy.needs else None,
                is_first_batch=number == 0,
            )
            batch = run.get(proposed, Selection)
            answers = answers.joined(self.split.truth.about(batch.ids))  # L, I and O grow by A
            notes = batch.notes

    def _pipeline_of(self, learner: LearnerSettings) -> Pipeline:
        head = DEFAULT_PROBLEM.head.for_classes(len(self.split.classes))  # a scenario has classes
        corpus = self.run.put(self.split.corpus)
        return Pipeline.prepare(self.run, self.split.images, corpus, head=head, learner=learner, seed=self.seed)

    def _is_id(self, dataset: Ref) -> Ref:
        pool = self.run.get(dataset.part("pool"), np.ndarray)
        return self.run.put(self.split.truth.about(pool).on_target)

    @cached_property
    def _test(self) -> Ref:
        return self.run.put(self.test)

    @cached_property
    def _fixed_query(self) -> Ref | None:
        return None if self.split.fixed_query is None else self.run.put(self.split.fixed_query)


def source_files(scenario: Scenario, data_dir: Path, download: bool) -> Keyed:
    """Returns the data folder as a step's argument, known by the content of the files that the scenario reads."""
    tables = {name: table_source.fingerprint(spec, data_dir) for name, spec in scenario.folders.items()}
    public = {name: catalog.fingerprint(name, data_dir, download) for name in scenario.sources}
    return Keyed(data_dir, public | tables)
