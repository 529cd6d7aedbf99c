"""A project's state as the arrays of a round."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from diagnose.base.errors import UserError
from diagnose.base.text import counted
from diagnose.data.dataset import Corpus, KnownLabels
from diagnose.imaging.ids import id_array
from diagnose.problems.annotations import Annotation
from diagnose.problems.classification.head import ClassHead
from diagnose.problems.multilabel.head import FindingsHead
from diagnose.problems.outputs import answer_of
from diagnose.project.state import State
from diagnose.project.storage.index.series import PREVIEW
from diagnose.project.storage.index.thumbnails import Thumbnails
from diagnose.tasks.pipeline import ROUND_TASKS


def task_of(state: State) -> ClassHead:
    """In segmentation this is the task of telling junk, with one class for all that has a mask."""
    settings = state.settings
    return ClassHead(1) if settings.task == "segmentation" else ROUND_TASKS[settings.task](len(settings.classes))


def thumbnails_of(state: State, size: int | None = None) -> Thumbnails:
    """`size` is one of the project's input sizes; the largest by default."""
    versions = {key: item.version for key, item in state.items.items()}
    slices = state.settings.reading.slices or 1
    return Thumbnails(state.folder.index.path, size or max(state.settings.input_sizes), versions, slices=slices)


def previews_of(state: State) -> Thumbnails:
    """For people to look at. Of a series, that is its middle slice."""
    thumbnails = thumbnails_of(state)
    return replace(thumbnails, natural_size=PREVIEW, slices=1) if state.settings.unit == "series" else thumbnails


def corpus_of(state: State) -> Corpus:
    if not state.corpus:
        raise UserError("Every image belongs to a test patient, so there is nothing to train on. Add images.")
    series = _codes(map(state.patients.series, state.corpus)) if state.settings.series_cap else None
    skipped_tied_or_copies = sorted(set(state.corpus).difference(state.pool, state.training))
    return Corpus(id_array(state.corpus), series, id_array(skipped_tied_or_copies))


def answers_of(state: State, labels: Mapping[str, Annotation]) -> KnownLabels:
    task, given = task_of(state), labels.values()
    if isinstance(task, FindingsHead):
        sets = [each.present for each in given], [each.absent for each in given]
        targets = task.targets_of_sets(*sets, state.settings.classes)
    elif state.settings.task == "segmentation":
        targets = np.array([not each.mask for each in given], np.int64)
    else:
        targets = task.targets([each.label for each in given], state.settings.classes)
    on_target = np.array([each.on_target for each in labels.values()], bool)
    return KnownLabels(id_array(list(labels)), targets, on_target)


def guesses_of(state: State, logits: np.ndarray, thresholds: list[float] | None) -> list[tuple[str, float]]:
    """The label that the model gives each image if that is ID, and how sure it is."""
    settings = state.settings
    return [
        answer_of(row, settings.classes, thresholds, settings.no_finding)
        for row in task_of(state).probabilities(logits).tolist()
    ]


def patients_of(state: State, keys: Iterable[str]) -> np.ndarray:
    return _codes(map(state.patients.of, keys))


def draw_holdout(state: State, count: int, seed: int) -> list[str]:
    """The images of `count` random patients who have no label yet, at most `series_cap` of a series."""
    random = np.random.default_rng(seed)
    patients = state.patients
    pool = [key for key in state.pool if key not in patients.shared]
    unseen = sorted(set(map(patients.of, pool)).difference(map(patients.of, state.reads)))
    everyone = {patients.of(key) for key in state.corpus if key not in patients.shared}
    if count > len(unseen) or count == len(everyone):
        patients_have = counted(len(unseen), "patient has", "patients have")
        raise UserError(f"Only {patients_have} no label yet, and some must stay for training. Ask for fewer.")
    drawn = {unseen[index] for index in random.choice(len(unseen), count, replace=False)}
    by_series: dict[str, list[str]] = {}
    for index in random.permutation(len(pool)):
        if patients.of(key := pool[index]) in drawn:
            by_series.setdefault(patients.series(key), []).append(key)
    return [key for keys in by_series.values() for key in keys[: state.settings.series_cap]]


def _codes(names: Iterable[str]) -> np.ndarray:
    return np.unique(np.array(list(names), str), return_inverse=True)[1]
