"""The page's control of the hunt. It is shown only on request, since a reader who knows the class expects it."""

from typing import TypedDict

from pydantic import Field

from diagnose.labeling.messages import FromPage
from diagnose.labeling.session import LabelingSession
from diagnose.problems.parts.panel import CurrentReader
from diagnose.project.hunting.starting import end_hunt, start_hunt
from diagnose.project.hunting.tally import HuntTally
from diagnose.project.state import State


class HuntChoice(FromPage):
    target: str = Field(max_length=500)  # empty ends the hunt


class ShownHunt(TypedDict):
    target: str  # empty if there is none
    tally: str


class HuntControl:
    def __init__(self, session: LabelingSession) -> None:
        self._session = session

    def show(self) -> ShownHunt:
        with self._session.live.current(afresh=True) as state:
            return self._shown(state)

    def change(self, reader: CurrentReader, choice: HuntChoice) -> ShownHunt:
        """Starts or ends the hunt, from the next batch on. The reply to an ending has the last tally."""
        session = self._session
        with session.live.current(afresh=True) as state:
            session.folder.require_branch()
            if choice.target:
                start_hunt(state, choice.target)
                shown = self._shown(state)
            else:
                shown = ShownHunt(target="", tally=self._shown(state)["tally"])
                end_hunt(state)
        session.chores.later(0, session.chores.commit)
        return shown

    def _shown(self, state: State) -> ShownHunt:
        """Where several read a batch, its hits would tell one of them what another has answered."""
        if state.hunt is None:
            return ShownHunt(target="", tally="")
        is_blind = self._session.is_shared or state.settings.reads > 1 or state.settings.check_share > 0
        hidden = {pick.id for pick in state.batch} if is_blind and state.pending else set()
        later = " The open batch counts once it is done." if hidden else ""
        return ShownHunt(target=state.hunt.target, tally=f"{HuntTally.of(state, state.hunt, hidden)}{later}")
