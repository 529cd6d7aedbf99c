"""Whether a project's labels support a count of the usable images in its pool."""

from diagnose.data.labels import SKIP
from diagnose.project.hunting.tally import is_mostly_hunted
from diagnose.project.state import State

NO_COUNT = (
    "Nothing shows yet how much of the pool is usable: junk that looks right passes until ordinary batches meet some."
)
_CLEAN_PICKS = 30  # without junk among so many, under a tenth of what the gate accepts is junk, with 95% confidence


def supports_id_count(state: State) -> bool:
    """Returns whether the gate has been shown junk, or else enough of its picks have all proved usable.

    Labels that a person chose say nothing of the pool, however many there are, and a hunt's mislead.
    """
    if is_mostly_hunted(state):
        return False
    labels = {
        key: label for key, label in state.labels.items() if label.label != SKIP and key not in state.split.barred
    }
    if not all(label.on_target for label in labels.values()):
        return True
    return len(state.picked & labels.keys()) >= _CLEAN_PICKS
