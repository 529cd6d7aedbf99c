"""Options that several commands share."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from diagnose.base import config
from diagnose.base.errors import UserError
from diagnose.jobs import Machine
from diagnose.learning.settings import ENCODER_HELP
from diagnose.problems.registry import DEFAULT_PROBLEM, PROBLEMS
from diagnose.selection.registry import strategy_names

STRATEGY_HELP = f"One of: {', '.join(strategy_names())}."
_ANSWERS = "; ".join(f"for {problem.name}, {problem.answer}" for problem in PROBLEMS.values())
TASK_HELP = f"What an answer is: {_ANSWERS}. The default is {DEFAULT_PROBLEM.name}."

if TYPE_CHECKING:
    TaskName = str
else:
    TaskName = Literal[*PROBLEMS]  # of which typer makes the option's choices

Project = Annotated[Path, Argument(metavar="PROJECT", help="The project's folder.")]
Strategy = Annotated[str | None, Option(help=STRATEGY_HELP)]
Learner = Annotated[str | None, Option(help="probe (the default), scratch or finetune.")]
FinalLearner = Annotated[str | None, Option(help="Another learner for the model that is kept; the first one picks.")]
Encoder = Annotated[str | None, Option(help=ENCODER_HELP)]
Rounds = Annotated[int | None, Option(help="The number of selections; 9 by default.")]
Budget = Annotated[int | None, Option(help="Images in a batch; 30 by default.")]
DataDir = Annotated[Path, Option(envvar="DIAGNOSE_DATA_DIR", help="The folder that holds the data sets.")]
Download = Annotated[bool, Option("--download", help="Download a public data set that is not in the folder.")]
Out = Annotated[Path, Option(help="Where the results go.")]
Unit = Annotated[Literal["image", "series"], Option(help="series: each series, volume or clip is one item.")]
Task = Annotated[TaskName | None, Option(help=TASK_HELP)]
Reads = Annotated[int | None, Option(help="How many readers see each image, blind to each other. It is kept.")]
CheckShare = Annotated[
    float | None, Option(help="The share of each batch that is read twice, such as 0.1. It is kept.")
]
Device = Annotated[str | None, Option(help="auto (the default), cpu, cuda or cuda:N.")]
CacheDir = Annotated[Path | None, Option(help="Where the results of tasks are kept.")]
WeightsDir = Annotated[Path | None, Option(help="A folder of pretrained weights, instead of the hub.")]
Studies = Annotated[Path | None, Option(metavar="TABLE", help="A table that gives each file its study.")]
Where = Annotated[
    list[str] | None,
    Option(
        metavar="COLUMN=VALUE",
        help="Only images that meet this. Also COLUMN=A|B, COLUMN=LOW..HIGH, COLUMN>=LOW, COLUMN!=VALUE, COLUMN~WORD, "
        "and COLUMN~+WORD where it is not denied. Repeat it for more.",
    ),
]
Jobs = Annotated[int | None, Option(help="Runs at once; by default one a core, or one a GPU.")]
Dask = Annotated[str | None, Option(metavar="ADDRESS", help="Spread the work over this Dask cluster.")]
Overrides = Annotated[
    list[str] | None, Option("--set", "-S", metavar="KEY=VALUE", help="Any setting, such as selection.eta=0.5.")
]

SOURCES = Path("data/sources")


def assignments(overrides: list[str] | None) -> dict[str, str]:
    """Returns the value of each key that `--set` was given."""
    flat = {}
    for override in overrides or ():
        key, equals, value = override.partition("=")
        if not equals:
            raise UserError(f"--set takes KEY=VALUE, not {override!r}.")
        flat[key.strip()] = value.strip()
    return flat


def nested(values: Mapping[str, object], overrides: list[str] | None) -> dict[str, object]:
    """Returns a command's values and its `--set` options as nested settings, not yet checked."""
    return config.nested({**values, **assignments(overrides)})


def named_in(model: type[config.Settings], arguments: Mapping[str, object]) -> dict[str, object]:
    """Returns those of a command's arguments that are fields of `model`."""
    return {name: value for name, value in arguments.items() if name in model.model_fields}


def machine(
    device: str | None,
    cache_dir: Path | None,
    weights_dir: Path | None,
    jobs: int | None = None,
    dask: str | None = None,
) -> Machine:
    return Machine().changed(device=device, cache_dir=cache_dir, weights_dir=weights_dir, jobs=jobs, dask=dask)


def split_list(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]
