"""The patterns that keep masks, and further channels, out of a project's images.

They go into params.yaml, and so into git. They therefore name kinds of files, and never one file or patient.
"""

import glob
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from diagnose.data.folders import LeftOut, attempt, list_files
from diagnose.data.imaging.limits import Unreadable
from diagnose.data.imaging.naming import folder_of
from diagnose.data.masks.colours import values_in
from diagnose.data.masks.legend import Legend
from diagnose.data.masks.reading import read_layers
from diagnose.data.masks.writing import split_suffix
from diagnose.exchange.mask_names import ENDINGS, FOLDERS
from diagnose.storage.index import matching

_OPENED = 3  # files of a pattern
_MOST_VALUES = 32  # that a mask is taken to have, where it has to be told from an image


def not_images(images: Path, masks: Sequence[Path], structures: Sequence[str]) -> list[str]:
    """`masks` are the places of those that the user brings, and `structures` the names that their files may have."""
    files = _Files(images)
    inner = [each.resolve().relative_to(images.resolve()) for each in masks if _is_within(each, images)]
    # These also hold for masks that come later, unless the user's images have such names.
    patterns = [each for word in FOLDERS for each in (f"{word}/*", f"*/{word}/*")]
    patterns += [each for word in ENDINGS for each in (f"{word}.*", f"*[-_./ ]{word}.*")]
    patterns += [f"*[-_./ ]{word}{number}*" for word in ("mask", "seg") for number in ("[0-9]", "[-_ ][0-9(]")]
    patterns += [f"*[-_./ ]{word}[-_ ][0-9(]*" for word in ("segmentation", "label", "gt")]
    patterns = [each for each in patterns if not files.are_images(each)]
    for place in inner:
        if place.parts and (images / place).is_dir():
            patterns += _of_folder(files, place, patterns)
        else:
            patterns += _of_structures(files, structures)
    return list(dict.fromkeys(patterns + _of_channels(files)))


class _Files:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.names = sorted(name for name in list_files(root).files if not Path(name).name.startswith("."))

    def fitting(self, pattern: str) -> list[str]:
        return matching(self.names, [pattern])

    def are_images(self, pattern: str) -> bool:
        kinds = list(self._kinds(pattern))
        return kinds.count(False) > kinds.count(True)

    def are_masks(self, pattern: str) -> bool:
        kinds = list(self._kinds(pattern))
        return bool(kinds) and all(kinds)

    def _kinds(self, pattern: str) -> Iterator[bool]:
        """For some of the files that fit, whether each is a mask. Files that are no pictures at all do not count."""
        names = self.fitting(pattern)
        for name in names[:: len(names) // _OPENED + 1]:
            layers = attempt(read_layers, self.root / name)
            if isinstance(layers, LeftOut):
                if layers.reason:
                    yield False
                continue
            held = values_in(layers[0].values)
            with suppress(Unreadable):
                held = Legend(["any"]).paints(layers[0], held)[1]
            yield len(held) <= _MOST_VALUES or held == list(range(len(held)))


def _is_within(path: Path, folder: Path) -> bool:
    return path.resolve().is_relative_to(folder.resolve())


def _of_folder(files: _Files, place: Path, general: list[str]) -> list[str]:
    """By the name of the outermost folder that holds only masks, since those above it may be patients'."""
    if matching([f"{place.as_posix()}/"], general):
        return []
    inside = set(files.fitting(f"{glob.escape(place.as_posix())}/*"))
    top = f"{glob.escape(place.parts[0])}/*"
    if len(place.parts) == 1 or set(files.fitting(top)) == inside:
        return [top]
    return [f"*/{glob.escape(place.name)}/*"]


def _of_structures(files: _Files, structures: Sequence[str]) -> list[str]:
    """The forms in which the masks among the images are named for structures."""
    words = [re.sub(r"[\s_-]+", "[-_ ]", glob.escape(name)) for name in structures]
    patterns = []
    for form in ("{}.*", "*/{}.*", "*[-_. ]{}.*", "*[-_. /]{}[-_ ][0-9]*", "{}[-_]*", "{}/*", "*/{}/*"):
        if not any(files.are_masks(form.format(word)) for word in words):
            continue
        patterns += [form.format(word) for word in words if not files.are_images(form.format(word))]
        if form == "*/{}.*":
            others = (form.format(glob.escape(word)) for word in _beside(files, [form.format(each) for each in words]))
            patterns += filter(files.are_masks, others)
    return patterns


def _beside(files: _Files, patterns: list[str]) -> list[str]:
    """The names that every folder with such a file has, as TotalSegmentator gives each case the same structures."""
    known = {name for pattern in patterns for name in files.fitting(pattern)}
    folders = set(map(folder_of, known))
    stems = defaultdict(set)
    for name in files.names:
        folder, _, last = name.rpartition("/")
        is_of_the_case = any(part.casefold() in re.split("[-_. ]", last.casefold()) for part in folder.split("/"))
        if folder in folders and name not in known and not is_of_the_case and not last.endswith(".dcm"):
            stems[folder].add(split_suffix(last)[0])
    return sorted(set.intersection(*(stems[folder] for folder in folders)))


def _of_channels(files: _Files) -> list[str]:
    """nnU-Net has case_0000.png for the first channel, and case_0001.png for the next."""
    folder = "" if files.root.resolve().name.startswith("imagesT") else "imagesT[rs]/"
    cases = {re.sub(r"_000\d$", "_0000", split_suffix(name)[0]) for name in files.fitting(f"{folder}*")}
    firsts = {split_suffix(name)[0] for name in files.fitting(f"{folder}*_0000.*")}
    return [f"{folder}*_000[1-9].*"] if cases and cases == firsts else []
