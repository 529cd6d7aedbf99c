"""Which of a project's images have arrived since this machine's last round or night."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from zipfile import BadZipFile

import numpy as np

from diagnose.base.files import replacing
from diagnose.imaging.ids import id_array, id_list
from diagnose.project.state import State

_FILE = "known-images.npz"
_FORMAT = 1
_UNUSABLE = (OSError, EOFError, ValueError, KeyError, BadZipFile)  # a damaged file is a missing one


def arrivals(state: State, indexed: Collection[str]) -> list[str]:
    """Returns their ids. Before the first round or night, they are those that were not `indexed` before the scan."""
    with suppress(*_UNUSABLE), np.load(state.folder.local / _FILE) as stored:
        indexed = id_list(stored["ids"])
    return sorted(state.items.keys() - indexed) if indexed else []


def settle_arrivals(state: State, *, but: Iterable[str] = ()) -> None:
    """Notes that the project's images are new no longer, `but` for these."""
    with replacing(state.folder.local / _FILE) as stream:
        np.savez(stream, version=_FORMAT, ids=id_array(sorted(state.items.keys() - but)))
