"""Changes to a project between rounds: labels, classes, skipped images, and where things are."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from diagnose.base.errors import UserError, unknown
from diagnose.base.progress import warn
from diagnose.data.labels import OOD, SKIP
from diagnose.engine.runs import round_folder
from diagnose.imaging.archives.archive import Place
from diagnose.problems.parts.annotations import NO_ANSWERS, WITHDRAWN, Annotation
from diagnose.problems.parts.label_rows import ImportOptions, LabelSource
from diagnose.project.columns.keeping import keep_columns, keep_imported_columns
from diagnose.project.folder import ProjectFolder, default_reader
from diagnose.project.importing.label_tables import read_label_file, read_source
from diagnose.project.importing.plan import UnmatchedRows, plan_import
from diagnose.project.importing.reader_files import TABLE, keep_reader_files, saved_files
from diagnose.project.importing.recording import Imported, ImportPlan, apply_import
from diagnose.project.importing.study_tables import add_new_studies, remember_studies
from diagnose.project.labels import extended, record_lists
from diagnose.project.state import State
from diagnose.project.storage.git import fill_empty_clone
from diagnose.project.updating import publish, pull, record_split, update_project

Pair = tuple[str, str]
Renamed = dict[str, str]  # former class names, with the class that each is now
TABLE_READER = "the batch table"


@contextmanager
def changing(folder: ProjectFolder, message: str, *, strict: bool = False) -> Iterator[State]:
    """Yields the state after a pull, and then commits and pushes what was changed."""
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
            before = {key: label.answer for key, label in state.labels.items()}
            folder.change_settings(**changes)
            after = {key: label.answer for key, label in State(folder).labels.items()}
            if changed := sum(after.get(key) != before.get(key) for key in before | after):
                items = folder.settings.counted(changed)
                warn(f"The new setting changes the label of {items}, by the reads they have.")


def import_labels(
    folder: ProjectFolder, given: Path | LabelSource, reader: str | None, options: ImportOptions
) -> Imported:
    """Imports a file, a folder of class folders or of answer files, or rows, and returns what has changed."""
    with changing(folder, "Import labels") as state:
        if isinstance(given, Path) and not given.is_dir() and not state.answer_files.takes(given):
            table, given = given, read_label_file(given, state.rules, options)
            if add_new_studies(folder, table, options.path_column):
                state = _scan(folder)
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
        keep_imported_columns(State(folder) if plan.patients else state, source, options)
        if plan.patients:
            result.notes.extend(State(folder).patients.notes)
    return result


def _gains_by_a_scan(state: State, table: LabelSource) -> bool:
    """An answer file is laid on its image as that is now, and a patient's row may name a new file unnoticed."""
    names_files = state.answer_files.option and any(row.label.casefold() not in NO_ANSWERS for row in table.rows)
    return bool(names_files) or any(row.patient and not row.label for row in table.rows)


def _scan(folder: ProjectFolder) -> State:
    folder.scan()
    return record_split(folder)


def import_finished_table(state: State) -> State:
    """Imports the open batch's table once it answers all that is pending, and returns the state after that."""
    if not state.pending or unanswered_rows(state):
        return state
    apply_import(state, _plan_of_table(state))
    state.folder.commit(f"Import the table of round {state.round}")
    return State(state.folder)


def unanswered_rows(state: State) -> int:
    """Returns how many of the images that wait for a reader have no new answer in the open batch's table."""
    answered = {answer.id for answer in _plan_of_table(state).labels.values()}
    return sum(pick.id not in answered for pick in state.pending)


def _plan_of_table(state: State) -> ImportPlan:
    """Plans the open batch's table, and the answer files in its folder. It overrules no label given elsewhere."""
    folder, options = round_folder(state.folder.root, state.round), ImportOptions()
    plan = plan_import(state, read_source(state, folder / TABLE, options), TABLE_READER, options)
    files = folder / state.answer_files.folder
    if saved_files(files):
        drawn = plan_import(state, read_source(state, files, options), TABLE_READER, options)
        plan.labels, plan.masks = drawn.labels | plan.labels, drawn.masks | plan.masks

    def is_new(answer: Annotation) -> bool:
        if answer.id not in state.reads:
            return True
        # An unsigned table may have been imported under its reader's name, and must not count twice.
        is_new_reader = answer.reader != TABLE_READER and not state.reads[answer.id].in_slot(answer.slot)
        return is_new_reader and state.reads_missing(answer.id) > 0

    plan.labels = {slot: answer for slot, answer in plan.labels.items() if is_new(answer)}
    return plan


def put_back(folder: ProjectFolder, names: list[str], reader: str | None) -> int:
    """Puts the skipped images with these ids or paths, or else all, back in the pool. Returns their number."""
    with changing(folder, "Put back skipped images") as state:
        skipped = {key: label.path for key, label in state.labels.items() if label.label == SKIP}
        if strangers := set(names) - skipped.keys() - set(skipped.values()):
            raise UserError(f"Not the id or path of a skipped image: {', '.join(sorted(strangers))}.")
        chosen = {key: path for key, path in skipped.items() if not names or key in names or path in names}
        withdraw = partial(Annotation.new, label=WITHDRAWN, reader=reader or default_reader(), source="put-back")
        state.record([withdraw(key, path=path) for key, path in chosen.items()])
    return len(chosen)


def edit_classes(
    folder: ProjectFolder, *, add: list[str], rename: Pair | None, merge: Pair | None, drop: str | None = None
) -> None:
    """Changes the classes. Labels keep the name that they were given under, and the class history translates them."""
    if not (add or rename or merge or drop):
        return
    if not folder.settings.classes:
        raise UserError(f"A {folder.settings.task} project has no classes.")
    if drop and (add or rename or merge):
        raise UserError("Give --drop by itself. To call a class otherwise, use --rename.")
    with changing(folder, "Change the classes") as state:
        for name in add:
            if name in state.settings.classes:
                raise UserError(f"{name!r} is a class already.")
        classes, renamed = [*state.settings.classes, *add], dict(state.settings.renamed)
        if rename:
            classes, renamed = _replace_class(classes, renamed, rename, merging=False)
        if merge:
            classes, renamed = _replace_class(classes, renamed, merge, merging=True)
        if drop:
            state.rules.check_dropping()
            classes, renamed = _drop_class(classes, renamed, drop)
        current = {name.strip().casefold() for name in classes}
        reused = {former.casefold(): now for former, now in renamed.items() if former.casefold() in current}
        renamed = {former: now for former, now in renamed.items() if former.casefold() not in reused}
        state.rules.check_renaming(renamed, reused)
        if add and state.rules.new_class_note:
            warn(state.rules.new_class_note)
        checked = state.settings.changed(classes=classes, renamed=renamed)  # refuses a bad name
        # The journal comes first: without it, the old answers would pass to a new class of their name.
        record_lists(folder, extended(state.class_history.lists, time.time(), checked.classes, checked.renamed, reused))
        for former, now in reused.items():
            if former != now.casefold():
                warn(f"The labels that were given as {former!r} stay in the class {now!r}.")
        folder.change_settings(classes=classes, renamed=renamed)


def _replace_class(classes: list[str], renamed: Renamed, pair: Pair, *, merging: bool) -> tuple[list[str], Renamed]:
    old, new = pair
    if old not in classes:
        raise unknown("class", old, classes)
    if merging and new not in (*classes, OOD):
        raise unknown("class", new, [*classes, OOD])
    if old == new or (not merging and new in classes):
        raise UserError(f"{new!r} is a class already. Use --merge to join two different classes.")
    kept = [new if name == old else name for name in classes if not (merging and name == old)]
    return kept, {former: new if now == old else now for former, now in {**renamed, old: new}.items()}


def _drop_class(classes: list[str], renamed: Renamed, old: str) -> tuple[list[str], Renamed]:
    if old not in classes:
        raise unknown("class", old, classes)
    if len(classes) == 1:
        raise UserError(f"{old!r} is the only class. Add another first.")
    return [name for name in classes if name != old], {former: now for former, now in renamed.items() if now != old}


def link(root: Path, studies: Path | None = None, **places: Place | None) -> State:
    """Tells a clone where its images are, and returns its state with them.

    The table of `studies` is of the images, unless it comes with test images alone.
    """
    fill_empty_clone(root)
    folder = ProjectFolder(root)
    folder.link(**places)
    in_test_folder = bool(places.get("test_images") and not places.get("images"))
    with folder.locked():
        if studies:
            remember_studies(folder, studies, in_test_folder=in_test_folder)
        state = update_project(folder)
        keep_columns(state, studies, ImportOptions(), in_test_folder=in_test_folder)
        return state


def sync(folder: ProjectFolder) -> bool:
    """Exchanges labels and rounds with the remotes, and returns whether there is one."""
    with changing(folder, "Record labels and settings", strict=True):
        return folder.history.has_remote()
