"""Writes a round that has been computed."""

from collections.abc import Mapping
from dataclasses import dataclass

from diagnose.base.files import write
from diagnose.engine.runs import round_folder, write_sets
from diagnose.problems.parts.annotations import Annotation
from diagnose.problems.parts.answer_store import PackedAnswer
from diagnose.project.batches import HOLDOUT, RoundRecord
from diagnose.project.drift.arrivals import settle_arrivals
from diagnose.project.exporting.batch_files import write_batch_files, write_batch_table
from diagnose.project.sampling.background import start_embedding
from diagnose.project.sampling.seen import write_image_list
from diagnose.project.state import State
from diagnose.project.storage.history import IMAGE_LIST, MODEL
from diagnose.project.storage.records import HOLDOUT_JOURNAL

_SET_COLUMNS = ("id", "label", "on_target", "reader", "time")


@dataclass(frozen=True)
class ComputedRound:
    """All that a round's files will hold."""

    record: RoundRecord
    training: Mapping[str, Annotation]  # the labels that its model has seen
    model: bytes | None  # the file of its `StoredModel`
    drafts: Mapping[str, PackedAnswer]
    images: list[str]  # the ids of all that there were


def record_round(state: State, computed: ComputedRound) -> None:
    """Writes all of a round's files, and versions them."""
    write_round(state, computed)
    finish_round(state)


def write_round(state: State, computed: ComputedRound) -> None:
    """Opens the round. Until its record is there it does not exist, and after that any command can finish it."""
    folder, rules, record = state.folder, state.rules, computed.record
    files = round_folder(folder.root, record.number)
    labels = computed.training.values()
    rows = [label._asdict() | rules.cells(label) | {"on_target": int(label.on_target)} for label in labels]
    write_sets(files, rows, (*_SET_COLUMNS, *rules.round_columns))
    write_image_list(files / IMAGE_LIST, computed.images)
    if computed.model:
        write(files / MODEL, computed.model, durable=True)
    folder.fix_ids(pick.id for pick in record.picks)
    folder.remember_paths(pick.id for pick in record.picks)
    state.add_drafts(computed.drafts, record)
    record.save(folder.root)
    if record.strategy == HOLDOUT:  # at once, since another clone's round may yet replace this one
        folder.append(HOLDOUT_JOURNAL, State(folder).split.unrecorded)
    folder.set_local(round=None)
    settle_arrivals(state)
    state.rounds.append(record)
    write_batch_table(state)


def finish_round(state: State) -> None:
    """Does what no reader of the page has to wait for: the batch's pictures and drafts as files, DVC, git and a tag."""
    write_batch_files(state)
    state.folder.history.seal_rounds(state.settings.share_pixels)
    start_embedding(state)
