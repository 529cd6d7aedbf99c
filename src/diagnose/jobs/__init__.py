"""What a flow is asked to do. These are the forms of the Prefect UI and the keys of params.yaml."""

import zoneinfo
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, WithJsonSchema, model_validator

from diagnose.base.config import Settings, as_list, distinct
from diagnose.base.environment import default_cache
from diagnose.base.errors import nearest
from diagnose.base.text import counted
from diagnose.data.scenario import scenario_names
from diagnose.imaging.archives.archive import as_place
from diagnose.learning.settings import LearnerSettings
from diagnose.selection.registry import PAPER_STRATEGIES, checked_name, strategy_names
from diagnose.selection.settings import SelectionSettings

StrategyName = Annotated[
    str, AfterValidator(checked_name), WithJsonSchema({"type": "string", "enum": strategy_names()})
]
ScenarioName = Annotated[
    str,
    WithJsonSchema(
        {
            "anyOf": [
                {"title": "Built in", "type": "string", "enum": scenario_names()},
                {"title": "YAML file or folder", "type": "string"},
            ]
        }
    ),
]
Seed = Annotated[int, Field(ge=0, lt=2**32)]


class Machine(Settings):
    """Where a job runs. None of this is part of an experiment."""

    device: str = Field("auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$", description="auto, cpu, cuda or cuda:N.")
    cache_dir: Path | None = Field(None, description="Where results of tasks are kept.")
    weights_dir: Path | None = Field(None, description="A folder of pretrained weights, instead of the hub.")
    jobs: int | None = Field(None, ge=1, le=256, description="Runs at once; by default one a core, or one a GPU.")
    dask: str | None = Field(None, description="The address of a Dask scheduler whose workers share the cache folder.")

    def anchored(self) -> Self:
        """Returns a copy with paths that mean the same in another process."""
        return self.changed(
            cache_dir=(self.cache_dir or default_cache()).absolute(),
            weights_dir=self.weights_dir and self.weights_dir.absolute(),
        )


class SimulationSettings(Settings):
    """What all runs of a comparison share."""

    rounds: int = Field(9, ge=0, le=999, description="The number of selections.")
    budget: int = Field(30, ge=1, le=100_000, description="Images picked in each selection.")
    learner: LearnerSettings = Field(LearnerSettings(), title="Learner")
    final_learner: LearnerSettings | None = Field(
        None, title="Final learner", description="Trains the last round's model instead."
    )
    selection: SelectionSettings = Field(SelectionSettings(), title="Selection")
    data_dir: Path = Field(Path("data/sources"), description="The folder that holds the scenario's files.")
    download: bool = Field(False, description="Download a public data set that is not there.")
    on_validation: bool = Field(False, description="Score on validation images and leave the test set closed.")


class _Case(Settings):
    scenario: ScenarioName = Field("phantom", description="Which images are ID and which are OOD.")
    strategy: StrategyName = Field("logdetcmi", description="How images are picked.")
    seed: Seed = Field(0, description="Draws the split, the initial weights and the order of ties.")


class Simulation(SimulationSettings, _Case):
    """One strategy on one scenario, with hidden labels standing in for the reader."""


class StudyGrid(Settings):
    """What the runs of a study differ in."""

    scenarios: Annotated[list[ScenarioName], AfterValidator(distinct)] = Field(
        ["phantom"], min_length=1, description="Where to compare."
    )
    strategies: Annotated[list[StrategyName], AfterValidator(distinct)] = Field(
        PAPER_STRATEGIES, min_length=1, description="What to compare."
    )
    seeds: int = Field(5, ge=1, le=1000, description="How many seeds each strategy runs with.")
    first_seed: Seed = Field(0, description="The seeds count up from here.")

    @property
    def seed_list(self) -> list[int]:
        return list(range(self.first_seed, self.first_seed + self.seeds))


class Study(SimulationSettings, StudyGrid):
    """Scenarios × strategies × seeds."""

    @property
    def title(self) -> str:
        return f"{counted(len(self.strategies), 'strategy', 'strategies')} on {', '.join(self.scenarios)}"

    def anchored(self) -> Self:
        """Returns a copy with paths that mean the same in another process."""
        files = [
            str(Path(name).absolute()) if name not in scenario_names() and Path(name).exists() else name
            for name in self.scenarios
        ]
        return self.changed(data_dir=self.data_dir.absolute(), scenarios=files)

    def simulation(self, scenario: str, strategy: str, seed: int) -> Simulation:
        """Returns one of the study's runs."""
        shared = self.model_dump(include=set(SimulationSettings.model_fields))
        return Simulation.parse({**shared, "scenario": scenario, "strategy": strategy, "seed": seed})


PRESETS: dict[str, dict[str, object]] = {
    "paper": {"scenarios": ["a", "b", "c", "d"], "strategies": PAPER_STRATEGIES, "learner.name": "scratch"},
    "stand-ins": {
        "scenarios": ["skin-unrelated", "brain-corrupted", "brain-views", "skin-sites"],
        "strategies": strategy_names(),
    },
}


# It may name a patient. Prefect stores a flow's parameters as JSON, which has only a mark in its place.
PrivateText = Annotated[str, PlainSerializer(lambda _: "…", str, when_used="json")]


class BatchRequest(Settings):
    """What is left empty comes from the project's params.yaml."""

    budget: int | None = Field(None, ge=1, le=10_000, description="Images in the batch.")
    strategy: StrategyName | None = Field(None, description="How they are picked.")
    holdout: int | None = Field(None, ge=1, description="Draw this many random patients for the test set instead.")
    force: bool = Field(False, description="Close an open batch, and return its unlabelled images to the pool.")
    where: Annotated[list[PrivateText], BeforeValidator(as_list)] = Field(
        [],
        max_length=100,
        description="Pick only images that meet these, each as COLUMN=VALUE. Prefect keeps what is typed here.",
    )
    spread: PrivateText | None = Field(None, description="A column, over whose values the batch is spread evenly.")
    find: Annotated[str, Field(min_length=1)] | None = Field(
        None, description="A rare class, which this batch and those after it hunt until the hunt is ended."
    )
    end_hunt: bool = Field(False, description="End the hunt, and pick as usual again.")

    @model_validator(mode="after")
    def _one_way_to_pick(self) -> Self:
        if self.find and (self.strategy or self.holdout or self.end_hunt):
            raise ValueError("a hunt picks by itself, so find goes with none of strategy, holdout and end-hunt")
        return self


def _share(value: float) -> float:
    if not 0 < value <= 1:
        raise ValueError(f"give a share above 0 and up to 1, such as 0.85 for 85%, not {value:g}")
    return value


Share = Annotated[float, AfterValidator(_share)]


class ReportRequest(Settings):
    """What a project's report is asked, beyond its usual figures."""

    targets: list[float] = Field([], description="Wanted scores.")
    sensitivity: Share = Field(0.9, description="Each class gets the threshold that finds this share.")
    by: list[str] = Field([], description="Columns of a table, for each of whose values the model is scored.")
    table: Path | None = Field(None, description="That table; by default those that were imported.")
    path_column: str | None = Field(None, description="Its column of file names.")
    against: int | None = Field(None, description="A round, with whose model today's is compared on the test set.")
    images: bool = Field(True, description="Show the model's worst mistakes.")


def _cron(text: str) -> str:
    """Prefect checks each field, once the server is up."""
    if len(text.split()) not in (5, 6) and not text.startswith("@"):
        raise ValueError(
            f"{text!r} is no cron line. It has minute, hour, day, month and weekday: '30 2 * * *' is 02:30"
        )
    return text


def _timezone(name: str) -> str:
    zones = zoneinfo.available_timezones()
    if name not in zones:
        raise ValueError(f"{name!r} is no time zone. Did you mean {nearest(name, zones)!r}?")
    return name


ImagePlace = Annotated[str, BeforeValidator(lambda place: str(as_place(place)))]  # a folder, or a DICOMweb address


class Service(Settings):
    """Where deployments run, and when the nightly one fires."""

    pool: str = Field("gpu", pattern=r"^\w[\w-]*$")
    working_dir: Path
    project: str | None = None
    images: ImagePlace | None = None
    cron: Annotated[str, AfterValidator(_cron)] = "0 2 * * *"
    timezone: Annotated[str, AfterValidator(_timezone)] = "UTC"
    every: float | None = Field(None, ge=1)
    notify: str | None = None  # a block as TYPE/NAME, or `none`; None changes nothing
    working_dir_is_default: bool = False  # then a folder that an operator has chosen stands
