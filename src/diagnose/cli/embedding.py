"""Commands for a pool that is embedded bit by bit, and for rounds that saw a part of it."""

from typing import Annotated

from typer import Argument, Exit, Option, Typer

from diagnose.base.errors import UserError
from diagnose.cli import options
from diagnose.cli.output import say, showing_progress
from diagnose.cli.running import direct_runner
from diagnose.jobs import BatchRequest
from diagnose.project.folder import ProjectFolder
from diagnose.project.sampling import background as in_background
from diagnose.project.state import State
from diagnose.reports.messages import quoted

commands = Typer(rich_markup_mode=None)


@commands.command()
def embed(
    project: options.Project,
    *,
    background: Annotated[bool, Option("--background", help="Do it in the background, and return at once.")] = False,
    stop: Annotated[bool, Option("--stop", help="End the background's work, and keep it off on this machine.")] = False,
    device: options.Device = None,
    cache_dir: options.CacheDir = None,
    weights_dir: options.WeightsDir = None,
) -> None:
    """Embed the rest of a large pool now, so that the next batch and the model go by all of it."""
    if background and stop:
        raise UserError("Give --background or --stop, not both.")
    if (background or stop) and (device or cache_dir):
        raise UserError("The background takes the device and the cache of the last `next`. Give them there.")
    folder = ProjectFolder(project)
    folder.link(weights=weights_dir)
    if stop:
        in_background.turn_off(folder)
        return say(f"Nothing is embedded in the background until `diagnose embed {quoted(project)} --background`.")
    if background:
        is_at_work = in_background.turn_on(State(folder))
        return say("Embedding in the background." if is_at_work else "There is nothing for the background to embed.")
    with showing_progress():
        from diagnose.project.sampling.embedding import finish_embedding

        run = direct_runner(folder, options.machine(device, cache_dir, weights_dir))
        count, total = finish_embedding(folder, run)
    say(f"The whole pool is ready: {folder.settings.counted(total)}, of which {count:,} were embedded now.")


@commands.command()
def replay(
    project: options.Project,
    number: Annotated[int, Argument(metavar="ROUND", help="The round to pick again.")],
    *,
    where: options.Where = None,
    spread: Annotated[str | None, Option(metavar="COLUMN", help="As the round had it, on another machine.")] = None,
    device: options.Device = None,
    cache_dir: options.CacheDir = None,
    weights_dir: options.WeightsDir = None,
) -> None:
    """Pick a round's batch again from what it could see then, and say whether it is the same. Nothing is changed."""
    asked, folder = BatchRequest.parse({"where": where or [], "spread": spread}), ProjectFolder(project)
    with showing_progress():
        from diagnose.project.sampling.replay import replay_round

        run = direct_runner(folder, options.machine(device, cache_dir, weights_dir))
        result = replay_round(folder, number, asked, run)
    say(str(result))
    if not result.is_identical:
        raise Exit(1)
