"""Finds the image that a mask file belongs to, and the structure that it is named for."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from diagnose.base.errors import UserError
from diagnose.data.items import TEST_PREFIX
from diagnose.imaging.archives.folders import folder_of
from diagnose.imaging.masks.layers import MaskLayer
from diagnose.imaging.masks.writing import split_suffix
from diagnose.problems.parts.label_rows import LabelRow
from diagnose.problems.parts.project_view import ItemLookup, ProjectView
from diagnose.problems.segmentation.files.layouts import ENDINGS, FINAL, FOLDERS, mask_names_of

_WORD = f"(?:{'|'.join(ENDINGS)})"
_ENDING = re.compile(f"[-_. ]{_WORD}$", re.IGNORECASE)
_BEGINNING = re.compile(f"(^|/){_WORD}[-_. ](?=[^/]+$)", re.IGNORECASE)
_NUMBERED = re.compile(rf"((?:.*[-_. /])?{_WORD})[-_. ]?\(?\d+\)?", re.IGNORECASE | re.DOTALL)
_AROUND_A_STRUCTURE = re.compile(f"^({_WORD}[-_. ])+|([-_. ]{_WORD})+$", re.IGNORECASE)
_COPY_NUMBER = re.compile(r" ?\(\d+\)$")
_VERSION = re.compile(r"\d\d?")
_SEPARATOR = re.compile("[-_. ]+")


class MaskMatch(NamedTuple):
    keys: list[str]  # several where an image has several time points, or its series was split
    structure: str = ""  # as the file's path has it, if the file outlines just one
    is_numbered: bool = False  # one of several files that outline an image together, as case_mask_2.png is


@dataclass
class MaskMatcher:
    project: ProjectView
    finder: ItemLookup
    is_known: Callable[[str], bool]  # whether a structure's name has a meaning in the project

    def by_uids(self, layers: list[MaskLayer]) -> dict[str | None, list[MaskLayer]]:
        """Returns the layers of a DICOM object by the item that they name. Those that fit no image are under None."""
        by_item: dict[str | None, list[MaskLayer]] = defaultdict(list)
        not_empty = [layer for layer in layers if layer.contours != []]
        for layer in not_empty or layers:
            row = LabelRow("", instance=layer.instance, series=layer.series)
            keys = self.finder.find_all(replace(row, series="")) if layer.instance else []
            if not keys and layer.series:
                keys = self.finder.find_all(row)
            by_item[only_one(keys) if keys else None].append(layer)
        return by_item

    def by_name(self, name: str) -> MaskMatch | None:
        """Returns what a path within the folder of masks means. Its structure may be one that is not known."""
        if name.casefold() in self._our_names:
            return MaskMatch([self._our_names[name.casefold()]])
        stem = split_suffix(name)[0]
        if match := self._whole(stem):
            return match
        splits = list(_splits(stem))
        for image, written in splits:
            structure = next(filter(self.is_known, (written, _AROUND_A_STRUCTURE.sub("", written))), None)
            match = self._whole(image) if structure else None
            if structure and match:
                return MaskMatch(match.keys, structure)
        for image, written in splits:
            with suppress(UserError):  # a guess that fits several images is a bad one
                if match := self._whole(image):
                    return MaskMatch(match.keys, _AROUND_A_STRUCTURE.sub("", written))
        return None

    def structure_named(self, key: str, file_name: str) -> str:
        """Returns the known structure that the name of the item's mask ends in, unless its image has that name too."""
        of_image = self.project.items[key].path.casefold() if key in self.project.items else ""
        stem = _AROUND_A_STRUCTURE.sub("", split_suffix(file_name)[0])
        tails = [stem, *(stem[gap.end() :] for gap in _SEPARATOR.finditer(stem))]
        structures = [tail for tail in tails if self.is_known(tail) and not tail.isdecimal()]
        return next((name for name in structures if name.casefold() not in of_image), "")

    def items_named(self, file_name: str) -> set[str]:
        """Returns every item that a file of this name could be taken for, in whatever folder it lay."""
        items = defaultdict(set)
        for key, mask_name in mask_names_of(self.project).items():
            for path in (mask_name, *(file.path for file in self.project.items[key].files)):
                stem = split_suffix(re.sub(r"#\d+$", "", path.rpartition("/")[2]))[0].casefold()
                items[stem].add(key)
                items[stem.removesuffix("_0000")].add(key)
        stem = split_suffix(file_name)[0].casefold()
        numbered = _NUMBERED.fullmatch(stem)
        original = _COPY_NUMBER.sub("", stem)
        splits = list(_splits(original))
        images = [stem, numbered[1] if numbered else "", original]
        images += [image for image, written in splits if self.is_known(_AROUND_A_STRUCTURE.sub("", written))]
        # As case_corrected or Copy of case. The 2 of final_2 is a version, and no image.
        images += [image for image, _ in splits if original.startswith(image) or not _VERSION.fullmatch(image)]
        return next((items[name] for image in images for name in _shortened(image) if name in items), set())

    def time_points(self, keys: list[str]) -> list[str]:
        """Returns these items with the others that come from the same volume file."""
        return list(dict.fromkeys(other for key in keys for other in self._from_one_file.get(key, [key])))

    def _whole(self, stem: str) -> MaskMatch | None:
        """Returns the match if the stem names an image, and no structure."""
        if keys := self._images(stem):
            return MaskMatch(keys)
        numbered = _NUMBERED.fullmatch(stem)
        keys = self._images(numbered[1]) if numbered else []
        return MaskMatch(keys, is_numbered=True) if keys else None

    def _images(self, stem: str) -> list[str]:
        for path in _paths_of_image(stem):
            if keys := self._named(path):
                return keys
            folder, _, last = path.rpartition("/")
            if not last or _AROUND_A_STRUCTURE.sub("", last).casefold() in ENDINGS:  # as case_1/segmentation.nii.gz
                inside = self._in_folder.get(folder, [])
                keys = inside if len(inside) == 1 else self._named(folder)
                if keys:
                    return keys
        return []

    def _named(self, path: str) -> list[str]:
        if not path.rpartition("/")[2]:
            return []
        names = _shortened(path)
        for name in (*names, *(f"{each}_0000" for each in names)):  # nnU-Net's first channel
            if keys := self.finder.find_all(LabelRow("", id=name)):
                return keys
        return []

    @cached_property
    def _our_names(self) -> dict[str, str]:
        names = {} if self.finder.in_test_folder else mask_names_of(self.project)
        return {name.casefold(): key for key, name in names.items()}

    @cached_property
    def _in_folder(self) -> dict[str, list[str]]:
        keys = defaultdict(list)
        for key, item in self.project.items.items():
            if item.path.startswith(TEST_PREFIX) == self.finder.in_test_folder:
                keys[folder_of(item.path.removeprefix(TEST_PREFIX))].append(key)
        return keys

    @cached_property
    def _from_one_file(self) -> dict[str, list[str]]:
        keys = defaultdict(list)
        for file in self.project.files:
            keys[file.file].append(file.id)
        return {key: together for together in keys.values() if len(together) > 1 for key in together}


def only_one(keys: list[str]) -> str:
    if len(keys) > 1:
        raise UserError("it fits several stacks of one series. Name it as batch.csv names the mask of one")
    return keys[0]


def _shortened(stem: str) -> list[str]:
    """Returns the stem, then it without each ending, as of case-seg-label, and last without the start of mask_case."""
    stems = [stem]
    while _ENDING.search(stems[-1]):
        stems.append(_ENDING.sub("", stems[-1]))
    return list(dict.fromkeys([*stems, _BEGINNING.sub(r"\1", stems[-1])]))


def _paths_of_image(stem: str) -> list[str]:
    """Returns the paths that its image may have: without the folders of masks, or with `images` for them."""
    *folders, last = stem.split("/")
    are_of_masks = [folder.casefold() in (*FOLDERS, FINAL) for folder in folders]
    marked = list(zip(folders, are_of_masks, strict=True))
    without_first = folders[1:] if any(are_of_masks[:1]) else folders
    without_any = [folder for folder, is_of_masks in marked if not is_of_masks]
    renamed = ["images" if is_of_masks else folder for folder, is_of_masks in marked]
    return list(dict.fromkeys("/".join([*each, last]) for each in (folders, without_first, without_any, renamed)))


def _splits(stem: str) -> Iterator[tuple[str, str]]:
    """Yields the ways to read a path as an image's and a structure's name. An image that ends in / is a folder."""
    *folders, last = stem.split("/")
    above = "".join(f"{folder}/" for folder in folders)
    separators = [gap for gap in _SEPARATOR.finditer(last) if gap.start() and gap.end() < len(last)]
    for gap in reversed(separators):  # case_liver
        yield above + last[: gap.start()], last[gap.end() :]
    for depth, folder in enumerate(folders):  # liver/case
        yield "/".join([*folders[:depth], *folders[depth + 1 :], last]), folder
    yield above, last  # case/liver
    for gap in separators:  # liver_case
        yield above + last[gap.end() :], last[: gap.start()]
