"""Commands that train on few labels."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from diagnose.base.blocks import as_lines
from diagnose.base.errors import UserError
from diagnose.cli import options
from diagnose.cli.output import say, say_lines, say_tally
from diagnose.cli.running import run_flow
from diagnose.jobs import Machine
from diagnose.jobs.training import FILE_METHODS, TRAINABLE, Comparison, Training, preset_named
from diagnose.reports import messages

if TYPE_CHECKING:
    from diagnose.project.training_input import TrainingSource

commands = Typer(rich_markup_mode=None)
_DEFAULT_TASK, *_OTHER_TASKS = TRAINABLE

Data = Annotated[
    str, Argument(help="phantom, an npz file, a project, a folder with masks, or one of ACDC, APTOS 2019 or PCam.")
]
Task = Annotated[str | None, Option(help=f"{_DEFAULT_TASK} (the default), {' or '.join(_OTHER_TASKS)}.")]
Preset = Annotated[str | None, Option(help="acdc, aptos or pcam: the paper's task, network, size and budgets.")]
Encoder = Annotated[str | None, Option(help="A pretrained one, or untrained: resnet18[-small] or dense-unet[-small].")]
Steps = Annotated[int | None, Option(help="The most updates; 3,000 by default. It stops once it no longer improves.")]
Validation = Annotated[int | None, Option(help="Labels to validate on; by default as many as are trained on.")]
Masks = Annotated[Path | None, Option(help="The masks of a folder of images, unless they are in masks/ or labels/.")]
Classes = Annotated[str | None, Option(help="Names for the masks' values 1, 2 and so on, separated by commas.")]
Lambdas = Annotated[str | None, Option("--lambda", help="VAT's λ, or several to search; 0.001,0.01,0.1 by default.")]


@commands.command()
def train(
    data: Data,
    *,
    task: Task = None,
    method: Annotated[
        str | None,
        Option(
            help="vat (the default), baseline, vat-late, simclr, context or rotation. "
            "With mask files: baseline (the default), vat or mean-teacher."
        ),
    ] = None,
    masks: Masks = None,
    classes: Classes = None,
    labeled: Annotated[int | None, Option(help="Labelled images, or volumes for segmentation; all by default.")] = None,
    seed: int = 0,
    preset: Preset = None,
    encoder: Encoder = None,
    steps: Steps = None,
    lambdas: Lambdas = None,
    validation: Validation = None,
    out: options.Out = Path("out/train"),
    overrides: options.Overrides = None,
    device: options.Device = None,
    cache_dir: options.CacheDir = None,
    weights_dir: options.WeightsDir = None,
) -> None:
    """Train one network on few labels, with Variance-Aware Training or a method to compare it with."""
    source = _source(data, masks)
    values = _network_options(data, source, task, preset, encoder=encoder, steps=steps)
    if preset and labeled is None:
        labeled = preset_named(preset)[0][0]
    values |= dict(data=data, mask_folder=masks, classes=classes, lambdas=lambdas, validation=validation)
    values |= dict(method=method or source.default_method, labeled=labeled, seed=seed)
    job = Training.parse(options.nested(values, overrides))
    metrics, computed, reused = run_flow(
        "training", "train", job=job, out=out, machine=options.machine(device, cache_dir, weights_dir)
    )
    say_lines(messages.training_lines(metrics))
    say_tally(computed, reused)
    say(messages.results_in(out))


@commands.command()
def compare(
    data: Data,
    *,
    task: Task = None,
    methods: Annotated[
        str | None, Option(help="Those of train, control (λ = 0) and all-labels; all by default.")
    ] = None,
    labeled: Annotated[str | None, Option(help="The budgets, separated by commas.")] = None,
    masks: Masks = None,
    classes: Classes = None,
    seeds: Annotated[int | None, Option(help="How many seeds; 5 by default.")] = None,
    preset: Preset = None,
    encoder: Encoder = None,
    steps: Steps = None,
    lambdas: Lambdas = None,
    validation: Validation = None,
    out: options.Out = Path("out/comparison"),
    overrides: options.Overrides = None,
    jobs: options.Jobs = None,
    dask: options.Dask = None,
    device: options.Device = None,
    cache_dir: options.CacheDir = None,
    weights_dir: options.WeightsDir = None,
) -> None:
    """Compare the methods of train over budgets and seeds, and write one report."""
    source = _source(data, masks)
    values = _network_options(data, source, task, preset, encoder=encoder, steps=steps)
    if not labeled and not preset:
        raise UserError("Give the budgets with --labeled, as in --labeled 22,44, or a --preset.")
    if source.trainer and not methods:
        methods = ",".join(FILE_METHODS.values())
    values |= dict(data=data, mask_folder=masks, classes=classes, lambdas=lambdas, validation=validation)
    values |= dict(methods=methods or None, budgets=labeled or preset_named(str(preset))[0], seeds=seeds)
    job = Comparison.parse(options.nested(values, overrides))
    run_comparison(job, out, options.machine(device, cache_dir, weights_dir, jobs, dask))


def run_comparison(job: Comparison, out: Path, machine: Machine) -> None:
    results = run_flow("training", "compare", job=job, out=out, machine=machine)
    trainings, computed, reused = zip(*results, strict=True)
    say_lines(as_lines([messages.comparison_table(trainings)]))
    say_tally(sum(computed, Counter()), sum(reused, Counter()))
    say(messages.results_in(out))


def _source(data: str, masks: Path | None) -> "TrainingSource":
    if data != "phantom" and not Path(data).exists():
        raise UserError(f"There is no file or folder {data}.")
    from diagnose.project.training_input import TrainingSource

    return TrainingSource.at(Path(data), masks)


def _network_options(
    data: str, source: "TrainingSource", task: str | None, preset: str | None, **network: object
) -> dict[str, object]:
    """The job's `regimen`, and its `masks` where those take the regimen's place."""
    regimen = preset_named(preset)[1] if preset is not None else {}
    task = task or (None if preset else source.task)
    if source.trainer and task != source.task:
        raise UserError(f"{data} has mask files, so its task is {source.task}, and it takes no preset.")
    heading = "masks" if source.trainer else "regimen"
    return {"regimen": regimen, "regimen.task": task} | {f"{heading}.{key}": value for key, value in network.items()}
