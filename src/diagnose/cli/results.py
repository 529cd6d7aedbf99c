"""Commands that say how a project is doing, and hand its model over."""

import json
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

from diagnose.base.errors import UserError
from diagnose.base.text import agreeing, bullets, counted
from diagnose.cli import options, running
from diagnose.cli.output import say, say_lines, say_table, showing_progress
from diagnose.data.labels import OOD
from diagnose.engine.runs import RUN_FILE
from diagnose.imaging.archives.archive import as_place
from diagnose.jobs import ReportRequest
from diagnose.problems.annotations import MERGE
from diagnose.project.exporting import results
from diagnose.project.exporting.dataset import TABLE
from diagnose.project.folder import ProjectFolder
from diagnose.project.importing.matching import annotations_of, keys_of
from diagnose.project.state import State
from diagnose.project.storage.history import MODEL
from diagnose.reports import messages
from diagnose.reports.project.report import write_report
from diagnose.reports.project.status import summarize
from diagnose.reports.wording import (
    SCORE_NAMES,
    answered_text,
    class_table,
    counts_line,
    model_note,
    naming_project,
    percent,
    round_text,
    score_line,
    score_text,
    source_note,
    verdict_line,
    withheld_notes,
    withheld_rounds,
)

commands = Typer(rich_markup_mode=None)
Source = Annotated[Path, Argument(metavar="PROJECT", help="A project, or a folder that `train` wrote.")]
RoundOption = Annotated[int | None, Option("--round", help="Use that round's model, not one trained on all labels.")]


@commands.command()
def status(
    project: options.Project, as_json: Annotated[bool, Option("--json", help="Print everything as JSON.")] = False
) -> None:
    """Show where the project stands, and whether to go on."""
    summary = summarize(State(ProjectFolder(project)))
    if as_json:
        return say(json.dumps(summary, indent=1))
    folder = messages.quoted(project)
    _say_counts(summary, folder)
    if summary["rounds"]:
        say()
        _say_rounds(summary)
    if evaluation := summary["evaluation"]:
        say(f"\n{naming_project(model_note(summary['model']), folder)} {source_note(evaluation)}")
        say(f"{score_line(evaluation)}.")
        say_table(*class_table(evaluation))
        say_lines(withheld_notes(evaluation))
    if evaluation and "confusion" in evaluation:
        names = [row["class"] for row in evaluation["classes"]]
        say()
        say_table(
            ["true \\ predicted", *names],
            [[name, *row] for name, row in zip(names, evaluation["confusion"], strict=True)],
        )
    say_lines(["", verdict_line(summary, folder)])
    say_lines(naming_project(line, folder) for line in summary["advice"])


def _say_counts(summary: dict[str, Any], folder: str) -> None:
    say(f"Round {summary['round']}. {counts_line(summary['counts'], summary['pool_in_batch'], summary['unit'])}")
    say("Labels: " + ", ".join(f"{name} {count}" for name, count in summary["labels_per_class"].items()))
    if summary["disputed"]:
        disputed = counted(summary["disputed"], "image")
        say(f"The readers differ on {disputed}, with a tie on {summary['tied']:,}. See `diagnose agreement {folder}`.")
    if summary["id_remaining"] is not None:
        say(f"About {counted(summary['id_remaining'], 'ID image remains', 'ID images remain')} in the pool.")
    if summary["unreadable"]:
        say(f"{counted(summary['unreadable'], 'unreadable file is', 'unreadable files are')} left out; see --json.")
    if summary["duplicates"]:
        say(
            f"{counted(summary['duplicates'], 'file repeats', 'files repeat')} an image, which counts once; see --json."
        )
    if summary["near_duplicates"]:
        copies = counted(summary["near_duplicates"], "image is a near-duplicate", "images are near-duplicates")
        say(f"{copies} of others; see --json.")
    if vanished := summary["vanished_files"]:
        say(f"{counted(len(vanished), 'labelled file has', 'labelled files have')} vanished:\n{bullets(vanished)}")


@commands.command()
def history(
    project: options.Project,
    image: Annotated[str | None, Option(help="List every label that this id or path has had, instead.")] = None,
) -> None:
    """List the rounds."""
    state = State(ProjectFolder(project))
    if image is not None:
        rows = [
            [
                each.time,
                each.reader,
                (each.label or "(withdrawn)")
                + " (by a merge of classes)" * (each.source == MERGE)
                + f" (mask {each.mask[:9]}{', the untouched draft' * each.is_untouched})" * bool(each.mask)
                + f" ({each.kind})" * (not each.is_blind),
            ]
            for each in annotations_of(state, image)
        ]
        say_table(["time", "reader", "label"], rows)
        notes = [note for key in keys_of(state, image) for note in state.notes.get(key, {}).items()]
        return say_lines(f"Note by {reader}: {text}" for reader, text in notes)
    if not state.rounds:
        return say(f"There is no round yet. Open the first with `diagnose next {messages.quoted(project)}`.")
    _say_rounds(summarize(state))
    if pinned := state.folder.local_setting("round"):
        say(f"predict and export use round {pinned}, until the next round or `diagnose restore --latest`.")


@commands.command()
def restore(
    project: options.Project,
    number: Annotated[int | None, Argument(metavar="ROUND", help="The round to bring back.")] = None,
    latest: Annotated[bool, Option("--latest", help="Go back to the model of all labels.")] = False,
) -> None:
    """Bring back a round's sets and model, for predict and export too. No label or later round is touched."""
    folder = ProjectFolder(project)
    if latest == (number is not None):
        raise UserError("Give a round's number, or --latest.")
    if number is None:
        folder.set_local(round=None)
        return say("predict and export use all labels again.")
    with showing_progress():
        files = results.pin_round(folder, number)
    say(f"The files of round {number} are in {files}.")
    if (files / MODEL).exists():
        say("predict and export use its model, until the next round or `diagnose restore --latest`.")


@commands.command()
def report(
    project: Annotated[Path, Argument(help="A project, or the results of simulations or of a study.")],
    out: Annotated[Path | None, Option(help="Where the page goes; PROJECT/report by default.")] = None,
    target: Annotated[
        list[float] | None,
        Option(min=0, max=1, help="A wanted score, such as 0.85: count the labels that it needs."),
    ] = None,
    sensitivity: Annotated[float, Option(help="Give each class the threshold that finds this share of it.")] = 0.9,
    by: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Score by a column of your table, such as site.")
    ] = None,
    table: Annotated[Path | None, Option(help="The table for --by; by default those that were imported.")] = None,
    path_column: Annotated[str | None, Option(help="That table's column of file names.")] = None,
    no_images: Annotated[
        bool, Option("--no-images", help="Leave out pictures, and names of files and patients, to pass it on.")
    ] = False,
    device: options.Device = None,
    weights_dir: options.WeightsDir = None,
) -> None:
    """Train on all labels so far, and write a page on whether to go on, and how good the model is."""
    runs = [] if (project / "labels").is_dir() else sorted(path.parent for path in project.rglob(RUN_FILE))
    if runs:
        from diagnose.reports.studies.study_page import PAGE, write_study_page

        write_study_page(runs, out or project, targets=target or ())
        return say(f"Report: {(out or project) / PAGE}")
    asked = {"targets": target or [], "by": by or [], "table": table, "path_column": path_column}
    request = ReportRequest.parse(asked | {"sensitivity": sensitivity, "images": not no_images})
    folder = ProjectFolder(project)
    with showing_progress():
        train = partial(running.train, folder, options.machine(device, None, weights_dir))
        page, _ = write_report(folder, out or project / "report", train, request)
    say(f"Report: {page}")


@commands.command()
def audit(project: options.Project, device: options.Device = None, weights_dir: options.WeightsDir = None) -> None:
    """Write a map of the pool, each image's probability of being ID, the doubted labels and the near-duplicates."""
    folder, machine = ProjectFolder(project), options.machine(device, None, weights_dir)
    if running.wants_flow(machine):
        found = running.run_flow("audit", "audit", project=folder.root, machine=machine)
    else:
        with showing_progress():
            from diagnose.reports.auditing import audit_project

            found = audit_project(folder, running.direct_runner(folder, machine)).summary
    say_lines([*messages.audit_lines(found), messages.audit_files(project)])


@commands.command()
def predict(
    project: Source,
    folder: Annotated[str, Argument(help="The images to label: a folder, or a DICOMweb address.")],
    out: Annotated[
        Path | None, Option(help="The CSV file, predictions.csv by default; for masks a folder, predictions.")
    ] = None,
    number: RoundOption = None,
    device: options.Device = None,
    weights_dir: options.WeightsDir = None,
    dicom_seg: Annotated[
        bool, Option("--dicom-seg", help="Also write DICOM SEG files, which hold their source's patient and study.")
    ] = False,
    outline_ood: Annotated[
        bool, Option("--outline-ood", help="Give masks to the images that are labelled ood, too.")
    ] = False,
) -> None:
    """Label or outline a folder, with a confidence and a probability of being ID."""
    source, machine = results.open_source(project), options.machine(device, None, weights_dir)
    with showing_progress():
        outlines, train = results.gives_masks(source), partial(running.train, project, machine)
        out = out or Path("predictions" if outlines else "predictions.csv")
        found, model = results.predict(
            source,
            as_place(folder),
            out=out,
            number=number,
            machine=machine,
            train=train,
            dicom_seg=dicom_seg,
            outline_ood=outline_ood,
        )
    for note in found.notes:
        say(note)
    turned_away = sum(row.get("label") == OOD for row in found.rows)
    omits = outlines and not outline_ood
    count = len(found.rows) - turned_away if omits else len(found.rows)
    noun = ("series", "series") if model.predictor.slices else ("image", "images")
    say(f"{'Outlined' if outlines else 'Labelled'} {counted(count, *noun)} with the model of {model.origin}: {out}")
    if turned_away:
        those = counted(turned_away, *noun)
        outcome = "labelled ood, with no mask" if omits else "labelled ood"
        say(f"{those} {agreeing(turned_away, 'is', 'are')} unlike the project's images, and so {outcome}.")
    _say_warnings(model)


@commands.command()
def export(
    project: Source,
    out: Annotated[Path, Option(help="The folder to write.")],
    number: RoundOption = None,
    device: options.Device = None,
    weights_dir: options.WeightsDir = None,
) -> None:
    """Write the model as ONNX and safetensors, with its pre-processing and a model card."""
    source, machine = results.open_source(project), options.machine(device, None, weights_dir)
    with showing_progress():
        model = results.export(
            source, out, number=number, machine=machine, train=partial(running.train, project, machine)
        )
    say(f"Exported the model of {model.origin}: {out}")
    _say_warnings(model)


@commands.command()
def dataset(
    project: options.Project,
    out: Annotated[Path, Option(help="The folder to write.")],
    class_folders: Annotated[
        bool, Option("--class-folders", help="Also write SPLIT/CLASS/ID.png, or for a volume ID.nii.gz.")
    ] = False,
) -> None:
    """Hand the labelled set to other tools, as a table with the split and the patients. Masks are as for nnU-Net."""
    with showing_progress():
        rows = results.dataset(ProjectFolder(project), out, class_folders=class_folders)
    usable = Counter(row["split"] for row in rows if row["label"] != OOD)
    say(
        f"Wrote {counted(usable['train'], 'training image')} and {counted(usable['test'], 'test image')}: {out / TABLE}"
    )
    if junk := len(rows) - usable.total():
        say(f"The table also lists {counted(junk, 'image')} labelled ood.")


def _say_warnings(model: results.ChosenModel) -> None:
    for warning in model.warnings:
        say(f"Warning: {warning}")


def _say_rounds(summary: dict[str, Any]) -> None:
    task = summary["task"]
    drafts = ["Dice of the drafts"] if task == "segmentation" else []
    say_table(
        ["round", "opened", "picked by", "labels before", SCORE_NAMES[task], "answered", "ID share", *drafts],
        [
            [
                row["round"],
                row["time"][:10],
                row["strategy"],
                row["labeled"],
                round_text(row, task),
                answered_text(row),
                percent(row["id_share"]),
                *(score_text(row["draft_dice"], task) for _ in drafts),
            ]
            for row in summary["rounds"]
        ],
    )
    say_lines(withheld_rounds(summary["rounds"]))
