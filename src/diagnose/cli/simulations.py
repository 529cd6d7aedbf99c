"""Commands that replay known labels, and that fetch or make images to try the product on."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, Typer

from diagnose.base.blocks import as_lines
from diagnose.base.errors import UserError, unknown
from diagnose.base.files import write_csv
from diagnose.cli import options
from diagnose.cli.output import say, say_lines, say_tally, showing_progress
from diagnose.cli.running import run_flow
from diagnose.data.labels import OOD
from diagnose.data.scenario import Scenario, load_scenario, scenario_names
from diagnose.data.sources.labeled_folder import LABELS, PATIENT, read_rows
from diagnose.engine.runs import Run
from diagnose.imaging.reading import PLURALS
from diagnose.jobs import PRESETS, Machine, Simulation, SimulationSettings, Study
from diagnose.learning.encoders.names import parts_of
from diagnose.learning.encoders.weights import fetch_weights
from diagnose.problems.registry import DEFAULT_PROBLEM, problem_named
from diagnose.reports import messages
from diagnose.selection.registry import strategy_names

commands = Typer(rich_markup_mode=None)
SCENARIO_HELP = f"A YAML file, a folder of labelled images, or one of: {', '.join(scenario_names())}."
PhantomUnit = Literal["image", "series", "slide", "tile"]
_PHANTOM_COUNTS = "By default 600 pictures, 40 studies, 40 slides, or 15 slides for their tiles."


def check_scenarios(names: list[str], job: SimulationSettings) -> None:
    """Finds mistakes, and downloads what was asked for, before a server is started."""
    from diagnose.data.sources.catalog import locate

    for name in names:
        scenario = load_scenario(name, job.data_dir)
        if scenario.folders:
            _say_labels(scenario, job.data_dir)
        for source in scenario.sources:
            with showing_progress():
                locate(source, job.data_dir, job.download)


def _say_labels(scenario: Scenario, data_dir: Path) -> None:
    for source, spec in scenario.folders.items():
        rows = read_rows(spec, data_dir, scenario.columns_of(source) - {PATIENT})
        commonest = Counter(row[LABELS] for row in rows).most_common(20)
        counts = ", ".join(f"{label} {count:,}" for label, count in commonest)
        say(f"Labels in {spec.images}: {counts}.")
    classes = ", ".join(map(str, scenario.id.labels or ["all"]))
    junk = ", ".join(str(label) for subset in scenario.ood for label in subset.labels or [subset.source])
    on_junk = f"The junk is {junk}." if junk else "There is no junk: its label is ood."
    say(f"The classes are {classes}. {on_junk}")


def run_simulation(job: Simulation, out: Path, machine: Machine) -> None:
    check_scenarios([job.scenario], job)
    outcome = run_flow("simulate", "simulate", job=job, out=out, machine=machine)
    say_lines(messages.simulation_lines(outcome.runs[0]))
    say_tally(outcome.computed, outcome.reused)
    say(messages.results_in(out))


@commands.command()
def demo(
    out: options.Out = Path("out/demo"),
    device: options.Device = None,
    cache_dir: options.CacheDir = None,
    unit: options.Unit = "image",
) -> None:
    """Compare chosen labels with random ones on a built-in synthetic scenario, offline."""
    scans = "volumes" if unit == "series" else "slices"
    say(f"Synthetic CT-like {scans} of four organs, in a pool where most images are other views or bad scans.")
    say("Loading PyTorch and Prefect. Then a small network is trained on chosen labels, and on random ones.")
    outcome = run_flow("demo", "demo", out=out, machine=options.machine(device, cache_dir, None), unit=unit)
    say_lines([*messages.demo_lines(outcome.runs), messages.results_in(out)])


@commands.command()
def simulate(
    scenario: Annotated[str, Argument(help=SCENARIO_HELP)],
    *,
    strategy: options.Strategy = None,
    learner: options.Learner = None,
    final_learner: options.FinalLearner = None,
    encoder: options.Encoder = None,
    seed: Annotated[int, Option(help="Draws the split, the initial weights and the order of ties.")] = 0,
    rounds: options.Rounds = None,
    budget: options.Budget = None,
    data_dir: options.DataDir = options.SOURCES,
    download: options.Download = False,
    out: options.Out = Path("out/simulation"),
    overrides: options.Overrides = None,
    dask: options.Dask = None,
    device: options.Device = None,
    cache_dir: options.CacheDir = None,
    weights_dir: options.WeightsDir = None,
) -> None:
    """Run one strategy on one scenario, with hidden labels standing in for the reader."""
    values = dict(scenario=scenario, strategy=strategy, seed=seed, rounds=rounds, budget=budget)
    values |= {"learner.name": learner, "learner.encoder": encoder, "final_learner.name": final_learner}
    job = Simulation.parse(options.nested({**values, "data_dir": data_dir, "download": download}, overrides))
    run_simulation(job, out, options.machine(device, cache_dir, weights_dir, dask=dask))


@commands.command()
def study(
    scenarios: Annotated[list[str] | None, Argument(help=SCENARIO_HELP)] = None,
    *,
    strategies: Annotated[str | None, Option(help="Names separated by commas, or all; the paper's by default.")] = None,
    preset: Annotated[str | None, Option(help="paper: the paper's full grid. stand-ins: everything on those.")] = None,
    learner: options.Learner = None,
    final_learner: options.FinalLearner = None,
    encoder: options.Encoder = None,
    seeds: Annotated[int | None, Option(help="How many seeds; 5 by default.")] = None,
    first_seed: Annotated[int | None, Option(help="The seeds count up from here; 0 by default.")] = None,
    rounds: options.Rounds = None,
    budget: options.Budget = None,
    data_dir: options.DataDir = options.SOURCES,
    download: options.Download = False,
    out: options.Out = Path("out/study"),
    overrides: options.Overrides = None,
    jobs: options.Jobs = None,
    dask: options.Dask = None,
    device: options.Device = None,
    cache_dir: options.CacheDir = None,
    weights_dir: options.WeightsDir = None,
) -> None:
    """Compare strategies over scenarios and seeds, and write one report. Run again, it resumes."""
    if preset is not None and preset not in PRESETS:
        raise unknown("preset", preset, PRESETS)
    if not scenarios and preset is None:
        raise UserError("Name one or more scenarios, or a --preset.")
    names = strategy_names() if strategies == "all" else strategies and options.split_list(strategies)
    values: dict[str, object] = dict(scenarios=scenarios or None, strategies=names, seeds=seeds, first_seed=first_seed)
    values |= dict(rounds=rounds, budget=budget, data_dir=data_dir, download=download)
    values |= {"learner.name": learner, "learner.encoder": encoder, "final_learner.name": final_learner}
    chosen = {key: value for key, value in values.items() if value is not None}
    job = Study.parse(options.nested({**PRESETS.get(preset or "", {}), **chosen}, overrides))
    runs = run_study(job, out, options.machine(device, cache_dir, weights_dir, jobs, dask))
    say_lines(as_lines([messages.study_table(runs)]))
    say(messages.results_in(out))


def run_study(job: Study, out: Path, machine: Machine, report: bool = True) -> list[Run]:
    """Runs a study as a flow, and returns its runs."""
    check_scenarios(job.scenarios, job)
    outcome = run_flow("study", "study", job=job, out=out, machine=machine, report=report)
    say_tally(outcome.computed, outcome.reused)
    return outcome.runs


@commands.command()
def fetch(
    names: Annotated[list[str], Argument(help="Scenarios, MedMNIST sets, cifar10, camelyon17 or encoders.")],
    out: Annotated[
        Path, Option("--out", "--data-dir", envvar="DIAGNOSE_DATA_DIR", help="The folder to fill.")
    ] = options.SOURCES,
) -> None:
    """Download data sets and weights into a folder that can be carried offline."""
    from diagnose.data.sources.catalog import is_public, locate

    for name in names:
        with showing_progress():
            if name.lower() in scenario_names() or name.endswith((".yaml", ".yml")):
                files = [path for source in load_scenario(name).sources for path in locate(source, out, True)]
            elif is_public(name.lower()):
                files = locate(name.lower(), out, True)
            else:
                files = [fetch_weights(part, out) for part in parts_of(name)]
        say(f"{name}: {', '.join(map(str, files)) or 'needs no file'}")


@commands.command()
def phantom(
    folder: Annotated[Path, Argument(help="A new folder, which gets images/ and truth.csv.")],
    unit: Annotated[PhantomUnit, Option(help="What gets one answer in truth.csv.")] = "image",
    count: Annotated[int | None, Option(min=1, max=100_000, help=_PHANTOM_COUNTS)] = None,
    seed: Annotated[int, Option(min=0)] = 0,
    task: options.Task = None,
) -> None:
    """Write a synthetic archive with junk in it, as PNG pictures, as DICOM series or as whole slides."""
    from diagnose.data.phantom.archive import write_pictures, write_studies
    from diagnose.data.phantom.slides import SLIDE_CLASSES, write_slides

    problem = problem_named(task) if task else DEFAULT_PROBLEM
    truth, images, are_slides = problem.phantom(), folder / "images", unit in ("slide", "tile")
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise UserError(f"{folder} is not empty. Name a new folder.")
    if unit == "series" and not truth.has_volumes:
        raise UserError(f"For --task {task}, the phantom has only pictures. Leave out --unit series.")
    if are_slides and problem is not DEFAULT_PROBLEM:
        raise UserError(f"For --task {task}, the phantom has no slides. Leave out --task or --unit.")
    with showing_progress():
        if are_slides:
            answers = write_slides(images, count or (40 if unit == "slide" else 15), seed, by_tile=unit == "tile")
        elif unit == "series":
            answers = write_studies(images, count or 40, truth, seed)
        else:
            answers = write_pictures(images, count or 600, truth, seed)
    rows = [{"path": path, "label": label} for path, label in answers.items()]
    write_csv(folder / "truth.csv", ["path", "label"], rows)
    say(f"Wrote {len(answers):,} synthetic {PLURALS[unit]}. Their labels are in truth.csv.")
    project, classes = ("tissue", SLIDE_CLASSES) if are_slides else ("organs", truth.classes)
    flags = {"unit": unit, "classes": ",".join(classes), "task": task}
    if option := problem.files.option:
        first = truth.first_answers(folder, [label for label in answers.values() if label != OOD], option)
        flags[option] = messages.quoted(first) if first else None
    spelt = " ".join(f"--{name} {value}" for name, value in flags.items() if value)
    say(f"Next: diagnose init {project} --images {messages.quoted(images)} {spelt}")
