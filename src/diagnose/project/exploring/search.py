"""Finds images like a user's examples, and explains the answer on one."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from diagnose.base.errors import UserError
from diagnose.base.files import write, write_csv
from diagnose.data.labels import OOD
from diagnose.engine.runner import Runner
from diagnose.imaging.archives.archive import Archive
from diagnose.imaging.preprocessing import letterbox_all
from diagnose.problems.outputs import answer_of, gated_answer
from diagnose.project.exploring.explorer import Example
from diagnose.project.exporting.prediction import ModelViews
from diagnose.project.exporting.results import ChosenModel
from diagnose.project.folder import ProjectFolder
from diagnose.project.importing.matching import keys_of
from diagnose.project.model import ProjectModel
from diagnose.project.pixels import read_view
from diagnose.project.state import State
from diagnose.project.updating import update_project
from diagnose.reports.explanation import explanation_picture

SIMILAR_COLUMNS = ["path", "similarity", "id", "label"]


def find_similar(
    folder: ProjectFolder, names: Sequence[str], run: Runner, *, count: int, out: Path | None, unlabelled: bool
) -> list[dict[str, Any]]:
    """The most alike first. `unlabelled` leaves out the open batch too."""
    if count < 1 or not names:
        raise UserError("Give at least one image, and a count of at least 1.")
    check_output(folder, out, ".csv")
    with folder.locked():
        state = run.uncached(update_project, folder)
        examples = [find_example(state, name) for name in names]
        explorer = ProjectModel(state, run).explorer
        found = explorer.most_like(
            examples, state.pool_beyond_batch if unlabelled else [*state.pool, *state.training], count
        )
    labels = {key: each.label for key, each in state.training.items()}
    rows = [
        {"path": state.items[key].path, "similarity": round(score, 4), "id": key, "label": labels.get(key, "")}
        for key, score in found
    ]
    if out:
        write_csv(out, SIMILAR_COLUMNS, rows)
    return rows


def explain_image(
    folder: ProjectFolder, example: Example, model: ChosenModel, run: Runner, out: Path | None
) -> dict[str, Any]:
    """The answer is the one that `predict` gives."""
    predictor, size = model.predictor, model.predictor.model.input_size
    module = predictor.module(run.machine.weights_dir)
    with torch.inference_mode():
        (chances,), (p_id,) = module(torch.from_numpy(letterbox_all([example.pixels], size)))
    label, confidence = answer_of(chances.tolist(), predictor.classes, predictor.thresholds, predictor.no_finding)
    target: int | None = int((chances / torch.tensor(predictor.thresholds or 1.0).clamp(min=1e-9)).argmax())
    if predictor.segmenter:  # whose own mask says where; here is only whether the image is like the labelled ones
        label, confidence, target = "To be outlined", float(p_id), None
    label, confidence = gated_answer((label, confidence), float(p_id))
    if label == OOD:
        target = None
    with folder.locked():
        explorer = ProjectModel(State(folder), run).explorer
        explanation = explorer.explain(example, explorer.heat_maps(module.network, size, len(chances)), target)
    answer = {"label": label, "confidence": confidence, "p_id": float(p_id)}
    if out:
        write(out, explanation_picture(explanation, **answer))  # type: ignore[arg-type]
    nearest = [{name: getattr(each, name) for name in SIMILAR_COLUMNS} for each in explanation.neighbours]
    return {"path": example.path, **answer, "heat": explanation.heat_on_the_image, "nearest": nearest}


def check_output(folder: ProjectFolder, out: Path | None, suffix: str) -> None:
    """A slip must not write over an image or a round's table."""
    if out is None:
        return
    images = [folder.linked("images"), folder.linked("test_images"), folder.root / "rounds"]
    if out.is_dir() or any(place and out.resolve().is_relative_to(place.resolve()) for place in images):
        raise UserError(f"{out} is a folder, or lies among the images or the rounds. Name another file with --out.")
    if out.suffix.lower() != suffix:
        raise UserError(f"--out must end in {suffix}, and {out.name} does not.")


def find_example(state: State, name: str) -> Example:
    """By a path in the project or an id, or else any file on this machine; for a series, its folder too."""
    given = Path(name).expanduser()
    roots = [root.resolve() for root in (state.folder.images, state.folder.test_images) if root]
    whole = given.parent.resolve() / given.name
    is_outside = given.exists() and not any(map(whole.is_relative_to, roots))
    keys = (
        []
        if is_outside
        else [key for key in keys_of(state, str(whole) if given.exists() else name) if key in state.items]
    )
    if keys:
        path = state.items[keys[0]].path
        return Example(keys[0], path, read_view(state.folder.source_at(path), state.settings.reading))
    if not given.exists():
        raise UserError(f"{name!r} is no file here, and no image of the project has that path or id.")
    if given.is_dir() and state.settings.unit != "series":
        raise UserError(f"{given} is a folder. Name image files.")
    archive = Archive(given if given.is_dir() else given.parent)
    reader = ModelViews(archive, state.settings.reading, None, {})
    paths = sorted(archive.list().files) if given.is_dir() else [given.name]
    views = [pixels for _, pixels in (reader.series if state.settings.unit == "series" else reader.pictures)(paths)]
    if len(views) != 1:
        why = f"it holds {len(views)} series" if views else next(iter(reader.left_out.values()), "it is no image")
        raise UserError(f"{given} cannot serve as an example: {why}.")
    return Example(None, name, views[0])
