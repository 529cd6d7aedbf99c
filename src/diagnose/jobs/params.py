"""The params.yaml of this repository's DVC pipeline."""

from pathlib import Path

from pydantic import Field

from diagnose.base.config import read_yaml
from diagnose.jobs import Machine, Simulation, SimulationSettings, Study, StudyGrid
from diagnose.jobs.training import Comparison


class Params(Simulation):
    """The top level is the `simulate` stage, and all but its scenario, strategy and seed hold for the study too."""

    version: int = Field(1, ge=1, le=1)
    study: StudyGrid = StudyGrid()
    comparison: Comparison = Comparison()
    machine: Machine = Machine()

    @classmethod
    def read(cls, path: Path) -> "Params":
        return cls.parse(read_yaml(path), str(path))

    def simulation(self) -> Simulation:
        """Returns the job of the `simulate` stage."""
        return Simulation.parse(self.model_dump(include=set(Simulation.model_fields)))

    def whole_study(self) -> Study:
        """Returns the job of all cells of the `study` stage together."""
        return Study.parse({**self.model_dump(include=set(SimulationSettings.model_fields)), **self.study.model_dump()})
