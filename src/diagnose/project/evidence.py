"""Whether a project's labels show how far its usable images reach, and so support a count of those in its pool."""

from diagnose.data.labels import SKIP
from diagnose.project.state import State
from diagnose.selection.settings import WARY_AT_FIRST

NO_COUNT = (
    "Nothing shows yet how much of the pool is usable: junk that looks right passes until ordinary batches meet some."
)
_CLEAN_PICKS = 30  # without junk among so many, under a tenth of what the gate accepts is junk, with 95% confidence
_FEWEST_FOR_A_REACH = 10  # usable labels that are not narrow


def narrow_labels(state: State) -> set[str]:
    """Returns the training items that are no fair sample of the usable images."""
    return _sought_labels(state) | _wary_picks(state)


def supports_id_count(state: State) -> bool:
    """Returns whether the gate has been shown junk, or else enough of its picks have all proved usable.

    Labels that a person chose say nothing of the pool, however many there are.
    """
    if _knows_one_corner(state):
        return False
    labels = {
        key: label for key, label in state.labels.items() if label.label != SKIP and key not in state.split.barred
    }
    if not all(label.on_target for label in labels.values()):
        return True
    return len(state.picked & labels.keys()) >= _CLEAN_PICKS


def corner_warnings(state: State) -> list[str]:
    """Returns what must be known of a gate that has little but narrow labels to go by."""
    if not _knows_one_corner(state):
        return []
    return [
        "Most usable labels come from hunts, searches or --where, and so from one corner of the pool. The model "
        f"may call other usable images ood, and they are not counted. Label {_FEWEST_FOR_A_REACH} usable ones from "
        "all over the pool, with `diagnose next --strategy random`."
    ]


def _knows_one_corner(state: State) -> bool:
    narrow = sum(state.training[key].on_target for key in _sought_labels(state))
    others = sum(label.on_target for label in state.training.values()) - narrow
    return others < min(narrow, _FEWEST_FOR_A_REACH)


def _sought_labels(state: State) -> set[str]:
    """Returns the training items that were only ever offered by a hunt, a search or conditions on columns."""
    narrow, ordinary = (
        {pick.id for record in state.rounds if record.is_narrow == kind for pick in record.picks}
        for kind in (True, False)
    )
    return (narrow - ordinary) & state.training.keys()


def _wary_picks(state: State) -> set[str]:
    """Returns the training items of the first batch that a strategy picked, if that kept close to earlier labels."""
    labeled = state.picked & state.training.keys()
    for record in state.rounds:
        if picks := labeled.intersection(pick.id for pick in record.picks):
            return picks if record.labeled and record.strategy == WARY_AT_FIRST else set()
    return set()
