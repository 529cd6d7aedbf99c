"""One training with few labels, on a file or on a project."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from diagnose.base.errors import UserError
from diagnose.base.files import digest_json, write, write_json
from diagnose.base.progress import warn
from diagnose.data.images import read_letterboxed
from diagnose.data.sources.collections import Collection
from diagnose.data.sources.training_data import TrainingData
from diagnose.engine.few_labels import ArrayInput, TrainingInput, TrainingOutcome
from diagnose.engine.runner import Runner
from diagnose.imaging.archives.archive import ItemSource
from diagnose.imaging.contact_sheets import overlay_sheet
from diagnose.imaging.ids import id_array
from diagnose.imaging.preprocessing import letterbox_all
from diagnose.imaging.reading import Reading
from diagnose.jobs import Machine
from diagnose.jobs.training import ALL_LABELS, Comparison, FewLabels, Training
from diagnose.learning.few_labels import ExampleMasks
from diagnose.learning.training_metrics import METRICS_FORMAT, TrainingMetrics
from diagnose.problems.parts.few_labels import FileTrainer
from diagnose.problems.stored_model import StoredModel
from diagnose.project import examples
from diagnose.project.creation import InitOptions, create_project
from diagnose.project.folder import ProjectFolder
from diagnose.project.model import ProjectModel
from diagnose.project.pixels import read_view
from diagnose.project.state import State
from diagnose.project.storage.index.thumbnails import Thumbnails
from diagnose.project.training_source import TrainingSource, is_project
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
class FileInput:
    """A project whose answers are files. Its problem trains on them, for as many steps as in a round."""

    trainer: FileTrainer
    model: StoredModel  # which lacks only the problem's own networks

    def prepare(self, job: Comparison, machine: Machine) -> None:
        if ALL_LABELS in job.methods:
            raise UserError(
                "With mask files, all-labels would leave none to test on. Give the largest --labeled instead."
            )

    def train(self, run: Runner, job: Training, *, keep_model: bool) -> TrainingOutcome:
        metrics, shown, networks = self.trainer.train(run, job)
        model = replace(self.model, networks=networks) if keep_model else None
        return TrainingOutcome(self.model.problem.name, metrics, shown, model)


@contextmanager
def opened_data(job: FewLabels, machine: Machine, runner: Callable[[Machine], Runner]) -> Iterator[TrainingInput]:
    """Yields the job's data. A folder with answer files becomes a project for so long.

    So its files are matched, placed and checked, and junk is kept from the pool, just as in any project.
    """
    source = TrainingSource.at(Path(job.data), job.mask_folder)
    if source.files and source.folders:
        images, answers = source.folders
        names_encoder = job.masks.pretrained and "encoder" in job.masks.model_fields_set
        options = dict(
            images=images,
            masks=answers,
            classes=job.classes or source.files.classes_in(answers),
            encoder=job.masks.encoder if names_encoder else None,
            weights_dir=machine.weights_dir,
        )
        with tempfile.TemporaryDirectory() as root:
            for note in create_project(Path(root), InitOptions.parse(options))[1]:
                warn(note)
            yield _project_input(ProjectFolder(Path(root)), runner(machine))  # whose cache outlives that project
    elif is_project(Path(job.data)):
        folder = ProjectFolder(Path(job.data))
        yield _project_input(folder, runner(folder.machine(machine)))
    else:
        yield ArrayInput(TrainingData.find(job.data))


def _project_input(folder: ProjectFolder, run: Runner) -> TrainingInput:
    problem = folder.settings.problem
    if problem.few_labels is None:
        raise UserError(
            "`train` takes one class, grade or mask an image. "
            f"For {problem.head.subject}, set the project's final_learner."
        )
    with folder.locked():
        model = ProjectModel.fit(update_project(folder), run)
    if not model.has_id_label:
        raise UserError("No image of the project has a class yet. Label a batch first.")
    state = model.state
    # An image that many patients share may be a tested patient's too.
    pool = [key for key in model.likely if key not in state.patients.shared]
    if problem.few_labels.files:
        stored = model.stored(with_networks=False)
        assert stored is not None
        return FileInput(problem.few_labels.files.trainer(model.problem, pool), stored)
    return ArrayInput(_project_data(state, pool), state.settings.classes, state.settings.reading)


def _project_data(state: State, pool: list[str]) -> ProjectData:
    classes = state.settings.classes
    members = {key: "train" for key, label in state.training.items() if label.label in classes}
    members |= dict.fromkeys(state.test, "test")
    targets = examples.answers_of(state, {key: state.labels[key] for key in members}).targets
    members |= dict.fromkeys(pool, "pool")
    ids = id_array(list(members))
    patients = examples.patients_of(state, members)
    images = examples.thumbnails_of(state).only(ids)
    content = [
        list(members.items()),
        targets.tolist(),
        patients.tolist(),
        len(classes),
        images.shown_as,
        images.natural_size,
    ]
    return ProjectData(
        kind="project",
        path=state.folder.root,
        key=digest_json(content),
        ids=ids,
        splits=np.array(list(members.values()), "U5"),
        patients=patients,
        targets=np.pad(targets, (0, len(ids) - len(targets))),
        class_count=len(classes),
        sources=[state.source(key) for key in members],
        thumbnails=images,
        reading=state.settings.reading,
    )


def train_once(
    run: Runner, job: Training, data: TrainingInput, out: Path, *, arm: str, keep_model: bool
) -> TrainingMetrics:
    """Trains, tests and records. Returns the content of metrics.json, in which `arm` is the method."""
    outcome = data.train(run, job, keep_model=keep_model)
    name = "phantom (synthetic)" if job.data == "phantom" else Path(job.data).name
    metrics = TrainingMetrics(
        version=METRICS_FORMAT, data=name, method=arm, seed=job.seed, task=outcome.task, **outcome.metrics
    )
    run.record(record_training, out, metrics, outcome.examples, outcome.model.as_bytes() if outcome.model else None)
    return metrics


def record_training(out: Path, metrics: TrainingMetrics, shown: ExampleMasks | None, model: bytes | None) -> None:
    if model:
        write(out / "model.safetensors", model)
    (out / "overlays.png").unlink(missing_ok=True)
    if shown:
        write(out / "overlays.png", overlay_sheet(shown.images, shown.truth, shown.predicted))
    write_json(out / "metrics.json", metrics)
