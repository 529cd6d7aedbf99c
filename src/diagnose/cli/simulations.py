"""Commands that replay known labels."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from diagnose.cli import options
from diagnose.cli.output import run_flow, say, say_tally
from diagnose.data.scenario import load_scenario, scenario_names
from diagnose.jobs import Machine, Protocol, Simulation
from diagnose.project.runs import Run

commands = Typer(rich_markup_mode=None)
SCENARIO_HELP = f"A YAML file, or one of: {', '.join(scenario_names())}."


def check_scenarios(names: list[str], protocol: Protocol) -> None:
    """Finds mistakes before a server is started."""
    from diagnose.data.catalog import locate

    for name in names:
        for source in load_scenario(name, protocol.data_dir).sources:
            if not protocol.download:
                locate(source, protocol.data_dir)


def run_simulation(job: Simulation, out: Path, machine: Machine) -> None:
    check_scenarios([job.scenario], job)
    outcome = run_flow("simulate", "simulate", job=job, out=out, machine=machine)
    say_run(outcome.runs[0])
    say_tally(outcome.computed, outcome.reused)
    say(f"Results: {out}")


def say_run(run: Run) -> None:
    last = run.metrics[-1]
    for note in run.notes:
        say(note)
    say(
        f"{run.strategy} on {run.scenario}{' (synthetic)' * run.synthetic}: {last['id_picks']} ID images in "
        f"{last['id_picks'] + last['ood_picks']} picks, balanced accuracy {last['balanced_accuracy']:.1%}."
    )


@commands.command()
def demo(
    out: options.Out = Path("out/demo"), device: options.Device = None, cache_dir: options.CacheDir = None
) -> None:
    """Compare chosen labels with random ones on a built-in synthetic scenario, offline."""
    from diagnose.report.savings import saving_sentence

    say("Synthetic CT-like slices of four organs, in a pool where most images are other views or bad scans.")
    outcome = run_flow("demo", "demo", out=out, machine=options.machine(device, cache_dir, None))
    for run in outcome.runs:
        say_run(run)
    say(f"On this synthetic phantom, {saving_sentence(*outcome.runs)}")
    say(f"Results: {out}")


@commands.command()
def simulate(
    scenario: Annotated[str, Argument(help=SCENARIO_HELP)],
    strategy: options.Strategy = None,
    learner: options.Learner = None,
    encoder: options.Encoder = None,
    seed: Annotated[int, Option(help="Draws the split, the initial weights and the order of ties.")] = 0,
    rounds: options.Rounds = None,
    budget: options.Budget = None,
    data_dir: options.DataDir = options.SOURCES,
    download: options.Download = False,
    out: options.Out = Path("out/simulation"),
    overrides: options.Overrides = None,
    device: options.Device = None,
    cache_dir: options.CacheDir = None,
    weights_dir: options.WeightsDir = None,
) -> None:
    """Run one strategy on one scenario, with hidden labels standing in for the reader."""
    values = dict(scenario=scenario, strategy=strategy, seed=seed, rounds=rounds, budget=budget)
    values |= {"learner.name": learner, "learner.encoder": encoder}
    job = Simulation.parse(options.nested({**values, "data_dir": data_dir, "download": download}, overrides))
    run_simulation(job, out, options.machine(device, cache_dir, weights_dir))


@commands.command()
def fetch(
    names: Annotated[list[str], Argument(help="Scenarios, MedMNIST sets, cifar10, camelyon17 or timm encoders.")],
    out: Annotated[
        Path, Option("--out", "--data-dir", envvar="DIAGNOSE_DATA_DIR", help="The folder to fill.")
    ] = options.SOURCES,
) -> None:
    """Download data sets and weights into a folder that can be carried offline."""
    from diagnose.cli.output import showing_progress
    from diagnose.data.catalog import is_public, locate
    from diagnose.learning.weights import fetch_weights

    for name in names:
        with showing_progress():
            if name.lower() in scenario_names() or name.endswith((".yaml", ".yml")):
                files = [path for source in load_scenario(name).sources for path in locate(source, out, True)]
            else:
                files = locate(name.lower(), out, True) if is_public(name.lower()) else [fetch_weights(name, out)]
        say(f"{name}: {', '.join(map(str, files)) or 'needs no file'}")
