"""The answers of a stored model that runs on embeddings: on the project's items, and on images from elsewhere."""

import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch

from diagnose.base.errors import UserError
from diagnose.base.text import counted, first_left_out
from diagnose.engine.runner import Runner
from diagnose.imaging.archives.archive import Place
from diagnose.imaging.ids import id_array
from diagnose.jobs import Machine
from diagnose.learning.encoders.embeddings.files import read_embeddings
from diagnose.learning.encoders.embeddings.kept import EmbeddingMarks, KeptEmbeddings, folder_for
from diagnose.learning.encoders.embeddings.lookup import has_marks, keep_embeddings
from diagnose.learning.encoders.embeddings.rows import EmbeddingRows
from diagnose.learning.encoders.features import FeatureCache
from diagnose.learning.encoders.names import embeddings_in
from diagnose.problems.parts.outputs import PredictedItem
from diagnose.problems.stored_model import StoredModel
from diagnose.project.embeddings.matching import match_rows
from diagnose.project.embeddings.places import copies_root, file_of, lacking_embeddings
from diagnose.project.embeddings.taking_in import current_copy, why_none_fits
from diagnose.project.folder import ProjectFolder
from diagnose.project.pixels import images_at
from diagnose.project.predicting.running import ModelAnswer
from diagnose.project.state import State

_BLOCK = 512  # items
_NO_ROW = "the embeddings have no row for it"


def answers_on_items(model: StoredModel, state: State, keys: Sequence[str], run: Runner) -> list[ModelAnswer]:
    """Returns the answers on items of the project."""
    for name, marks in _marks(model).items():
        _checked_copy(state, name, marks)
    return _answers(model, state, keys, run)


def check_embeddings(files: Sequence[Path]) -> None:
    """Refuses a file that cannot be read, so that a slip costs no training."""
    for file in files:
        read_embeddings(file)


def predict_from_embeddings(
    model: StoredModel,
    project: ProjectFolder | None,
    place: Place,
    studies: dict[str, str],
    further: Sequence[Path],
    machine: Machine,
) -> tuple[list[PredictedItem], dict[str, str]]:
    """Returns the items in the order of their paths, and the reason for each file that was left out.

    `further` has a file for each of the model's own. Without any, those are looked in.
    """
    count = len(embeddings_in(model.classifier.encoder))
    if not count:
        raise UserError("This model looks at the images themselves, so it takes no --embeddings.")
    if project is None:
        raise UserError("This model runs on embeddings, which its file does not hold. Name its project instead.")
    if further and len(further) != count:
        raise UserError(f"The model runs on {counted(count, 'file')} of embeddings. Give --embeddings once for each.")
    with tempfile.TemporaryDirectory(dir=project.local) as scratch:
        outside = _as_a_project(project, Path(scratch), place, studies)
        for number, (name, marks) in enumerate(_marks(model).items()):
            if further:
                keys, matrix = _from_further_file(outside, further[number], marks)
            else:
                keys, matrix = _from_own_file(outside, State(project), name, marks)
            keep_embeddings(folder_for(copies_root(outside.folder), name), keys, matrix, "")
        lacking = lacking_embeddings(outside.folder, outside.items, model.classifier.encoder)
        keys = sorted(outside.items.keys() - lacking)
        if not keys:
            raise UserError(f"The embeddings cover no image in {place}. Give a file that does with --embeddings.")
        run = Runner(project.machine(machine))
        answers = dict(zip(keys, _answers(model, outside, keys, run), strict=True))
        files = sorted(outside.files)
        items = [_predicted(outside, file.path, answers[file.id]) for file in files if file.id in answers]
        return items, outside.folder.index.problems() | {file.path: _NO_ROW for file in files if file.id in lacking}


def _as_a_project(project: ProjectFolder, scratch: Path, place: Place, studies: dict[str, str]) -> State:
    """So the images get their ids, and answer to all the names that a table may give them."""
    settings = project.settings.model_copy(update={"near_duplicates": False, "study_column": None})
    folder = ProjectFolder(scratch, settings)
    folder.set_local(images=place.resolve() if isinstance(place, Path) else place)
    index, archive = folder.index, folder.archive
    index.studies_of = lambda *_: studies
    index.scan(archive, None, [project.root], settings.not_images if settings.reading.is_grouped else ())
    state = State(folder)
    if not state.items:
        raise UserError(f"There is no readable image in {place}.{first_left_out(index.problems())}")
    return state


def _from_further_file(outside: State, file: Path, marks: EmbeddingMarks) -> tuple[list[str], np.ndarray]:
    rows = read_embeddings(file)
    matched = match_rows(outside, file, rows)
    if not matched.keys:
        raise UserError(why_none_fits(outside, file, rows, matched))
    if not has_marks(marks, matched.keys, matched.matrix):
        raise _of_another_network(file, marks, matched.matrix, "Compute them as those of the project were")
    return matched.keys, matched.matrix


def _from_own_file(outside: State, own: State, name: str, marks: EmbeddingMarks) -> tuple[list[str], np.ndarray]:
    """A row of one of the project's items serves only for the same pixels, whatever file has that name elsewhere."""
    kept, file = _checked_copy(own, name, marks), file_of(own.folder, name)
    vectors = dict(zip(kept.ids(), np.load(kept.matrix, mmap_mode="r"), strict=True))
    if outside.items.keys() - own.items.keys() and file and file.exists():
        rows = read_embeddings(file)
        spare = match_rows(own, file, rows).strangers
        others = match_rows(outside, file, EmbeddingRows([rows.names[row] for row in spare], rows.vectors[spare]))
        vectors = dict(zip(others.keys, others.matrix, strict=True)) | vectors
    keys = sorted(vectors.keys() & outside.items.keys())
    return keys, np.array([vectors[key] for key in keys], np.float32).reshape(len(keys), marks["width"])


def _marks(model: StoredModel) -> dict[str, EmbeddingMarks]:
    given = (each["embeddings"] for each in model.classifier.blueprints or () if each and "embeddings" in each)
    return dict(zip(embeddings_in(model.classifier.encoder), given, strict=True))


def _checked_copy(state: State, name: str, marks: EmbeddingMarks) -> KeptEmbeddings:
    kept = current_copy(state, name)
    matrix = np.load(kept.matrix, mmap_mode="r")
    if not has_marks(marks, kept.ids(), matrix):
        raise _of_another_network(file_of(state.folder, name), marks, matrix, "Only a model of all labels can be had")
    return kept


def _of_another_network(file: Path | None, marks: EmbeddingMarks, matrix: np.ndarray, mend: str) -> UserError:
    widths = f": they have {matrix.shape[1]:,} numbers, not {marks['width']:,}" * (matrix.shape[1] != marks["width"])
    return UserError(f"The embeddings in {file} are not those that this model was trained on{widths}. {mend}.")


@torch.inference_mode()
def _answers(model: StoredModel, state: State, keys: Sequence[str], run: Runner) -> list[ModelAnswer]:
    classifier, module = model.classifier, model.module(run.weights_dir)
    pretrained = classifier.find_encoder(run.weights_dir).with_embeddings(copies_root(state.folder))
    features = FeatureCache(run.cache.features, pretrained, images_at(state, classifier.input_size), run.device)
    ordered = sorted(set(keys))
    answers: list[ModelAnswer] = []
    matrix = features.read(id_array(ordered))
    for start in range(0, len(ordered), _BLOCK):
        predictions, p_ids = module.on_maps([torch.tensor(matrix[start : start + _BLOCK])[:, :, None, None]])
        answers += map(ModelAnswer, predictions.tolist(), p_ids.tolist())
    answer_of = dict(zip(ordered, answers, strict=True))
    return [answer_of[key] for key in keys]


def _predicted(state: State, path: str, answer: ModelAnswer) -> PredictedItem:
    source = state.source_at(path)
    return PredictedItem(
        path=path,
        predictions=answer.predictions,
        p_id=answer.p_id,
        files=source.archive.files,
        stack=source.stack,
        open=source.open,
        open_case=partial(source.case, state.settings.reading),
        layout=source.layout,
    )
