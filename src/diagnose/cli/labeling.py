"""The command that serves the labelling page."""

from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from diagnose.base.access import is_loopback
from diagnose.cli import options
from diagnose.cli.output import say, say_lines, showing_progress
from diagnose.labeling.hosting import DEFAULT_PORT, PageOptions, open_page
from diagnose.project.folder import ProjectFolder

commands = Typer(rich_markup_mode=None)


@commands.command()
def label(
    project: options.Project,
    reader: Annotated[
        list[str] | None,
        Option(help="Who labels. Repeat it to give several readers a link each. By default, those of last time."),
    ] = None,
    settler: Annotated[
        list[str] | None, Option(help="A reader who may also settle disputes. It can be repeated.")
    ] = None,
    reads: options.Reads = None,
    check_share: options.CheckShare = None,
    host: Annotated[str, Option(help="Beyond loopback, the readers have to be named.")] = "127.0.0.1",
    port: Annotated[
        int | None, Option(min=0, max=65535, help=f"The last one used, or {DEFAULT_PORT}, or a free one.")
    ] = None,
    token: Annotated[
        bool | None,
        Option("--token/--no-token", help="Links have a token. --no-token lets any account on this machine in."),
    ] = None,
    cert: Annotated[Path | None, Option(exists=True, help="A TLS certificate, to serve HTTPS.")] = None,
    key: Annotated[Path | None, Option(exists=True, help="The certificate's private key.")] = None,
) -> None:
    """Serve the labelling page."""
    arguments = options.named_in(PageOptions, locals()) | {"readers": reader or [], "settlers": settler or []}
    with showing_progress():
        page = open_page(ProjectFolder(project), PageOptions.parse(arguments))
    say_lines([repr(page), *page.notes])
    if not is_loopback(host) and not cert:
        say("Without --cert, images and tokens cross the network unencrypted. Prefer TLS or an SSH tunnel.")
    say("Each answer is saved at once. Press Ctrl-C to stop.")
    try:
        page.serve()
    except KeyboardInterrupt:
        say("Stopped.")
