"""What this machine remembers of a model trained between rounds, so that `status` shows what `report` did."""

import json
from typing import TYPE_CHECKING, TypedDict

from diagnose.base.files import write_json
from diagnose.problems.parts.scores import Evaluation
from diagnose.project.state import State

if TYPE_CHECKING:
    import numpy as np

_SCORES, _ESTIMATE = "scores.json", "estimate.json"


class RememberedScores(TypedDict):
    round: int
    labeled: int
    basis: str
    learner: str
    evaluation: Evaluation | None


def remember_scores(state: State, evaluation: Evaluation | None, learner: str) -> None:
    scores = RememberedScores(
        round=state.round, labeled=len(state.training), basis=state.basis, learner=learner, evaluation=evaluation
    )
    write_json(state.folder.local / _SCORES, scores)


def remembered_scores(state: State) -> RememberedScores | None:
    """Returns the scores that were remembered last, which may be those of an earlier round."""
    path = state.folder.local / _SCORES
    return json.loads(path.read_text("utf-8")) if path.exists() else None


def remember_estimate(state: State, p_id: "np.ndarray") -> int:
    """Returns the number of the pool's usable images by their `p_id`, and remembers it."""
    remaining = round(float(p_id.sum()))
    estimate = {"pool": len(state.pool), "basis": state.basis, "id_remaining": remaining}
    write_json(state.folder.local / _ESTIMATE, estimate)
    return remaining


def remembered_estimate(state: State) -> int | None:
    """Returns that number, unless the labels or the pool have changed since."""
    path = state.folder.local / _ESTIMATE
    estimate = json.loads(path.read_text("utf-8")) if path.exists() else {}
    is_current = estimate.get("pool") == len(state.pool) and estimate.get("basis") == state.basis
    return estimate["id_remaining"] if is_current else None
