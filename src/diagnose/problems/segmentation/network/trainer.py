"""`diagnose train` on the masks of a project."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from diagnose.base.errors import UserError
from diagnose.base.steps import StepRunner
from diagnose.base.text import counted
from diagnose.evaluation.mask_scores import case_dice
from diagnose.learning.few_labels import EXAMPLES_SHOWN, ExampleMasks
from diagnose.learning.settings import MASKS, LearnerSettings, ObjectiveName
from diagnose.learning.training_metrics import TrainingFigures
from diagnose.problems.parts.few_labels import NEEDS_POOL, FileTrainer, TrainingRequest
from diagnose.problems.parts.model import ProblemModel
from diagnose.problems.parts.networks import ProblemNetwork
from diagnose.problems.segmentation.head import MaskHead
from diagnose.problems.segmentation.items import MOST_OF_POOL, MaskItems, affordable, items_of, reading_items
from diagnose.problems.segmentation.network.fitting import steps_for
from diagnose.problems.segmentation.network.segmenter import Segmenter
from diagnose.problems.segmentation.scoring_step import MaskScores, score_masks
from diagnose.problems.segmentation.steps import fit_masks


@dataclass(frozen=True)
class MaskTrainer(FileTrainer):
    labeled: MaskItems
    patients: np.ndarray  # of those
    pool: MaskItems
    pool_patients: np.ndarray
    test: MaskItems
    settings: LearnerSettings  # the project's
    methods: Mapping[str, ObjectiveName]

    @classmethod
    def of(cls, model: ProblemModel, pool: Sequence[str], methods: Mapping[str, ObjectiveName]) -> Self:
        project, pool = model.project, pool[:MOST_OF_POOL]
        labeled = [key for key, label in project.training.items() if label.mask]
        patients = model.fitted.patients_of([*labeled, *pool])
        return cls(
            labeled=items_of(project, labeled),
            patients=patients[: len(labeled)],
            pool=items_of(project, pool),
            pool_patients=patients[len(labeled) :],
            test=items_of(project, list(project.test)),
            settings=project.settings.masks,
            methods=methods,
        )

    def train(
        self, run: StepRunner, job: TrainingRequest
    ) -> tuple[TrainingFigures, ExampleMasks | None, dict[str, ProblemNetwork]]:
        settings = self._settings_for(job)
        labeled, pool, test = self.divided(job.labeled, job.seed)
        if settings.uses_vat and not pool:
            raise UserError(NEEDS_POOL)
        with reading_items():
            start = time.perf_counter()
            trained = fit_masks(run, settings, labeled, pool, seed=job.seed)
            seconds = time.perf_counter() - start
            scores = run.get(run(score_masks, trained, test, run.device), MaskScores) if test else None
        test_score = examples = None
        if scores and scores.rows:
            test_score = float(case_dice(scores.figures).mean())
            shown = slice(EXAMPLES_SHOWN)
            examples = ExampleMasks(scores.images[shown], scores.truth[shown], scores.predicted[shown])
        segmenter = run.get(trained, Segmenter)
        steps = steps_for(settings, labeled.is_volumes)
        metrics: TrainingFigures = {
            "encoder": segmenter.encoder or "a 3D U-Net",
            "input_size": max(segmenter.plan.patch),
            "classes": segmenter.outputs,
            "labeled": len(labeled),
            "unlabeled": len(pool) if settings.uses_pool else 0,
            "tested": len(scores.rows) if scores else 0,
            "score": MaskHead.score_name,
            "test_score": test_score,
            "lambda": settings.vat_lambda if settings.uses_vat else None,
            "steps": steps,
            "best_step": steps,
            "seconds": seconds,
            "total_seconds": seconds,
            "probe_test_score": None,
            "validation_labels": 0,
            "validation_score": None,
            "search": [],
            "curve": [],
            "converged": None,
            "diverged": False,
        }
        return metrics, examples, {"masks": segmenter}

    def _settings_for(self, job: TrainingRequest) -> LearnerSettings:
        """The project's, but for those that the job has changed."""
        if job.method not in self.methods:
            raise UserError(f"With mask files the method is one of {', '.join(self.methods)}, and not {job.method}.")
        defaults = MASKS.parse({}).model_dump()
        changes = {key: value for key, value in job.masks.model_dump().items() if value != defaults[key]}
        changes["objective"] = self.methods[job.method]
        changes["vat_lambda"] = job.lambdas[0] if len(job.lambdas) == 1 else None  # no mask is spent on a search
        return self.settings.changed(**changes)

    def divided(self, count: int | None, seed: int) -> tuple[MaskItems, MaskItems, MaskItems]:
        """Returns the labelled items, the pool and the test set.

        Without a test set, a `count` sets a third of the patients aside. Their other images are then used for nothing.
        """
        if count is None:
            return self.labeled, affordable(self.pool), self.test
        random = np.random.default_rng(seed)
        patients = random.permutation(np.unique(self.patients))
        tested = patients[: 0 if self.test else max(1, len(patients) // 3)]
        is_tested = np.isin(self.patients, tested)
        rows = random.permutation(np.flatnonzero(~is_tested))
        if count > len(rows):
            left = counted(len(rows), "mask is", "masks are")
            raise UserError(f"Only {left} left to train on, beside those for the test. Lower --labeled.")
        of_others = self.pool.only(np.flatnonzero(~np.isin(self.pool_patients, tested)))
        pool = affordable(self.labeled.only(rows[count:]).plus(of_others))
        return self.labeled.only(rows[:count]), pool, self.test or self.labeled.only(np.flatnonzero(is_tested))
