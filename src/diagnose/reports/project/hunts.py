"""What `status` and the report say of a hunt, and of a class that needs one."""

import shlex

from diagnose.project.hunting.tally import HuntTally
from diagnose.project.state import State
from diagnose.reports.project.records import StatusFigures, Verdict
from diagnose.reports.project.verdict import STOP

_FEW_CASES, _RARE = 10, 0.03  # a class with fewer labels, and with less of a share of them, is worth a hunt
_FEWEST_LABELS = 20  # before which a class may be missing by chance


def hunt_steps(state: State, figures: StatusFigures) -> list[str]:
    if state.hunt:
        return [f"{HuntTally.of(state, state.hunt)} It goes on until `diagnose next --end-hunt`."]
    rare = _rare_classes(state, figures)
    return [f"To look for cases of a rare class, run `diagnose next --find {shlex.quote(rare[0])}`."] if rare else []


def with_rare_classes(verdict: Verdict, state: State, figures: StatusFigures) -> Verdict:
    """A score that has stopped rising says nothing of a class that the model has hardly seen."""
    rare = _rare_classes(state, figures)
    if verdict["decision"] != STOP or not rare:
        return verdict
    return {**verdict, "reason": f"{verdict['reason']} But a hunt may yet find cases of {', '.join(rare)}."}


def _rare_classes(state: State, figures: StatusFigures) -> list[str]:
    """Returns those that the pool could still give, the rarest first."""
    if figures["id"] < _FEWEST_LABELS or not figures["pool"]:
        return []
    counts = figures["labels_per_class"]
    rare = [name for name in state.settings.classes if counts[name] < min(_FEW_CASES, _RARE * figures["id"])]
    return sorted(rare, key=counts.__getitem__)
