"""The commands behind the stages of dvc.yaml."""

from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from diagnose.cli import options
from diagnose.cli.results import write_report
from diagnose.cli.simulations import run_simulation, run_study
from diagnose.cli.training import run_comparison
from diagnose.data.scenario import load_scenario
from diagnose.errors import UserError
from diagnose.jobs import Machine
from diagnose.params import Params
from diagnose.project.runs import run_folder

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


@commands.command()
def study(scenario: str, strategy: str, out: options.Out, path: ParamsFile = PARAMS) -> None:
    """Run one cell of the study's matrix, with all its seeds."""
    params = Params.read(path)
    run_study(params.whole_study().changed(scenarios=[scenario], strategies=[strategy]), out, params.machine, False)


@commands.command()
def report(cells: Path, out: options.Out, path: ParamsFile = PARAMS) -> None:
    """Write the report of the study whose cells are in CELLS."""
    from diagnose.report.study_page import write_study_page

    job = Params.read(path).whole_study()
    folders = [
        run_folder(cells / f"{scenario}-{strategy}", load_scenario(scenario, job.data_dir).name, strategy, seed)
        for scenario in job.scenarios
        for strategy in job.strategies
        for seed in job.seed_list
    ]
    write_study_page(folders, out)


@commands.command()
def compare(out: options.Out, path: ParamsFile = PARAMS) -> None:
    """Compare methods of training with few labels, as `comparison` in params.yaml says."""
    params = Params.read(path)
    run_comparison(params.comparison, out, params.machine)
