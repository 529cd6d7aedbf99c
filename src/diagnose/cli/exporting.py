"""Commands that hand something over: predictions, the model and the labelled set."""

from collections import Counter
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from diagnose.base.text import agreeing, counted
from diagnose.cli import options, running
from diagnose.cli.output import say, say_lines, showing_progress
from diagnose.data.labels import OOD
from diagnose.imaging.archives.archive import as_place
from diagnose.problems.parts.outputs import OutputRequest
from diagnose.project.exporting.dataset import TABLE, write_dataset
from diagnose.project.folder import ProjectFolder
from diagnose.project.predicting.choosing import open_source
from diagnose.project.predicting.thresholds import threshold_lines
from diagnose.reports.project.counts import counted_items

if TYPE_CHECKING:
    from diagnose.project.predicting.prediction import PredictionTable

commands = Typer(rich_markup_mode=None)
Source = Annotated[Path, Argument(metavar="PROJECT", help="A project, or a folder that `train` wrote.")]
RoundOption = Annotated[int | None, Option("--round", help="Use that round's model, not one trained on all labels.")]
Sensitivity = Annotated[
    list[str] | None,
    Option(metavar="CLASS=0.95", help="Find this share of the class on new patients. Repeat for findings or grades."),
]


@commands.command()
def predict(
    project: Source,
    folder: Annotated[str, Argument(help="The images to label: a folder, or a DICOMweb address.")],
    out: Annotated[
        Path | None, Option(help="The CSV file, predictions.csv by default; for masks a folder, predictions.")
    ] = None,
    number: RoundOption = None,
    sensitivity: Sensitivity = None,
    device: options.Device = None,
    weights_dir: options.WeightsDir = None,
    dicom_seg: Annotated[
        bool, Option("--dicom-seg", help="Also write DICOM SEG files, which hold their source's patient and study.")
    ] = False,
    studies: options.Studies = None,
    outline_ood: Annotated[
        bool, Option("--outline-ood", help="Give masks or boxes to the images that are labelled ood, too.")
    ] = False,
    embeddings: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Those of these images, if the project runs on your own.")
    ] = None,
) -> None:
    """Label or outline a folder, with a confidence and a probability of being ID."""
    source, machine = open_source(project), options.machine(device, None, weights_dir)
    with showing_progress():
        from diagnose.project.predicting.prediction import output_type, predict_images

        request = OutputRequest(out or output_type(source).default_out, dicom_seg, outline_ood)
        train = partial(running.train, project, machine)
        table = predict_images(
            source,
            as_place(folder),
            request,
            number=number,
            machine=machine,
            train=train,
            sensitivity=sensitivity,
            studies=studies,
            embeddings=embeddings or (),
        )
    say_lines(table.notes)
    _say_summary(table, request)
    say_lines(threshold_lines(table.model))
    say_lines(f"Warning: {warning}" for warning in table.model.warnings)


def _say_summary(table: "PredictionTable", request: OutputRequest) -> None:
    stored = table.model
    noun = stored.reading.nouns
    turned_away = sum(row["label"] == OOD for row in table.rows)
    verb, answered, fate_of_ood = stored.output.summary(request, len({row["path"] for row in table.rows}), turned_away)
    say(f"{verb} {counted(answered, *noun)} with the model of {table.model.origin}: {request.out}")
    if table.geojson:
        say(f"For QuPath, each slide has a GeoJSON file in {table.geojson}")
    if turned_away:
        those = f"{counted(turned_away, *noun)} {agreeing(turned_away, 'is', 'are')}"
        say(f"{those} unlike the project's images, and so {fate_of_ood}.")


@commands.command()
def export(
    project: Source,
    out: Annotated[Path, Option(help="The folder to write.")],
    number: RoundOption = None,
    sensitivity: Sensitivity = None,
    device: options.Device = None,
    weights_dir: options.WeightsDir = None,
) -> None:
    """Write the model as ONNX and safetensors, with its pre-processing and a model card."""
    source, machine = open_source(project), options.machine(device, None, weights_dir)
    with showing_progress():
        from diagnose.project.exporting.export import export_model

        train = partial(running.train, project, machine)
        model = export_model(source, out, number=number, machine=machine, train=train, sensitivity=sensitivity)
    say(f"Exported the model of {model.origin}: {out}")
    say_lines(threshold_lines(model))
    say_lines(f"Warning: {warning}" for warning in model.warnings)


@commands.command()
def dataset(
    project: options.Project,
    out: Annotated[Path, Option(help="The folder to write.")],
    class_folders: Annotated[
        bool, Option("--class-folders", help="Also write SPLIT/CLASS/ID.png, with all channels, views or tiles.")
    ] = False,
) -> None:
    """Hand the labelled set to other tools, as a table with the split and the patients. Masks are as for nnU-Net."""
    folder = ProjectFolder(project)
    with showing_progress():
        rows = write_dataset(folder, out, class_folders=class_folders)
    nouns = folder.settings.reading.nouns
    usable = Counter(row["split"] for row in rows if row["label"] != OOD)
    training, test = counted_items(usable["train"], nouns, "training"), counted_items(usable["test"], nouns, "test")
    say(f"Wrote {training} and {test}: {out / TABLE}")
    if junk := len(rows) - usable.total():
        say(f"The table also lists {counted_items(junk, nouns)} labelled ood.")
