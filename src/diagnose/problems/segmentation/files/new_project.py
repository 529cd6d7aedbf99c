"""What the folders of images and masks say of the project that `init` makes from them."""

import glob
import math
import random
import re
import sys
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from diagnose.base.errors import UserError
from diagnose.imaging.archives.folders import LeftOut, attempt, list_files, matching
from diagnose.imaging.formats.volumes import open_volume, volume_format
from diagnose.imaging.limits import Unreadable, explaining_faults
from diagnose.imaging.masks import IGNORE
from diagnose.imaging.masks.formats.reading import read_layers
from diagnose.imaging.masks.layers import values_in
from diagnose.imaging.masks.values.legend import Legend, parse_values
from diagnose.imaging.masks.writing import split_suffix
from diagnose.problems.parts.answer_files import InitInputs
from diagnose.problems.parts.label_rows import ImportOptions
from diagnose.problems.segmentation.files.layouts import ENDINGS, FOLDERS, MASK_FOLDERS, read_description

_LOOKED_AT = 2000  # files of a folder
_OPENED = 4  # files of a pattern
_VOXELS_A_BYTE = 100
_MOST_VALUES = 32  # that a mask is taken to have, where it has to be told from an image


def complete_inputs(inputs: InitInputs, options: ImportOptions) -> InitInputs:
    """Returns the inputs with the classes, masks, unit, channels and `not_images` that the folders imply."""
    if inputs.answers and not inputs.answers.exists():
        raise UserError(f"There is no folder {inputs.answers}.")
    images = inputs.images
    if not isinstance(images, Path):
        return inputs
    inputs = _with_description(inputs, images)
    if not inputs.unit and _holds_volumes(images, inputs.answers):
        inputs = replace(inputs, unit="series")
    if not images.is_dir():
        return inputs
    segments = parse_values(options.mask_values).of_segments
    places = [place for place in (inputs.answers, inputs.test_labels) if place]
    patterns = not_images(images, places, [*inputs.classes, *segments], has_channels=bool(inputs.channels))
    return replace(inputs, not_images=patterns)


def _with_description(inputs: InitInputs, images: Path) -> InitInputs:
    """Returns the inputs with what the dataset.json of a Decathlon or nnU-Net folder says."""
    description = read_description(images) or (inputs.answers and read_description(inputs.answers))
    if not description:
        return inputs
    training, test = (description.root / name for name in MASK_FOLDERS)
    classes = [name for _, name in sorted(description.names.items()) if name.casefold() != IGNORE]
    inputs = replace(inputs, classes=inputs.classes or classes, channels=inputs.channels or description.channels)
    if inputs.answers in (None, description.root) and training.is_dir():
        inputs = replace(inputs, answers=training)
    if not inputs.test_labels and images == description.root and test.is_dir() and any(test.iterdir()):
        inputs = replace(inputs, test_labels=test)
    return inputs


def _holds_volumes(images: Path, masks: Path | None) -> bool:
    image_files = filter(Path.is_file, islice(images.rglob("*"), _LOOKED_AT))
    mask_files = islice(masks.rglob("*"), _LOOKED_AT) if masks else ()
    return any(map(volume_format, image_files)) or any(map(volume_format, mask_files))


def not_images(
    images: Path, masks: Sequence[Path], structures: Sequence[str], *, has_channels: bool = False
) -> list[str]:
    """Returns the patterns that keep masks, which lie at `masks`, and unused channels out of the project's images.

    They go into params.yaml, and so into git. They therefore name kinds of files, and never one file or patient.
    """
    files = _Files(images, sorted(name for name in list_files(images).files if not Path(name).name.startswith(".")))
    root = images.resolve()
    inner = [place.relative_to(root) for place in map(Path.resolve, masks) if place.is_relative_to(root)]
    patterns = _of_usual_names(files)
    for place in inner:
        if place.parts and (images / place).is_dir():
            patterns += _of_folder(files, place, patterns)
        else:
            patterns += _of_structures(files, structures, patterns) + _of_formats(files)
    return list(dict.fromkeys(patterns if has_channels else patterns + _of_channels(files)))


@dataclass
class _Files:
    root: Path
    names: list[str]  # sorted

    def fitting(self, pattern: str) -> list[str]:
        return matching(self.names, [pattern])

    def starting(self, start: str) -> list[str]:
        return self.names[bisect_left(self.names, start) : bisect_left(self.names, start + chr(sys.maxunicode))]

    def are_images(self, pattern: str) -> bool:
        are_masks = list(self._sampled(pattern))
        return are_masks.count(False) > are_masks.count(True)

    def are_masks(self, pattern: str) -> bool:
        are_masks = list(self._sampled(pattern))
        return bool(are_masks) and all(are_masks)

    def _sampled(self, pattern: str) -> Iterator[bool]:
        """Yields whether each is a mask, for some of the files that fit. Those that are no pictures do not count."""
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
                held = Legend(["any"]).without_blends(layers[0])[1]
            yield len(held) <= _MOST_VALUES or held == list(range(len(held)))


def _packs_like_a_mask(path: Path) -> bool:
    """Decoding a CT's mask takes seconds, and TotalSegmentator writes a hundred. No image packs so tightly."""
    if not path.name.lower().endswith((".nii.gz", ".nrrd", ".mha")):
        return False
    with explaining_faults():
        header = open_volume(path).header
    return path.stat().st_size * _VOXELS_A_BYTE < math.prod(header.shape) * header.depth


def _of_usual_names(files: _Files) -> list[str]:
    # These also hold for masks that come later, unless the user's images have such names.
    patterns = [pattern for word in FOLDERS for pattern in (f"{word}/*", f"*/{word}/*")]
    patterns += [pattern for word in ENDINGS for pattern in (f"{word}.*", f"*[-_./ ]{word}.*")]
    words = ("mask", "seg", "segmentation", "label", "gt")
    patterns += [f"*[-_./ ]{word}{number}*" for word in words for number in ("[0-9]", "[-_ ][0-9(]")]
    patterns = [pattern for pattern in patterns if not files.are_images(pattern)]
    # Images may well have such names, so these hold only where the files show it: case_mask_b.png, mask_case.png.
    left = set(files.names).difference(matching(files.names, patterns))
    loose = [pattern for word in words for pattern in (f"*[-_./ ]{word}[-_ ]*", f"{word}[-_ ]*")]
    loose = [pattern for pattern in loose if left.intersection(files.fitting(pattern))]
    return patterns + list(filter(files.are_masks, loose))


def _of_folder(files: _Files, place: Path, general: list[str]) -> list[str]:
    """Returns the pattern of the outermost folder that holds only masks, since those above it may be patients'."""
    if matching([f"{place.as_posix()}/"], general):
        return []
    inside = set(files.fitting(f"{glob.escape(place.as_posix())}/*"))
    top = f"{glob.escape(place.parts[0])}/*"
    if len(place.parts) == 1 or set(files.fitting(top)) == inside:
        return [top]
    return [f"*/{glob.escape(place.name)}/*"]


def _of_structures(files: _Files, structures: Sequence[str], general: list[str]) -> list[str]:
    """Returns the forms in which the masks among the images are named for structures."""
    words = [re.sub(r"[\s_-]+", "[-_ ]", glob.escape(name)) for name in structures]
    last = "*[-_./ ]{}.*"
    patterns = [last.format(word) for word in words if not word.isdecimal()]
    for form in (last, "{}.*", "*[-_./ ]{}[-_ ][0-9]*", "{}[-_]*", "{}/*", "*/{}/*"):
        if any(files.are_masks(form.format(word)) for word in words):
            patterns += [form.format(word) for word in words]
    patterns = [pattern for pattern in dict.fromkeys(patterns) if not files.are_images(pattern)]
    others = _other_structures(files, structures, set(matching(files.names, general + patterns)))
    return patterns + [pattern for pattern in map(last.format, map(glob.escape, others)) if files.are_masks(pattern)]


def _other_structures(files: _Files, structures: Sequence[str], masks: set[str]) -> list[str]:
    """Returns what follows several cases' names where a class does, and so is no patient's name."""
    ending = "|".join(re.sub(r"(\\?[\s_-])+", "[-_ ]", re.escape(name)) for name in structures)
    named = re.compile(f"(.*[-_./ ])({ending})", re.IGNORECASE)
    matches = (named.fullmatch(split_suffix(name)[0]) for name in masks)
    starts = {match[1] for match in matches if match}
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
    """Returns the suffixes that alone tell a mask from its image, as case.png from case.jpg."""
    split = list(map(split_suffix, files.names))
    counts = Counter(stem for stem, _ in split)
    paired = {suffix for _, suffix in split} - {suffix for stem, suffix in split if counts[stem] < 2}
    return [f"*{suffix}" for suffix in sorted(paired) if suffix and files.are_masks(f"*{suffix}")]


def _of_channels(files: _Files) -> list[str]:
    """Returns the pattern of further channels. nnU-Net has case_0000.png for the first, and case_0001.png next."""
    folder = "" if files.root.resolve().name.startswith("imagesT") else "imagesT[rs]/"
    cases = {re.sub(r"_000\d$", "_0000", split_suffix(name)[0]) for name in files.fitting(f"{folder}*")}
    firsts = {split_suffix(name)[0] for name in files.fitting(f"{folder}*_0000.*")}
    return [f"{folder}*_000[1-9].*"] if cases and cases == firsts else []
