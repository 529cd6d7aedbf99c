"""The commands behind the stages of dvc.yaml."""

from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from diagnose.cli import options
from diagnose.cli.results import write_report
from diagnose.cli.simulations import run_simulation
from diagnose.errors import UserError
from diagnose.jobs import Machine
from diagnose.params import Params

commands = Typer(name="stage", help="Run one stage of dvc.yaml from params.yaml.", rich_markup_mode=None)
ParamsFile = Annotated[Path, Option("--params", help="The settings.")]
PARAMS = Path("params.yaml")


@commands.command()
def rebuild() -> None:
    """Rebuild the model and the report of the project in this folder from its labels."""
    predictor = write_report(Path(), Path("report"), Machine())
    if predictor is None:
        raise UserError("There is no model yet, as no image has a class. Label a batch first.")
    predictor.save(Path("model/model.safetensors"))


@commands.command()
def simulate(out: options.Out, path: ParamsFile = PARAMS) -> None:
    """Run the simulation at the top level of params.yaml."""
    params = Params.read(path)
    run_simulation(params.simulation(), out, params.machine)
