"""`diagnose train` on mask files, and what a folder of them says of its classes."""

import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from diagnose.base.errors import UserError
from diagnose.base.steps import StepRunner
from diagnose.base.text import counted
from diagnose.evaluation.mask_scores import case_dice
from diagnose.imaging.archives.folders import LeftOut, attempt
from diagnose.imaging.limits import Unreadable
from diagnose.imaging.masks import BACKGROUND, IGNORE, UNJUDGED
from diagnose.imaging.masks.formats.reading import read_layers
from diagnose.imaging.masks.layers import BLACK, CLEAR
from diagnose.imaging.masks.values.legend import Legend
from diagnose.learning.few_labels import EXAMPLES_SHOWN, NEEDS_POOL, ExampleMasks
from diagnose.learning.settings import MaskSettings
from diagnose.learning.training_metrics import TrainingFigures
from diagnose.problems.parts.file_trainer import FileTrainer
from diagnose.problems.parts.model import Modelling
from diagnose.problems.parts.networks import ProblemNetwork
from diagnose.problems.parts.reading import reading_items
from diagnose.problems.segmentation.answers import MOST_CLASSES
from diagnose.problems.segmentation.files.layouts import masks_folder_in, read_description
from diagnose.problems.segmentation.head import PlainMaskHead
from diagnose.problems.segmentation.network.fitting import steps_for
from diagnose.problems.segmentation.network.items import MOST_OF_POOL, MaskItems, affordable, items_of
from diagnose.problems.segmentation.network.segmenter import Segmenter
from diagnose.problems.segmentation.network.steps import MaskScores, fit_masks, score_masks


class MaskTrainer(FileTrainer):
    def __init__(self, model: Modelling, pool: Sequence[str]) -> None:
        project, pool = model.project, pool[:MOST_OF_POOL]
        labeled = [key for key, label in project.training.items() if label.mask]
        self.labeled, self.pool, self.test = (items_of(project, keys) for keys in (labeled, pool, list(project.test)))
        self.patients, self.pool_patients = np.split(model.fitted.patients_of([*labeled, *pool]), [len(labeled)])

    @staticmethod
    def find_folders(data: Path, answers: Path | None) -> tuple[Path, Path] | None:
        images = data / "images" if (data / "images").is_dir() else data
        masks = answers or masks_folder_in(data)
        return (images, masks) if masks else None

    @staticmethod
    def classes_in(answers: Path) -> list[str]:
        """The classes are the names of the segments, or else the values themselves."""
        if read_description(answers):
            return []
        names, values = _names_and_values(answers)
        if names or not values or (len(values) == 1 and max(values) > MOST_CLASSES):
            return names or ["1"]
        if max(values) > MOST_CLASSES:
            raise UserError(
                f"The masks in {answers} hold other values than 1, 2 and so on. Name the classes with --classes."
            )
        return [str(value) for value in range(1, max(*values, 1) + 1)]

    def train(
        self, run: StepRunner, settings: MaskSettings, budget: int | None, seed: int
    ) -> tuple[TrainingFigures, ExampleMasks | None, dict[str, ProblemNetwork]]:
        labeled, pool, test = self.divided(budget, seed)
        if settings.uses_vat and not pool:
            raise UserError(NEEDS_POOL)
        with reading_items():
            start = time.perf_counter()
            trained = fit_masks(run, settings, labeled, pool, seed=seed)
            seconds = time.perf_counter() - start
            scores = run.get(run(score_masks, trained, test, run.device), MaskScores) if test else None
        test_score = examples = None
        if scores and scores.rows:
            test_score = float(case_dice(scores.figures).mean())
            shown = slice(EXAMPLES_SHOWN)
            examples = ExampleMasks(scores.images[shown], scores.truth[shown], scores.predicted[shown])
        segmenter = run.get(trained, Segmenter)
        steps = steps_for(settings, segmenter.plan)
        metrics: TrainingFigures = {
            "encoder": segmenter.encoder or "a 3D U-Net",
            "input_size": max(segmenter.plan.patch),
            "classes": segmenter.outputs,
            "labeled": len(labeled),
            "unlabeled": len(pool) if settings.uses_pool else 0,
            "tested": len(scores.rows) if scores else 0,
            "score": PlainMaskHead.score_name,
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


def _names_and_values(masks: Path) -> tuple[list[str], set[int]]:
    """Of all the segments in the folder's files, but for the background."""
    names: list[str] = []
    values: set[int] = set()
    for path in sorted(filter(Path.is_file, masks.rglob("*"))):
        layers = attempt(read_layers, path)
        for layer in [] if isinstance(layers, LeftOut) else layers:
            names += [name for name in layer.names.values() if name.casefold() not in (BACKGROUND, IGNORE)]
            with suppress(Unreadable):  # the import names it
                values.update(Legend(["1"]).without_blends(layer)[1])
    values -= {BLACK, CLEAR, UNJUDGED}  # which is white too: the only class, or a ground
    return list(dict.fromkeys(names)), values
