"""Commands that train on few labels."""

from collections import Counter
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from diagnose.base.blocks import as_lines
from diagnose.base.errors import UserError, unknown
from diagnose.cli import options
from diagnose.cli.output import say, say_lines, say_tally
from diagnose.cli.running import run_flow
from diagnose.jobs import Machine
from diagnose.jobs.training import PRESETS, TRAINABLE, Comparison, Training
from diagnose.project.training_source import TrainingSource
from diagnose.reports import messages

commands = Typer(rich_markup_mode=None)
_DEFAULT_TASK, *_OTHER_TASKS = TRAINABLE

Data = Annotated[
    str, Argument(help="phantom, an npz file, a project, a folder with masks, or one of ACDC, APTOS 2019 or PCam.")
]
Task = Annotated[str | None, Option(help=f"{_DEFAULT_TASK} (the default), {' or '.join(_OTHER_TASKS)}.")]
Preset = Annotated[str | None, Option(help="acdc, aptos or pcam: the paper's task, network, size and budgets.")]
Encoder = Annotated[str | None, Option(help="A timm model, resnet18-small, dense-unet or dense-unet-small.")]
Steps = Annotated[int | None, Option(help="The most updates; 3,000 by default. It stops once it no longer improves.")]
Validation = Annotated[int | None, Option(help="Labels to validate on; by default as many as are trained on.")]
Masks = Annotated[
    Path | None, Option(help="The masks of a folder of images, unless they are in its masks/ or labels/.")
]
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
    values = {"data": data, **_network_options(data, source, task, preset, encoder=encoder, steps=steps)}
    values |= {
        "mask_folder": masks,
        "lambdas": lambdas,
        "classes": classes,
        "method": method or source.default_method,
        "seed": seed,
        "validation": validation,
        "labeled": PRESETS[preset].budgets[0] if preset and labeled is None else labeled,
    }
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
    values = {"data": data, **_network_options(data, source, task, preset, encoder=encoder, steps=steps)}
    if not labeled and not preset:
        raise UserError("Give the budgets with --labeled, as in --labeled 22,44, or a --preset.")
    values |= {
        "mask_folder": masks,
        "lambdas": lambdas,
        "classes": classes,
        "methods": methods or (list(source.files.methods) if source.files else None),
        "seeds": seeds,
        "validation": validation,
        "budgets": labeled or PRESETS[preset or ""].budgets,
    }
    run_comparison(
        Comparison.parse(options.nested(values, overrides)),
        out,
        options.machine(device, cache_dir, weights_dir, jobs, dask),
    )


def run_comparison(job: Comparison, out: Path, machine: Machine) -> None:
    results = run_flow("training", "compare", job=job, out=out, machine=machine)
    trainings, computed, reused = zip(*results, strict=True)
    say_lines(as_lines([messages.comparison_table(trainings)]))
    say_tally(sum(computed, Counter()), sum(reused, Counter()))
    say(messages.results_in(out))


def _source(data: str, masks: Path | None) -> TrainingSource:
    if data != "phantom" and not Path(data).exists():
        raise UserError(f"There is no file or folder {data}.")
    return TrainingSource.at(Path(data), masks)


def _network_options(
    data: str, source: TrainingSource, task: str | None, preset: str | None, *, encoder: str | None, steps: int | None
) -> dict[str, object]:
    """The job's `regimen`, and its `masks` where those take the regimen's place."""
    if preset is not None and preset not in PRESETS:
        raise unknown("preset", preset, sorted(PRESETS))
    task = task or (None if preset else source.task)
    network = {key: value for key, value in dict(encoder=encoder, steps=steps).items() if value is not None}
    if source.files:
        if task != source.task:
            raise UserError(f"{data} has mask files, so its task is {source.task}, and it takes no preset.")
        return {"masks": network, "regimen": {"task": task}}
    regimen = PRESETS[preset].regimen if preset else {}
    return {"regimen": regimen | network | ({"task": task} if task else {})}
