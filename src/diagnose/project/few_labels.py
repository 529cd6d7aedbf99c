"""One training with few labels, on a file or on a project."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from diagnose.base.blobs import Ref
from diagnose.base.errors import UserError
from diagnose.base.files import digest_json, write, write_json
from diagnose.data.images import read_letterboxed
from diagnose.data.sources.collections import Collection, Division
from diagnose.data.sources.training_data import TrainingData
from diagnose.engine.runner import Runner
from diagnose.engine.steps.few_labels import (
    Setup,
    Tested,
    divide_data,
    fit_probe,
    pretrain,
    score_network,
    train_network,
)
from diagnose.imaging.archives.archive import ItemSource
from diagnose.imaging.contact_sheets import overlay_sheet
from diagnose.imaging.ids import id_array, id_list
from diagnose.imaging.preprocessing import letterbox_all
from diagnose.imaging.reading import Reading
from diagnose.jobs import Machine
from diagnose.jobs.training import FewLabels, Training
from diagnose.learning.encoders.weights import Pretrained
from diagnose.learning.few_labels import default_size
from diagnose.learning.fitting import resolve_precision
from diagnose.learning.head import TASKS
from diagnose.learning.objectives.pretext import PRETEXTS
from diagnose.learning.trained_files import TRAINING_FORMAT, file_content
from diagnose.problems.segmentation.files.folders import images_and_masks
from diagnose.project import examples
from diagnose.project.few_masks import MaskData, make_project, train_on_masks
from diagnose.project.folder import ProjectFolder
from diagnose.project.model import ProjectModel
from diagnose.project.pixels import read_view, source_of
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
    class_names: list[str]

    def open(self, segmentation: bool, size: int | None) -> Collection:
        if segmentation:
            raise UserError(f"{self.path} has no masks, so its task cannot be segmentation.")

        def read(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            if size in (None, self.thumbnails.natural_size):
                return read_letterboxed(self.thumbnails, self.ids[rows], self.thumbnails.natural_size), self.targets[
                    rows
                ]
            pictures = (read_view(self.sources[row], self.reading) for row in rows)
            return letterbox_all(pictures, size or 0), self.targets[rows]

        return Collection(self.splits, np.arange(len(self.ids)), self.patients, self.targets, self.class_count, read)


@contextmanager
def opened_data(job: FewLabels, machine: Machine, runner: Callable[[Machine], Runner]) -> Iterator[TrainingData]:
    if not (folders := images_and_masks(Path(job.data), job.mask_folder)):
        yield find_data(job.data, machine, runner)
        return
    with tempfile.TemporaryDirectory() as project:
        make_project(Path(project), *folders, job, machine)
        yield find_data(project, machine, lambda _: runner(machine))  # whose cache outlives that project


def find_data(name: str, machine: Machine, runner: Callable[[Machine], Runner]) -> TrainingData:
    if not (Path(name) / "params.yaml").is_file():
        return TrainingData.find(name)
    folder = ProjectFolder(Path(name))
    with folder.locked():
        state = update_project(folder)
        model = ProjectModel(state, runner(folder.machine(machine)))
    classes = state.settings.classes
    if state.settings.task == "multilabel":
        raise UserError(
            "`train` takes one class, grade or mask an image. For findings, set the project's final_learner."
        )
    if not model.has_id_label:
        raise UserError("No image of the project has a class yet. Label a batch first.")
    if model.outlines:
        return MaskData.of(model)
    members = {key: "train" for key, each in state.training.items() if each.label in classes}
    members |= dict.fromkeys(state.test, "test")
    targets = examples.answers_of(state, {key: state.labels[key] for key in members}).targets
    likely = id_list(model.run.get(model.gated.part("likely"), np.ndarray))
    # An image that many patients share may be a tested patient's too.
    members |= {key: "pool" for key in likely if key not in state.patients.shared}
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
        path=folder.root,
        key=digest_json(content),
        ids=ids,
        splits=np.array(list(members.values()), "U5"),
        patients=patients,
        targets=np.pad(targets, (0, len(ids) - len(targets))),
        class_count=len(classes),
        sources=[source_of(folder, state.items[key].path) for key in members],
        thumbnails=images,
        reading=state.settings.reading,
        class_names=classes,
    )


def train_once(
    run: Runner, job: Training, data: TrainingData, out: Path, *, arm: str, keep_model: bool
) -> dict[str, Any]:
    """Trains, tests and records. Returns the metrics, in which `arm` is the method."""
    name = "phantom (synthetic)" if job.data == "phantom" else Path(job.data).name
    metrics: dict[str, Any] = {"version": TRAINING_FORMAT, "data": name, "method": arm, "seed": job.seed}
    if isinstance(data, MaskData):
        found, tested, predictor = train_on_masks(run, job, data)
        model = predictor.as_bytes() if keep_model else None
    else:
        found, tested, model = _train_on_arrays(run, job, data, keep_model)
    run.record(record_training, out, metrics | found, tested, model)
    return metrics | found


def _train_on_arrays(
    run: Runner, job: Training, data: TrainingData, keep_model: bool
) -> tuple[dict[str, Any], Tested, bytes | None]:
    """Divide, pre-train, train at each λ, and test the best."""
    if job.method == "mean-teacher":
        raise UserError("mean-teacher needs a folder of images with masks, or a segmentation project.")
    regimen = job.regimen.changed(precision=resolve_precision(job.regimen.precision, run.device))
    counts = {"budget": job.labeled, "validation": job.validation}
    division = run(
        divide_data, data, segmentation=regimen.task == "segmentation", size=regimen.input_size, seed=job.seed, **counts
    )
    labeled, validation, pool = (division.part(name) for name in ("labeled", "validation", "pool"))
    parts = run.get(division, Division)
    uses_vat = job.method.startswith("vat")
    if uses_vat and not len(parts.pool):
        raise UserError("Variance-Aware Training needs unlabelled images. Leave some with --labeled N.")
    size = default_size(regimen, max(parts.labeled.images.shape[1:3]))
    pretrained = Pretrained.find(regimen.encoder_name, size, run.machine.weights_dir) if regimen.pretrained else None
    setup = Setup(regimen, parts.classes, size, pretrained, job.seed)
    encoder = None
    if job.method in PRETEXTS:
        encoder = run(
            pretrain,
            setup,
            job.method,
            steps=regimen.pretrain_steps,
            labeled_images=labeled.part("images"),
            pool=pool,
            device=run.device,
        )
    trials: dict[float | None, Ref] = {}
    for strength in job.lambdas if uses_vat else [None]:
        run.stage = job.method if strength is None else f"{job.method} at λ = {strength:g}"
        trials[strength] = run(
            train_network,
            setup,
            labeled=labeled,
            validation=validation,
            encoder=encoder and encoder.part("weights"),
            pool=pool,
            strength=strength,
            late=job.method == "vat-late",
            device=run.device,
        )
    scores = {strength: trial.content["validation_score"] for strength, trial in trials.items()}
    best = max(scores, key=scores.__getitem__)
    tested = run.get(run(score_network, setup, trials[best].part("weights"), division.part("test"), run.device), Tested)
    probe_score = None
    if regimen.starts_from_probe:
        probe_score = run(
            score_network, setup, run(fit_probe, setup, labeled, run.device), division.part("test"), run.device
        ).content["score"]
    chosen = trials[best].content
    pretraining_seconds = encoder.content["seconds"] if encoder else 0
    described: dict[str, Any] = {"version": TRAINING_FORMAT, "task": regimen.task, "encoder": regimen.encoder_name}
    described |= {"input_size": size, "classes": parts.classes}
    metrics = {
        **described,
        "labeled": parts.units,
        "validation_labels": len(np.unique(parts.validation.volumes)),
        "score": TASKS[regimen.task].score_name,
        "test_score": tested.score,
        "validation_score": scores[best],
        "lambda": best,
        "search": [{"lambda": strength, "validation_score": score} for strength, score in scores.items() if uses_vat],
        "probe_test_score": probe_score,
        **{name: chosen[name] for name in ("steps", "best_step", "converged", "diverged", "curve")},
        "seconds": chosen["seconds"] + pretraining_seconds,
        "total_seconds": sum(trial.content["seconds"] for trial in trials.values()) + pretraining_seconds,
    }
    model = None
    if isinstance(data, ProjectData):
        described = described | {"class_names": data.class_names, "reading": data.reading}
    if keep_model:
        weights = run.get(trials[best].part("weights"), dict)
        seen = parts.labeled.images, parts.validation.images, parts.pool
        model = file_content(described, weights, seen, job.seed, run.device)
    return metrics, tested, model


def record_training(out: Path, metrics: dict[str, Any], tested: Tested, model: bytes | None) -> None:
    if model:
        write(out / "model.safetensors", model)
    (out / "overlays.png").unlink(missing_ok=True)
    if tested.examples:
        write(out / "overlays.png", overlay_sheet(**tested.examples))
    write_json(out / "metrics.json", metrics)
