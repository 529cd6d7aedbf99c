"""The step that fits the probe on parts of the labels, for a learning curve."""

from dataclasses import dataclass

import numpy as np

from diagnose.base.steps import step
from diagnose.evaluation.forecast import SHARES
from diagnose.learning.encoders.features import Features
from diagnose.learning.linear import fit_linear
from diagnose.problems.classification.head import ClassHead

_MOST_DRAWS, _LABELS_IN_ALL_DRAWS = 6, 4000


@dataclass(frozen=True)
class FoldedExamples:
    """Images for training or for scoring. One is scored by the models of all folds but its own."""

    ids: np.ndarray
    targets: np.ndarray
    patients: np.ndarray
    folds: np.ndarray


@step("Scoring parts of the labels")
def learning_curve(
    head: ClassHead,
    c: float,
    *,
    labeled: FoldedExamples,
    features: Features,
    scored: FoldedExamples,
    scored_features: Features,
    seed: int,
) -> np.ndarray:
    """Returns whether each model has each scored image right: [draw, share, image]."""
    training_matrix, scored_matrix = features.of(labeled.ids), scored_features.of(scored.ids)
    random = np.random.default_rng(seed)
    draws = int(np.clip(_LABELS_IN_ALL_DRAWS // len(labeled.ids), 1, _MOST_DRAWS))
    hits = np.zeros((draws, len(SHARES), len(scored.ids)), bool)
    for fold in np.unique(scored.folds):
        held_out, rows = scored.folds == fold, np.flatnonzero(labeled.folds != fold)
        for draw in range(draws):
            places = _places(labeled.targets[rows], labeled.patients[rows], random)
            for column, share in enumerate(SHARES):
                if share == 1 and draw:  # all labels are the same in every draw
                    hits[draw, column] = hits[0, column]
                    continue
                part = rows[places < share]
                weight, bias = fit_linear(training_matrix[part], labeled.targets[part], head.outputs, c)
                predicted = (scored_matrix[held_out] @ weight.T + bias)[:, :-1].argmax(1)  # OOD is left out
                hits[draw, column, held_out] = predicted == scored.targets[held_out]
    return hits


def _places(targets: np.ndarray, patients: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Spreads each class's images from 0 to 1, patient by patient in a random order."""
    order = np.argsort(random.permutation(patients.max() + 1)[patients], kind="stable")
    places = np.zeros(len(targets))
    for target in np.unique(targets):
        members = order[targets[order] == target]
        places[members] = np.arange(len(members)) / len(members)
    return places
