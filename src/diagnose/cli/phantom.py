"""The command that writes synthetic images to try a project on."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from diagnose.base.errors import UserError
from diagnose.base.files import write_csv
from diagnose.cli import options
from diagnose.cli.output import say, showing_progress
from diagnose.problems.registry import DEFAULT_PROBLEM, problem_named
from diagnose.reports.messages import quoted

commands = Typer(rich_markup_mode=None)


@commands.command()
def phantom(
    folder: Annotated[Path, Argument(help="A new folder, which gets images/ and truth.csv.")],
    unit: options.Unit = "image",
    count: Annotated[int | None, Option(min=1, max=100_000, help="600 pictures, or 40 studies, by default.")] = None,
    seed: Annotated[int, Option(min=0)] = 0,
    task: options.Task = None,
) -> None:
    """Write a synthetic archive with junk in it, as PNG pictures or as DICOM series."""
    from diagnose.data.labels import OOD
    from diagnose.data.phantom.archive import write_pictures, write_studies

    truth = (problem_named(task) if task else DEFAULT_PROBLEM).phantom()
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise UserError(f"{folder} is not empty. Name a new folder.")
    if unit == "series" and not truth.has_volumes:
        raise UserError(f"For --task {task}, the phantom has only pictures. Leave out --unit series.")
    with showing_progress():
        if unit == "series":
            answers = write_studies(folder / "images", count or 40, truth, seed)
        else:
            answers = write_pictures(folder / "images", count or 600, truth, seed)
    rows = [{"path": path, "label": label} for path, label in answers.items()]
    write_csv(folder / "truth.csv", ["path", "label"], rows)
    items = "series" if unit == "series" else "images"
    say(f"Wrote {len(answers):,} synthetic {items}. Their labels are in truth.csv.")
    masks = truth.first_answers(folder, [label for label in answers.values() if label != OOD])
    flags = {"unit": unit, "classes": ",".join(truth.classes), "task": task, "masks": masks and quoted(masks)}
    spelt = " ".join(f"--{name} {value}" for name, value in flags.items() if value)
    say(f"Next: diagnose init organs --images {quoted(folder / 'images')} {spelt}")
