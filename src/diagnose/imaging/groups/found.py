"""What the joining of stacks gives: items, and what could not be placed."""

import posixpath
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from ..archives.folders import folder_of
from ..reading import Reading
from ..stacks import Stack
from .layout import GroupLayout

LACKING = "These cases lack a channel, and are read without it"


class Group(NamedTuple):
    """One item. Its `name` is its path: that of a case, a study's folder, or a value from a table."""

    name: str
    layout: GroupLayout


class Unclear(NamedTuple):
    """Files that are left out, since they could be joined only by a guess."""

    files: list[str]
    reason: str  # with the mend


@dataclass
class Grouping:
    groups: list[Group] = field(default_factory=list)
    unclear: list[Unclear] = field(default_factory=list)
    unmatched: list[Stack] = field(default_factory=list)  # which are none of the channels
    strays: list[Stack] = field(default_factory=list)  # the localizers and screenshots of studies

    def leave_out(self, stacks: Iterable[Stack], reason: str) -> None:
        self.unclear.append(Unclear(sorted({path for stack in stacks for path in stack.files}), reason))


def lacking_channels(groups: Iterable[Group], reading: Reading) -> list[str]:
    """Returns a line for each item that lacks a channel."""
    lines = []
    for name, layout in groups:
        channels = zip(reading.channels, *(view.channels for view in layout.views), strict=False)
        if lacking := [channel for channel, *stacks in channels if not all(stacks)]:
            lines.append(f"{name}: {', '.join(lacking)}")
    return lines


def first_file(stack: Stack) -> str:
    return stack.files[0]


def common_folder(stacks: Iterable[Stack]) -> str:
    """Returns the deepest folder that holds all their files."""
    folders = {folder_of(path) for stack in stacks for path in stack.files}
    return "/".join(posixpath.commonprefix([folder.split("/") for folder in folders]))


def dicom_study(stack: Stack) -> str:
    """Returns a text that the stacks of one DICOM study share. Some anonymisers give all patients one study UID."""
    return stack.header.study and f"{stack.header.patient} {stack.header.study}"


def title_of(stack: Stack) -> str:
    """Returns how a message names a stack."""
    description = stack.header.description
    return f"{first_file(stack)} ({description})" if description else first_file(stack)


def no_channel(reading: Reading) -> str:
    """Returns why an unmatched stack is left out."""
    names = ", ".join(reading.channels)
    example = f"CASE_{reading.channels[0]}.nii.gz" if reading.channels else ""
    return f"it is none of the channels {names}. Those are named as in {example}, or in a series' description"
