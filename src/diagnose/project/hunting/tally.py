"""What hunts have found, and what that means for the scores."""

from collections.abc import Collection
from typing import NamedTuple

from diagnose.base.text import counted
from diagnose.problems.parts.annotations import Annotation
from diagnose.project.batches import HUNT
from diagnose.project.hunting.hunts import Hunt, target_of
from diagnose.project.state import State
from diagnose.project.storage.records import HUNTS


def is_hit(label: Annotation, target: str) -> bool:
    return target in label.classes


def is_miss(label: Annotation, target: str) -> bool:
    """What nobody has judged is unknown, and no miss."""
    return not is_hit(label, target) and not label.unjudged([target])


class HuntTally(NamedTuple):
    target: str
    reads: int  # of the images that it has picked
    hits: int
    patients: int  # of the hits
    cases: int  # among all training labels

    @classmethod
    def of(cls, state: State, hunt: Hunt, hidden: Collection[str] = ()) -> "HuntTally":
        """Returns the tally without the answers on the `hidden` items."""
        labels = {key: label for key, label in state.training.items() if key not in hidden}
        cases = {key for key, label in labels.items() if label.on_target and is_hit(label, hunt.target)}
        read = _hunted(state, hunt.after_round).difference(hunt.examples).intersection(labels)
        hits = read & cases
        return cls(hunt.target, len(read), len(hits), len(set(map(state.patients.of, hits))), len(cases))

    def __str__(self) -> str:
        in_all = f"The labels have {counted(self.cases, 'case')} in all." if self.cases else "No case is labelled yet."
        if not self.reads:
            return f"The hunt for {self.target} has had no reads yet. {in_all}"
        patients = f", of {counted(self.patients, 'patient')}," if self.patients < self.hits else ""
        found = f"{counted(self.hits, 'case')}{patients} in {counted(self.reads, 'read')}"
        return f"The hunt for {self.target} has found {found}. {in_all}"


def hunt_warnings(state: State) -> list[str]:
    """Returns what hunts have done to the model's scores."""
    hunted = _hunted(state, 0)
    if not hunted:
        return []
    warnings = []
    for target in sorted(_targets(state)):
        cases = {key for key, label in state.training.items() if is_hit(label, target)}
        if 2 * len(cases & hunted) > len(cases):
            warnings.append(
                f"Most cases of {target} come from a hunt, which finds those that look alike. So cross-validation "
                "overrates its sensitivity, and a threshold for a wanted one may miss more. Go by a test set."
            )
    return warnings


def holdout_warnings(state: State) -> list[str]:
    """Returns what must be known of a test set that is drawn now."""
    if not _hunted(state, 0) & state.reads.keys():
        return []
    return ["A hunt has taken cases from the pool, so this test set has fewer than the archive, and harder ones."]


def _targets(state: State) -> set[str]:
    """Returns every class that has been hunted."""
    return {target_of(line, state.class_history) for line in state.folder.read(HUNTS)} - {""}


def _hunted(state: State, after_round: int) -> set[str]:
    rounds = (record for record in state.rounds if record.strategy == HUNT and record.number > after_round)
    return {pick.id for record in rounds for pick in record.picks}
