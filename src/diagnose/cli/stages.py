"""The commands behind the stages of dvc.yaml."""

from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from diagnose.cli import options
from diagnose.cli.simulations import run_simulation
from diagnose.params import Params

commands = Typer(name="stage", help="Run one stage of dvc.yaml from params.yaml.", rich_markup_mode=None)
ParamsFile = Annotated[Path, Option("--params", help="The settings.")]
PARAMS = Path("params.yaml")


@commands.command()
def simulate(out: options.Out, path: ParamsFile = PARAMS) -> None:
    """Run the simulation at the top level of params.yaml."""
    params = Params.read(path)
    run_simulation(params.simulation(), out, params.machine)
