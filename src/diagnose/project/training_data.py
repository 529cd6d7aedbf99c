"""Opens whatever `diagnose train` is pointed at."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from diagnose.data import catalog, challenges
from diagnose.data.collections import Collection, codes, from_arrays
from diagnose.data.folders import list_files
from diagnose.data.images import id_array, read_squares
from diagnose.data.phantom import phantom_arrays
from diagnose.data.sources import ArraySource, read_npz
from diagnose.errors import UserError
from diagnose.files import digest_file, digest_json
from diagnose.project.index import Index
from diagnose.project.project import Project
from diagnose.project.state import State

_PAPER_SIZES = {"acdc": 154, "aptos": 256, "pcam": 96}


@dataclass(frozen=True)
class TrainingData:
    """Known to the cache by its content, or for a published folder by its files' sizes and times."""

    kind: str
    path: Path
    key: str

    @classmethod
    def find(cls, name: str) -> "TrainingData":
        path = Path(name)
        if name == catalog.PHANTOM:
            return cls(name, path, name)
        if path.is_file():
            return cls("npz", path, digest_file(path))
        if (path / "params.yaml").is_file():
            project = Project(path)
            with project.locked():
                Index(project).scan()
            state = State(project)
            patients = [state.patient(key) for key in state.corpus]
            return cls("project", path, digest_json([state.basis, state.pool, patients, state.index.thumbnails().key]))
        if path.is_dir() and (kind := challenges.recognize(path)):
            return cls(kind, path, digest_json([kind, list_files(path).files]))
        raise UserError(
            f"{name} is not an npz file, a project, or a folder in the layout of ACDC, APTOS 2019 or PatchCamelyon."
        )

    def open(self, segmentation: bool, size: int | None) -> Collection:
        if self.kind == catalog.PHANTOM:
            arrays = phantom_arrays()
            axial = {name: values[arrays[f"{name.split('_')[0]}_view"] == 0] for name, values in arrays.items()}
            return from_arrays(ArraySource("the synthetic phantom", axial), segmentation)
        if self.kind == "npz":
            return from_arrays(read_npz(self.path), segmentation)
        if segmentation != (self.kind == "acdc"):
            has = "masks, so its task is" if self.kind == "acdc" else "no masks, so its task cannot be"
            raise UserError(f"{self.path} has {has} segmentation.")
        if self.kind == "project":
            return _from_project(State(Project(self.path)))
        return challenges.open_challenge(self.kind, self.path, size or _PAPER_SIZES[self.kind])


def _from_project(state: State) -> Collection:
    """The ID labels, graded in the order of the classes, with the pool images that the latest model takes for ID."""
    members = {key: "train" for key, record in state.training.items() if record["label"] in state.settings.classes}
    members |= dict.fromkeys(state.test, "test")
    labels = [state.settings.classes.index(state.labels[key]["label"]) for key in members]
    members |= dict.fromkeys(_likely_id(state), "pool")
    ids, targets = id_array(list(members)), np.array(labels + [0] * (len(members) - len(labels)), np.int64)
    images, size = state.index.thumbnails(), state.settings.input_size
    return Collection(
        np.array(list(members.values()), "U5"),
        np.arange(len(ids)),
        codes(np.array([state.patient(key) for key in members])),
        targets,
        len(state.settings.classes),
        lambda rows: (read_squares(images, ids[rows], size), targets[rows]),
    )


def _likely_id(state: State) -> list[str]:
    import torch

    from diagnose.data.collections import MAX_POOL
    from diagnose.learning.gate import LIKELY
    from diagnose.learning.networks import run_batches
    from diagnose.learning.predictor import Predictor
    from diagnose.project.history import History
    from diagnose.project.rounds import MODEL

    with state.project.locked():
        path = state.latest and History(state.project).restore(state.latest.number) / MODEL
    if not path or not path.exists():
        raise UserError(
            "The project has no model yet to tell which pool images are ID. Label some, and run `diagnose next`."
        )
    predictor, pool = Predictor.load(path), state.pool[: 5 * MAX_POOL]
    module = predictor.module(state.project.folder("weights"))
    batches = run_batches(
        module.p_id, state.index.thumbnails(), id_array(pool), predictor.model.input_size, torch.device("cpu")
    )
    return [
        key for key, p_id in zip(pool, (value for batch in batches for value in batch), strict=True) if p_id >= LIKELY
    ]
