"""`diagnose suggest`: takes in a source's suggestions, and removes a source."""

import unicodedata
from dataclasses import dataclass, replace
from pathlib import Path

from diagnose.base.errors import UserError, unknown
from diagnose.data.tables import clean
from diagnose.problems.parts.annotations import PYTHON
from diagnose.problems.parts.label_rows import LabelSource
from diagnose.project.columns.keeping import ONLY_A_COLUMN, keep_columns, keep_frame
from diagnose.project.editing import changing
from diagnose.project.folder import ProjectFolder
from diagnose.project.importing.matching import ItemFinder
from diagnose.project.importing.table_classes import in_todays_classes
from diagnose.project.state import State
from diagnose.project.storage.encryption import SEALED
from diagnose.project.storage.records import SUGGESTIONS
from diagnose.project.suggesting.open_drafts import draft_open_batch
from diagnose.project.suggesting.reading import records, tables
from diagnose.project.suggesting.reading.checking import CheckedRows, RowChecker
from diagnose.project.suggesting.reading.class_folders import read_class_folders
from diagnose.project.suggesting.reading.tables import SuggestedRows, SuggestOptions
from diagnose.project.suggesting.sources import remove_source
from diagnose.project.updating import record_split

_LONGEST_NAME = 100


@dataclass(frozen=True)
class Suggested:
    """What came of a file. The numbers count items."""

    source: str
    new: int
    replaced: int  # that the source had spoken of before
    kept: int  # from before, since the file does not name them
    dropped: int  # likewise, with `replace`
    changed: bool  # whether anything was stored
    notes: list[str]
    drafted: int  # of the open batch, whose draft is now a suggestion of any source


def suggest(folder: ProjectFolder, given: Path | records.Records, options: SuggestOptions) -> Suggested:
    """Stores the suggestions of a file, a folder or rows under their source's name: all, or none."""
    if isinstance(given, Path) and not given.exists():
        raise UserError(f"There is no file or folder {given}.")
    with changing(folder, "Add suggestions"):
        folder.scan()
        state = record_split(folder)
        name = _source_name(state, options.source, given)
        checked = read_suggestions(state, given, name, options)
        before = set(state.suggestions.get(name, ()))
        state.store.add_bundled(checked.files.values())
        changed = state.add_suggestions(name, list(checked.suggestions.values()), replace=options.replace)
        drafted = draft_open_batch(state)
        if checked.answer_headers:
            checked.notes.extend(_keep_other_columns(state, given, options, checked.answer_headers))
    unnamed = len(before - checked.suggestions.keys())
    again = len(before) - unnamed
    kept, dropped = (0, unnamed) if options.replace else (unnamed, 0)
    return Suggested(name, len(checked.suggestions) - again, again, kept, dropped, changed, checked.notes, drafted)


def read_suggestions(state: State, given: Path | records.Records, name: str, options: SuggestOptions) -> CheckedRows:
    """Returns what would be stored, with every row checked."""
    source, answer_headers = _read(state, given, options)
    finder = ItemFinder(state, source, options.moved_from)
    source = state.answer_files.read_cells(source, finder, options) or in_todays_classes(state, source, finder)
    checked = RowChecker(state, state.rules.read_together(source), finder, name, options).check()
    return replace(checked, answer_headers=answer_headers)


def remove_suggestions(folder: ProjectFolder, source: str) -> str:
    """Removes a source from this project and its clones, and returns its name."""
    with changing(folder, "Remove suggestions") as state:
        _require_names(state)
        name = _as_spelt_before(state, clean(source))
        if not state.suggestions:
            raise UserError("The project has no suggestions.")
        if name not in state.suggestions:
            raise unknown("source", name, state.suggestions)
        remove_source(folder, name)
        draft_open_batch(State(folder))
    return name


def _keep_other_columns(
    state: State, given: Path | records.Records, options: SuggestOptions, answer_headers: tuple[str, ...]
) -> list[str]:
    """Returns what the user should know of them."""
    if isinstance(given, Path) and given.suffix.lower() not in records.JSON_SUFFIXES:
        kept = keep_columns(state, given, options, leave_out=answer_headers)
    else:
        rows = records.read_records(given) if isinstance(given, Path) else given
        kept = keep_frame(state, records.frame_of(rows), options, answer_headers)
    return [ONLY_A_COLUMN] if kept and kept.new_patients else []


def _read(state: State, given: Path | records.Records, options: SuggestOptions) -> SuggestedRows:
    rules = state.rules
    if state.answer_files.option and (drawn := _read_drawn(state, given, options)):
        return drawn
    if isinstance(given, Path) and given.is_dir():
        return SuggestedRows(read_class_folders(state, given))
    source = LabelSource(given.name, [], given) if isinstance(given, Path) else LabelSource(PYTHON, [])
    if isinstance(given, Path) and given.suffix.lower() not in records.JSON_SUFFIXES:
        table = tables.read_file(given, rules, options)
    else:
        rows = records.read_records(given) if isinstance(given, Path) else given
        table = records.table_of_records(rows, tables.columns_of(rules, options), state.settings.no_finding)
    return tables.suggested_rows(table, source, rules, options)


def _read_drawn(state: State, given: Path | records.Records, options: SuggestOptions) -> SuggestedRows | None:
    """Returns the masks or boxes themselves. A table whose cells only name their files gives None."""
    files = state.answer_files
    finder = ItemFinder(state, LabelSource("", [], given if isinstance(given, Path) else None), options.moved_from)
    if isinstance(given, Path):
        drawn = files.read_suggested(given, finder, options)
        headers = drawn.headers if drawn and drawn.file else ()
    else:
        frame = records.frame_of(given)
        drawn, headers = files.read_suggested_frame(frame, finder, options), frame.headers
    if drawn is None:
        return None
    return SuggestedRows(replace(drawn, notes=[*finder.notes, *drawn.notes]), files.answer_headers(headers, options))


def _source_name(state: State, typed: str | None, given: object) -> str:
    """By default it is the file's, without its ending."""
    _require_names(state)
    if typed is None and isinstance(given, Path):
        typed = (given.resolve().name if given.is_dir() else given.stem)[:_LONGEST_NAME]
    name = " ".join(clean(PYTHON if typed is None else typed).split())
    if not 0 < len(name) <= _LONGEST_NAME or any(unicodedata.category(letter) in ("Cc", "Cs") for letter in name):
        raise UserError(
            f"{name[:120]!r} cannot name a source. Give --source a name of 1 to {_LONGEST_NAME} characters."
        )
    return _as_spelt_before(state, name)


def _as_spelt_before(state: State, name: str) -> str:
    """A stray capital makes no second source."""
    return next((known for known in state.suggestions if known.casefold() == name.casefold()), name)


def _require_names(state: State) -> None:
    if any(SEALED in record for record in state.folder.journals.read(SUGGESTIONS)) and not state.items:
        raise UserError(
            "The sources' names are stored encrypted, with a key that a clone gets from its images. "
            f"Run `diagnose link {state.folder.root} --images FOLDER` first."
        )
