"""Commands that say how a project is doing."""

import json
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from diagnose.base.blocks import as_lines
from diagnose.base.errors import UserError
from diagnose.cli import options, running
from diagnose.cli.output import say, say_lines, say_table, showing_progress
from diagnose.engine.runs import RUN_FILE
from diagnose.evaluation.metrics import Metric
from diagnose.jobs import ReportRequest
from diagnose.problems.parts.annotations import MERGE, Annotation
from diagnose.project.folder import ProjectFolder
from diagnose.project.importing.matching import annotations_of, keys_of
from diagnose.project.predicting import choosing
from diagnose.project.state import State
from diagnose.project.storage.history import MODEL
from diagnose.reports import messages

commands = Typer(rich_markup_mode=None)
AsJson = Annotated[bool, Option("--json", help="Print everything as JSON.")]


@commands.command()
def status(project: options.Project, as_json: AsJson = False) -> None:
    """Show where the project stands, and whether to go on."""
    from diagnose.reports.project.status import summarize
    from diagnose.reports.project.wording import status_lines

    state = State(ProjectFolder(project))
    summary = summarize(state)
    if as_json:
        return say(json.dumps(summary, indent=1))
    say_lines(status_lines(summary, state.settings.scoring, messages.quoted(project)))


@commands.command()
def agreement(
    project: options.Project,
    as_json: AsJson = False,
    no_model: Annotated[bool, Option("--no-model", help="Train no model to compare with the readers.")] = False,
    device: options.Device = None,
    weights_dir: options.WeightsDir = None,
) -> None:
    """Show how far the readers agree with each other, and with the model."""
    from diagnose.reports.project.agreement import agreement_text, compare_readers

    folder = ProjectFolder(project)
    train = partial(running.train, folder, options.machine(device, None, weights_dir))
    with showing_progress():
        measured = compare_readers(folder, None if no_model else train)
    if as_json:
        return say(json.dumps(measured, indent=1))
    say_lines(as_lines(agreement_text(measured, folder.settings.scoring.comparison)))


@commands.command()
def history(
    project: options.Project,
    image: Annotated[str | None, Option(help="List every label that this id or path has had, instead.")] = None,
) -> None:
    """List the rounds."""
    from diagnose.reports.project.status import summarize
    from diagnose.reports.project.wording import history_table

    state = State(ProjectFolder(project))
    if image is not None:
        rows = [
            [read.time, read.reader, _described(read, state.answer_files.column)]
            for read in annotations_of(state, image)
        ]
        say_table(["time", "reader", "label"], rows)
        notes = [note for key in keys_of(state, image) for note in state.notes.get(key, {}).items()]
        return say_lines(f"Note by {reader}: {text}" for reader, text in notes)
    if not state.rounds:
        return say(f"There is no round yet. Open the first with `diagnose next {messages.quoted(project)}`.")
    say(str(history_table(summarize(state)["rounds"], state.settings.scoring)))
    if pinned := state.folder.local_setting("round"):
        say(f"predict and export use round {pinned}, until the next round or `diagnose restore --latest`.")


def _described(read: Annotation, file: str) -> str:
    """Its label, with how it came about. `file` is the word for an answer that is one."""
    remarks = []
    if read.source == MERGE:
        remarks.append("by a merge of classes")
    if read.mask:
        remarks.append(f"{file} {read.mask[:9]}" + (", the untouched draft" if read.is_untouched else ""))
    if not read.is_blind:
        remarks.append(read.kind)
    return " ".join([read.label or "(withdrawn)", *(f"({remark})" for remark in remarks)])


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
        files = choosing.pin_round(folder, number)
    say(f"The files of round {number} are in {files}.")
    if (files / MODEL).exists():
        say("predict and export use its model, until the next round or `diagnose restore --latest`.")


@commands.command()
def report(
    project: Annotated[Path, Argument(help="A project, or the results of simulations or of a study.")],
    out: Annotated[Path | None, Option(help="Where the page goes; PROJECT/report by default.")] = None,
    target: Annotated[
        list[float] | None,
        Option(min=0, help="A wanted score, such as 0.85: count the labels that it needs."),
    ] = None,
    sensitivity: Annotated[float, Option(help="Give each class the threshold that finds this share of it.")] = 0.9,
    against: Annotated[
        int | None, Option(metavar="ROUND", help="Compare with that round's model, on the same test patients.")
    ] = None,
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
    if runs and against is not None:
        raise UserError(f"--against needs a project, and {project} holds the results of simulations.")
    if runs:
        from diagnose.reports.studies.study_page import PAGE, write_study_page

        for wanted in target or ():
            Metric("balanced accuracy").check_target(wanted)
        write_study_page(runs, out or project, targets=target or ())
        return say(f"Report: {(out or project) / PAGE}")
    asked = {"targets": target or [], "by": by or [], "table": table, "path_column": path_column}
    request = ReportRequest.parse(asked | {"sensitivity": sensitivity, "against": against, "images": not no_images})
    folder = ProjectFolder(project)
    with showing_progress():
        from diagnose.reports.project.report import write_report

        train = partial(running.train, folder, options.machine(device, None, weights_dir))
        page, changes, sources = write_report(folder, out or project / "report", train, request)
    if changes:
        say_lines([*as_lines(changes.blocks()), ""])
    if sources:
        say_lines([*as_lines(sources), ""])
    say(f"Report: {page}")


@commands.command()
def audit(project: options.Project, device: options.Device = None, weights_dir: options.WeightsDir = None) -> None:
    """Write a map of the pool, each image's probability of being ID, the doubted labels and the near-duplicates."""
    folder, machine = ProjectFolder(project), options.machine(device, None, weights_dir)
    if running.wants_flow(machine):
        summary = running.run_flow("audit", "audit", project=folder.root, machine=machine)
    else:
        with showing_progress():
            from diagnose.reports.audit import audit_project

            summary = audit_project(folder, running.direct_runner(folder, machine)).summary
    say_lines([*messages.audit_lines(summary), messages.audit_files(project)])
