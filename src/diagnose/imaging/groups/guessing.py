"""What a folder suggests to `init` about channels."""

import random
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from ..archives.archive import Archive
from ..archives.folders import LeftOut, attempt
from ..headers import Header
from ..reading import Unit
from .names import mentions, stem_of, without

_LOOKED_AT = 200  # files
_USUAL_CHANNELS = ("t1", "t1ce", "t1c", "t1n", "t1gd", "t2", "t2f", "flair", "pd", "swi", "dwi", "adc", "ct", "pet")
_NUMBERED = re.compile(r"(.+)_000([0-4])")  # longer runs are rather slices


def unit_of_channels(images: Path | str) -> Unit:
    """Returns `image` if the files are flat pictures, and `series` if they are volumes or slices."""
    if not isinstance(images, Path) or not images.is_dir():
        return "series"
    archive = Archive(images)
    paths = sorted(archive.list().files)
    sample = random.Random(0).sample(paths, min(len(paths), _LOOKED_AT))
    headers = (attempt(archive.files.header, path) for path in sample)
    return "series" if any(_is_deep(header) for header in headers if not isinstance(header, LeftOut)) else "image"


def _is_deep(header: Header) -> bool:
    return header.is_slice or max(header.depth, len(header.frames)) > 1


def channel_hint(paths: Iterable[str]) -> str:
    """Returns advice if most of these files look like the channels of cases, and otherwise nothing."""
    first = sorted(paths)[:_LOOKED_AT]
    cases = defaultdict(list)
    for path in first:
        folder, _, name = stem_of(path).rpartition("/")
        if found := mentions(name, _USUAL_CHANNELS):
            cases[folder, without(name, found[-1])].append(_USUAL_CHANNELS[found[-1].channel])
        elif numbered := _NUMBERED.fullmatch(name):
            cases[folder, numbered[1]].append(f"NAME{numbered[2]}")
    siblings = [names for names in cases.values() if len(set(names)) > 1]
    if 2 * sum(map(len, siblings)) <= len(first):
        return ""
    names = ",".join(dict.fromkeys(name for names in siblings for name in names))
    return f"These files look like the channels of cases. To give each case one answer, start with --channels {names}."
