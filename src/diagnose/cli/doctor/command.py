"""The command that checks a machine."""

import json
from dataclasses import asdict
from typing import Annotated

from typer import Exit, Option, Typer

from diagnose.base.text import counted
from diagnose.cli import options
from diagnose.cli.output import say, showing_progress

commands = Typer(rich_markup_mode=None)

DOCTOR_FORMAT = 1


@commands.command()
def doctor(
    as_json: Annotated[bool, Option("--json", help="Print the findings as JSON.")] = False,
    cache_dir: options.CacheDir = None,
    weights_dir: options.WeightsDir = None,
) -> None:
    """Say what this machine has, try a selection and a training on each device, and name the mend for each fault."""
    with showing_progress("Checking"):
        from diagnose.cli.doctor.checks import check_machine

        results = check_machine(weights_dir, cache_dir)
    faults = sum(result.status == "fault" for result in results)
    if as_json:
        print(json.dumps({"version": DOCTOR_FORMAT, "ok": not faults, "checks": list(map(asdict, results))}, indent=2))
    else:
        for result in results:
            say(f"{result.status:5}  {result.check}: {result.detail}")
            if result.mend:
                say(f"{'':7}{result.mend}")
        say(f"\n{counted(faults, 'fault')} to mend." if faults else "\nNo faults.")
    raise Exit(1 if faults else 0)
