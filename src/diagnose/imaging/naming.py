"""The path by which a stack is known."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, NamedTuple

from .headers import DICOM

if TYPE_CHECKING:
    from .stacks import Stack


class Holding(NamedTuple):
    """The files of one stack."""

    first: str
    folders: Collection[str]  # that its files lie in
    is_dicom: bool


def holding_of(stack: "Stack") -> Holding:
    files = stack.files
    return Holding(files[0], set(map(folder_of, files)), stack.header.kind == DICOM)


def name_stacks(stacks: Mapping[int, Holding]) -> dict[int, str]:
    """A DICOM series' folder where that holds no other image, or else the first file.

    Where several stacks begin in one file, the later ones have #2, #3 and so on after it.
    """
    tenants: dict[str, set[int]] = defaultdict(set)
    for key, holding in stacks.items():
        for folder in holding.folders:
            for each in (PurePosixPath(folder), *PurePosixPath(folder).parents):
                tenants[str(each)].add(key)
    names, seen = {}, Counter[str]()
    for key, holding in stacks.items():
        folder = folder_of(holding.first)
        seen[holding.first] += 1
        if holding.is_dicom and folder and tenants[folder] == {key}:
            names[key] = folder
        else:
            names[key] = holding.first + f"#{seen[holding.first]}" * (seen[holding.first] > 1)
    return names


def folder_of(path: str) -> str:
    return path.rpartition("/")[0]
