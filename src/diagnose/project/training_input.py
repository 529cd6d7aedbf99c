"""Opens what `diagnose train` is pointed at: a file, a project, or a folder."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from diagnose.base.errors import UserError
from diagnose.base.files import digest_json
from diagnose.base.progress import warn
from diagnose.data.images import read_letterboxed
from diagnose.data.sources.collections import Collection
from diagnose.data.sources.training_data import TrainingData
from diagnose.engine.runner import Runner
from diagnose.engine.training_run import ArrayInput, FileInput, TrainingInput
from diagnose.imaging.archives.archive import ItemSource
from diagnose.imaging.ids import id_array
from diagnose.imaging.preprocessing import letterbox_all
from diagnose.imaging.reading import Reading
from diagnose.jobs import Machine
from diagnose.jobs.training import FILE_METHODS, TRAINABLE, FewLabels
from diagnose.problems.parts.file_trainer import FileTrainer
from diagnose.problems.registry import PROBLEMS
from diagnose.project.creation import InitOptions, create_project
from diagnose.project.examples import answers_of, patients_of
from diagnose.project.folder import ProjectFolder
from diagnose.project.model import ProjectModel
from diagnose.project.pixels import read_view, thumbnails_of
from diagnose.project.state import State
from diagnose.project.storage.index.thumbnails import Thumbnails
from diagnose.project.updating import update_project


@dataclass(frozen=True)
class ProjectData(TrainingData):
    """A project's ID labels, graded in the order of the classes, and the pool images that are likely ID."""

    ids: np.ndarray
    splits: np.ndarray
    patients: np.ndarray
    targets: np.ndarray  # 0 for a pool image, which never reaches a loss or a score
    class_count: int
    sources: list[ItemSource]
    thumbnails: Thumbnails
    reading: Reading

    def open(self, with_masks: bool, size: int | None) -> Collection:
        if with_masks:
            raise UserError(f"{self.path} has no masks, so its task cannot be segmentation.")

        def read(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            natural = self.thumbnails.natural_size
            if size is None or size == natural:
                pixels = read_letterboxed(self.thumbnails, self.ids[rows], natural)
            else:
                pixels = letterbox_all((read_view(self.sources[row], self.reading) for row in rows), size)
            return pixels, self.targets[rows]

        return Collection(self.splits, np.arange(len(self.ids)), self.patients, self.targets, self.class_count, read)


@dataclass(frozen=True)
class TrainingSource:
    """What the data says by itself, before any image is read."""

    task: str | None = None  # where the data fixes it
    trainer: type[FileTrainer] | None = None  # where its answers are files
    folders: tuple[Path, Path] | None = None  # of the images and of those files, unless it is a project
    default_method: str = "vat"

    @classmethod
    def at(cls, data: Path, answers: Path | None = None) -> Self:
        """Returns what is known of the file, folder or project. `answers` is a folder that the user has named."""
        if _is_project(data) and not answers:
            settings = ProjectFolder(data).settings
            if settings.problem.file_trainer:
                return cls(settings.task, settings.problem.file_trainer, None, FILE_METHODS[settings.masks.objective])
            return cls(settings.task if settings.task in TRAINABLE else None)
        for problem in PROBLEMS.values():
            folders = problem.file_trainer.find_folders(data, answers) if problem.file_trainer else None
            if folders:
                return cls(problem.name, problem.file_trainer, folders, "baseline")
        return cls()


@contextmanager
def opened_data(job: FewLabels, machine: Machine, runner: Callable[[Machine], Runner]) -> Iterator[TrainingInput]:
    """Yields the job's data. A folder with answer files becomes a project for so long.

    So its files are matched, placed and checked, and junk is kept from the pool, just as in any project.
    """
    source = TrainingSource.at(Path(job.data), job.mask_folder)
    if source.trainer and source.folders:
        images, answers = source.folders
        names_encoder = job.masks.pretrained and "encoder" in job.masks.model_fields_set
        options = dict(
            images=images,
            masks=answers,
            classes=job.classes or source.trainer.classes_in(answers),
            encoder=job.masks.encoder if names_encoder else None,
            weights_dir=machine.weights_dir,
        )
        with tempfile.TemporaryDirectory() as root:
            for note in create_project(Path(root), InitOptions.parse(options))[1]:
                warn(note)
            yield _project_input(ProjectFolder(Path(root)), runner(machine))  # whose cache outlives that project
    elif _is_project(Path(job.data)):
        folder = ProjectFolder(Path(job.data))
        yield _project_input(folder, runner(folder.machine(machine)))
    else:
        yield ArrayInput(TrainingData.find(job.data))


def _project_input(folder: ProjectFolder, run: Runner) -> TrainingInput:
    problem = folder.settings.problem
    if problem.name not in TRAINABLE:
        instead = "To fine-tune it, set its final_learner."
        if problem.networks:
            instead = "`diagnose next` and `diagnose predict` train its network."
        raise UserError(f"`train` does not take a {problem.name} project. {instead}")
    with folder.locked():
        model = ProjectModel.fit(update_project(folder), run, whole=True)
    if not model.has_id_label:
        raise UserError("No image of the project has a class yet. Label a batch first.")
    state = model.state
    for warning in model.warnings:
        warn(warning)
    if state.settings.learner.on_embeddings:
        warn(
            "Your own embeddings hold no network to train. So `train` trains one on the pixels, and its scores are not "
            "those of the embeddings. `diagnose report` has those."
        )
    # An image that many patients share may be a tested patient's too.
    pool = [key for key in model.likely if key not in state.patients.shared]
    if problem.file_trainer:
        return FileInput(problem.file_trainer(model.modelling, pool), state.settings.masks, model.without_networks())
    reading = state.settings.reading
    if reading.has_parts and reading.unit != "image":
        warn(
            f"`train` sees at most {reading.slices} slices, views or tiles of each {reading.nouns[0]}, and can miss a "
            "finding on the others. The project's own model sees them all by default."
        )
    return ArrayInput(_project_data(state, pool), state.settings.classes, reading)


def _project_data(state: State, pool: list[str]) -> ProjectData:
    classes = state.settings.classes
    members = {key: "train" for key, label in state.training.items() if label.label in classes}
    members |= dict.fromkeys(state.test, "test")
    targets = answers_of(state, {key: state.labels[key] for key in members}).targets
    members |= dict.fromkeys(pool, "pool")
    if state.settings.unit == "tile":
        members = _with_validation_slides(state, members)
    ids = id_array(list(members))
    patients = patients_of(state, members)
    images = thumbnails_of(state).only(ids)
    labels = [list(members.items()), targets.tolist(), patients.tolist(), len(classes)]
    return ProjectData(
        kind="project",
        path=state.folder.root,
        key=digest_json([*labels, images.shown_as, images.natural_size]),
        ids=ids,
        splits=np.array(list(members.values()), "U5"),
        patients=patients,
        targets=np.pad(targets, (0, len(ids) - len(targets))),
        class_count=len(classes),
        sources=[state.source(key) for key in members],
        thumbnails=images,
        reading=state.settings.reading,
    )


def _with_validation_slides(state: State, members: dict[str, str]) -> dict[str, str]:
    """Sets every fifth patient apart. Tiles drawn at random would touch all slides, and leave none to train on."""
    patients = sorted({state.patients.of(key) for key, split in members.items() if split == "train"})
    if len(patients) < (2 if state.test else 3):
        raise UserError("`train` needs labelled tiles of three patients: to train on, to validate and to test.")
    apart = set(patients[::5])
    for_validation = {key for key in members if state.patients.of(key) in apart}
    kept = {key: split for key, split in members.items() if split != "pool" or key not in for_validation}
    return kept | {key: "val" for key in kept if key in for_validation}


def _is_project(data: Path) -> bool:
    return (data / "params.yaml").is_file()
