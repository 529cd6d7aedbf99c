"""The command that compares a project's readers."""

import json
from functools import partial
from typing import Annotated, Any

from typer import Option, Typer

from diagnose.actions import reporting
from diagnose.cli import options, running
from diagnose.cli.output import say, say_table, showing_progress
from diagnose.project.folder import ProjectFolder
from diagnose.report.wording import FEWEST_PATIENTS, counted, estimate, interval, model_as_reader, percent

commands = Typer(rich_markup_mode=None)
_MOST_CONFUSED = 10


@commands.command()
def agreement(
    project: options.Project,
    as_json: Annotated[bool, Option("--json", help="Print everything as JSON.")] = False,
    no_model: Annotated[bool, Option("--no-model", help="Train no model to compare with the readers.")] = False,
    device: options.Device = None,
    weights_dir: options.WeightsDir = None,
) -> None:
    """Show how far the readers agree with each other, and with the model."""
    folder = ProjectFolder(project)
    train = partial(running.train, folder, options.machine(device, None, weights_dir))
    with showing_progress():
        found = reporting.agreement(folder, None if no_model else train)
    if as_json:
        return say(json.dumps(found, indent=1))
    if found["items"]:
        _say_agreement(found, folder.settings.counted(found["items"]))
    else:
        say("No image has been read by two readers. Ask for that with --reads or --check-share.")
    if found["readers"]:
        _say_readers(found["readers"])
    if model := found["model"]:
        kappas = f"{estimate(model, 'kappa')} with a reader, where two readers have {estimate(model, 'readers_kappa')}"
        say(f"\nOn {folder.settings.counted(model['items'])}, the model's kappa is {kappas}.")
        say(model_as_reader(model))


def _say_agreement(found: dict[str, Any], items: str) -> None:
    say(f"Several readers have read {items} of {counted(found['patients'], 'patient')}.")
    say("Disputed: {disputed:,}, of which {tied:,} are ties and have no label. Settled: {settled:,}.".format(**found))
    if found["overlaps"]:
        rows = [[" and ".join(row["readers"]), row["items"], interval(row["dice"])] for row in found["overlaps"]]
        say_table(["readers", "both outlined", "Dice"], rows)
        say("The figures below are on which classes an image has, and whether it is junk.")
    if found["findings"]:
        rows = [
            [
                row["class"],
                row["items"],
                estimate(row, "kappa"),
                (row["model"] and estimate(row["model"], "kappa")) or "-",
            ]
            for row in found["findings"]
        ]
        say_table(["finding", "images", "Fleiss's kappa", "the model's with a reader"], rows)
        say("The figures below are on whole answers, which agree only if every finding does.")
    if found["weighted"]:
        say("The kappas and the alpha have quadratic weights, and leave out reads of OOD.")
    say(f"Fleiss's kappa {estimate(found, 'kappa')}, Krippendorff's alpha {estimate(found, 'alpha')}.")
    say("0 is chance and 1 is perfect. The 95% intervals are from resamples of whole patients.")
    if found["patients"] < FEWEST_PATIENTS:
        say(f"Warning: with fewer than {FEWEST_PATIENTS} patients, neither figures nor intervals can be relied on.")
    say()
    pairs = []
    for row in found["pairs"]:
        kappa = estimate(row, "kappa") + " (too few patients)" * (row["patients"] < FEWEST_PATIENTS)
        pairs.append([" and ".join(row["readers"]), row["items"], percent(row["agreement"]), kappa])
    say_table(["readers", "images", "agree", "Cohen's kappa"], pairs)
    if confused := [[" and ".join(row["classes"]), row["items"]] for row in found["confused"]]:
        say()
        say_table(["confused", "images"], confused[:_MOST_CONFUSED])
        if len(confused) > _MOST_CONFUSED:
            say(f"These are {_MOST_CONFUSED} of {len(confused)} pairs; --json has all.")


def _say_readers(readers: list[dict[str, Any]]) -> None:
    say()
    rows = [
        [row["reader"], row["reads"], row["skipped"], row["seconds"] or "-"]
        + [percent(row[name]) for name in ("agreement", "model_agreement")]
        for row in readers
    ]
    say_table(["reader", "reads", "skipped", "median seconds", "agrees with the others", "the model does"], rows)
