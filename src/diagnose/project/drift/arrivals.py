"""Which of a project's images have arrived since this machine's last round or night."""

from collections.abc import Collection, Iterable

import numpy as np

from diagnose.base.files import replacing
from diagnose.imaging.ids import id_array, id_list
from diagnose.project.state import State

_FILE = "known-images.npz"
_FORMAT = 1


def arrivals(state: State, indexed: Collection[str]) -> list[str]:
    """Returns their ids. Before the first round or night, they are those that were not `indexed` before the scan."""
    path = state.folder.local / _FILE
    if path.exists():
        with np.load(path) as stored:
            indexed = id_list(stored["ids"])
    return sorted(state.items.keys() - indexed) if indexed else []


def settle_arrivals(state: State, *, but: Iterable[str] = ()) -> None:
    """Notes that the project's images are new no longer, `but` for these."""
    with replacing(state.folder.local / _FILE) as stream:
        np.savez(stream, version=_FORMAT, ids=id_array(sorted(state.items.keys() - but)))
