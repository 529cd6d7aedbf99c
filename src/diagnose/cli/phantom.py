"""The command that writes synthetic images to try a project on."""

import shutil
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from diagnose.base.errors import UserError
from diagnose.base.files import write_csv
from diagnose.cli import options
from diagnose.cli.output import say, showing_progress
from diagnose.reports.messages import quoted

commands = Typer(rich_markup_mode=None)
_FIRST_MASKS = 4


@commands.command()
def phantom(
    folder: Annotated[Path, Argument(help="A new folder, which gets images/ and truth.csv.")],
    unit: options.Unit = "image",
    count: Annotated[int | None, Option(min=1, max=100_000, help="600 pictures, or 40 studies, by default.")] = None,
    seed: Annotated[int, Option(min=0)] = 0,
    task: options.Task = None,
) -> None:
    """Write a synthetic archive with junk in it, as PNG pictures or as DICOM series."""
    from diagnose.data.phantom import archive
    from diagnose.data.phantom.lesions import CLASSES

    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise UserError(f"{folder} is not empty. Name a new folder.")
    if unit == "series" and task in ("ordinal", "multilabel"):
        raise UserError("Only the phantom's pictures have grades and findings. Leave out --unit series.")
    kind = task or "classification"
    with showing_progress():
        if unit == "series":
            truth = archive.write_studies(folder / "images", count or 40, seed, task=kind)
        else:
            truth = archive.write_pictures(folder / "images", count or 600, seed, task=kind)
    write_csv(
        folder / "truth.csv", ["path", "label"], [{"path": path, "label": label} for path, label in truth.items()]
    )
    say(f"Wrote {len(truth):,} synthetic {'series' if unit == 'series' else 'images'}. Their labels are in truth.csv.")
    flags = f"--unit {unit} --classes {','.join(CLASSES[kind])}" + f" --task {task}" * bool(task)
    if task == "segmentation":
        for file in [Path(label) for label in truth.values() if label != archive.OOD][:_FIRST_MASKS]:
            (copy := folder.joinpath("masks", *file.parts[1:])).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(folder / file, copy)
        flags += f" --masks {quoted(folder / 'masks')}" * (folder / "masks").exists()
    say(f"Next: diagnose init organs --images {quoted(folder / 'images')} {flags}")
