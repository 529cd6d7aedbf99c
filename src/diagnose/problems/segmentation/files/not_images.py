"""The patterns that keep masks, and further channels, out of a project's images.

They go into params.yaml, and so into git. They therefore name kinds of files, and never one file or patient.
"""

import glob
import math
import random
import re
import sys
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from diagnose.imaging.archives.folders import LeftOut, attempt, list_files, matching
from diagnose.imaging.formats.volumes import open_volume
from diagnose.imaging.limits import Unreadable, explaining_faults
from diagnose.imaging.masks.formats.colours import values_in
from diagnose.imaging.masks.formats.reading import read_layers
from diagnose.imaging.masks.legend import Legend
from diagnose.imaging.masks.writing import split_suffix
from diagnose.problems.segmentation.files.names import ENDINGS, FOLDERS

_OPENED = 4  # files of a pattern
_VOXELS_A_BYTE = 100
_MOST_VALUES = 32  # that a mask is taken to have, where it has to be told from an image


def not_images(images: Path, masks: Sequence[Path], structures: Sequence[str]) -> list[str]:
    """`masks` are the places of those that the user brings, and `structures` the names that their files may have."""
    files = _Files(images)
    inner = [each.resolve().relative_to(images.resolve()) for each in masks if _is_within(each, images)]
    # These also hold for masks that come later, unless the user's images have such names.
    patterns = [each for word in FOLDERS for each in (f"{word}/*", f"*/{word}/*")]
    patterns += [each for word in ENDINGS for each in (f"{word}.*", f"*[-_./ ]{word}.*")]
    words = ("mask", "seg", "segmentation", "label", "gt")
    patterns += [f"*[-_./ ]{word}{number}*" for word in words for number in ("[0-9]", "[-_ ][0-9(]")]
    patterns = [each for each in patterns if not files.are_images(each)]
    # Images may well have such names, so these hold only where the files show it: case_mask_b.png, mask_case.png.
    left = set(files.names).difference(matching(files.names, patterns))
    loose = [each for word in words for each in (f"*[-_./ ]{word}[-_ ]*", f"{word}[-_ ]*")]
    patterns += [each for each in loose if left.intersection(files.fitting(each)) and files.are_masks(each)]
    for place in inner:
        if place.parts and (images / place).is_dir():
            patterns += _of_folder(files, place, patterns)
        else:
            patterns += _of_structures(files, structures, patterns) + _of_formats(files)
    return list(dict.fromkeys(patterns + _of_channels(files)))


class _Files:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.names = sorted(name for name in list_files(root).files if not Path(name).name.startswith("."))

    def fitting(self, pattern: str) -> list[str]:
        return matching(self.names, [pattern])

    def starting(self, start: str) -> list[str]:
        return self.names[bisect_left(self.names, start) : bisect_left(self.names, start + chr(sys.maxunicode))]

    def are_images(self, pattern: str) -> bool:
        kinds = list(self._kinds(pattern))
        return kinds.count(False) > kinds.count(True)

    def are_masks(self, pattern: str) -> bool:
        kinds = list(self._kinds(pattern))
        return bool(kinds) and all(kinds)

    def _kinds(self, pattern: str) -> Iterator[bool]:
        """For some of the files that fit, whether each is a mask. Files that are no pictures at all do not count."""
        names = self.fitting(pattern)
        for name in random.Random(0).sample(names, min(len(names), _OPENED)):
            if attempt(_packs_like_a_mask, self.root / name) is True:
                yield True
                continue
            layers = attempt(read_layers, self.root / name)
            if isinstance(layers, LeftOut):
                if layers.reason:
                    yield False
                continue
            held = values_in(layers[0].values)
            with suppress(Unreadable):
                held = Legend(["any"]).paints(layers[0], held)[1]
            yield len(held) <= _MOST_VALUES or held == list(range(len(held)))


def _packs_like_a_mask(path: Path) -> bool:
    """Decoding a CT's mask takes seconds, and TotalSegmentator writes a hundred. No image packs so tightly."""
    if not path.name.lower().endswith((".nii.gz", ".nrrd", ".mha")):
        return False
    with explaining_faults():
        header = open_volume(path).header
    return path.stat().st_size * _VOXELS_A_BYTE < math.prod(header.shape) * header.depth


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


def _of_structures(files: _Files, structures: Sequence[str], general: list[str]) -> list[str]:
    """The forms in which the masks among the images are named for structures."""
    words = [re.sub(r"[\s_-]+", "[-_ ]", glob.escape(name)) for name in structures]
    last = "*[-_./ ]{}.*"
    patterns = [last.format(word) for word in words if not word.isdecimal()]
    for form in (last, "{}.*", "*[-_./ ]{}[-_ ][0-9]*", "{}[-_]*", "{}/*", "*/{}/*"):
        if any(files.are_masks(form.format(word)) for word in words):
            patterns += [form.format(word) for word in words]
    patterns = [each for each in dict.fromkeys(patterns) if not files.are_images(each)]
    others = _other_structures(files, structures, set(matching(files.names, general + patterns)))
    return patterns + [each for each in map(last.format, map(glob.escape, others)) if files.are_masks(each)]


def _other_structures(files: _Files, structures: Sequence[str], masks: set[str]) -> list[str]:
    """What follows several cases' names where a class does, and so is no patient's name."""
    ending = "|".join(re.sub(r"(\\?[\s_-])+", "[-_ ]", re.escape(name)) for name in structures)
    named = re.compile(f"(.*[-_./ ])({ending})", re.IGNORECASE)
    starts = {found[1] for name in masks if (found := named.fullmatch(split_suffix(name)[0]))}
    counts = Counter[str]()
    for start in starts:
        rests = [name.removeprefix(start) for name in files.starting(start) if name not in masks]
        of_the_case = set(_words(start)) - set(FOLDERS)
        stems = {split_suffix(rest)[0] for rest in rests if "/" not in rest and not rest.endswith(".dcm")}
        counts.update(stem for stem in stems if not of_the_case.intersection(_words(stem)))
    return sorted(stem for stem, count in counts.items() if count >= min(2, len(starts)))


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W\d_]{2,}", text.casefold())


def _of_formats(files: _Files) -> list[str]:
    """Where only the suffix tells a mask from its image, as case.png from case.jpg."""
    split = list(map(split_suffix, files.names))
    counts = Counter(stem for stem, _ in split)
    paired = {suffix for _, suffix in split} - {suffix for stem, suffix in split if counts[stem] < 2}
    return [f"*{suffix}" for suffix in sorted(paired) if suffix and files.are_masks(f"*{suffix}")]


def _of_channels(files: _Files) -> list[str]:
    """nnU-Net has case_0000.png for the first channel, and case_0001.png for the next."""
    folder = "" if files.root.resolve().name.startswith("imagesT") else "imagesT[rs]/"
    cases = {re.sub(r"_000\d$", "_0000", split_suffix(name)[0]) for name in files.fitting(f"{folder}*")}
    firsts = {split_suffix(name)[0] for name in files.fitting(f"{folder}*_0000.*")}
    return [f"{folder}*_000[1-9].*"] if cases and cases == firsts else []
