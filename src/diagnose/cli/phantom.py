"""The command that writes synthetic images to try a project on."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from diagnose.actions.messages import quoted
from diagnose.base.errors import UserError
from diagnose.base.files import write_csv
from diagnose.cli import options
from diagnose.cli.output import say, showing_progress

commands = Typer(rich_markup_mode=None)


@commands.command()
def phantom(
    folder: Annotated[Path, Argument(help="A new folder, which gets images/ and truth.csv.")],
    unit: options.Unit = "image",
    count: Annotated[int | None, Option(min=1, max=100_000, help="600 pictures, or 40 studies, by default.")] = None,
    seed: Annotated[int, Option(min=0)] = 0,
) -> None:
    """Write a synthetic archive with junk in it, as PNG pictures or as DICOM series."""
    from diagnose.data import phantom_archive
    from diagnose.data.phantom import CLASSES

    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise UserError(f"{folder} is not empty. Name a new folder.")
    with showing_progress():
        if unit == "series":
            truth = phantom_archive.write_studies(folder / "images", count or 40, seed)
        else:
            truth = phantom_archive.write_pictures(folder / "images", count or 600, seed)
    write_csv(
        folder / "truth.csv", ["path", "label"], [{"path": path, "label": label} for path, label in truth.items()]
    )
    say(f"Wrote {len(truth):,} synthetic {'series' if unit == 'series' else 'images'}. Their labels are in truth.csv.")
    say(f"Next: diagnose init organs --images {quoted(folder / 'images')} --unit {unit} --classes {','.join(CLASSES)}")
