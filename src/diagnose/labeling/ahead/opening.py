"""Takes the page from one batch to the next."""

from functools import partial

from diagnose.base.progress import warn
from diagnose.labeling.ahead.picker import Picker
from diagnose.labeling.chores import Chores
from diagnose.labeling.filtering import page_request
from diagnose.labeling.live_state import LiveState
from diagnose.labeling.messages import NothingToDo, SeenAnswers
from diagnose.project.batches import HOLDOUT
from diagnose.project.recording import write_round
from diagnose.project.state import State

_TITLE = "Picking the next batch"
_LAST_FEW = 5  # items of a batch, during which the server looks for new files and for other clones' work
_SECONDS_BETWEEN_UPDATES = 20
_OLDEST_UPDATE = 300  # seconds, past which the reader waits for another
_SECONDS_TO_GO_ON = 5  # after a batch's last answer, in which git must not hold the project
_SECONDS_TO_FINISH = 0.6  # after a round has opened, in which its first image loads


class BatchOpener:
    """All that a round does with the image folder, git and DVC comes before or after the moment between two batches."""

    def __init__(self, live: LiveState, chores: Chores) -> None:
        self._live, self._folder, self._chores = live, live.folder, chores
        self.picker = Picker(live)

    def note_answers(self, state: State) -> None:
        """Call after an answer in the batch, with the state's lock."""
        left, chores = len(state.pending), self._chores
        if not left:
            chores.later(_SECONDS_TO_GO_ON if self.picker.has_any else 0, chores.commit)
        elif left <= _LAST_FEW and chores.seconds_since_update > _SECONDS_BETWEEN_UPDATES:
            chores.later(_SECONDS_TO_FINISH, chores.update)

    def ready(self, state: State) -> SeenAnswers | None:
        """Returns what the next batch's model has seen, once the open batch is done and the next is found ready."""
        found = self.picker.found_for(state)
        return SeenAnswers(labels=found.premises.labels, unseen=len(found.unseen(state))) if found else None

    def open_next(self) -> None:
        """Opens the round that is ready or under way, or else computes one. An open batch stays."""
        before = self._live.state.round
        with self._live.watched(_TITLE), self.picker.asked():
            if self._chores.seconds_since_update > _OLDEST_UPDATE:
                self._chores.update()
            with self._live.current() as state:
                is_open, is_new = bool(state.pending), state.round != before
            if is_open and is_new:  # another reader has just opened it
                return
            if not is_open and self.picker.has_any and self._write_best():
                return
            if is_open or not (self.picker.wait_for_round() and self._write_best()):
                self._compute()

    def _write_best(self) -> bool:
        """Opens the best round that is ready, and returns whether there was one."""
        with self._chores.holding(), self._live.lock:  # so that no undo slips in between
            state = self._live.reload()
            prepared = None if state.pending else self.picker.best(state)
            if not (prepared and prepared.has_its_files(state)):
                return False
            write_round(state, prepared.opened_in(state))
            self._chores.postpone()
            self._chores.has_unfinished_round = True
        self._chores.later(_SECONDS_TO_FINISH, partial(self._chores.commit, wait=True))
        for warning in prepared.warnings:
            warn(warning)
        return True

    def _compute(self) -> None:
        with self._live.working(_TITLE) as runner:
            from diagnose.project.rounds import next_batch

            outcome = next_batch(self._folder, page_request(self._folder), runner)
        if outcome.status == "nothing left":
            raise NothingToDo("There is nothing left to label.")


def seen_by_batch(state: State) -> SeenAnswers | None:
    """Returns what the model that picked the latest batch had seen. No model picks the test set."""
    latest = state.latest
    if latest is None or latest.strategy == HOLDOUT:
        return None
    return SeenAnswers(labels=latest.labeled, unseen=len(latest.unseen))
