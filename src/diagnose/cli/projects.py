"""Commands that start a labelling project and move it on."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from diagnose.cli import options
from diagnose.cli.options import ProjectFolder
from diagnose.cli.output import run_flow, say, say_tally, showing_progress
from diagnose.errors import UserError, bullets
from diagnose.jobs import BatchRequest
from diagnose.project.batches import TABLE
from diagnose.project.creation import Start, create_project
from diagnose.project.editing import edit_classes, import_labels, put_back
from diagnose.project.history import SHEET, History
from diagnose.project.importing import TableOptions, read_claims
from diagnose.project.project import Project, default_reader
from diagnose.project.refresh import refresh
from diagnose.project.runs import round_folder
from diagnose.project.state import State

commands = Typer(rich_markup_mode=None)

PathColumn = Annotated[str | None, Option(help="The table's column of file names.")]
LabelColumn = Annotated[str | None, Option(help="The table's column of labels.")]
PatientColumn = Annotated[str | None, Option(help="The table's column of patients or lesions.")]
IgnoreMissing = Annotated[bool, Option("--ignore-missing", help="Pass over rows that name no file.")]
Reader = Annotated[str | None, Option(help="Who gave the labels; your user name by default.")]
Images = Annotated[Path | None, Option(help="Where the images are on this machine.")]


@commands.command()
def init(
    project: ProjectFolder,
    images: Annotated[Path, Option(help="A folder of PNG, JPEG, TIFF or DICOM files. It is never written to.")],
    classes: Annotated[str, Option(help="The classes, separated by commas.")],
    labels: Annotated[
        Path | None, Option(help="A table of labels that you have, or a folder of class folders.")
    ] = None,
    class_folders: Annotated[bool, Option("--class-folders", help="Take labels from the folders' names.")] = False,
    test_images: Annotated[
        Path | None, Option(help="A fixed test set: class folders, or any with --test-labels.")
    ] = None,
    test_labels: Annotated[Path | None, Option(help="A table of the test set's labels.")] = None,
    path_column: PathColumn = None,
    label_column: LabelColumn = None,
    patient_column: PatientColumn = None,
    ignore_missing: IgnoreMissing = False,
    patient_pattern: Annotated[str | None, Option(help="Where a path names the patient: {patient}/{series}/*.")] = None,
    series_cap: Annotated[int | None, Option(help="The most picks from one series in a batch.")] = None,
    ct_window: Annotated[str | None, Option(metavar="CENTRE,WIDTH", help="For CT, instead of each file's own.")] = None,
    mode: Annotated[str | None, Option(help="site: find images like one site's; the others keep their class.")] = None,
    learner: options.Learner = None,
    final_learner: options.FinalLearner = None,
    encoder: options.Encoder = None,
    input_size: Annotated[int | None, Option(help="Side of the model's input in pixels; 112 by default.")] = None,
    share_pixels: Annotated[bool, Option("--share-pixels", help="Let contact sheets into DVC and Prefect.")] = False,
    weights_dir: options.WeightsDir = None,
    reader: Reader = None,
    overrides: options.Overrides = None,
) -> None:
    """Make a labelling project from a folder of images."""
    if labels and class_folders:
        raise UserError("Give --labels or --class-folders, not both. `diagnose import` adds a table later.")
    values = {
        "classes": options.split_list(classes),
        "mode": mode,
        "patient_pattern": patient_pattern,
        "series_cap": series_cap,
        "ct_window": ct_window and options.split_list(ct_window),
        "share_pixels": share_pixels,
        "learner.name": learner,
        "final_learner.name": final_learner,
        "learner.encoder": encoder,
        "learner.input_size": input_size,
    }
    table = TableOptions(path_column, label_column, patient_column, ignore_missing)
    start = Start(images, images if class_folders else labels, test_images, test_labels, weights_dir, table)
    with showing_progress():
        state, notes = create_project(project, options.nested(values, overrides), start, reader or default_reader())
    _say_contents(state)
    for note in notes:
        say(note)
    folders = {part.casefold() for entry in state.entries for part in entry.path.split("/")[:-1]}
    if not start.labels and not test_images and folders & {name.casefold() for name in state.settings.classes}:
        say(
            f"Some folders are named after classes. To take those as labels:\n"
            f"  diagnose import {_quoted(project)} {_quoted(images)}"
        )
    say(f"Next: diagnose next {_quoted(project)}")


@commands.command("next")
def next_batch(
    project: ProjectFolder,
    budget: options.Budget = None,
    strategy: options.Strategy = None,
    holdout: Annotated[int | None, Option(metavar="N", help="Draw N random patients for a test set instead.")] = None,
    force: Annotated[bool, Option("--force", help="Close the open batch, though some of it has no label.")] = False,
    images: Images = None,
    dask: options.Dask = None,
    device: options.Device = None,
    cache_dir: options.CacheDir = None,
    weights_dir: options.WeightsDir = None,
) -> None:
    """Train on all labels so far and pick the next batch."""
    request = BatchRequest.parse(dict(budget=budget, strategy=strategy, holdout=holdout, force=force))
    machine, opened = options.machine(device, cache_dir, weights_dir, dask=dask), Project(project)
    opened.link(images=images, weights=weights_dir)
    if not force and State(opened).pending:  # the answer may need no model, and so no server
        with showing_progress(), opened.locked():
            state = refresh(opened)
        if state.pending:
            return _say_batch(state, project, new=False)
    outcome = run_flow("project", "next_round", project=opened.root, request=request, machine=machine)
    if outcome.status == "nothing left":
        return say("There is nothing left to label. Add images to the folder, or use `diagnose put-back`.")
    if outcome.status == "opened":
        say_tally(outcome.computed, outcome.reused)
    _say_batch(State(Project(project)), project, new=outcome.status == "opened")


@commands.command("import")
def import_file(
    project: ProjectFolder,
    file: Annotated[Path, Argument(help="CSV, TSV, xlsx, a Label Studio JSON export, or a folder of class folders.")],
    path_column: PathColumn = None,
    label_column: LabelColumn = None,
    patient_column: PatientColumn = None,
    ignore_missing: IgnoreMissing = False,
    skip_disagreements: Annotated[
        bool, Option("--skip-disagreements", help="Import the rest, and list the images that rows disagree on.")
    ] = False,
    reader: Reader = None,
) -> None:
    """Take in labels: a filled batch table, any table of paths and labels, or a Label Studio export."""
    opened = Project(project)
    table = TableOptions(path_column, label_column, patient_column, ignore_missing, skip_disagreements)
    with showing_progress():
        result = import_labels(opened, file, reader or default_reader(), table)
    say(f"Imported {result.new} new labels and {result.corrected} corrections; {result.unchanged} were known already.")
    for note in result.notes:
        say(note)
    pending = len(State(opened).pending)
    say(
        f"{pending} images of the open batch have no label yet."
        if pending
        else f"Next: diagnose next {_quoted(project)}"
    )


@commands.command()
def classes(
    project: ProjectFolder,
    add: Annotated[list[str] | None, Option(metavar="NAME", help="Add a class.")] = None,
    rename: Annotated[tuple[str, str] | None, Option(metavar="OLD NEW", help="Rename a class.")] = None,
    merge: Annotated[
        tuple[str, str] | None, Option(metavar="OLD INTO", help="Join a class to another, or to ood.")
    ] = None,
) -> None:
    """List, add, rename or merge classes. Labels follow."""
    opened = Project(project)
    if add or rename or merge:
        with showing_progress():
            edit_classes(opened, add or [], rename, merge)
    say("\n".join(opened.settings.classes))


@commands.command("put-back")
def put_back_skipped(
    project: ProjectFolder,
    names: Annotated[list[str] | None, Argument(help="Ids or paths; all skipped images by default.")] = None,
    reader: Reader = None,
) -> None:
    """Return skipped images to the pool."""
    with showing_progress():
        count = put_back(Project(project), names or [], reader or default_reader())
    say(f"Put back {count} images.")


@commands.command()
def link(
    project: ProjectFolder,
    images: Images = None,
    test_images: Annotated[Path | None, Option(help="Where the test set is, if it has a folder of its own.")] = None,
    weights_dir: options.WeightsDir = None,
) -> None:
    """Say where a project's images are on this machine, after a clone or a move."""
    opened = Project(project)
    opened.link(images=images, test_images=test_images, weights=weights_dir)
    with showing_progress(), opened.locked():
        state = refresh(opened)
    _say_contents(state)


@commands.command()
def sync(project: ProjectFolder) -> None:
    """Exchange labels and rounds with the project's git and DVC remotes."""
    opened = Project(project)
    with showing_progress(), opened.locked():
        history = History(opened)
        history.seal_rounds()
        history.exchange(strict=True)
    say("Up to date with the remotes." if history.has_remote() else "Saved here. The project has no git or DVC remote.")


def _say_contents(state: State) -> None:
    patients = f" of {len({state.patient(key) for key in state.paths}):,} patients" if state.grouped else ""
    say(
        f"Read {len(state.paths):,} images{patients}: {len(state.training):,} labelled, "
        f"{len(state.pool):,} in the pool, "
        f"{len(state.paths) - len(state.corpus):,} kept for testing."
    )
    if problems := [f"{path}: {reason}" for path, reason in state.index.problems().items()]:
        say(f"Left out {len(problems):,} unreadable files:\n{bullets(problems)}")
    if twice := [f"{path} is {first}" for path, first in state.duplicates]:
        say(f"Found {len(twice):,} duplicates, which count once:\n{bullets(twice)}")


def _say_batch(state: State, project: Path, *, new: bool) -> None:
    assert state.latest is not None
    folder = round_folder(project, state.latest.number)
    if new:
        say(f"Round {state.latest.number}: {len(state.batch)} images to label, picked by {state.latest.strategy}.")
        for note in state.latest.notes:
            say(note)
    else:
        say(f"Round {state.latest.number} is still open: {len(state.pending)} of {len(state.batch)} have no label.")
        if _holds_new_labels(state, folder / TABLE):
            say("Its table has labels that are not imported yet.")
        say("To go on without them, pass --force.")
    say(f"  Contact sheet: {folder / SHEET}")
    say(f"  Label them with: diagnose label {_quoted(project)}")
    say(f"  Or fill in the table, then: diagnose import {_quoted(project)} {_quoted(folder / TABLE)}")


def _holds_new_labels(state: State, table: Path) -> bool:
    try:
        return any(claim.label and claim.id not in state.labels for claim in read_claims(table, TableOptions()))
    except UserError:  # `import` explains what is wrong with it
        return False


def _quoted(path: Path) -> str:
    return shlex.quote(str(path))
