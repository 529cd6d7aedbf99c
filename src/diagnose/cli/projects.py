"""Commands that start a labelling project and move it on."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option, Typer

from diagnose.base.access import is_loopback
from diagnose.base.text import agreeing, counted
from diagnose.cli import options
from diagnose.cli.output import say, say_lines, say_tally, showing_progress
from diagnose.cli.running import direct_runner, run_flow, wants_flow
from diagnose.imaging.reading import Unit
from diagnose.jobs import BatchRequest
from diagnose.labeling.hosting import DEFAULT_PORT, PageOptions, open_page
from diagnose.problems.parts.label_rows import BlankMeaning, ImportOptions
from diagnose.project import editing
from diagnose.project.columns.narrowing import check_unapplied
from diagnose.project.creation import InitOptions, create_project
from diagnose.project.folder import ProjectFolder
from diagnose.project.sampling.background import start_embedding
from diagnose.project.state import State
from diagnose.project.updating import update_project
from diagnose.reports import messages
from diagnose.reports.messages import describe_contents

commands = Typer(rich_markup_mode=None)

PathColumn = Annotated[str | None, Option(help="The table's column of file names.")]
LabelColumn = Annotated[str | None, Option(help="The table's column of labels.")]
PatientColumn = Annotated[str | None, Option(help="The table's column of patients or lesions.")]
ReaderColumn = Annotated[str | None, Option(help="The table's column that says who gave each label.")]
ReaderColumns = Annotated[
    str | None, Option(metavar="A,B,C", help="The table's columns of labels, one for each reader.")
]
IgnoreMissing = Annotated[bool, Option("--ignore-missing", help="Pass over rows that name no file.")]
SkipDisagreements = Annotated[
    bool, Option("--skip-disagreements", help="Import the rest, and list the images that rows disagree on.")
]
MaskValues = Annotated[
    str | None,
    Option(
        metavar="128=liver,...", help="What the masks' values, colours or segments mean: a class, background or ignore."
    ),
]
IgnoreOtherFindings = Annotated[
    bool, Option("--ignore-other-findings", help="Pass over a table's findings that are no classes.")
]
BlankMeans = Annotated[
    BlankMeaning | None,
    Option(help="What an empty cell says of a finding; unknown by default, and absent in CheXpert's tables."),
]
MovedFrom = Annotated[Path | None, Option(metavar="FOLDER", help="Where the images were when the table was written.")]
Reader = Annotated[str | None, Option(help="Who gave the labels; your user name by default.")]
Images = Annotated[str | None, Option(help="Where the images are on this machine, or a DICOMweb address.")]
Day = Annotated[
    str | None, Option(metavar="YYYY-MM-DD", help="From a PACS: a bound on the study date, which is included.")
]


@commands.command()
def init(
    project: options.Project,
    *,
    images: Annotated[str, Option(help="A folder of images, or a PACS's DICOMweb address. It is never written to.")],
    classes: Annotated[
        str | None, Option(help="The classes, separated by commas. Grades start with the lowest.")
    ] = None,
    task: options.Task = None,
    unit: Annotated[Unit | None, Option(help="What gets one answer. A series is also a volume or a clip.")] = None,
    channels: Annotated[
        str | None, Option(metavar="t1,flair", help="The sequences or channels that together are one case.")
    ] = None,
    study_column: Annotated[str | None, Option(help="The table's column that joins views to studies.")] = None,
    studies: options.Studies = None,
    tile_microns: Annotated[
        float | None, Option(help="The side of a slide's tiles in microns; 128 by default.")
    ] = None,
    masks: Annotated[Path | None, Option(help="For segmentation: a folder of the masks that you have.")] = None,
    mask_values: MaskValues = None,
    boxes: Annotated[
        Path | None,
        Option(metavar="FOLDER|FILE", help="For detection: COCO, VOC, YOLO, CVAT, Label Studio or a table."),
    ] = None,
    no_finding: Annotated[
        str | None, Option(help="What a table calls none of the findings; No Finding by default.")
    ] = None,
    ignore_other_findings: IgnoreOtherFindings = False,
    blank_means: BlankMeans = None,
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
    reader_column: ReaderColumn = None,
    reader_columns: ReaderColumns = None,
    reads: options.Reads = None,
    check_share: options.CheckShare = None,
    ignore_missing: IgnoreMissing = False,
    skip_disagreements: SkipDisagreements = False,
    moved_from: MovedFrom = None,
    patient_pattern: Annotated[str | None, Option(help="Where a path names the patient: {patient}/{series}/*.")] = None,
    series_cap: Annotated[int | None, Option(help="The most picks from one series in a batch.")] = None,
    ct_window: Annotated[
        list[str] | None,
        Option(metavar="CENTRE,WIDTH", help="Or lung, bone, brain, soft-tissue. For series, up to three, as channels."),
    ] = None,
    slices: Annotated[int | None, Option(help="How many slices of a series the picks go by; 7 by default.")] = None,
    modality: Annotated[str | None, Option(metavar="CT,MR", help="From a PACS: only series of these.")] = None,
    since: Day = None,
    until: Day = None,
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
    """Make a labelling project from a folder of images, or from a PACS."""
    arguments = options.named_in(InitOptions, locals())
    arguments.update(classes=classes or [], settings=options.assignments(overrides))
    with showing_progress():
        state, notes = create_project(project, InitOptions.parse(arguments))
    say_lines(describe_contents(state) + notes)
    folders = {part.casefold() for file in state.files for part in file.file.split("/")[:-1]}
    has_class_folders = any(name.casefold() in folders for name in state.rules.exclusive_classes)
    if has_class_folders and not (labels or class_folders or test_images):
        say("Some folders are named after classes. To take those as labels:")
        say(f"  diagnose import {messages.quoted(project)} {messages.quoted(Path(images).expanduser())}")
    say(f"Next: diagnose next {messages.quoted(project)}")


@commands.command("next")
def next_batch(
    context: Context,
    project: options.Project,
    *,
    budget: options.Budget = None,
    strategy: options.Strategy = None,
    holdout: Annotated[int | None, Option(metavar="N", help="Draw N random patients for a test set instead.")] = None,
    force: Annotated[bool, Option("--force", help="Close the open batch, though some of it has no label.")] = False,
    where: options.Where = None,
    spread: Annotated[str | None, Option(metavar="COLUMN", help="Spread the batch over this column's values.")] = None,
    find: Annotated[str | None, Option(metavar="CLASS", help="Hunt this rare class, from this batch on.")] = None,
    like: Annotated[list[str] | None, Option(metavar="IMAGE", help="An example for that hunt; repeatable.")] = None,
    end_hunt: Annotated[bool, Option("--end-hunt", help="End the hunt, and pick as usual again.")] = False,
    images: Images = None,
    dask: options.Dask = None,
    device: options.Device = None,
    cache_dir: options.CacheDir = None,
    weights_dir: options.WeightsDir = None,
) -> None:
    """Train on all labels so far and pick the next batch."""
    from diagnose.project.hunting.asking import follow_request, give_examples

    asked = dict(budget=budget, strategy=strategy, holdout=holdout, force=force, where=where or [], spread=spread)
    request = BatchRequest.parse(asked | dict(find=find, end_hunt=end_hunt))
    machine = options.machine(device, cache_dir, weights_dir, dask=dask)
    folder = ProjectFolder(project)
    folder.require_branch()
    folder.link(images=images, weights=weights_dir)
    context.with_resource(folder.busy())  # so the background gives way while the libraries load too
    with showing_progress():
        give_examples(folder, request, like or [])
    if not force and State(folder).pending:  # the answer may need no model, which is slow to load
        with showing_progress(), folder.locked():
            state = update_project(folder)
            if state.pending:
                check_unapplied(state, request)
                follow_request(state, request)
        if state.pending:
            start_embedding(state)
            return say_batch(state, project, new=False)
    if wants_flow(machine):
        outcome = run_flow("project", "next_round", project=folder.root, request=request, machine=machine)
    else:
        with showing_progress():
            from diagnose.project import rounds

            outcome = rounds.next_batch(folder, request, direct_runner(folder, machine))
    if outcome.status == "nothing left":
        return say(messages.NOTHING_LEFT)
    if outcome.status == "opened":
        say_tally(outcome.computed, outcome.reused)
    say_batch(State(folder), project, new=outcome.status == "opened")


@commands.command("import")
def import_file(
    project: options.Project,
    file: Annotated[Path, Argument(help="CSV, TSV, xlsx, a Label Studio export, class folders, masks or boxes.")],
    *,
    path_column: PathColumn = None,
    label_column: LabelColumn = None,
    patient_column: PatientColumn = None,
    reader_column: ReaderColumn = None,
    reader_columns: ReaderColumns = None,
    reads: options.Reads = None,
    settle: Annotated[bool, Option("--settle", help="The labels are decisions, which win over all reads.")] = False,
    ignore_missing: IgnoreMissing = False,
    skip_disagreements: SkipDisagreements = False,
    moved_from: MovedFrom = None,
    mask_values: MaskValues = None,
    ignore_other_findings: IgnoreOtherFindings = False,
    blank_means: BlankMeans = None,
    overrule: Annotated[bool, Option("--overrule", help="Also take answers that later ones have corrected.")] = False,
    reader: Reader = None,
) -> None:
    """Take in labels: a filled batch table, any table of paths and labels, a Label Studio export, masks or boxes."""
    import_options = ImportOptions.parse(options.named_in(ImportOptions, locals()))
    folder = ProjectFolder(project)
    with showing_progress():
        editing.configure(folder, reads=reads)
        result = editing.import_labels(folder, file, reader, import_options)
    taken = f"{counted(result.new, 'new label')} and {counted(result.corrected, 'correction')}"
    say(f"Imported {taken}; {counted(result.unchanged, 'was', 'were')} known already.")
    if result.reads > result.new + result.corrected:
        say(f"In all, {counted(result.reads, 'read was', 'reads were')} recorded.")
    say_lines(result.notes)
    state = State(folder)
    waiting = len(state.pending)
    images = f"{counted(waiting, 'image')} of the open batch"
    if any(pick.id in state.reads for pick in state.pending):
        return say(f"{images} {agreeing(waiting, 'waits', 'wait')} for a further reader.")
    if waiting:
        return say(f"{images} {agreeing(waiting, 'has', 'have')} no label yet.")
    say(f"Next: diagnose next {messages.quoted(project)}")


@commands.command()
def classes(
    project: options.Project,
    add: Annotated[list[str] | None, Option(metavar="NAME", help="Add a class.")] = None,
    rename: Annotated[tuple[str, str] | None, Option(metavar="OLD NEW", help="Rename a class.")] = None,
    merge: Annotated[
        tuple[str, str] | None, Option(metavar="OLD INTO", help="Join a class to another, or to ood.")
    ] = None,
    drop: Annotated[str | None, Option(metavar="NAME", help="Leave a class's boxes out from now on.")] = None,
) -> None:
    """List, add, rename, merge or drop classes. Labels follow."""
    folder = ProjectFolder(project)
    with showing_progress():
        editing.edit_classes(folder, add=add or [], rename=rename, merge=merge, drop=drop)
    say_lines(folder.settings.classes)


@commands.command("put-back")
def put_back_skipped(
    project: options.Project,
    names: Annotated[list[str] | None, Argument(help="Ids or paths; all skipped images by default.")] = None,
    reader: Reader = None,
) -> None:
    """Return skipped images to the pool."""
    with showing_progress():
        count = editing.put_back(ProjectFolder(project), names or [], reader)
    say(f"Put back {counted(count, 'image')}.")


@commands.command()
def link(
    project: options.Project,
    images: Images = None,
    test_images: Annotated[Path | None, Option(help="Where the test set is, if it has a folder of its own.")] = None,
    studies: options.Studies = None,
    weights_dir: options.WeightsDir = None,
) -> None:
    """Say where a project's images are on this machine, after a clone or a move."""
    with showing_progress():
        state = editing.link(project, studies, images=images, test_images=test_images, weights=weights_dir)
    say_lines(describe_contents(state))


@commands.command()
def sync(project: options.Project) -> None:
    """Exchange labels and rounds with the project's git and DVC remotes."""
    folder = ProjectFolder(project)
    with showing_progress():
        editing.sync(folder)
    say(messages.sync_line(has_git=folder.history.has_git_remote(), has_dvc=folder.history.dvc.has_remote()))


@commands.command()
def label(
    project: options.Project,
    reader: Annotated[
        list[str] | None,
        Option(help="Who labels. Repeat it to give several readers a link each. By default, those of last time."),
    ] = None,
    settler: Annotated[
        list[str] | None, Option(help="A reader who may also settle disputes. It can be repeated.")
    ] = None,
    reads: options.Reads = None,
    check_share: options.CheckShare = None,
    host: Annotated[str, Option(help="Beyond loopback, the readers have to be named.")] = "127.0.0.1",
    port: Annotated[
        int | None, Option(min=0, max=65535, help=f"The last one used, or {DEFAULT_PORT}, or a free one.")
    ] = None,
    token: Annotated[
        bool | None,
        Option("--token/--no-token", help="Links have a token. --no-token lets any account on this machine in."),
    ] = None,
    cert: Annotated[Path | None, Option(exists=True, help="A TLS certificate, to serve HTTPS.")] = None,
    key: Annotated[Path | None, Option(exists=True, help="The certificate's private key.")] = None,
    weights_dir: Annotated[Path | None, Option(help="A folder with the model for clicks. It is kept.")] = None,
) -> None:
    """Serve the labelling page."""
    arguments = options.named_in(PageOptions, locals()) | {"readers": reader or [], "settlers": settler or []}
    folder = ProjectFolder(project)
    if weights_dir:
        folder.link(weights=weights_dir)
    with showing_progress():
        page = open_page(folder, PageOptions.parse(arguments))
    say_lines([repr(page), *page.notes])
    if not is_loopback(host) and not cert:
        say("Without --cert, images and tokens cross the network unencrypted. Prefer TLS or an SSH tunnel.")
    say("Each answer is saved at once. Press Ctrl-C to stop.")
    with suppress(KeyboardInterrupt):  # which is not raised where a shell has started it in the background
        page.serve()
    say("Stopped.")


def say_batch(state: State, project: Path, *, new: bool) -> None:
    say_lines(messages.batch_lines(state, project, new=new))
    say_lines(f"  {line}" for line in messages.ways_to_label(state, project))
