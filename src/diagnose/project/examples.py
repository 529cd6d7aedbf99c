"""A project's items and labels as the arrays that the engine takes."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from diagnose.base.errors import UserError
from diagnose.data.dataset import Corpus, KnownLabels, Sampling
from diagnose.imaging.ids import id_array
from diagnose.learning.head import Head
from diagnose.problems.parts.annotations import Annotation
from diagnose.project.evidence import narrow_labels
from diagnose.project.sampling.seen import Seen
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


def corpus_of(state: State, seen: Seen) -> Corpus:
    """Returns all that a model may be trained on or pick."""
    if not state.corpus:
        raise UserError("Every image belongs to a test patient, so there is nothing to train on. Add images.")
    series = _numbered(map(state.patients.series, seen.corpus)) if state.settings.series_cap else None
    skipped_tied_or_copies = sorted(set(seen.corpus).difference(seen.pool, state.training))
    corpus = Corpus(id_array(seen.corpus), series, id_array(skipped_tied_or_copies), patients_of(state, seen.corpus))
    if narrow := narrow_labels(state):
        corpus = replace(corpus, narrow=id_array(sorted(narrow)))
    return corpus if seen.is_whole else replace(corpus, sampling=Sampling(id_array(seen.asked), seen.scale))


def _numbered(names: Iterable[str]) -> np.ndarray:
    return np.unique(np.array(list(names), str), return_inverse=True)[1]
