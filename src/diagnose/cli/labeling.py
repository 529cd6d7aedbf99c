"""The command that serves the labelling page."""

import socket
from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from diagnose.cli.options import ProjectFolder
from diagnose.cli.output import say, showing_progress
from diagnose.errors import UserError
from diagnose.labeling.access import Access, is_loopback, reader_tokens
from diagnose.project.project import Project, default_reader
from diagnose.project.refresh import refresh

commands = Typer(rich_markup_mode=None)
DEFAULT_PORT = 8765


@commands.command()
def label(
    project: ProjectFolder,
    reader: Annotated[
        list[str] | None, Option(help="Who labels. Repeat it to give several readers a link each.")
    ] = None,
    host: Annotated[str, Option(help="Beyond loopback, each named reader needs a token.")] = "127.0.0.1",
    port: Annotated[int | None, Option(min=0, max=65535, help=f"{DEFAULT_PORT} by default, or a free one.")] = None,
    token: Annotated[bool, Option("--token", help="Require tokens on loopback too, on a shared machine.")] = False,
    cert: Annotated[Path | None, Option(exists=True, help="A TLS certificate, to serve HTTPS.")] = None,
    key: Annotated[Path | None, Option(exists=True, help="The certificate's private key.")] = None,
) -> None:
    """Serve the labelling page."""
    opened, readers = Project(project), reader or [default_reader()]
    if not is_loopback(host) and not reader:
        raise UserError("Beyond loopback each reader needs a token. Name them with --reader NAME.")
    if key and not cert:
        raise UserError("--key needs --cert.")
    tokens = reader_tokens(opened, readers) if token or len(readers) > 1 or not is_loopback(host) else None
    with showing_progress(), opened.locked():
        refresh(opened)

    import uvicorn

    from diagnose.labeling.desk import Desk
    from diagnose.labeling.server import create_app

    desk, listener = Desk(opened.root), _listen(host, port)
    app = create_app(desk, Access(readers[0], tokens))
    config = uvicorn.Config(app, log_level="error", ssl_certfile=cert, ssl_keyfile=key, timeout_graceful_shutdown=2)
    name = socket.gethostname() if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    address = f"{'https' if cert else 'http'}://{name}:{listener.getsockname()[1]}/"
    for person in readers:
        say(f"Labelling page for {person}: {address}" + (f"#token={tokens[person]}" if tokens else ""))
    if not is_loopback(host) and not cert:
        say("Without --cert, images and tokens cross the network unencrypted. Prefer TLS or an SSH tunnel.")
    say("Each answer is saved at once. Press Ctrl-C to stop.")
    try:
        uvicorn.Server(config).run([listener])
    except KeyboardInterrupt:
        say("Stopped.")
    finally:
        desk.commit()


def _listen(host: str, port: int | None) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for candidate in (DEFAULT_PORT, 0) if port is None else (port,):
        try:
            return socket.create_server((host, candidate), family=family)
        except OSError as error:
            reason = error.strerror
    raise UserError(f"Cannot listen on {host}: {reason}. Choose another --host or --port.")
