"""The params.yaml of this repository's DVC pipeline."""

from pathlib import Path

from pydantic import Field

from diagnose.base.config import read_yaml
from diagnose.jobs import Machine, Protocol, Simulation, Study, StudyGrid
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
        return Simulation.parse(self.model_dump(include=set(Simulation.model_fields)))

    def whole_study(self) -> Study:
        return Study.parse({**self.model_dump(include=set(Protocol.model_fields)), **self.study.model_dump()})
