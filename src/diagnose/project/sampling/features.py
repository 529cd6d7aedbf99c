"""Which of a project's images have their features, and how many more are worth a wait."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

from diagnose.data.images import Images
from diagnose.engine.runner import Runner
from diagnose.imaging.ids import id_array, id_list
from diagnose.learning.encoders.features import FeatureCache
from diagnose.learning.encoders.names import Kind, kind_of
from diagnose.learning.encoders.weights import Pretrained
from diagnose.learning.settings import LearnerSettings
from diagnose.project.pixels import thumbnails_of
from diagnose.project.sampling.progress import (
    EmbeddingNote,
    features_named,
    has_features_to_compute,
    is_embedding,
    noted_features,
    read_note,
    write_note,
)
from diagnose.project.settings import THUMBNAIL_FOR_SCRATCH
from diagnose.project.state import State

# An encoder's work on a picture of 112 px goes by the size of its weights: about 1 ms of a core for each megabyte.
WORK_OF_A_WAIT = 20_000  # in those units. Two cores take about nine seconds
_LEAST_WORK = 5  # for reading the picture
_WORK_OF_OWN_CODE = 100  # whose weights cannot be seen
_ON_A_GPU = 50  # times as many
_SMALL = 4  # portions
_FIRST_BLOCK = 4096


class PoolFeatures:
    """`portion` is how many items somebody may be asked to wait for. No clock has a say in it."""

    def __init__(self, state: State, run: Runner, pretrained: Pretrained, images: Images) -> None:
        self.state, self.run, self.pretrained = state, run, pretrained
        self.cache = FeatureCache(run.cache.features, pretrained, images, run.device)
        work = max(sum(map(_work, pretrained.parts)), _LEAST_WORK) * state.settings.reading.pictures
        self.portion = max(1, round(WORK_OF_A_WAIT / work)) * (1 if run.device.type == "cpu" else _ON_A_GPU)
        self.small = _SMALL * self.portion  # a pool of no more is always seen whole

    @classmethod
    def of(cls, state: State, run: Runner, learner: LearnerSettings) -> Self | None:
        """Returns those by which this learner sees the pool, unless it has none to compute."""
        if not has_features_to_compute(learner):
            return None
        size = learner.size(THUMBNAIL_FOR_SCRATCH)
        pretrained = Pretrained.find(learner.encoder_name, size, run.weights_dir, learner.grid)
        return cls(state, run, pretrained, thumbnails_of(state, size))

    def missing(self, keys: Sequence[str]) -> list[str]:
        return id_list(self.cache.missing(id_array(keys))) if keys else []

    def first_missing(self, keys: Sequence[str], count: int) -> list[str]:
        """Returns the first `count` of them that lack features. It looks no further than it must."""
        found: list[str] = []
        start, end = 0, _FIRST_BLOCK
        while start < len(keys) and len(found) < count:
            found += self.missing(keys[start:end])
            start, end = end, 4 * end
        return found[:count]

    def note(self, done: int) -> None:
        """Notes that so many of the corpus are embedded, and where, for `status` and for the background."""
        machine = self.run.machine.anchored().model_dump(mode="json", include={"device", "cache_dir", "weights_dir"})
        if self.run.cache.root == self.state.folder.cache.resolve():
            machine["cache_dir"] = None  # so that it moves with the project
        learner = features_named(self.state.settings.learner)
        features = str(self.cache.folder.relative_to(self.run.cache.root))
        note = EmbeddingNote(done=done, small=self.small, learner=learner, machine=machine, features=features)
        write_note(self.state.folder, note)


def raise_count(state: State, run: Runner, learner: LearnerSettings, done: int) -> None:
    """Counts what a model embeds for itself, as a report's does. The background keeps its own count."""
    note = read_note(state.folder)
    if note is None or note["done"] >= done or is_embedding(state.folder):
        return
    features = PoolFeatures.of(state, run, learner)
    if features and features.cache.folder.resolve() == noted_features(state.folder, note).resolve():
        write_note(state.folder, note | {"done": done})


def _work(part: Pretrained) -> float:
    megabytes = _WORK_OF_OWN_CODE if kind_of(part.name) is Kind.OWN else Path(part.path).stat().st_size / 1e6
    return megabytes * (part.size / 112) ** 2
