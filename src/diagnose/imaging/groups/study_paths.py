"""Gives each DICOM study its path."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath

from ..archives.folders import folder_of
from ..stacks import Stack
from .found import common_folder, dicom_study, first_file


def name_dicom_studies(stacks: Sequence[Stack]) -> dict[str, str]:
    """Returns each study's folder if that holds no other study, and otherwise its first file."""
    studies, studies_below = defaultdict(list), defaultdict(set)
    for stack in filter(dicom_study, stacks):
        studies[dicom_study(stack)].append(stack)
        for place in map(PurePosixPath, set(map(folder_of, stack.files))):
            for ancestor in (place, *place.parents):
                studies_below[str(ancestor)].add(dicom_study(stack))
    names = {}
    for study, members in studies.items():
        folder = common_folder(members)
        names[study] = folder if studies_below[folder] == {study} else min(map(first_file, members))
    return names
