"""Commands that say how a project is doing, and hand its model over."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer

from diagnose.cli import options
from diagnose.cli.options import ProjectFolder
from diagnose.cli.output import run_flow, say, say_table, showing_progress
from diagnose.errors import UserError, bullets
from diagnose.jobs import Machine
from diagnose.project.audit import FOLDER as AUDIT
from diagnose.project.history import History
from diagnose.project.project import Project
from diagnose.project.rounds import MODEL
from diagnose.project.runs import RUN_FILE
from diagnose.project.state import State
from diagnose.project.status import summarize
from diagnose.report.wording import interval, percent, source_note

if TYPE_CHECKING:
    from diagnose.learning.predictor import Predictor

commands = Typer(rich_markup_mode=None)
RoundOption = Annotated[int | None, Option("--round", help="Use that round's model, not one trained on all labels.")]


@commands.command()
def status(
    project: ProjectFolder, as_json: Annotated[bool, Option("--json", help="Print everything as JSON.")] = False
) -> None:
    """Show where the project stands, and whether to go on."""
    summary = summarize(State(Project(project)))
    if as_json:
        return say(json.dumps(summary, indent=1))
    say(
        "Round {round}: {id} ID, {ood} OOD, {skipped} skipped, {test} test; "
        "{pool:,} in the pool, {pending} pending.".format(**summary)
    )
    say("Labels: " + ", ".join(f"{name} {count}" for name, count in summary["labels_per_class"].items()))
    if summary["id_remaining"] is not None:
        say(f"About {summary['id_remaining']:,} ID images remain in the pool.")
    if summary["unreadable"] or summary["duplicates"]:
        say("{unreadable} unreadable files and {duplicates} duplicates; --json lists them.".format(**summary))
    if vanished := summary["vanished_files"]:
        say(f"{len(vanished)} labelled files have vanished:\n{bullets(vanished)}")
    if summary["rounds"]:
        say()
        _say_rounds(summary["rounds"])
    if evaluation := summary["evaluation"]:
        say(f"\nThe model of round {summary['round']}. {source_note(evaluation)}")
        figures = ("sensitivity", "specificity", "auroc")
        rows = [
            [row["class"], row["images"], *(interval(row[name]) for name in figures)] for row in evaluation["classes"]
        ]
        say_table(["class", "images", "sensitivity", "specificity", "AUROC"], rows)
        names = [row["class"] for row in evaluation["classes"]]
        say()
        say_table(
            ["true \\ predicted", *names],
            [[name, *row] for name, row in zip(names, evaluation["confusion"], strict=True)],
        )
    say("\n" + "\n".join(summary["advice"]))


@commands.command()
def history(
    project: ProjectFolder,
    image: Annotated[str | None, Option(help="List every label that this id or path has had, instead.")] = None,
) -> None:
    """List the rounds."""
    state = State(Project(project))
    if image is not None:
        key = next((entry.id for entry in state.entries if entry.path == image), image)
        records = [
            record
            for record in state.project.journal("labels").read()
            if record["id"] == key or record["path"] == image
        ]
        return say_table(
            ["time", "reader", "label"],
            [[row["time"], row["reader"], row["label"] or "(withdrawn)"] for row in records],
        )
    _say_rounds(summarize(state)["rounds"])
    if pinned := state.project.local_setting("round"):
        say(f"predict and export use round {pinned}, until the next round or `diagnose restore --latest`.")


@commands.command()
def restore(
    project: ProjectFolder,
    number: Annotated[int | None, Argument(metavar="ROUND", help="The round to bring back.")] = None,
    latest: Annotated[bool, Option("--latest", help="Go back to the model of all labels.")] = False,
) -> None:
    """Bring back a round's sets and model, for predict and export too. No label or later round is touched."""
    opened = Project(project)
    if latest == (number is not None):
        raise UserError("Give a round's number, or --latest.")
    if number is None:
        opened.set_local(round=None)
        return say("predict and export use all labels again.")
    folder = _restore(opened, number)
    say(f"The files of round {number} are in {folder}.")
    if (folder / MODEL).exists():
        opened.set_local(round=number)
        say("predict and export use its model, until the next round or `diagnose restore --latest`.")


@commands.command()
def report(
    project: Annotated[Path, Argument(help="A project, or the results of simulations or of a study.")],
    out: Annotated[Path | None, Option(help="Where the page goes; PROJECT/report by default.")] = None,
    target: Annotated[
        list[float] | None,
        Option(min=0, max=1, help="For a study: count the labels that this balanced accuracy needs."),
    ] = None,
    device: options.Device = None,
    weights_dir: options.WeightsDir = None,
) -> None:
    """Train on all labels so far, and write a page with the learning curve and per-class figures."""
    runs = [] if (project / "labels").is_dir() else sorted(path.parent for path in project.rglob(RUN_FILE))
    if runs:
        from diagnose.report.study_page import PAGE, write_study_page

        write_study_page(runs, out or project, targets=target or ())
        return say(f"Report: {(out or project) / PAGE}")
    write_report(project, out or project / "report", options.machine(device, None, weights_dir))


def write_report(project: Path, out: Path, machine: Machine) -> "Predictor | None":
    opened = Project(project)
    trained = run_flow("project", "train_project", project=opened.root, machine=machine)
    from diagnose.report.project_page import write_project_page

    page = write_project_page(
        out, opened.root.resolve().name, summarize(State(Project(project))), trained.evaluation, trained.labeled
    )
    say(f"Report: {page}")
    return trained.predictor


@commands.command()
def audit(project: ProjectFolder, device: options.Device = None, weights_dir: options.WeightsDir = None) -> None:
    """Write each pool image's probability of being ID, and sheets of the likeliest junk and of doubted labels."""
    root = Project(project).root
    found = run_flow("audit", "audit", project=root, machine=options.machine(device, None, weights_dir))
    say(f"About {found.id_remaining:,} of the pool's {found.pool:,} images are ID.")
    say(f"The model doubts {found.doubted} of the labels.")
    say(f"Tables and sheets: {project / AUDIT}. Open {project / AUDIT / 'index.html'}")


@commands.command()
def predict(
    project: ProjectFolder,
    folder: Annotated[Path, Argument(help="The images to label.")],
    out: Annotated[Path, Option(help="The CSV file to write.")] = Path("predictions.csv"),
    number: RoundOption = None,
    device: options.Device = None,
    weights_dir: options.WeightsDir = None,
) -> None:
    """Label a folder, with a confidence and a probability of being ID."""
    opened, machine = Project(project), options.machine(device, None, weights_dir)
    if not folder.is_dir():
        raise UserError(f"There is no folder {folder}.")
    if out.is_dir() or out.resolve().is_relative_to(opened.root.resolve() / "rounds"):
        raise UserError(f"{out} is a folder, or belongs to a round. Name another file with --out.")
    predictor, origin, _ = _model(opened, number, machine)
    from diagnose.devices import resolve_device
    from diagnose.project.prediction import predict_folder

    with showing_progress():
        weights = weights_dir or opened.folder("weights")
        count, problems = predict_folder(predictor, folder, out, resolve_device(machine.device), weights)
    if problems:
        say(f"Left out {len(problems)} files:\n{bullets([f'{path}: {reason}' for path, reason in problems.items()])}")
    say(f"Labelled {count:,} images with the model of {origin}: {out}")


@commands.command()
def export(
    project: ProjectFolder,
    out: Annotated[Path, Option(help="The folder to write.")],
    number: RoundOption = None,
    device: options.Device = None,
    weights_dir: options.WeightsDir = None,
) -> None:
    """Write the model as ONNX and safetensors, with its pre-processing and a model card."""
    opened = Project(project)
    if out.exists() and not (out / "model.safetensors").exists() and (out.is_file() or any(out.iterdir())):
        raise UserError(f"{out} holds other files, which the export could overwrite. Name an empty folder.")
    predictor, origin, evaluation = _model(opened, number, options.machine(device, None, weights_dir))
    from diagnose.project.export import export_model

    with showing_progress():
        export_model(predictor, origin, evaluation, out, weights_dir or opened.folder("weights"))
    say(f"Exported the model of {origin}: {out}")


def _model(project: Project, number: int | None, machine: Machine) -> "tuple[Predictor, str, dict[str, Any] | None]":
    """The model, a phrase that names its round, and its scores."""
    state, pinned = State(project), project.local_setting("round")
    latest = state.latest
    if number is None and pinned:
        number = int(pinned)
    elif number is None and latest:
        current = latest.basis == state.basis and not state.settings.final_learner
        number = latest.number if current or not state.entries else None
    if number is None:
        trained = run_flow("project", "train_project", project=project.root, machine=machine)
        if trained.predictor is None:
            raise UserError("There is no model yet, as no image has a class. Label a batch first.")
        origin = f"round {latest.number if latest else 0} with the labels given since ({trained.labeled} in all)"
        return trained.predictor, origin, trained.evaluation
    if not (path := _restore(project, number) / MODEL).exists():
        raise UserError(f"Round {number} has no model, as no image had a class then. Label a batch first.")
    from diagnose.learning.predictor import Predictor

    record = next(record for record in state.rounds if record.number == number)
    return Predictor.load(path), f"round {number} ({record.labeled} labels, git tag {record.tag})", record.evaluation


def _restore(project: Project, number: int) -> Path:
    with showing_progress(), project.locked():
        versions = History(project)
        versions.seal_rounds()
        return versions.restore(number)


def _say_rounds(rounds: list[dict[str, Any]]) -> None:
    say_table(
        ["round", "opened", "picked by", "labels before", "balanced accuracy", "answered", "ID share"],
        [
            [
                row["round"],
                row["time"][:10],
                row["strategy"],
                row["labeled"],
                percent(row["balanced_accuracy"]) + " (cross-validated)" * (row["source"] == "cross-validation"),
                f"{row['answered']} of {row['picks']}",
                percent(row["id_share"]),
            ]
            for row in rounds
        ],
    )
