"""What a folder suggests to `init` about channels."""

import random
from pathlib import Path

from ..archives.folders import LeftOut, attempt, list_files
from ..files import Files
from ..headers import Header
from ..reading import Unit

_LOOKED_AT = 200  # files


def unit_of_channels(images: Path | str) -> Unit:
    """Returns `image` if the files are flat pictures, and `series` if they are volumes or slices."""
    if not isinstance(images, Path) or not images.is_dir():
        return "series"
    paths = sorted(list_files(images).files)
    sample = random.Random(0).sample(paths, min(len(paths), _LOOKED_AT))
    headers = (attempt(Files(images).header, path) for path in sample)
    return "series" if any(_is_deep(header) for header in headers if not isinstance(header, LeftOut)) else "image"


def _is_deep(header: Header) -> bool:
    return header.is_slice or max(header.depth, len(header.frames)) > 1
