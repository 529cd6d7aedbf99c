"""Tasks that stand in for the world in a simulation."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from diagnose.data import catalog, splits
from diagnose.data.dataset import Answers
from diagnose.data.scenario import Scenario
from diagnose.project.store import Ref
from diagnose.tasks.caching import Workspace, cached_task


@dataclass(frozen=True)
class SourceFiles:
    """A data folder, known to the cache by the content of the files that a scenario reads."""

    folder: Path
    key: dict[str, str]

    @classmethod
    def check(cls, names: list[str], folder: Path, download: bool) -> "SourceFiles":
        return cls(folder, {name: catalog.fingerprint(name, folder, download) for name in names})


@cached_task
def draw_split(workspace: Workspace, scenario: Scenario, files: SourceFiles, seed: int) -> Ref:
    return workspace.store.put(splits.draw_split(scenario, files.folder, seed))


def reveal(workspace: Workspace, truth: Ref, answers: Ref, ids: Ref) -> Ref:
    """The answers so far, and the simulated reader's for `ids`."""
    store = workspace.store
    return store.put(store.get(answers, Answers).joined(store.get(truth, Answers).about(store.get(ids, np.ndarray))))


def peek(workspace: Workspace, truth: Ref, ids: Ref) -> Ref:
    """Which of `ids` are ID. Only an oracle is given this."""
    store = workspace.store
    return store.put(store.get(truth, Answers).about(store.get(ids, np.ndarray)).on_target)
