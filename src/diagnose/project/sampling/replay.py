"""Picks a round's batch again, from the labels, the settings and the images that it could see."""

import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from diagnose.base.errors import UserError
from diagnose.base.text import counted
from diagnose.data.items import Item
from diagnose.engine.runner import Runner
from diagnose.engine.runs import round_folder
from diagnose.imaging.ids import id_list
from diagnose.jobs import BatchRequest
from diagnose.project.batches import HOLDOUT, HUNT, SEARCH, RoundRecord
from diagnose.project.columns.narrowing import conditions_of
from diagnose.project.folder import ProjectFolder
from diagnose.project.rounds import coming_round
from diagnose.project.sampling.seen import Seen, read_image_list
from diagnose.project.state import State
from diagnose.project.storage.git import LOCAL, Git, private_folder
from diagnose.project.storage.history import IMAGE_LIST
from diagnose.project.updating import update_project

_SCRATCH = "replay-"
_NOT_LENT = ("lock", "running", "busy", "writer", "embedding", _SCRATCH)  # how names of local files begin


@dataclass(frozen=True)
class Replay:
    round: int
    recorded: list[str]  # the ids of its picks, in their order
    replayed: list[str]
    seen: int  # how many of the pool it could see
    pool: int

    @property
    def is_identical(self) -> bool:
        return self.recorded == self.replayed

    def __str__(self) -> str:
        saw = f"Round {self.round} saw {self.seen:,} of a pool of {self.pool:,}."
        if self.is_identical:
            return f"{saw} The replay gives the same {counted(len(self.recorded), 'pick')}, in the same order."
        same = len(set(self.recorded).intersection(self.replayed))
        return (
            f"{saw} The replay differs, and has {same} of its {counted(len(self.recorded), 'pick')}. "
            "Another release, other weights or another kind of processor can cause that."
        )


def replay_round(folder: ProjectFolder, number: int, asked: BatchRequest, run: Runner) -> Replay:
    """Returns a round's picks, then and now. It changes no round. `asked` has any conditions that it was given."""
    with folder.locked():
        now = update_project(folder)
        record = _replayable(now, number)
        request = _request_of(now, record, asked)
        with _checked_out(folder, record) as then:
            record = next(own for own in then.rounds() if own.number == number)  # with the ids of that time
            shutil.rmtree(round_folder(then.root, number))
            coming = coming_round(_state_before(then, record, folder), request, run)
            if coming.narrowed != record.narrowed:
                raise UserError(f"Round {number} had other conditions, or their columns have changed since.")
            batch, seen = coming.model.pipeline.select(), coming.model.seen
    picks = [pick.id for pick in record.picks]
    replayed = id_list(batch.ids) if batch else []
    if record.strategy == HUNT:  # whose batch hides its order
        replayed.sort()
    return Replay(number, picks, replayed, len(seen.pool), seen.whole_pool)


def _replayable(state: State, number: int) -> RoundRecord:
    record = next((record for record in state.rounds if record.number == number), None)
    if record is None:
        raise UserError(f"There is no round {number}. `diagnose history` lists the rounds.")
    if record.strategy in (HOLDOUT, SEARCH):
        origin = "drawn at random for the test set" if record.strategy == HOLDOUT else "chosen by a person"
        raise UserError(f"Round {number} was {origin}, so it has no picks of a model to replay.")
    if record.seen is None:
        raise UserError(f"An earlier release opened round {number}, and did not record what it saw.")
    return record


def _request_of(state: State, record: RoundRecord, asked: BatchRequest) -> BatchRequest:
    where, spread = asked.where, asked.spread
    if record.narrowed and not (where or spread):
        kept = conditions_of(state, record)
        if kept is None:
            raise UserError(
                f"Columns narrowed or spread round {record.number}, and its conditions stay on the machine that picked "
                "it. Give this one the same tables, and the same --where and --spread."
            )
        where, spread = kept
    return BatchRequest.parse(record.request | {"where": where, "spread": spread})


class _EarlierFolder(ProjectFolder):
    """A copy of the project at a round's tag, which can be blind to the images that have come since."""

    _known: dict[str, Item] | None = None

    def items(self) -> dict[str, Item]:
        return super().items() if self._known is None else self._known

    def know_only(self, keys: Collection[str]) -> None:
        self._known = {key: item for key, item in super().items().items() if key in keys}


@contextmanager
def _checked_out(folder: ProjectFolder, record: RoundRecord) -> Iterator[_EarlierFolder]:
    """Yields the copy. It borrows the index, the keys and the answer files, and none of the later labels."""
    for left_by_a_kill in folder.local.glob(f"{_SCRATCH}*"):
        shutil.rmtree(left_by_a_kill)
    with TemporaryDirectory(prefix=_SCRATCH, dir=folder.local) as scratch:
        root = Path(scratch)
        folder.history.git("clone", "--quiet", "--shared", "--no-checkout", "--", str(folder.root), scratch)
        Git(root)("switch", "--quiet", "--force-create", "replay", record.tag)
        borrowed = {root / LOCAL: [path for path in folder.local.iterdir() if not path.name.startswith(_NOT_LENT)]}
        borrowed[private_folder(root)] = [private_folder(folder.root) / "keys", folder.history.store.backup]
        for place, paths in borrowed.items():
            place.mkdir()
            for path in filter(Path.exists, paths):
                (place / path.name).symlink_to(path)
        then = _EarlierFolder(root)
        if not then.index.path.exists():  # the images were read in another way then
            then.scan()
        yield then


def _state_before(then: _EarlierFolder, record: RoundRecord, folder: ProjectFolder) -> State:
    """Returns what the round went by. Its list of images is fetched only if today's do not fit."""
    state = _as_seen_by(record, then)
    if not _fits(state, record):
        then.know_only(read_image_list(folder.history.restore(record.number) / IMAGE_LIST))
        state = _as_seen_by(record, then)
    if not _fits(state, record):
        raise UserError(
            f"Some of the images that round {record.number} went by are not on this machine, or have changed. "
            "Put them back, or link a folder that has them."
        )
    return state


def _as_seen_by(record: RoundRecord, then: ProjectFolder) -> State:
    state = State(then)
    # The page tags a round a moment after opening it, by when one of its picks may have an answer.
    state.look_ahead(record.awaited, [*record.unseen, *(pick.id for pick in record.picks)])
    state.replayed = record.seen
    return state


def _fits(state: State, record: RoundRecord) -> bool:
    assert record.seen is not None
    return Seen.recorded(state, record.seen).record() == record.seen
