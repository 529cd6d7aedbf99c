"""A project's state as the arrays of a round."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from diagnose.base.errors import UserError
from diagnose.base.text import counted
from diagnose.data.dataset import Corpus, KnownLabels
from diagnose.imaging.ids import id_array
from diagnose.learning.head import Head
from diagnose.problems.parts.annotations import Annotation
from diagnose.project.state import State
from diagnose.project.storage.index.thumbnails import PREVIEW, Thumbnails


def head_of(state: State) -> Head:
    """Returns the head of the project's problem."""
    return state.settings.problem.head.for_classes(len(state.settings.classes))


def thumbnails_of(state: State, size: int | None = None) -> Thumbnails:
    """Returns the images as a model sees them, at one of the project's input sizes: the largest by default."""
    versions = {key: item.version for key, item in state.items.items()}
    slices = state.settings.reading.slices or 1
    return Thumbnails(state.folder.index.path, size or max(state.settings.input_sizes), versions, slices=slices)


def previews_of(state: State) -> Thumbnails:
    """Returns the images for people to look at. Of a series, that is its middle slice."""
    thumbnails = thumbnails_of(state)
    return replace(thumbnails, natural_size=PREVIEW, slices=1) if state.settings.unit == "series" else thumbnails


def corpus_of(state: State) -> Corpus:
    """Returns all that may be trained on or picked."""
    if not state.corpus:
        raise UserError("Every image belongs to a test patient, so there is nothing to train on. Add images.")
    series = _codes(map(state.patients.series, state.corpus)) if state.settings.series_cap else None
    skipped_tied_or_copies = sorted(set(state.corpus).difference(state.pool, state.training))
    return Corpus(id_array(state.corpus), series, id_array(skipped_tied_or_copies))


def answers_of(state: State, labels: Mapping[str, Annotation]) -> KnownLabels:
    """Returns these labels as the head's targets."""
    targets = head_of(state).targets(list(labels.values()), state.settings.classes)
    on_target = np.array([label.on_target for label in labels.values()], bool)
    return KnownLabels(id_array(list(labels)), targets, on_target)


def patients_of(state: State, keys: Iterable[str]) -> np.ndarray:
    """Returns a number for each item, which it shares with the others of its patient."""
    return _codes(map(state.patients.of, keys))


def draw_holdout(state: State, count: int, seed: int) -> list[str]:
    """Returns the images of `count` random patients who have no label yet, at most `series_cap` of a series."""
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
        key = pool[index]
        if patients.of(key) in drawn:
            by_series.setdefault(patients.series(key), []).append(key)
    return [key for keys in by_series.values() for key in keys[: state.settings.series_cap]]


def _codes(names: Iterable[str]) -> np.ndarray:
    return np.unique(np.array(list(names), str), return_inverse=True)[1]
