"""Judges whether a folder, a PACS or some of a project's own items look like the images that its model knows."""

import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TypedDict

import numpy as np

from diagnose.base.errors import UserError
from diagnose.base.progress import working
from diagnose.data.items import TEST_PREFIX, Item
from diagnose.data.labels import BAR
from diagnose.engine.runner import Runner
from diagnose.imaging.archives.archive import Place
from diagnose.imaging.ids import id_array, id_list
from diagnose.learning.model import Outputs
from diagnose.project.drift.comparison import KnownImages
from diagnose.project.drift.fold_model import ImageSample, blind_to
from diagnose.project.drift.new_images import NewImages, sampled
from diagnose.project.drift.verdict import DriftComparison, DriftSummary
from diagnose.project.embeddings import NOT_EMBEDDED
from diagnose.project.model import ProjectModel
from diagnose.project.patients import Patients
from diagnose.project.pixels import previews_of, thumbnails_of
from diagnose.project.predicting.choosing import NO_MODEL
from diagnose.project.state import State
from diagnose.project.storage.index.thumbnails import Thumbnails

MOST_KNOWN = 1000
_SHOWN, _SHOWN_OF_A_PATIENT = 24, 3


class JudgedImage(TypedDict):
    path: str
    p_id: float


@dataclass(frozen=True)
class Drift:
    summary: DriftSummary
    images: list[JudgedImage] = field(default_factory=list)  # the most unusual first
    shown: list[tuple[JudgedImage, np.ndarray]] = field(default_factory=list)  # the first few, with their pixels
    left_out: dict[str, str] = field(default_factory=dict)  # the reason for each file


def judge_place(state: State, place: Place, run: Runner, studies: Path | None = None) -> Drift:
    """Returns the drift of the images there that are not the project's own. The caller holds the project's lock."""
    if not can_judge(state):
        raise UserError(NO_MODEL)
    own = [key for key in _items_within(state, place) if key not in state.unembedded]
    if own:
        return _judge_own(state, own, run)
    if state.settings.learner.on_embeddings:
        raise UserError(NOT_EMBEDDED.format(place))
    with tempfile.TemporaryDirectory(dir=state.folder.local) as scratch:
        found = NewImages.read(place, state, Path(scratch), studies)
        own = sorted(found.items.keys() & state.items.keys())
        new = found.without(own)
        drift = _judge(state, new, run, len(own)) if new.items else _judge_own(state, own, run)
    return replace(drift, left_out=found.left_out)


def judge_items(state: State, keys: Sequence[str], run: Runner) -> Drift:
    """Returns the drift of some of the project's items against the others, by a model that has not seen them."""
    return _judge(state, NewImages.among(state, keys), run, 0, unseen=keys)


def can_judge(state: State, keys: Sequence[str] = ()) -> bool:
    """Returns whether there is a model without these items."""
    return any(state.training[key].on_target for key in state.training.keys() - keys)


def _items_within(state: State, place: Place) -> list[str]:
    """Returns the project's items, if the place is where it has them from, or a folder within that."""
    if isinstance(place, str):
        return list(state.items) if place == state.folder.place else []
    for prefix, root in ((TEST_PREFIX, state.folder.test_images), ("", state.folder.images)):
        if root and place.resolve().is_relative_to(root.resolve()):
            start = prefix + "".join(f"{part}/" for part in place.resolve().relative_to(root.resolve()).parts)
            return sorted({file.id for file in state.files if file.file.startswith(start)})
    return []


def _judge_own(state: State, keys: list[str], run: Runner) -> Drift:
    """A part of the archive that has no label yet is still new to the model, and is compared with the rest."""
    if state.training.keys().isdisjoint(keys):
        return judge_items(state, keys, run)
    return Drift(DriftSummary(verdict="no drift", own_images=len(keys)))


def _judge(state: State, new: NewImages, run: Runner, own: int, unseen: Sequence[str] = ()) -> Drift:
    model = ProjectModel.fit(state, run)
    images = _shown_by(new, thumbnails_of(state, model.pipeline.images.natural_size))
    on_new = model.pipeline.changed(images=images).outputs_of(id_array(list(new.items)), model.pipeline.train())
    known = _known_images(model, unseen)
    working("Comparing with the archive")
    comparison = known.compare(_sample(run.get(on_new, Outputs), new.items, new.patients))
    summary = replace(comparison.summary, own_images=own, is_sample=new.is_sample)
    keys, order = list(new.items), np.argsort(-comparison.novelty).tolist()
    rows = [
        JudgedImage(path=new.items[key].path, p_id=round(p_id, 4))
        for key, p_id in zip(keys, comparison.p_id.tolist(), strict=True)
    ]
    shown = _to_show(comparison, order)
    pictures = _shown_by(new, previews_of(state)).pictures(id_array([keys[row] for row in shown]))
    with_pixels = [(rows[row], pixels) for row, pixels in zip(shown, pictures, strict=True)]
    return Drift(summary, [rows[row] for row in order], with_pixels)


def _known_images(model: ProjectModel, unseen: Sequence[str]) -> KnownImages:
    """They are drawn at random from the corpus, since the labelled images were picked for being unlike the rest."""
    state, pipeline = model.state, model.pipeline
    keys = sorted(set(model.seen.corpus).difference(unseen))
    if len(keys) < len(model.seen.corpus):
        pipeline = blind_to(pipeline, np.setdiff1d(id_array(model.seen.corpus), id_array(keys)))
    at_random = [key for key in keys if key <= model.seen.up_to] or keys
    items = {key: state.items[key] for key in sorted(sampled(at_random, MOST_KNOWN, state.settings.seed))}

    def relatives(ids: np.ndarray) -> np.ndarray:
        patients = set(map(state.patients.of, id_list(ids)))
        return id_array([key for key in keys if state.patients.of(key) in patients])

    sample = _sample(model.outputs, items, state.patients)
    return KnownImages(pipeline, sample, relatives, partial(_classes_given, model))


def _sample(outputs: Outputs, items: dict[str, Item], patients: Patients) -> ImageSample:
    are_known = bool(patients) and all(patients.names.get(key) for key in items)
    paths = [item.path for item in items.values()]
    return ImageSample.of(outputs, id_array(list(items)), paths, list(map(patients.of, items)), are_known)


def _classes_given(model: ProjectModel, logits: np.ndarray) -> dict[str, np.ndarray]:
    """A number or a mask is not guessed as a class, and so has none here."""
    settings = model.state.settings
    output = settings.problem.output.of(settings)  # without the thresholds, which are for the model to take home
    labels = [output.guess(predictions).label for predictions in model.head.predict(logits).tolist()]
    classes = settings.classes if any(labels) else []
    return {name: np.array([name == label or name in label.split(BAR) for label in labels]) for name in classes}


def _shown_by(new: NewImages, thumbnails: Thumbnails) -> Thumbnails:
    return replace(thumbnails, database=new.index, shown_as={key: item.version for key, item in new.items.items()})


def _to_show(comparison: DriftComparison, order: list[int]) -> list[int]:
    """One odd patient's slices must not fill the page."""
    shown, counts = [], Counter[int]()
    for row in order:
        patient = int(comparison.patients[row])
        counts[patient] += 1
        if counts[patient] <= _SHOWN_OF_A_PATIENT:
            shown.append(row)
    return shown[:_SHOWN]
