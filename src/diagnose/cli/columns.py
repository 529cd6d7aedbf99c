"""The command that adds and shows a project's columns."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from diagnose.base.text import agreeing
from diagnose.cli import options
from diagnose.cli.output import complain, say, showing_progress
from diagnose.cli.projects import PathColumn
from diagnose.problems.parts.label_rows import ImportOptions
from diagnose.project.columns.changing import change_columns
from diagnose.project.columns.comparing import shortened
from diagnose.project.columns.listing import ColumnListing, in_short, list_columns
from diagnose.project.folder import ProjectFolder
from diagnose.project.state import State
from diagnose.reports.messages import quoted

commands = Typer(rich_markup_mode=None)


@commands.command()
def columns(
    project: options.Project,
    table: Annotated[
        Path | None, Argument(metavar="[TABLE]", help="CSV, TSV or xlsx, with a row for each file, study or patient.")
    ] = None,
    *,
    path_column: PathColumn = None,
    patient_column: Annotated[str | None, Option(help="The table's column of patients.")] = None,
    where: options.Where = None,
    drop: Annotated[list[str] | None, Option(metavar="COLUMN", help="Erase this column. Repeat it for more.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print the columns as JSON.")] = False,
) -> None:
    """Show the columns by which `next --where` can narrow the pool, or add those of a table. It reads no label."""
    folder, reading = ProjectFolder(project), ImportOptions(path_column=path_column, patient_column=patient_column)
    with showing_progress():
        notes = change_columns(folder, table, reading, drop or [])
        listing = list_columns(State(folder), where or [])
    for note in notes:
        (complain if as_json else say)(note)
    if as_json:
        return say(json.dumps(listing._asdict(), indent=1))
    if not listing.columns:
        return say(f"There are no columns yet. Add a table with: diagnose columns {quoted(project)} TABLE")
    _say_listing(listing, folder, is_narrowed=bool(where))


def _say_listing(listing: ColumnListing, folder: ProjectFolder, *, is_narrowed: bool) -> None:
    meet = f" {agreeing(listing.items, 'meets', 'meet')} this" if is_narrowed else ""
    left = f"{listing.pool:,} {agreeing(listing.pool, 'is', 'are')} left to label"
    say(f"{folder.settings.counted(listing.items)}{meet}, of which {left}.")
    rows = [("column", folder.settings.reading.nouns[1], "values", "range, or commonest")]
    rows += [(shortened(it["column"]), f"{it['items']:,}", f"{it['values']:,}", in_short(it)) for it in listing.columns]
    width = max(len(row[0]) for row in rows)
    for name, items, values, held in rows if listing.items else ():
        say(f"{name:<{width}}  {items:>7}  {values:>7}  {held}".rstrip())
