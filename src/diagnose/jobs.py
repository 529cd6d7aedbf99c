"""What a flow is asked to do. These are the forms of the Prefect UI and the keys of params.yaml."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field, WithJsonSchema

from diagnose.config import Settings
from diagnose.data.scenario import scenario_names
from diagnose.learning.settings import LearnerSettings
from diagnose.selection.registry import checked_name, strategy_names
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
                {"title": "YAML file", "type": "string"},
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


class Protocol(Settings):
    """What all runs of a comparison share."""

    rounds: int = Field(9, ge=0, le=999, description="The number of selections.")
    budget: int = Field(30, ge=1, le=100_000, description="Images picked in each selection.")
    learner: LearnerSettings = LearnerSettings()
    selection: SelectionSettings = SelectionSettings()
    data_dir: Path = Field(Path("data/sources"), description="The folder that holds the scenario's files.")
    download: bool = Field(False, description="Download a public data set that is not there.")
    on_validation: bool = Field(False, description="Score on validation images and leave the test set closed.")


class Simulation(Protocol):
    """One strategy on one scenario, with hidden labels standing in for the reader."""

    scenario: ScenarioName = Field("phantom", description="Which images are ID and which are OOD.")
    strategy: StrategyName = Field("logdetcmi", description="How images are picked.")
    seed: Seed = Field(0, description="Draws the split, the initial weights and the order of ties.")


class BatchRequest(Settings):
    """What is left empty comes from the project's params.yaml."""

    budget: int | None = Field(None, ge=1, le=10_000, description="Images in the batch.")
    strategy: StrategyName | None = Field(None, description="How they are picked.")
    holdout: int | None = Field(None, ge=1, description="Draw this many random patients for the test set instead.")
    force: bool = Field(False, description="Close an open batch, and return its unlabelled images to the pool.")
