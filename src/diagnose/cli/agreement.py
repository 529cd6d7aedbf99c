"""The command that compares a project's readers."""

import json
from functools import partial
from typing import Annotated, Any

from typer import Option, Typer

from diagnose.base.text import counted
from diagnose.cli import options, running
from diagnose.cli.output import say, say_lines, say_table, showing_progress
from diagnose.project.folder import ProjectFolder
from diagnose.reports.project import report
from diagnose.reports.wording import (
    WITHHELD,
    disputes_line,
    estimate,
    interval,
    model_as_reader,
    percent,
    withheld_readers,
)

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
        found = report.agreement(folder, None if no_model else train)
    if as_json:
        return say(json.dumps(found, indent=1))
    if found["items"]:
        _say_agreement(found, folder.settings.counted(found["items"]))
    else:
        say("No image has been read by two readers. Ask for that with --reads or --check-share.")
    if found["readers"]:
        _say_readers(found["readers"])
    if reasons := withheld_readers(found):
        say_lines(["", *reasons])
    model = found["model"]
    if model and not model["withheld"]:
        kappas = f"{estimate(model, 'kappa')} with a reader, where two readers have {estimate(model, 'readers_kappa')}"
        say(f"\nOn {folder.settings.counted(model['items'])}, the model's kappa is {kappas}.")
    if model:
        say(model_as_reader(model))


def _say_agreement(found: dict[str, Any], items: str) -> None:
    say(f"Several readers have read {items} of {counted(found['patients'], 'patient')}.")
    say(disputes_line(found))
    if found["overlaps"]:
        rows = [
            [" and ".join(row["readers"]), row["items"], WITHHELD if row["withheld"] else interval(row["dice"])]
            for row in found["overlaps"]
        ]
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
    say()
    pairs = [
        [" and ".join(row["readers"]), row["items"], _share(row, "agreement"), estimate(row, "kappa")]
        for row in found["pairs"]
    ]
    say_table(["readers", "images", "agree", "Cohen's kappa"], pairs)
    if confused := [[" and ".join(row["classes"]), row["items"]] for row in found["confused"]]:
        say()
        say_table(["confused", "images"], confused[:_MOST_CONFUSED])
        if len(confused) > _MOST_CONFUSED:
            say(f"These are {_MOST_CONFUSED} of {len(confused)} pairs; --json has all.")


def _share(row: dict[str, Any], name: str) -> str:
    return WITHHELD if row["withheld"] else percent(row[name])


def _say_readers(readers: list[dict[str, Any]]) -> None:
    say()
    rows = [
        [row["reader"], row["reads"], row["skipped"], row["seconds"] or "-"]
        + [_share(row, name) for name in ("agreement", "model_agreement")]
        for row in readers
    ]
    say_table(["reader", "reads", "skipped", "median seconds", "agrees with the others", "the model does"], rows)
