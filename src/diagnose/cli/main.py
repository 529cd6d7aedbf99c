"""The `diagnose` command. Heavy libraries are imported inside the commands, so that help is quick."""

import errno
import os
import sys
from importlib.metadata import version
from typing import Annotated

from typer import Exit, Option, Typer

from diagnose.base import environment
from diagnose.base.errors import UserError
from diagnose.cli import (
    cache,
    columns,
    drift,
    embedding,
    exploring,
    exporting,
    projects,
    results,
    service,
    simulations,
    stages,
    suggesting,
    train,
)
from diagnose.cli.doctor import command as doctor
from diagnose.cli.output import complain, say

app = Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for module in (
    projects,
    suggesting,
    columns,
    embedding,
    results,
    drift,
    exporting,
    exploring,
    simulations,
    train,
    service,
    doctor,
    cache,
    stages,
):
    app.add_typer(module.commands)


def _show_version(asked: bool) -> None:
    if asked:
        say(f"diagnose {version('diagnose-al')}")
        raise Exit


@app.callback()
def _common(
    offline: Annotated[bool, Option("--offline", help="Never try a download.")] = False,
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Pick the medical images worth labelling, avoid the out-of-distribution ones, and version every round."""
    if offline:
        os.environ["DIAGNOSE_OFFLINE"] = "1"


def _explain(error: BaseException) -> str | None:
    """Returns the message for a fault that is not a bug."""
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, UserError):
            return str(cause)
        if isinstance(cause, OSError) and cause.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            return "The disk is full. Free some space (`diagnose cache prune` may help) and run the command again."
        if str(cause).startswith("Failed to reach API at"):
            address = os.environ.get("PREFECT_API_URL")
            return f"The Prefect server at {address} does not answer. Start it, or unset PREFECT_API_URL."
        cause = cause.__cause__
    return str(error) if isinstance(error, OSError) else None


def main() -> None:
    environment.configure()
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="diagnose")
    except Exception as error:
        message = _explain(error)
        if message is None:
            raise
        complain(f"Error: {message}")
        sys.exit(1)
