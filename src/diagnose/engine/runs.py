"""The files that a simulation leaves: each round's sets, its metrics, and a record of the whole run."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from pydantic import JsonValue

from diagnose.base.errors import UserError
from diagnose.base.files import write_csv, write_json

RUN_FORMAT = 1
RUN_FILE = "run.json"
SET_FILES = ("labeled.csv", "id.csv", "ood.csv")
METRICS = ("round", "labeled", "id_picks", "ood_picks", "accuracy", "balanced_accuracy")


@dataclass(frozen=True)
class Run:
    """The record of one simulation, as run.json has it."""

    scenario: str
    description: str
    synthetic: bool
    strategy: str
    oracle: bool
    seed: int
    settings: dict[str, JsonValue]  # those that all runs of a study share
    metrics: list[dict[str, float]]  # the METRICS of each round
    notes: list[str]

    def save(self, folder: Path) -> None:
        write_csv(folder / "metrics.csv", METRICS, self.metrics)
        write_json(folder / "summary.json", self.metrics[-1])
        write_json(folder / RUN_FILE, {"version": RUN_FORMAT, **asdict(self)})

    @classmethod
    def load(cls, folder: Path) -> "Run":
        content = json.loads((folder / RUN_FILE).read_text("utf-8"))
        version = content.pop("version")
        if version > RUN_FORMAT:
            raise UserError(
                f"{folder} has run format {version}; this release reads up to {RUN_FORMAT}. Upgrade diagnose."
            )
        return cls(**content)


def round_folder(root: Path, number: int) -> Path:
    """Returns the folder of a round of a simulation or a project."""
    return root / "rounds" / f"{number:03d}"


def run_folder(study: Path, scenario: str, strategy: str, seed: int) -> Path:
    """Returns the folder of one of a study's runs."""
    return study / "runs" / scenario / strategy / f"seed-{seed}"


def write_sets(folder: Path, rows: Sequence[Mapping[str, object]], columns: tuple[str, ...]) -> None:
    """Writes a round's sets from rows that have `id` and `on_target`. ood.csv holds all that is not on target."""
    rows = sorted(rows, key=lambda row: str(row["id"]))
    parts = (rows, [row for row in rows if row["on_target"]], [row for row in rows if not row["on_target"]])
    for name, part in zip(SET_FILES, parts, strict=True):
        write_csv(folder / name, columns, part)


def prepare_output(out: Path) -> None:
    """Makes the folder for a job's results, unless it is a file or a project."""
    if (out / "labels").is_dir() and (out / "params.yaml").exists():
        raise UserError(f"{out} is a labelling project, whose rounds must stay. Name another folder with --out.")
    if out.exists() and not out.is_dir():
        raise UserError(f"{out} is a file. Name a folder with --out.")
    out.mkdir(parents=True, exist_ok=True)


def remove_rounds_after(out: Path, last: int) -> None:
    """Removes what a longer run left in the same folder, and nothing else."""
    for folder in (out / "rounds").glob("[0-9][0-9][0-9]"):
        if int(folder.name) > last:
            for name in SET_FILES:
                (folder / name).unlink(missing_ok=True)
            if not any(folder.iterdir()):
                folder.rmdir()
