"""How a training ended."""

from collections.abc import Mapping
from typing import Any, Literal


def ending_of(metrics: Mapping[str, Any]) -> Literal["diverged", "converged", "improving", "limit"]:
    """At the limit of steps, it was still `improving` only if its last check was better than all before."""
    if metrics.get("diverged"):
        return "diverged"
    if metrics["converged"]:
        return "converged"
    scores = [check["validation_score"] for check in metrics["curve"] if check["validation_score"] is not None]
    return "improving" if len(scores) > 1 and scores[-1] > max(scores[:-1]) else "limit"
