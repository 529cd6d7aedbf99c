"""One training on the masks of a project, or of a folder, which is taken as a project for so long."""

import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from diagnose.base.errors import UserError
from diagnose.base.progress import warn
from diagnose.base.text import counted
from diagnose.data.sources.training_data import TrainingData
from diagnose.engine.runner import Runner
from diagnose.engine.steps.few_labels import Tested
from diagnose.evaluation.mask_scores import case_dice
from diagnose.imaging.masks.formats.challenge_folders import described
from diagnose.jobs import Machine
from diagnose.jobs.training import FewLabels, Training
from diagnose.learning.mask_settings import MaskSettings
from diagnose.learning.predictor import Predictor
from diagnose.problems.segmentation.files.folders import METHODS, classes_in
from diagnose.problems.segmentation.model import MOST_OF_POOL, affordable, items_of, reading_items
from diagnose.problems.segmentation.network.fitting import steps_for
from diagnose.problems.segmentation.network.segmenter import Segmenter
from diagnose.problems.segmentation.steps import MaskItems, MaskScores, fit_masks, score_masks
from diagnose.project import examples
from diagnose.project.creation import InitOptions, create_project
from diagnose.project.model import ProjectModel

_SHOWN = 8


@dataclass(frozen=True)
class MaskData(TrainingData):
    labeled: MaskItems
    patients: np.ndarray  # of those
    pool: MaskItems  # likely ID
    pool_patients: np.ndarray
    test: MaskItems
    settings: MaskSettings
    gate: Predictor  # which lacks only the network of masks

    @classmethod
    def of(cls, model: ProjectModel) -> "MaskData":
        state, outlines, gate = model.state, model.outlines, model.predictor(with_masks=False)
        assert outlines and gate
        # An image that many patients share may be a tested patient's too.
        likely = [key for key in outlines.likely if key not in state.patients.shared][:MOST_OF_POOL]
        patients = examples.patients_of(state, [*outlines.keys, *likely])
        return cls(
            kind="masks",
            path=state.folder.root,
            key="",
            labeled=items_of(state, outlines.keys),
            patients=patients[: len(outlines.keys)],
            pool=items_of(state, likely),
            pool_patients=patients[len(outlines.keys) :],
            test=items_of(state, list(state.test)),
            settings=state.settings.masks,
            gate=gate,
        )

    def divided(self, count: int | None, seed: int) -> tuple[MaskItems, MaskItems, MaskItems]:
        """The labelled, the pool and the test set. Without a test set, a `count` sets a third of the patients aside.

        Their other images are then used for nothing.
        """
        if count is None:
            return self.labeled, affordable(self.pool), self.test
        random = np.random.default_rng(seed)
        names = random.permutation(np.unique(self.patients))
        tested = names[: 0 if self.test else max(1, len(names) // 3)]
        is_tested = np.isin(self.patients, tested)
        rows = random.permutation(np.flatnonzero(~is_tested))
        if count > len(rows):
            left = counted(len(rows), "mask is", "masks are")
            raise UserError(f"Only {left} left to train on, beside those for the test. Lower --labeled.")
        of_others = self.pool.only(np.flatnonzero(~np.isin(self.pool_patients, tested)))
        pool = affordable(self.labeled.only(rows[count:]).plus(of_others))
        return self.labeled.only(rows[:count]), pool, self.test or self.labeled.only(np.flatnonzero(is_tested))


def make_project(root: Path, images: Path, masks: Path, job: FewLabels, machine: Machine) -> None:
    """So that masks are matched, placed and checked, and junk is kept from the pool, just as in any project."""
    classes = job.classes or ([] if described(masks) else classes_in(masks))
    encoder = job.masks.encoder if job.masks.pretrained and "encoder" in job.masks.model_fields_set else None
    given = {
        "images": images,
        "masks": masks,
        "classes": classes,
        "encoder": encoder,
        "weights_dir": machine.weights_dir,
    }
    for note in create_project(root, InitOptions.parse(given))[1]:
        warn(note)


def train_on_masks(run: Runner, job: Training, data: MaskData) -> tuple[dict[str, Any], Tested, Predictor]:
    """For a fixed number of steps, as a project's round does. Returns the metrics, the examples and the model."""
    if job.method not in METHODS:
        raise UserError(f"With mask files the method is one of {', '.join(METHODS)}, and not {job.method}.")
    strength = job.lambdas[0] if len(job.lambdas) == 1 else None  # no mask is spent on a search
    changes = job.masks.model_dump(exclude_defaults=True) | {"objective": METHODS[job.method], "vat_lambda": strength}
    settings = data.settings.changed(**changes)
    labeled, pool, test = data.divided(job.labeled, job.seed)
    if settings.objective == "vat" and not pool:
        raise UserError("Variance-Aware Training needs unlabelled images. Leave some with --labeled N.")

    with reading_items():
        began = time.perf_counter()
        stored = fit_masks(run, settings, labeled, pool, seed=job.seed)
        seconds = time.perf_counter() - began
        scores = run.get(run(score_masks, stored, test, run.device), MaskScores) if test else None
    scores = scores if scores and scores.rows else None
    segmenter, steps = run.get(stored, Segmenter), steps_for(settings, labeled.is_volumes)
    shown = {name: getattr(scores, name)[:_SHOWN] for name in ("images", "truth", "predicted") if scores}
    score = float(case_dice(scores.figures).mean()) if scores else None
    metrics = {
        "task": "segmentation",
        "encoder": segmenter.encoder or "a 3D U-Net",
        "input_size": max(segmenter.plan.patch),
        "classes": segmenter.outputs,
        "labeled": len(labeled),
        "unlabeled": 0 if settings.objective == "supervised" else len(pool),
        "tested": len(scores.rows) if scores else 0,
        "validation_labels": 0,
        "score": "Dice",
        "test_score": score,
        "lambda": settings.vat_lambda if settings.objective == "vat" else None,
        **dict.fromkeys(("validation_score", "probe_test_score", "converged")),
        **{"search": [], "curve": [], "steps": steps, "best_step": steps, "diverged": False},
        **{"seconds": seconds, "total_seconds": seconds},
    }
    return metrics, Tested(score or 0.0, shown), replace(data.gate, segmenter=segmenter)
