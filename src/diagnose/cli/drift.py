"""The command that says whether new images look like those that the model knows."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from diagnose.base.blocks import as_lines
from diagnose.base.errors import UserError
from diagnose.cli import options, running
from diagnose.cli.output import say, say_lines, showing_progress
from diagnose.cli.results import AsJson
from diagnose.imaging.archives.archive import as_place
from diagnose.project.predicting.choosing import open_source

commands = Typer(rich_markup_mode=None)


@commands.command()
def drift(
    project: options.Project,
    folder: Annotated[str, Argument(metavar="FOLDER", help="The new images: a folder, or a DICOMweb address.")],
    out: Annotated[Path | None, Option(help="Where the page goes; PROJECT/drift by default.")] = None,
    studies: options.Studies = None,
    as_json: AsJson = False,
    device: options.Device = None,
    weights_dir: options.WeightsDir = None,
) -> None:
    """Say whether new images look like those that the model knows, and show the most unusual."""
    source = open_source(project)
    if isinstance(source, Path):
        raise UserError(f"{project} is a single model, and drift needs the images that it knows. Name its project.")
    with showing_progress():
        from diagnose.reports.drift import drift_record, drift_text, report_drift

        run = running.direct_runner(source, options.machine(device, None, weights_dir))
        judged, page = report_drift(source, as_place(folder), out, run, studies)
    if as_json:
        return say(json.dumps(drift_record(judged, page), indent=1))
    say_lines([*as_lines(drift_text(judged.summary, source.settings)), f"Page: {page}"])
