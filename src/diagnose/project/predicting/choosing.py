"""Which model `predict`, `explain` and `export` use: a round's, one of all labels so far, or one in a file."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from diagnose.base.config import distinct
from diagnose.base.errors import UserError
from diagnose.base.progress import warn
from diagnose.base.text import counted
from diagnose.jobs import Machine
from diagnose.project.folder import ProjectFolder
from diagnose.project.predicting.thresholds import with_sensitivities
from diagnose.project.state import State
from diagnose.project.storage.git import is_on_branch
from diagnose.project.storage.history import MODEL
from diagnose.project.updating import pull, update_project

if TYPE_CHECKING:
    from diagnose.problems.stored_model import StoredModel
    from diagnose.project.model import ProjectModel

ModelSource = ProjectFolder | Path  # a project, or a model's file
Train = Callable[[], "ProjectModel"]  # trains on all labels, here or in a flow
NO_MODEL = "There is no model yet, as no image has a usable label. Label a batch first."
_NO_GATE = "This network has no p_id, and gives any image an answer. Train it again, on at least 6 images."
_NOT_CALIBRATED = "This model's probabilities are not calibrated. Those of a model of all labels are."


def open_source(path: Path) -> ModelSource:
    """Returns a project, or else the model's file in what `train` or `export` wrote."""
    if path.is_file() and path.suffix == ".safetensors":
        return path
    return path / MODEL if (path / MODEL).is_file() and not (path / "labels").is_dir() else ProjectFolder(path)


def weights_dir_for(source: ModelSource, machine: Machine) -> Path | None:
    return (source.machine(machine) if isinstance(source, ProjectFolder) else machine).weights_dir


def choose_model(source: ModelSource, number: int | None, train: Train) -> "StoredModel":
    """Returns the model of round `number`, or of a pinned round, or else one of all labels so far."""
    if isinstance(source, Path):
        if number is not None:
            raise UserError(f"--round needs a project, and {source} is a single model.")
        return _warned(_load(source))
    pinned = source.local_setting("round")
    if number is None and pinned:
        number = int(pinned)
    return _model_of_all_labels(source, train) if number is None else model_of_round(State(source), number)


def choose_with_thresholds(
    source: ModelSource, number: int | None, train: Train, shares: Mapping[str, float]
) -> "StoredModel":
    """Returns the model of `choose_model`, with the thresholds that find these shares of these classes."""
    if isinstance(source, ProjectFolder) and number is None and not source.local_setting("round"):
        check_before_training(source, shares)
    return with_sensitivities(choose_model(source, number, train), shares)


def check_before_training(folder: ProjectFolder, shares: Mapping[str, float]) -> None:
    """Refuses classes that cannot have a sensitivity, so that a slip costs no training."""
    if shares:
        folder.settings.problem.output.of(folder.settings).check_flags(list(shares))


def newly_trained(model: "ProjectModel") -> "StoredModel":
    """Returns a model that has just been trained on all labels, with its origin."""
    if model.stored is None:
        raise UserError(NO_MODEL)
    state, labeled = model.state, len(model.state.training)
    if state.round:
        origin = f"round {state.round} with today's settings and any labels given since ({labeled:,} in all)"
    else:
        origin = f"the {counted(labeled, 'label')} given before any round"
    return _warned(replace(model.stored, origin=origin, scoring=state.settings.scoring, evaluation=model.evaluation))


def pin_round(folder: ProjectFolder, number: int) -> Path:
    """Restores a round, and has `predict` and `export` use its model if it has one. Returns the round's folder."""
    files = _restore(folder, number)
    if (files / MODEL).exists():
        folder.set_local(round=number)
    return files


def _restore(folder: ProjectFolder, number: int) -> Path:
    with folder.locked():
        if is_on_branch(folder.root):
            folder.history.seal_rounds(folder.settings.share_pixels)
        return folder.history.restore(number)


def _model_of_all_labels(folder: ProjectFolder, train: Train) -> "StoredModel":
    with folder.locked():
        has_images = _has_images(folder)
        state = update_project(folder) if has_images else pull(folder)
    if state.latest and not state.items:
        since = "the latest round was picked" if state.latest.unseen else "the latest round"
        warn(f"The images are not on this machine, so labels given since {since} are not in this model.")
        return model_of_round(state, state.round)
    is_current = state.latest and state.latest.basis == state.basis and state.latest.saw_all
    if is_current and not state.settings.final_learner:
        with suppress(UserError):  # its files may be gone, and can be made again
            model = model_of_round(state, state.round)
            # An encoder's own code may have been edited since.
            may_be_stale = model.classifier.needs_code or model.has_older_gate
            if not (has_images and (may_be_stale or _is_uncalibrated(model))):
                return model
    return newly_trained(train())


def model_of_round(state: State, number: int) -> "StoredModel":
    """Returns the model that a round has stored, which is fetched if it is not here."""
    path = _restore(state.folder, number) / MODEL
    if not path.exists():
        raise UserError(f"Round {number} has no model, as no image had a usable label then. Name a later round.")
    record = next(record for record in state.rounds if record.number == number)
    origin = f"round {number} ({counted(record.labeled, 'label')}, git tag {record.tag})"
    return _warned(replace(_load(path), origin=origin, scoring=state.settings.scoring, evaluation=record.evaluation))


def _warned(model: "StoredModel") -> "StoredModel":
    """Returns the model with all that whoever uses its answers must know. An exported one holds that already."""
    warnings = list(model.warnings)
    if not model.gate.weights:
        warnings.append(_NO_GATE)
    if model.scoring and _is_uncalibrated(model):
        warnings.append(_NOT_CALIBRATED)
    if model.scoring and model.evaluation:
        warnings += model.scoring.score_warnings(model.evaluation)
    elif model.output.unscored_warning:
        warnings.append(model.output.unscored_warning)
    return replace(model, warnings=distinct(warnings))


def _is_uncalibrated(model: "StoredModel") -> bool:
    return model.output.has_probabilities and model.calibration is None


def _load(path: Path) -> "StoredModel":
    from diagnose.problems.stored_model import StoredModel  # which imports torch

    return StoredModel.load(path)


def _has_images(folder: ProjectFolder) -> bool:
    try:
        return folder.images is None or any(folder.images.iterdir())
    except (UserError, OSError):
        return False
