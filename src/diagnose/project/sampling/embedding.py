"""Computes the features of all of a project's images, a portion at a time."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from diagnose.base.progress import working
from diagnose.engine.runner import Runner
from diagnose.imaging.ids import id_array
from diagnose.project.folder import ProjectFolder
from diagnose.project.pixels import thumbnails_of
from diagnose.project.sampling.features import PoolFeatures
from diagnose.project.sampling.progress import PINS
from diagnose.project.state import State
from diagnose.project.storage.index.thumbnails import Thumbnails
from diagnose.project.updating import update_project

Pause = Callable[[], None]


def finish_embedding(folder: ProjectFolder, run: Runner) -> tuple[int, int]:
    """Takes in what is new and embeds all. Returns how many items were left to do, and how many there are."""
    with folder.locked():
        state = update_project(folder)
    with folder.busy():  # or the background would do the same images
        count = embed_pool(state, run)
    (folder.local / PINS).unlink(missing_ok=True)  # whoever asks for this wants the next model to see it all
    return count, len(state.corpus)


def embed_pool(state: State, run: Runner, *, portions: int | None = None, pause: Pause = lambda: None) -> int:
    """Embeds what is missing, or so many `portions` of it, and returns how many items that were.

    It needs no lock. `pause` is called before each batch of pictures is read or encoded, and before any write.
    """
    features = PoolFeatures.of(state, run, state.settings.learner)
    if features is None:
        return 0
    missing, total = features.missing(state.corpus), len(state.corpus)
    wanted = missing if portions is None else missing[: portions * features.portion]
    done = total - len(missing)

    def between_batches() -> None:
        pause()
        working(f"Embedding the pool: {done:,} of {total:,}")

    images = _PausingThumbnails(**vars(thumbnails_of(state, features.pretrained.size)), pause=between_batches)
    pausing = PoolFeatures(state, run, features.pretrained, images)
    for start in range(0, len(wanted), features.portion):
        pause()
        features.note(done)
        portion = wanted[start : start + features.portion]
        pausing.cache.compute(id_array(portion), pause)
        done += len(portion)
    pause()
    features.note(done)
    return len(wanted)


@dataclass(frozen=True)
class _PausingThumbnails(Thumbnails):
    pause: Pause = lambda: None

    def versions(self, ids: np.ndarray) -> np.ndarray:
        self.pause()
        return super().versions(ids)

    def pictures(self, ids: np.ndarray) -> list[np.ndarray]:
        self.pause()
        return super().pictures(ids)
