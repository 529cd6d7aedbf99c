"""Changes to a project between rounds: labels, classes, skipped images, and where things are."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from diagnose.base.errors import UserError, unknown
from diagnose.base.progress import warn
from diagnose.data.labels import OOD, SKIP
from diagnose.engine.runs import round_folder
from diagnose.imaging.archives.archive import Place
from diagnose.problems.annotations import WITHDRAWN, Annotation
from diagnose.problems.label_rows import ImportOptions, LabelSource
from diagnose.problems.segmentation.files.names import holds_masks
from diagnose.problems.segmentation.outputs import MASKS
from diagnose.project.class_history import extended, record_lists
from diagnose.project.folder import ProjectFolder
from diagnose.project.importing.columns import remember_table
from diagnose.project.importing.label_tables import read_label_file, read_source
from diagnose.project.importing.plan import Imported, ImportPlan, UnmatchedRows, apply_import, plan_import
from diagnose.project.importing.reader_files import TABLE, keep_reader_files, saved_files
from diagnose.project.importing.table_classes import with_former_classes
from diagnose.project.state import State
from diagnose.project.storage.clones import fill_empty_clone
from diagnose.project.updating import publish, pull, record_split, update_project

Pair = tuple[str, str]
TABLE_READER = "the batch table"
_ON_A_NEW_CLASS = {
    "ordinal": "A new grade is the highest. To put it elsewhere, reorder `classes` in params.yaml.",
    "multilabel": "The new finding is unknown on the images that are labelled already, until a table says.",
    "segmentation": "The new class is unjudged in the masks so far, until a reader corrects or accepts each again.",
}


@contextmanager
def changing(folder: ProjectFolder, message: str, *, strict: bool = False) -> Iterator[State]:
    """Pulls first, and commits and pushes afterwards."""
    folder.require_branch()
    with folder.locked():
        state = pull(folder, strict=strict)
        state.record_classes()
        keep_reader_files(state)
        yield state
        folder.commit(message)
        publish(folder, strict=strict)


def configure(folder: ProjectFolder, **changes: object) -> None:
    """Changes settings for all clones. A value of None leaves that setting as it is."""
    if folder.settings.changed(**changes) != folder.settings:
        with changing(folder, "Change the settings") as state:
            before = {key: each.answer for key, each in state.labels.items()}
            folder.change_settings(**changes)
            after = {key: each.answer for key, each in State(folder).labels.items()}
            if changed := sum(after.get(key) != before.get(key) for key in before | after):
                warn(
                    f"The new setting changes the label of {folder.settings.counted(changed)}, by the reads they have."
                )


def import_labels(
    folder: ProjectFolder, given: Path | LabelSource, reader: str | None, options: ImportOptions
) -> Imported:
    """`given` is a file, a folder of class folders or of masks, or rows. Without a `reader` they are the user's."""
    with changing(folder, "Import labels") as state:
        if isinstance(given, Path) and not given.is_dir() and not holds_masks(state, given):
            given = read_label_file(given, with_former_classes(state.settings), options)
        # Otherwise the images are not needed, unless a row names a file that is not known.
        if isinstance(given, Path) or options.ignore_missing:
            state = _scan(folder)
        elif _gains_by_a_scan(state, given):
            with suppress(UserError):
                state = _scan(folder)
        source = read_source(state, given, options) if isinstance(given, Path) else given
        try:
            plan = plan_import(state, source, reader, options)
        except UnmatchedRows:
            state = _scan(folder)
            plan = plan_import(state, source, reader, options)
        result = apply_import(state, plan)
        if isinstance(given, LabelSource):
            remember_table(folder, given, options)
        if plan.patients:
            result.notes.extend(State(folder).patients.notes)
    return result


def _gains_by_a_scan(state: State, table: LabelSource) -> bool:
    """A mask is laid on its image as that is now, and a patient's row may name a new file unnoticed."""
    takes_masks = state.settings.task == "segmentation"
    names_masks = takes_masks and any(row.label.casefold() not in ("", OOD, SKIP) for row in table.rows)
    return names_masks or any(row.patient and not row.label for row in table.rows)


def _scan(folder: ProjectFolder) -> State:
    folder.scan()
    return record_split(folder)


def import_finished_table(state: State) -> State:
    """Imports the open batch's table once it answers all that is pending. It overrules no label given elsewhere."""
    if not state.pending or unanswered_rows(state):
        return state
    apply_import(state, _plan_of_table(state))
    state.folder.commit(f"Import the table of round {state.round}")
    return State(state.folder)


def unanswered_rows(state: State) -> int:
    """How many of the images that wait for a reader have no new answer in the open batch's table."""
    answered = {each.id for each in _plan_of_table(state).labels.values()}
    return sum(pick.id not in answered for pick in state.pending)


def _plan_of_table(state: State) -> ImportPlan:
    """With the masks that were corrected in the round's folder. A draft that lies there untouched is no answer."""
    files = round_folder(state.folder.root, state.round)
    table = read_label_file(files / TABLE, with_former_classes(state.settings), ImportOptions())
    plan = plan_import(state, table, TABLE_READER, ImportOptions())
    if saved_files(files / MASKS):
        drawn = plan_import(state, read_source(state, files / MASKS, ImportOptions()), TABLE_READER, ImportOptions())
        plan.labels, plan.masks = drawn.labels | plan.labels, drawn.masks | plan.masks

    def is_new(row: Annotation) -> bool:
        if not (reads := state.reads.get(row.id)):
            return True
        # An unsigned table may have been imported under its reader's name, and must not count twice.
        return row.reader != TABLE_READER and not reads.in_slot(row.slot) and state.reads_missing(row.id) > 0

    plan.labels = {key: each for key, each in plan.labels.items() if is_new(each)}
    return plan


def put_back(folder: ProjectFolder, names: list[str], reader: str) -> int:
    """Returns skipped images to the pool: those with these ids or paths, or else all."""
    with changing(folder, "Put back skipped images") as state:
        skipped = {key: each.path for key, each in state.labels.items() if each.label == SKIP}
        if strangers := set(names) - skipped.keys() - set(skipped.values()):
            raise UserError(f"Not the id or path of a skipped image: {', '.join(sorted(strangers))}.")
        chosen = {key: path for key, path in skipped.items() if not names or key in names or path in names}
        withdrawals = [
            Annotation.new(key, WITHDRAWN, reader=reader, path=path, source="put-back") for key, path in chosen.items()
        ]
        state.record(withdrawals)
    return len(chosen)


def edit_classes(folder: ProjectFolder, *, add: list[str], rename: Pair | None, merge: Pair | None) -> None:
    """Labels keep the name that they were given under; the history of the classes translates them."""
    with changing(folder, "Change the classes") as state:
        if known := next((name for name in add if name in state.settings.classes), None):
            raise UserError(f"{known!r} is a class already.")
        classes, renamed = [*state.settings.classes, *add], dict(state.settings.renamed)
        if rename:
            classes, renamed = _replace_class(classes, renamed, rename, merging=False)
        if merge and state.settings.has_sets and merge[1] == OOD:
            raise UserError("An answer may hold several classes here, so none can be merged into ood.")
        if add and state.settings.task != "classification":
            warn(_ON_A_NEW_CLASS[state.settings.task])
        if merge:
            classes, renamed = _replace_class(classes, renamed, merge, merging=True)
        current = {name.strip().casefold() for name in classes}
        reused = {former.casefold(): now for former, now in renamed.items() if former.casefold() in current}
        renamed = {former: now for former, now in renamed.items() if former.casefold() not in reused}
        if state.settings.task == "segmentation" and any(now.casefold() != former for former, now in reused.items()):
            raise UserError(f"Stored masks mean another class by {min(reused)!r}. Choose another name.")
        checked = state.settings.changed(classes=classes, renamed=renamed)  # refuses a bad name
        # The journal comes first: without it, the old answers would pass to a new class of their name.
        record_lists(folder, extended(state.class_history.lists, time.time(), checked.classes, checked.renamed, reused))
        for former, now in reused.items():
            if former != now.casefold():
                warn(f"The labels that were given as {former!r} stay in the class {now!r}.")
        folder.change_settings(classes=classes, renamed=renamed)


def _replace_class(
    classes: list[str], renamed: dict[str, str], pair: Pair, *, merging: bool
) -> tuple[list[str], dict[str, str]]:
    old, new = pair
    if old not in classes:
        raise unknown("class", old, classes)
    if merging and new not in (*classes, OOD):
        raise unknown("class", new, [*classes, OOD])
    if old == new or (not merging and new in classes):
        raise UserError(f"{new!r} is a class already. Use --merge to join two different classes.")
    kept = [new if name == old else name for name in classes if not (merging and name == old)]
    return kept, {former: new if now == old else now for former, now in {**renamed, old: new}.items()}


def link(root: Path, **places: Place | None) -> State:
    fill_empty_clone(root)
    folder = ProjectFolder(root)
    folder.link(**places)
    with folder.locked():
        return update_project(folder)


def sync(folder: ProjectFolder) -> bool:
    """Returns whether there is a remote."""
    with changing(folder, "Record labels and settings", strict=True):
        return folder.history.has_remote()
