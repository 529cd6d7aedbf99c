"""What a round that is picked ahead takes for granted, and whether that still holds."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from diagnose.base.files import digest_json
from diagnose.labeling.filtering import page_request
from diagnose.project.columns.store import ColumnStore
from diagnose.project.state import State
from diagnose.project.storage.records import HUNTS, PATIENTS, SUGGESTIONS

_LEAST_SHARE = 0.5  # of the labels, and of the usable ones, that a model must have seen


@dataclass(frozen=True)
class Premises:
    """A project at one moment, as far as its next round depends on it."""

    circumstances: str  # a digest of all but the answers
    answers: Mapping[str, object]  # what is known of each item that has all its reads
    awaited: tuple[str, ...]  # the items of the open batch that have not
    labels: int  # to train on
    usable: int  # of those
    tested: int  # answered items of the test set

    @classmethod
    def of(cls, state: State) -> Self:
        awaited = {pick.id for pick in state.pending}
        answers = {key: _known_of(state, key) for key in state.reads if key not in awaited}
        training = [label for key, label in state.training.items() if key not in awaited]
        return cls(
            circumstances=_circumstances(state),
            answers=answers,
            awaited=tuple(sorted(awaited)),
            labels=len(training),
            usable=sum(label.on_target for label in training),
            tested=len(state.split.test & answers.keys()),
        )

    def hold_in(self, now: "Premises") -> bool:
        """Returns whether nothing has changed since, but that further items have their answers."""
        return self.circumstances == now.circumstances and self.answers.items() <= now.answers.items()

    def suffice_for(self, now: "Premises") -> bool:
        """Returns whether they hold, and lack so little that a model of today's answers is not worth waiting for.

        So a batch that was picked without a model never stands in for one that could have had one. A round is scored
        on the whole test set.
        """
        is_learnt = self.labels >= _LEAST_SHARE * now.labels and self.usable >= _LEAST_SHARE * now.usable
        return is_learnt and self.tested == now.tested and self.hold_in(now)


def _known_of(state: State, key: str) -> tuple[object, ...]:
    """A label that is corrected, tied or withdrawn changes this, and so does a file that goes or comes back."""
    label, is_present = state.labels.get(key), key in state.items and key not in state.unusable
    return label and label.answer, state.key_parts.get(key), is_present and state.items[key].version


def wishes_of(state: State) -> list[object]:
    """Returns what has been asked of the next round, and given for it, apart from answers. It costs little."""
    journals = [len(state.folder.read(HUNTS)), len(state.folder.read(PATIENTS)), len(state.folder.read(SUGGESTIONS))]
    request = page_request(state.folder)
    latest_table = ColumnStore(state.folder.local).turn() if request.where or request.spread else 0
    return [state.settings.model_dump(mode="json"), request.model_dump(), latest_table, journals]


def _circumstances(state: State) -> str:
    latest = state.latest and [state.latest.number, state.latest.time]  # the time tells it from another clone's
    return digest_json([latest, wishes_of(state), sorted(state.split.barred)])
