"""The params.yaml of this repository's DVC pipeline."""

from pathlib import Path

from pydantic import Field

from diagnose.config import read_yaml
from diagnose.jobs import Machine, Simulation


class Params(Simulation):
    """The top level is the `simulate` stage."""

    version: int = Field(1, ge=1, le=1)
    machine: Machine = Machine()

    @classmethod
    def read(cls, path: Path) -> "Params":
        return cls.parse(read_yaml(path), str(path))

    def simulation(self) -> Simulation:
        return Simulation.parse(self.model_dump(include=set(Simulation.model_fields)))
