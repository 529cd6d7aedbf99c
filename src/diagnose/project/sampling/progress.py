"""How far the embedding of a project's pool has come on this machine. Asking takes no heavy import."""

import json
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Literal, NotRequired, TypedDict, cast

from diagnose.base.files import write_json
from diagnose.learning.encoders.names import costs_nothing
from diagnose.learning.settings import LearnerSettings
from diagnose.project.folder import ProjectFolder
from diagnose.project.state import State
from diagnose.project.storage.busy import is_locked

WORKER_LOCK = "embedding.lock"
PINS = "samples.json"  # the sample of the model to take home, for the last few sets of labels
_FILE = "embedding.json"
_FORMAT = 1


class EmbeddingNote(TypedDict):
    done: int
    small: int  # a pool of no more items is seen whole
    learner: list[object]  # whose features they are
    machine: dict[str, object]  # where they are kept, and on which device they are computed
    features: str  # their folder within that cache
    fault: NotRequired[str]  # the kind of error that ended the background's work. Its message might name a file


class EmbeddingStatus(TypedDict):
    done: int
    total: int
    background: Literal["running", "stopped", "failed"]


def has_features_to_compute(learner: LearnerSettings) -> bool:
    return learner.pretrained and not costs_nothing(learner.encoder_name)


def features_named(learner: LearnerSettings) -> list[object]:
    return [learner.encoder_name, learner.size(0), learner.grid]


def is_embedding(folder: ProjectFolder) -> bool:
    """Returns whether the project's background process is alive."""
    path = folder.local / WORKER_LOCK
    return path.exists() and is_locked(path)


def embedding_status(state: State) -> EmbeddingStatus | None:
    """Returns how far a large pool is embedded, unless all of it is, or nothing has begun."""
    note = read_note(state.folder)
    if note is None or note["done"] >= len(state.corpus) or len(state.pool) <= note["small"]:
        return None
    status = EmbeddingStatus(done=note["done"], total=len(state.corpus), background="stopped")
    if is_embedding(state.folder):
        status["background"] = "running"
    elif "fault" in note:
        status["background"] = "failed"
    return status


def embedding_line(status: EmbeddingStatus, project: str = "") -> str:
    command = f"`diagnose embed {project}`" if project else "`diagnose embed`"
    rest = {
        "running": "The rest follow in the background.",
        "stopped": f"Each round adds some, and {command} adds the rest.",
        "failed": f"The work in the background has failed. {command} goes on, or says why it cannot.",
    }
    done, total = status["done"], status["total"]
    so_far = f"{done:,} of {total:,} are embedded ({done * 100 // total}%), and picks come from that random sample."
    return f"{so_far} {rest[status['background']]}"


def read_note(folder: ProjectFolder) -> EmbeddingNote | None:
    """Returns what was noted last, if that was for today's encoder.

    It counts no more than the cache holds, which may have been pruned, and which a round fills only after its note.
    """
    path = folder.local / _FILE
    note = json.loads(path.read_text("utf-8")) if path.exists() else {}
    is_current = note.pop("version", 0) == _FORMAT and note["learner"] == features_named(folder.settings.learner)
    if not is_current:
        return None
    noted = cast(EmbeddingNote, note)
    return noted | {"done": min(noted["done"], _rows_in(noted_features(folder, noted)))}


def noted_features(folder: ProjectFolder, note: EmbeddingNote) -> Path:
    return Path(str(note["machine"]["cache_dir"] or folder.cache), note.get("features", ""))


def _rows_in(features: Path) -> int:
    rows = 0
    for shard in features.glob("*.npy"):
        with suppress(ValueError, EOFError, FileNotFoundError):  # a damaged shard is a missing one
            rows += _length(shard)
    return rows


@lru_cache(maxsize=4096)
def _length(shard: Path) -> int:
    """A shard is named by its ids, and never changes."""
    import numpy as np

    return len(np.load(shard, mmap_mode="r"))


def write_note(folder: ProjectFolder, note: EmbeddingNote) -> None:
    write_json(folder.local / _FILE, {**note, "version": _FORMAT})
