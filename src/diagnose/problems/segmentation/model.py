"""A segmentation project's network of masks: its training, its drafts and its scores."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property

import numpy as np

from diagnose.base.blobs import Ref
from diagnose.base.errors import UserError
from diagnose.base.progress import warn, working
from diagnose.engine.round import Pipeline
from diagnose.evaluation.mask_scores import case_dice
from diagnose.evaluation.patients import patient_folds
from diagnose.imaging.archives.archive import PacsError
from diagnose.imaging.archives.faults import FAULTS
from diagnose.imaging.ids import id_array, id_list
from diagnose.imaging.limits import Unreadable
from diagnose.problems.answer_store import PackedAnswer
from diagnose.problems.model import ProblemModel
from diagnose.problems.scores import ScoredMasks
from diagnose.problems.segmentation.head import Unjudged
from diagnose.problems.segmentation.network.fitting import steps_for
from diagnose.problems.segmentation.network.segmenter import MaskPredictor, Segmenter
from diagnose.problems.segmentation.steps import WORST, MaskItems, MaskScores, fit_masks, score_masks, weigh_doubts
from diagnose.project import examples
from diagnose.project.pixels import source_of
from diagnose.project.state import State

FOLDS = 3
MOST_OF_POOL, _MOST_VOXELS = 200, 1_000_000_000  # that are read for one purpose
_FEWEST_OF_POOL = 8


def items_of(state: State, keys: Sequence[str]) -> MaskItems:
    return MaskItems(
        [source_of(state.folder, state.items[key].path) for key in keys],
        [state.items[key].version + key for key in keys],
        [state.labels[key].mask if key in state.labels else "" for key in keys],
        [_unjudged(state, key) for key in keys],
        state.folder.masks,
        state.settings.unit == "series",
    )


def _unjudged(state: State, key: str) -> Unjudged:
    classes = state.settings.classes
    names = state.labels[key].unjudged(classes) if key in state.labels else ()
    return tuple(classes.index(name) + 1 for name in names)


def barred_by(state: State, tested: Iterable[str]) -> list[str]:
    """What a model must not see, even unlabelled, if it is to be scored on these items.

    That is all of their patients' items with their copies, and whatever many patients share.
    """
    patients = state.patients
    names = set(map(patients.of, tested))
    return [key for key in state.corpus if patients.of(key) in names or key in patients.shared]


def affordable(pool: MaskItems, fewest: int = _FEWEST_OF_POOL) -> MaskItems:
    """The first of them. Ids are digests, so those are a random sample."""
    sizes = [len(each.stack.frames) * math.prod(each.stack.header.shape) if each.stack else 0 for each in pool.sources]
    count = max(fewest, min(MOST_OF_POOL, int((np.cumsum(sizes) <= _MOST_VOXELS).sum())))
    return pool.only(np.arange(min(count, len(pool)))).without_masks()


@contextmanager
def reading_items() -> Iterator[None]:
    """Words a fault of the archive, met in the middle of a training."""
    try:
        yield
    except PacsError:
        raise
    except FAULTS as error:
        where = getattr(error, "path", None) or getattr(error, "filename", None) or "An image"
        raise UserError(f"{where} cannot be used just now: {getattr(error, 'strerror', None) or error}.") from None


def draft(outliner: MaskPredictor, state: State, keys: Sequence[str]) -> dict[str, PackedAnswer]:
    """An item that the network cannot take gets none."""
    items, drafts = items_of(state, keys), {}
    for row, key in enumerate(keys):
        working(f"Drafting mask {row + 1:,} of {len(keys):,}")
        try:
            series, grid = items.open(row)
            drafts[key] = PackedAnswer.of(outliner.outline(series, grid), grid, state.settings.classes)
        except Unreadable as error:
            warn(f"{state.items[key].path} has no draft: {error}.")
    return drafts


class MaskModel(ProblemModel):
    """`likely` has the ids of the pool's likely-ID images. It is trained when it is first needed."""

    def __init__(self, state: State, steps: Pipeline, likely: Ref) -> None:
        self.state, self.steps, self.run = state, steps, steps.run
        self.keys = [key for key, each in state.training.items() if each.mask]
        self.likely = id_list(self.run.get(likely, np.ndarray))

    @cached_property
    def segmenter(self) -> Ref:
        return self._train(self.keys, self.likely, self.state.settings.masks.steps)

    def drafts(self, keys: Sequence[str]) -> dict[str, PackedAnswer]:
        outliner = MaskPredictor.of(self.run.get(self.segmenter, Segmenter), self.run.device)
        with reading_items():
            return draft(outliner, self.state, keys)

    def doubts(self, budget: int) -> Ref:
        """Of the pool. The network runs on a sample of the likely-ID images, and the others are NaN."""
        sample = affordable(items_of(self.state, self.likely[: max(MOST_OF_POOL, 3 * budget)]), 3 * budget)
        with reading_items():
            weighed = self.run.get(self.run(weigh_doubts, self.segmenter, sample, self.run.device), np.ndarray)
        doubt_of = dict(zip(self.likely, weighed.tolist(), strict=False))
        return self.run.put(np.array([doubt_of.get(key, np.nan) for key in self.state.pool]))

    @cached_property
    def tested(self) -> ScoredMasks | None:
        keys = list(self.state.test)
        return self._scored("test", [(keys, self.segmenter)]) if keys else None

    def cross_validated(self) -> ScoredMasks | None:
        """By patient. Each fold's network gets half the steps, or this would take three times the training."""
        patients = examples.patients_of(self.state, self.keys)
        if len(np.unique(patients)) < 2:
            return None
        folds, keys = patient_folds(np.zeros(len(patients), int), patients, FOLDS), np.array(self.keys)
        steps = -(-steps_for(self.state.settings.masks, self.state.settings.unit == "series") // 2)
        parts = []
        for fold in np.unique(folds):
            self.run.stage = f"fold {fold + 1}"
            tested, others = keys[folds == fold].tolist(), keys[folds != fold].tolist()
            parts.append((tested, self._train(others, self._likely_beside(tested), steps)))
        self.run.stage = ""
        return self._scored("cross-validation", parts)

    def _likely_beside(self, tested: list[str]) -> list[str]:
        """The pool of a network that is to be scored on these items."""
        if self.state.settings.masks.objective == "supervised":
            return []
        answers = examples.answers_of(self.state, self.state.training)
        dataset = self.steps.dataset_without(answers, id_array(barred_by(self.state, tested)))
        return id_list(self.run.get(self.steps.likely(dataset), np.ndarray))

    def _train(self, keys: list[str], likely: list[str], steps: int | None) -> Ref:
        settings = self.state.settings.masks.changed(steps=steps)
        pool = affordable(items_of(self.state, likely[:MOST_OF_POOL]))
        with reading_items():
            return fit_masks(self.run, settings, items_of(self.state, keys), pool, seed=self.steps.seed)

    def _scored(self, source: str, parts: list[tuple[list[str], Ref]]) -> ScoredMasks | None:
        """`parts` are items, each with the network that never saw them."""
        with reading_items():
            found = [
                self.run.get(self.run(score_masks, segmenter, items_of(self.state, keys), self.run.device), MaskScores)
                for keys, segmenter in parts
            ]
        keys = [some[row] for (some, _), each in zip(parts, found, strict=True) for row in each.rows]
        if not keys:
            return None
        unit = "mm" if all(each.is_in_millimetres for each in found) else "pixels"
        figures = np.concatenate([each.figures for each in found])
        scored = ScoredMasks(source, keys, figures, examples.patients_of(self.state, keys), unit, {})
        slices = {
            some[row]: (each.images[at], each.truth[at], each.predicted[at])
            for (some, _), each in zip(parts, found, strict=True)
            for at, row in enumerate(each.worst)
        }
        worst = [keys[row] for row in np.argsort(case_dice(figures), kind="stable")[:WORST]]
        return replace(scored, worst={key: slices[key] for key in worst})
