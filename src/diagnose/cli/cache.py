"""Commands that show and prune the cache."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from rich.filesize import decimal
from typer import Argument, Option, Typer

from diagnose.base.environment import default_cache
from diagnose.cli import options
from diagnose.cli.output import say, say_table, showing_progress
from diagnose.project.folder import ProjectFolder

commands = Typer(
    name="cache", help="Show or prune the cache of task results.", no_args_is_help=True, rich_markup_mode=None
)
Whose = Annotated[Path | None, Argument(metavar="[PROJECT]", help="A project; the simulations' cache by default.")]
DEFAULT_DAYS = 30


def _root(project: Path | None, cache_dir: Path | None) -> Path:
    return cache_dir or (ProjectFolder(project).cache if project else default_cache())


@commands.command()
def size(project: Whose = None, cache_dir: options.CacheDir = None) -> None:
    """Show where the cache is, and how large."""
    from diagnose.engine.pruning import cache_size

    root = _root(project, cache_dir)
    sizes = cache_size(root)
    rows = [[f"  {name}", decimal(count)] for name, count in sizes.items()]
    say_table([str(root), decimal(sum(sizes.values()))], rows)


@commands.command()
def prune(
    project: Whose = None,
    older_than: Annotated[
        float | None, Option(min=0, metavar="DAYS", help=f"Unused for this long; {DEFAULT_DAYS} by default.")
    ] = None,
    max_size: Annotated[
        float | None, Option(min=0, metavar="GB", help="Keep at most this much, the newest first.")
    ] = None,
    everything: Annotated[bool, Option("--all", help="Empty the cache.")] = False,
    cache_dir: options.CacheDir = None,
) -> None:
    """Remove cached results, which are computed again when needed. Labels and history are never touched."""
    from diagnose.engine import pruning

    limit = 0 if everything else max_size
    days = DEFAULT_DAYS if older_than is None and limit is None else older_than
    with showing_progress(), ProjectFolder(project).locked() if project else nullcontext():
        freed = pruning.prune_to(_root(project, cache_dir), days=days, gigabytes=limit)
    say(f"Freed {decimal(freed)}.")
