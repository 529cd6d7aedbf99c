"""Turns a project's state into the arrays of a round, and a round's results back into records."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from diagnose.data.dataset import Answers, Corpus, Examples
from diagnose.data.images import id_array
from diagnose.errors import UserError
from diagnose.learning.model import Outputs
from diagnose.project.journal import Record
from diagnose.project.rounds import Pick
from diagnose.project.settings import OOD, SKIP
from diagnose.project.state import State


@dataclass(frozen=True)
class LiveSets:
    corpus: Corpus
    answers: Answers
    patients: np.ndarray  # of the labelled images, in the order of their ids
    test: Examples


def live_sets(state: State) -> LiveSets:
    if not state.corpus:
        raise UserError("Every image belongs to a test patient, so there is nothing to train on. Add images.")
    series = _codes([state.series(key) for key in state.corpus]) if state.settings.series_cap else None
    skipped = [key for key in state.corpus if key in state.labels and state.labels[key]["label"] == SKIP]
    return LiveSets(
        Corpus(id_array(state.corpus), series, id_array(skipped)),
        _answers(state, state.training),
        _codes([state.patient(key) for key in state.training]),
        _answers(state, state.test).examples(),
    )


def draw_holdout(state: State, count: int, seed: int) -> list[str]:
    """The images of `count` random patients who have no label yet, at most `series_cap` of a series."""
    random, seen = np.random.default_rng(seed), {state.patient(key) for key in state.labels}
    patients = sorted({state.patient(key) for key in state.pool} - seen)
    if count > len(patients) or count == len({state.patient(key) for key in state.corpus}):
        raise UserError(
            f"Only {len(patients)} patients have no label yet, and some must stay for training. Ask for fewer."
        )
    drawn = {patients[index] for index in random.choice(len(patients), count, replace=False)}
    by_series: dict[str, list[str]] = {}
    for index in random.permutation(len(state.pool)):
        if state.patient(key := state.pool[index]) in drawn:
            by_series.setdefault(state.series(key), []).append(key)
    return [key for keys in by_series.values() for key in keys[: state.settings.series_cap]]


def describe_picks(
    state: State, ids: list[str], reasons: list[str], outputs: Outputs, p_id: np.ndarray | None
) -> list[Pick]:
    """`p_id` is for these picks. Without it the model has seen no ID label, and has no guess to offer."""
    if p_id is None:
        return [Pick(key, state.paths[key], reason) for key, reason in zip(ids, reasons, strict=True)]
    chances = softmax(outputs.logits[outputs.rows(id_array(ids)), :-1].astype(float), 1) if ids else np.zeros((0, 1))
    return [
        Pick(
            key, state.paths[key], reason, state.settings.classes[row.argmax()], round(row.max(), 3), round(float(p), 3)
        )
        for key, reason, row, p in zip(ids, reasons, chances, p_id, strict=True)
    ]


def _answers(state: State, records: dict[str, Record]) -> Answers:
    target_of = {name: index for index, name in enumerate([*state.settings.classes, OOD])}
    targets = np.array([target_of[record["label"]] for record in records.values()], np.int64)
    return Answers(
        id_array(list(records)), targets, np.array([record["on_target"] for record in records.values()], bool)
    )


def _codes(names: list[str]) -> np.ndarray:
    return np.unique(np.array(names, str), return_inverse=True)[1]
