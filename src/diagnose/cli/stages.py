"""The commands behind the stages of dvc.yaml."""

from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from diagnose.base.errors import UserError
from diagnose.cli import options
from diagnose.cli.output import say, showing_progress
from diagnose.cli.running import direct_runner, run_flow
from diagnose.cli.simulations import run_simulation, run_study
from diagnose.cli.train import run_comparison
from diagnose.data.scenario import load_scenario
from diagnose.engine.runs import run_folder
from diagnose.jobs import Machine
from diagnose.jobs.params import Params
from diagnose.project.folder import ProjectFolder
from diagnose.project.predicting.choosing import NO_MODEL

commands = Typer(name="stage", help="Run one stage of dvc.yaml from params.yaml.", rich_markup_mode=None)
ParamsFile = Annotated[Path, Option("--params", help="The settings.")]
PARAMS = Path("params.yaml")


@commands.command()
def rebuild() -> None:
    """Rebuild the model and the report of the project in this folder from its labels."""
    from diagnose.project.sampling.embedding import finish_embedding
    from diagnose.reports.project.report import write_report

    folder = ProjectFolder(Path())
    with showing_progress():  # or the result would depend on how much of a large pool this machine has embedded
        finish_embedding(folder, direct_runner(folder, Machine()))
    trained = run_flow("project", "train_project", project=folder.root)
    page = write_report(folder, Path("report"), lambda: trained).page
    say(f"Report: {page}")
    if trained.stored is None:
        raise UserError(NO_MODEL)
    trained.stored.save(Path("model/model.safetensors"))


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
    from diagnose.reports.studies.study_page import write_study_page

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
