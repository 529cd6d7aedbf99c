"""A round that has been picked ahead, and waits to be opened."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from diagnose.base.text import counted
from diagnose.labeling.ahead.premises import Premises
from diagnose.project.recording import ComputedRound
from diagnose.project.state import State
from diagnose.project.storage.journal import now


@dataclass(frozen=True)
class PreparedRound:
    premises: Premises
    computed: ComputedRound
    versions: Mapping[str, str]  # of the picks' pixels, which their drafts must fit
    warnings: Sequence[str]  # that computing it gave
    seconds: float  # that it took

    def fits(self, state: State, today: Premises) -> bool:
        """Returns whether it may follow the latest round. `today` are the state's premises."""
        if not self.premises.suffice_for(today):
            return False
        free, record = state.pool_beyond_batch, self.computed.record
        could_be_fuller = len(record.picks) < state.settings.budget and len(free) > record.pool
        are_free = all(key in free and state.items[key].version == version for key, version in self.versions.items())
        return are_free and not could_be_fuller

    def has_its_files(self, state: State) -> bool:
        """Returns whether no pick has left the image folder since the last scan. A PACS is not asked."""
        images = state.images
        return images is None or all((images / state.items[key].files[0].file).exists() for key in self.versions)

    def unseen(self, state: State) -> list[str]:
        """Returns the answered items of which its model knows nothing."""
        return sorted(state.reads.keys() - self.premises.answers.keys())

    def opened_in(self, state: State) -> ComputedRound:
        """Returns the round as it is to be written now. Its sets, basis and scores stay those of its own model."""
        record, unseen = self.computed.record, self.unseen(state)
        lack = (
            f"Picked while round {state.round} was read, by a model without the last {counted(len(unseen), 'answer')}."
        )
        picks = [replace(pick, path=state.items[pick.id].path) for pick in record.picks]
        notes = [*record.notes, lack] if unseen else record.notes
        return replace(self.computed, record=replace(record, time=now(), picks=picks, unseen=unseen, notes=notes))
