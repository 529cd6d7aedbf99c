"""Finds the image that a mask file belongs to, and the structure that it is named for."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from diagnose.base.errors import UserError
from diagnose.data.items import TEST_PREFIX
from diagnose.imaging.archives.folders import folder_of
from diagnose.imaging.masks.formats.reading import Layer
from diagnose.imaging.masks.writing import split_suffix
from diagnose.problems.label_rows import LabelRow
from diagnose.problems.project_view import ItemLookup, ProjectView
from diagnose.problems.segmentation.files.names import ENDINGS, FINAL, FOLDERS, mask_name_of

_WORD = f"(?:{'|'.join(ENDINGS)})"
_ENDING = re.compile(f"[-_. ]{_WORD}$", re.IGNORECASE)
_BEGINNING = re.compile(f"(^|/){_WORD}[-_. ](?=[^/]+$)", re.IGNORECASE)
_NUMBERED = re.compile(rf"((?:.*[-_. /])?{_WORD})[-_. ]?\(?\d+\)?", re.IGNORECASE | re.DOTALL)
_AROUND_A_STRUCTURE = re.compile(f"^({_WORD}[-_. ])+|([-_. ]{_WORD})+$", re.IGNORECASE)
_COPY_NUMBER = re.compile(r" ?\(\d+\)$")
_VERSION = re.compile(r"\d\d?")
_SEPARATOR = re.compile("[-_. ]+")


class Match(NamedTuple):
    keys: list[str]  # several where an image has several time points, or its series was split
    structure: str = ""  # as the file's path has it, if the file outlines just one
    is_numbered: bool = False  # one of several files that outline an image together, as case_mask_2.png is


class MaskMatcher:
    def __init__(self, state: ProjectView, finder: ItemLookup, is_known: Callable[[str], bool]) -> None:
        self.state, self.finder, self.is_known, self.in_test_folder = state, finder, is_known, finder.in_test_folder

    def by_uids(self, layers: list[Layer]) -> dict[str | None, list[Layer]]:
        """A DICOM object says itself which images it is of. None has what fits no image."""
        found: dict[str | None, list[Layer]] = defaultdict(list)
        for layer in [each for each in layers if each.contours != []] or layers:
            row = LabelRow("", instance=layer.instance, series=layer.series)
            keys = self.finder.find_all(replace(row, series="")) if layer.instance else []
            if not keys and layer.series:
                keys = self.finder.find_all(row)
            found[only_one(keys) if keys else None].append(layer)
        return found

    def by_name(self, name: str) -> Match | None:
        """`name` is the path within the folder of masks. The match's structure may be one that is not known."""
        if name.casefold() in self._own_names:
            return Match([self._own_names[name.casefold()]])
        stem = split_suffix(name)[0]
        if match := self._whole(stem):
            return match
        readings = list(_readings(stem))
        for image, written in readings:
            structure = next(filter(self.is_known, (written, _AROUND_A_STRUCTURE.sub("", written))), None)
            if structure and (match := self._whole(image)):
                return Match(match.keys, structure)
        for image, written in readings:
            with suppress(UserError):  # a guess that fits several images is a bad one
                if match := self._whole(image):
                    return Match(match.keys, _AROUND_A_STRUCTURE.sub("", written))
        return None

    def structure_named(self, key: str, file_name: str) -> str:
        """The known structure that the name of this item's mask ends in, unless that is part of the image's name."""
        of_image = self.state.items[key].path.casefold() if key in self.state.items else ""
        stem = _AROUND_A_STRUCTURE.sub("", split_suffix(file_name)[0])
        tails = [stem, *(stem[found.end() :] for found in _SEPARATOR.finditer(stem))]
        structures = [tail for tail in tails if self.is_known(tail) and not tail.isdecimal()]
        return next((each for each in structures if each.casefold() not in of_image), "")

    def time_points(self, keys: list[str]) -> list[str]:
        """With the other items that come from the same volume file."""
        return list(dict.fromkeys(other for key in keys for other in self._from_one_file.get(key, [key])))

    def _whole(self, stem: str) -> Match | None:
        if keys := self._images(stem):
            return Match(keys)
        numbered = _NUMBERED.fullmatch(stem)
        keys = self._images(numbered[1]) if numbered else []
        return Match(keys, is_numbered=True) if keys else None

    def _images(self, stem: str) -> list[str]:
        for path in _paths_of_image(stem):
            if keys := self._named(path):
                return keys
            folder, _, last = path.rpartition("/")
            if not last or _AROUND_A_STRUCTURE.sub("", last).casefold() in ENDINGS:  # as case_1/segmentation.nii.gz
                inside = self._in_folder.get(folder, [])
                if keys := inside if len(inside) == 1 else self._named(folder):
                    return keys
        return []

    def _named(self, path: str) -> list[str]:
        if not path.rpartition("/")[2]:
            return []
        names = shortened(path)
        for name in (*names, *(f"{each}_0000" for each in names)):  # nnU-Net's first channel
            if keys := self.finder.find_all(LabelRow("", id=name)):
                return keys
        return []

    @cached_property
    def _own_names(self) -> dict[str, str]:
        names = {} if self.in_test_folder else mask_name_of(self.state)
        return {name.casefold(): key for key, name in names.items()}

    @cached_property
    def _in_folder(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for key, item in self.state.items.items():
            if item.path.startswith(TEST_PREFIX) == self.in_test_folder:
                found[folder_of(item.path.removeprefix(TEST_PREFIX))].append(key)
        return found

    @cached_property
    def _from_one_file(self) -> dict[str, list[str]]:
        keys = defaultdict(list)
        for file in self.state.files:
            keys[file.file].append(file.id)
        return {key: together for together in keys.values() if len(together) > 1 for key in together}


def only_one(keys: list[str]) -> str:
    if len(keys) > 1:
        raise UserError("it fits several stacks of one series. Name it as batch.csv names the mask of one")
    return keys[0]


def images_named(state: ProjectView, file_name: str, is_known: Callable[[str], bool]) -> set[str]:
    """Every item that a file of this name could be taken for, in whatever folder it lay."""
    items = defaultdict(set)
    for key, mask_name in mask_name_of(state).items():
        for path in (mask_name, *(file.path for file in state.items[key].files)):
            stem = split_suffix(re.sub(r"#\d+$", "", path.rpartition("/")[2]))[0].casefold()
            items[stem].add(key)
            items[stem.removesuffix("_0000")].add(key)
    stem = split_suffix(file_name)[0].casefold()
    numbered = _NUMBERED.fullmatch(stem)
    original = _COPY_NUMBER.sub("", stem)
    readings = list(_readings(original))
    images = [stem, numbered[1] if numbered else "", original]
    images += [image for image, written in readings if is_known(_AROUND_A_STRUCTURE.sub("", written))]
    # As case_corrected or Copy of case. The 2 of final_2 is a version, and no image.
    images += [image for image, _ in readings if original.startswith(image) or not _VERSION.fullmatch(image)]
    return next((items[name] for image in images for name in shortened(image) if name in items), set())


def shortened(stem: str) -> list[str]:
    """It, then without each further ending, as of case-Segmentation-label, and last without the start of mask_case."""
    stems = [stem]
    while _ENDING.search(stems[-1]):
        stems.append(_ENDING.sub("", stems[-1]))
    return list(dict.fromkeys([*stems, _BEGINNING.sub(r"\1", stems[-1])]))


def _paths_of_image(stem: str) -> list[str]:
    """The folders of masks in a path are not in its image's, or are called `images` there."""
    *folders, last = stem.split("/")
    are_of_masks = [folder.casefold() in (*FOLDERS, FINAL) for folder in folders]
    marked = list(zip(folders, are_of_masks, strict=True))
    without_first = folders[1:] if any(are_of_masks[:1]) else folders
    without_any = [folder for folder, is_of_masks in marked if not is_of_masks]
    renamed = ["images" if is_of_masks else folder for folder, is_of_masks in marked]
    return list(dict.fromkeys("/".join([*each, last]) for each in (folders, without_first, without_any, renamed)))


def _readings(stem: str) -> Iterator[tuple[str, str]]:
    """The ways to read a path as an image's and a structure's name. An image that ends in / is a folder's."""
    *folders, last = stem.split("/")
    above = "".join(f"{folder}/" for folder in folders)
    separators = [found for found in _SEPARATOR.finditer(last) if found.start() and found.end() < len(last)]
    for found in reversed(separators):  # case_liver
        yield above + last[: found.start()], last[found.end() :]
    for at, folder in enumerate(folders):  # liver/case
        yield "/".join([*folders[:at], *folders[at + 1 :], last]), folder
    yield above, last  # case/liver
    for found in separators:  # liver_case
        yield above + last[found.end() :], last[: found.start()]
