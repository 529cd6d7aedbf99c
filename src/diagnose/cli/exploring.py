"""Commands that look into a project: like images, a model's reasons, and other encoders."""

import json
import shlex
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from diagnose.base.errors import UserError
from diagnose.cli import options, running
from diagnose.cli.output import say, say_lines, say_table, showing_progress
from diagnose.cli.projects import say_batch
from diagnose.learning.encoders.names import costs_nothing
from diagnose.project.folder import ProjectFolder
from diagnose.project.state import State
from diagnose.reports import messages

if TYPE_CHECKING:
    from diagnose.evaluation.trials import ModelTrial
    from diagnose.project.exploring.encoders import EncoderComparison, EncoderRow

commands = Typer(rich_markup_mode=None)
IMAGE_HELP = "A path in the project, an id, or any image file."


@commands.command()
def similar(
    project: options.Project,
    images: Annotated[list[str], Argument(metavar="IMAGE...", help=IMAGE_HELP)],
    out: Annotated[Path, Option(help="The CSV file to write.")] = Path("similar.csv"),
    count: Annotated[int, Option(min=1, help="How many to list.")] = 100,
    batch: Annotated[
        int | None, Option(min=1, max=10_000, metavar="N", help="Also make the first N unlabelled ones a batch.")
    ] = None,
    where: options.Where = None,
    device: options.Device = None,
    weights_dir: options.WeightsDir = None,
) -> None:
    """Find the images that look like one or several examples, in other patients first."""
    folder = ProjectFolder(project)
    with showing_progress():
        from diagnose.project.exploring.search import SimilarRequest, find_similar
        from diagnose.project.rounds import open_chosen

        run = running.direct_runner(folder, options.machine(device, None, weights_dir))
        rows = find_similar(folder, SimilarRequest(images, max(count, batch or 0), bool(batch), where or []), run, out)
        say(f"Listed {folder.settings.counted(len(rows))}, the best of each other patient first: {out}")
        if batch is None:
            return
        open_chosen(folder, [row["id"] for row in rows[:batch]], run)
    say_batch(State(folder), project, new=True)


@commands.command()
def explain(
    project: options.Project,
    image: Annotated[str, Argument(metavar="IMAGE", help=IMAGE_HELP)],
    out: Annotated[Path, Option(help="The PNG file to write.")] = Path("explanation.png"),
    number: Annotated[int | None, Option("--round", help="Explain that round's model.")] = None,
    device: options.Device = None,
    weights_dir: options.WeightsDir = None,
) -> None:
    """Show why the model answers as it does: the deciding slices, a heat map, and the nearest labelled images."""
    folder, machine = ProjectFolder(project), options.machine(device, None, weights_dir)
    with showing_progress():
        from diagnose.reports.explanation import write_explanation

        run, train = running.direct_runner(folder, machine), partial(running.train, folder, machine)
        explained = write_explanation(folder, image, out, run, number=number, train=train)
    say(f"{explained.explanation.path}: {explained.guess.label}, {explained.certainty}.")
    if explained.explanation.sighting.decided_by:
        say(f"Decided by {explained.explanation.sighting.decided_by}.")
    if explained.why_no_map:
        say(explained.why_no_map)
    for neighbour in explained.explanation.neighbours:
        say(f"  Like {neighbour.path}: {neighbour.label} ({neighbour.similarity:.2f})")
    say(f"Explained with the model of {explained.model.origin}: {out}")
    say_lines(f"Warning: {warning}" for warning in explained.model.warnings)


@commands.command()
def encoders(
    project: options.Project,
    *,
    names: Annotated[
        list[str] | None, Option("--try", metavar="A,B", help="Encoders to compare; ResNet-18 and DINOv2 by default.")
    ] = None,
    sizes: Annotated[str | None, Option(metavar="112,224", help="The input sizes to compare.")] = None,
    use: Annotated[str | None, Option(metavar="ENCODER", help="Change to this encoder, and compare nothing.")] = None,
    input_size: Annotated[int | None, Option(help="Change to this input size, and compare nothing.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print the comparison as JSON.")] = False,
    device: options.Device = None,
    weights_dir: options.WeightsDir = None,
) -> None:
    """Compare encoders and input sizes on the project's own labels and advise one, or change to one."""
    folder, machine = ProjectFolder(project), options.machine(device, None, weights_dir)
    is_change = use is not None or input_size is not None
    if is_change and (names or sizes):
        raise UserError("--try and --sizes compare, and --use and --input-size change. Do one at a time.")
    sides = options.split_list(sizes or "")
    if not all(map(str.isdecimal, sides)):
        raise UserError(f"--sizes takes whole numbers of pixels, as in 112,224, not {sizes!r}.")
    with showing_progress():
        from diagnose.project.exploring.encoders import change_encoder, compare_encoders

        if is_change:
            learner = change_encoder(folder, use, input_size, machine)
            folder.link(weights=weights_dir)
            if costs_nothing(learner.encoder_name):
                return say(f"The encoder is {use}, which the project calls {learner.encoder_name}.")
            size = learner.size(min(folder.settings.input_sizes))
            return say(f"The encoder is {learner.encoder_name} at {size} px. The next round looks at every image anew.")
        tried = options.split_list(",".join(names or []))
        comparison = compare_encoders(folder, tried, list(map(int, sides)), running.direct_runner(folder, machine))
    if as_json:
        return say(json.dumps(comparison.rows, indent=1))
    _say_comparison(comparison, project)


def _say_comparison(comparison: "EncoderComparison", project: Path) -> None:
    present, advised = comparison.rows[0], comparison.advised
    trial, labels = comparison.trial, len(comparison.trial.targets)
    say(f"Cross-validated by patient on {labels:,} labels, with 95% intervals. The first is the present one.")
    header = ["encoder", "px", trial.metric.name, trial.gain_heading, "time for the pool"]
    say_table(header, [_cells(row, trial, is_present=row is present) for row in comparison.rows])
    if advised is present:
        return say("Advice: keep the present encoder. No other is surely better on these labels.")
    name, size = advised["encoder"], advised["input_size"]
    sized = f" --input-size {size}" if size else ""
    say(f"Advice: diagnose encoders {messages.quoted(project)} --use {shlex.quote(name)}{sized}")


def _cells(row: "EncoderRow", trial: "ModelTrial", *, is_present: bool) -> list[object]:
    score = trial.metric.with_interval(row.get("balanced_accuracy") or row.get("score"))
    gain = "" if is_present else trial.gain_text(row["gain"] or [])
    time = f"{max(row['seconds'], 1):.0f} s" if row["seconds"] < 120 else f"{row['seconds'] / 60:,.0f} min"
    return [row["encoder"], row["input_size"] or "", score, gain, time]
