"""What a project hands over: its predictions, model and labelled set."""

import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from diagnose.base.errors import UserError
from diagnose.base.files import write_csv
from diagnose.base.progress import warn
from diagnose.base.text import counted
from diagnose.imaging.archives.archive import Place
from diagnose.imaging.archives.opening import open_archive
from diagnose.jobs import Machine
from diagnose.project.exporting.dataset import write_dataset
from diagnose.project.folder import ProjectFolder
from diagnose.project.state import State
from diagnose.project.storage.git import is_on_branch
from diagnose.project.storage.history import MODEL
from diagnose.project.updating import pull, update_project
from diagnose.reports.project.status import score_warnings

if TYPE_CHECKING:
    from diagnose.learning.predictor import Predictor
    from diagnose.project.exporting.prediction import Predictions
    from diagnose.project.trained_model import TrainedModel

Train = Callable[[], "TrainedModel"]  # trains on all labels, here or in a flow
_UNSCORED = "This model's masks have not been scored on a test set, so check them before you use their sizes."
NO_MODEL = "There is no model yet, as no image has a class. Label a batch first."


@dataclass(frozen=True)
class ChosenModel:
    predictor: "Predictor"
    origin: str  # a phrase that names its round
    evaluation: dict[str, Any] | None

    @property
    def warnings(self) -> list[str]:
        warnings = self.predictor.warnings + score_warnings(self.evaluation)
        if self.predictor.segmenter and self.evaluation is None and _UNSCORED not in warnings:
            warnings.append(_UNSCORED)
        return warnings


def predict(
    source: ProjectFolder | Path,
    images: Place,
    *,
    out: Path | None,
    number: int | None,
    machine: Machine,
    train: Train,
    dicom_seg: bool = False,
    outline_ood: bool = False,
) -> "tuple[Predictions, ChosenModel]":
    """`source` is a project, or a model's file. `out` is a table, or for masks a folder."""
    if isinstance(images, Path) and not images.is_dir():
        raise UserError(f"{images} is a file. Name its folder." if images.exists() else f"There is no folder {images}.")
    from diagnose.base.devices import resolve_device
    from diagnose.problems.segmentation.outputs import check_mask_folder, outline_all
    from diagnose.project.exporting.prediction import predict_archive

    folder, outlines = source if isinstance(source, ProjectFolder) else None, gives_masks(source)
    if dicom_seg and not (outlines and out):
        raise UserError("--dicom-seg needs a model that outlines, and a folder to write to.")
    if outline_ood and not outlines:
        raise UserError(
            "--outline-ood needs a model that outlines. The probabilities of an ood image are always given."
        )
    own = [folder.root.resolve() / name for name in ("rounds", "masks")] if folder else []
    if out and ((out.is_dir() and not outlines) or any(map(out.resolve().is_relative_to, own))):
        raise UserError(f"{out} is a folder, or belongs to a round. Name another file with --out.")
    if out and outlines:
        check_mask_folder(out, images)
    model, device = choose_model(source, number, train), resolve_device(machine.device)
    with tempfile.TemporaryDirectory() as catalogue:
        archive = open_archive(images, Path(catalogue), folder.settings.pacs if folder else None)
        found = predict_archive(model.predictor, archive, device, _weights_dir(source, machine))
        if outlines:
            return outline_all(model.predictor, found, device, out, dicom_seg=dicom_seg, outline_ood=outline_ood), model
    if out:
        write_csv(out, found.columns, found.rows)
    return found, model


def open_source(path: Path) -> ProjectFolder | Path:
    """A project, or else the model in what `train` or `export` wrote."""
    if path.is_file() and path.suffix == ".safetensors":
        return path
    return path / MODEL if (path / MODEL).is_file() and not (path / "labels").is_dir() else ProjectFolder(path)


def gives_masks(source: ProjectFolder | Path) -> bool:
    if isinstance(source, ProjectFolder):
        return source.settings.task == "segmentation"
    from diagnose.learning.trained_files import task_of_file

    return task_of_file(source) == "segmentation"


def export(
    source: ProjectFolder | Path, out: Path, *, number: int | None, machine: Machine, train: Train
) -> ChosenModel:
    _check_export_folder(out)
    if isinstance(source, Path) and source.resolve().parent == out.resolve():
        raise UserError(f"{out} holds the model itself. Name another folder with --out.")
    return _export(source, choose_model(source, number, train), out, machine)


def keep_model(folder: ProjectFolder, trained: "TrainedModel", machine: Machine) -> Path:
    """Leaves the export of a model of all labels in the project, and returns where it is."""
    _check_export_folder(out := folder.root / "model")
    _export(folder, _chosen(trained, State(folder)), out, machine)
    return out


def _check_export_folder(out: Path) -> None:
    if out.exists() and not (out / "model.safetensors").exists() and (out.is_file() or any(out.iterdir())):
        raise UserError(f"{out} holds other files, which the export could overwrite. Name an empty folder.")


def _weights_dir(source: ProjectFolder | Path, machine: Machine) -> Path | None:
    return (source.machine(machine) if isinstance(source, ProjectFolder) else machine).weights_dir


def _export(source: ProjectFolder | Path, model: ChosenModel, out: Path, machine: Machine) -> ChosenModel:
    from diagnose.project.exporting.export import export_model

    export_model(
        replace(model.predictor, warnings=model.warnings),
        model.origin,
        model.evaluation,
        out,
        _weights_dir(source, machine),
    )
    return model


def dataset(folder: ProjectFolder, out: Path, *, class_folders: bool) -> list[dict[str, Any]]:
    with folder.locked():
        return write_dataset(update_project(folder), out, class_folders=class_folders)


def restore(folder: ProjectFolder, number: int) -> Path:
    """Brings a round's files back."""
    with folder.locked():
        if is_on_branch(folder.root):
            folder.history.seal_rounds(folder.settings.share_pixels)
        return folder.history.restore(number)


def pin_round(folder: ProjectFolder, number: int) -> Path:
    """Restores a round, and has `predict` and `export` use its model if it has one."""
    files = restore(folder, number)
    if (files / MODEL).exists():
        folder.set_local(round=number)
    return files


def choose_model(folder: ProjectFolder | Path, number: int | None, train: Train) -> ChosenModel:
    """That of round `number`, or of a restored round, or else one of all labels so far."""
    if isinstance(folder, Path):
        if number is not None:
            raise UserError(f"--round needs a project, and {folder} is a single model.")
        from diagnose.learning.trained_files import load_any

        return ChosenModel(load_any(folder), "the training", None)
    pinned = folder.local_setting("round")
    if number is None and pinned:
        number = int(pinned)
    return _model_of_all_labels(folder, train) if number is None else _model_of_round(State(folder), number)


def _model_of_all_labels(folder: ProjectFolder, train: Train) -> ChosenModel:
    with folder.locked():
        has_images = _has_images(folder)
        state = update_project(folder) if has_images else pull(folder)
    is_current = state.latest and state.latest.basis == state.basis and not state.settings.final_learner
    if state.latest and not state.items:
        warn("The images are not on this machine, so labels given since the latest round are not in this model.")
        return _model_of_round(state, state.round)
    if is_current:
        with suppress(UserError):  # its files may be gone, and can be made again
            model = _model_of_round(state, state.round)
            if model.predictor.model.needs_code and has_images:  # which may have been edited since
                return _chosen(train(), state)
            if not model.predictor.has_older_gate or not has_images:
                return model
    return _chosen(train(), state)


def _chosen(trained: "TrainedModel", state: State) -> ChosenModel:
    if trained.predictor is None:
        raise UserError(NO_MODEL)
    if state.round:
        origin = f"round {state.round} with the labels given since ({trained.labeled:,} in all)"
    else:
        origin = f"the {counted(trained.labeled, 'label')} given before any round"
    return ChosenModel(trained.predictor, origin, trained.evaluation)


def _has_images(folder: ProjectFolder) -> bool:
    try:
        return folder.images is None or any(folder.images.iterdir())
    except (UserError, OSError):
        return False


def _model_of_round(state: State, number: int) -> ChosenModel:
    if not (path := restore(state.folder, number) / MODEL).exists():
        raise UserError(f"Round {number} has no model, as no image had a class then. Label a batch first.")
    from diagnose.learning.predictor import Predictor

    record = next(record for record in state.rounds if record.number == number)
    origin = f"round {number} ({counted(record.labeled, 'label')}, git tag {record.tag})"
    return ChosenModel(Predictor.load(path), origin, record.evaluation)
