"""The command that takes in a machine's answers."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from diagnose.base.errors import UserError
from diagnose.cli import options, projects
from diagnose.cli.output import say, say_lines, say_table, showing_progress
from diagnose.project.folder import ProjectFolder
from diagnose.project.state import State
from diagnose.project.suggesting.listing import count_suggestions
from diagnose.reports import messages

if TYPE_CHECKING:
    from diagnose.project.suggesting.adding import Suggested

commands = Typer(rich_markup_mode=None)


@commands.command()
def suggest(
    project: options.Project,
    file: Annotated[
        Path | None,
        Argument(metavar="[FILE|FOLDER]", help="A table, class folders, masks or boxes. Without it: list the sources."),
    ] = None,
    *,
    source: Annotated[
        str | None, Option(metavar="NAME", help="What made them, such as old-model; the file's name by default.")
    ] = None,
    replace: Annotated[bool, Option("--replace", help="Drop what the source said before of other images.")] = False,
    remove: Annotated[str | None, Option(metavar="NAME", help="Remove that source instead.")] = None,
    path_column: projects.PathColumn = None,
    label_column: projects.LabelColumn = None,
    confidence_column: Annotated[str | None, Option(help="The table's column that says how sure each is.")] = None,
    ignore_missing: projects.IgnoreMissing = False,
    skip_disagreements: Annotated[
        bool, Option("--skip-disagreements", help="Take the rest, and list the images that have rows which differ.")
    ] = False,
    moved_from: projects.MovedFrom = None,
    mask_values: projects.MaskValues = None,
    ignore_other_findings: projects.IgnoreOtherFindings = False,
    blank_means: projects.BlankMeans = None,
) -> None:
    """Take in a machine's answers, such as an old model's. They help the picks and the model, and are never labels."""
    arguments, folder = locals().copy(), ProjectFolder(project)
    if file is None and remove is None and not (source or replace):
        return _list_sources(State(folder), project)
    if (file is None) == (remove is None):
        raise UserError("Give a file or folder of suggestions, or else --remove with a source's name.")
    from diagnose.project.suggesting import adding
    from diagnose.project.suggesting.reading.tables import SuggestOptions

    if file is None:
        with showing_progress():
            name = adding.remove_suggestions(folder, remove or "")
        return say(f"Removed the source {name!r}. No label was touched.")
    with showing_progress():
        result = adding.suggest(folder, file, SuggestOptions.parse(options.named_in(SuggestOptions, arguments)))
    say_lines([*_result_lines(result, folder), *result.notes])
    say(f"Next: diagnose {'label' if State(folder).pending else 'next'} {messages.quoted(project)}")


def _result_lines(result: "Suggested", folder: ProjectFolder) -> list[str]:
    counted, source = folder.settings.counted, repr(result.source)
    items = counted(result.new + result.replaced)
    if not result.changed:
        return [f"The source {source} has these suggestions for {items} already. Nothing changed."]
    lines = [f"Took suggestions for {items} from the source {source}. They are no labels."]
    if result.replaced:
        lines.append(f"For {counted(result.replaced)}, they replace what it said before.")
    if result.kept:
        lines.append(f"What it said of {counted(result.kept)} besides stays. --replace drops that.")
    if result.dropped:
        lines.append(f"Dropped what it said of {counted(result.dropped)} besides.")
    if result.drafted:
        lines.append(f"In the open batch, a suggestion is now the draft of {counted(result.drafted)}.")
    return lines


def _list_sources(state: State, project: Path) -> None:
    counts = count_suggestions(state)
    if not counts:
        return say(f"There are no suggestions. Give some with `diagnose suggest {messages.quoted(project)} FILE`.")
    rows = [[name, count, len(state.labels.keys() & state.suggestions[name])] for name, count in counts.items()]
    say_table(["source", state.settings.reading.nouns[1], "with a label too"], rows)
