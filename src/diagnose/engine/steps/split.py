"""The step that draws a simulation's sets."""

from dataclasses import dataclass
from pathlib import Path

from diagnose.data import splits
from diagnose.data.scenario import Scenario
from diagnose.data.sources import catalog, table_source
from diagnose.engine.blobs import Ref
from diagnose.engine.cache import Workspace


@dataclass(frozen=True)
class SourceFiles:
    """A data folder, known to the cache by the content of the files that a scenario reads."""

    folder: Path
    key: dict[str, str]

    @classmethod
    def check(cls, names: list[str], folder: Path, download: bool) -> "SourceFiles":
        return cls(folder, {name: catalog.fingerprint(name, folder, download) for name in names})

    @classmethod
    def of(cls, scenario: Scenario, folder: Path, download: bool) -> "SourceFiles":
        folders = {name: table_source.fingerprint(spec, folder) for name, spec in scenario.folders.items()}
        return cls(folder, cls.check(scenario.sources, folder, download).key | folders)


def draw_split(workspace: Workspace, scenario: Scenario, files: SourceFiles, seed: int) -> Ref:
    return workspace.store.put(splits.draw_split(scenario, files.folder, seed))
