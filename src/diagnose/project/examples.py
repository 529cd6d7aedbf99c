"""A project's items and labels as the arrays that the engine takes."""

from collections.abc import Iterable, Mapping

import numpy as np

from diagnose.base.errors import UserError
from diagnose.data.dataset import Corpus, KnownLabels
from diagnose.imaging.ids import id_array
from diagnose.learning.head import Head
from diagnose.problems.parts.annotations import Annotation
from diagnose.project.state import State


def head_of(state: State) -> Head:
    """Returns the head of the project's problem."""
    return state.settings.problem.head.for_classes(len(state.settings.classes))


def answers_of(state: State, labels: Mapping[str, Annotation]) -> KnownLabels:
    """Returns these labels as the head's targets."""
    targets = head_of(state).targets(list(labels.values()), state.settings.classes)
    on_target = np.array([label.on_target for label in labels.values()], bool)
    return KnownLabels(id_array(list(labels)), targets, on_target)


def patients_of(state: State, keys: Iterable[str]) -> np.ndarray:
    """Returns a number for each item, which it shares with the others of its patient."""
    return _numbered(map(state.patients.of, keys))


def corpus_of(state: State) -> Corpus:
    """Returns all that may be trained on or picked."""
    if not state.corpus:
        raise UserError("Every image belongs to a test patient, so there is nothing to train on. Add images.")
    series = _numbered(map(state.patients.series, state.corpus)) if state.settings.series_cap else None
    skipped_tied_or_copies = sorted(set(state.corpus).difference(state.pool, state.training))
    return Corpus(id_array(state.corpus), series, id_array(skipped_tied_or_copies), patients_of(state, state.corpus))


def _numbered(names: Iterable[str]) -> np.ndarray:
    return np.unique(np.array(list(names), str), return_inverse=True)[1]
