"""Joins views to studies: by a table, or else by DICOM's study, or else by their folder."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..archives.folders import folder_of
from ..headers import DICOM
from ..stacks import Stack
from .found import Group, Grouping, common_folder, dicom_study, first_file
from .layout import GroupLayout, ViewStacks
from .names import stem_of
from .study_paths import name_dicom_studies

MOST_VIEWS = 64  # of a folder or a value in a table, which beyond that is rather a class or a site
NOTHING_TO_JOIN_BY = (
    "nothing says which study it is of. Give each study a folder within the image folder, or name the studies in a "
    "table: see --study-column and --studies"
)
_LONGEST_NAME = 60
_NOT_IN_NAMES = re.compile(r"[\s;|\x00-\x1f]+")  # lists of parts are separated by ; and |


class LooseView(NamedTuple):
    """A view that is in no study yet."""

    view: ViewStacks
    case: str = ""  # its name, where it is made of channels

    @property
    def first(self) -> Stack:
        return self.view.stacks[0]


def join_studies(views: Sequence[LooseView], table: Mapping[str, str]) -> Grouping:
    """Returns the studies. The `table` gives the study of each file that a user has named."""
    grouping, studies = Grouping(), defaultdict(list)
    dicom_names = name_dicom_studies([loose.first for loose in views])
    listed_folders = set(map(folder_of, table))
    for loose in views:
        listed = {table[path] for stack in loose.view.stacks for path in stack.files if path in table}
        folder = _folder_of(loose)
        if len(listed) > 1:
            grouping.leave_out(loose.view.stacks, "the table gives its files different studies. Correct it")
        elif listed:
            studies["table", listed.pop()].append(loose)
        elif dicom_study(loose.first):
            studies["DICOM", loose.case or dicom_names[dicom_study(loose.first)]].append(loose)
        elif folder in listed_folders:
            grouping.leave_out(loose.view.stacks, "the table of studies has no row for it. Give one with --studies")
        elif folder or loose.case:
            studies["folder", folder or loose.case].append(loose)
        else:
            grouping.leave_out(loose.view.stacks, NOTHING_TO_JOIN_BY)
    _add_pictures_to_dicom(studies)
    for (way, name), members in studies.items():
        if fault := _fault_of(way, name, members):
            grouping.leave_out((stack for loose in members for stack in loose.view.stacks), fault)
        else:
            strays = _strays(members) if way == "DICOM" else []
            grouping.strays += [loose.first for loose in strays]
            views = [loose for loose in members if loose not in strays]
            grouping.groups.append(Group(name, GroupLayout(_named(views))))
    return grouping


def _strays(members: list[LooseView]) -> list[LooseView]:
    """Beside a CT or MR volume, a localizer is no view, nor is a screenshot, which may show the patient's name."""

    def is_stray(stack: Stack) -> bool:
        has_depth = stack.is_oriented and not stack.frame_seconds
        return stack.header.is_localizer or (stack.header.is_capture and not has_depth)

    scans = [loose.first for loose in members if not is_stray(loose.first)]
    has_volume = any(stack.header.is_slice and len(stack.frames) > 1 for stack in scans)
    return [loose for loose in members if is_stray(loose.first)] if has_volume else []


def _folder_of(loose: LooseView) -> str:
    """A folder of slices is itself a view, unless it lies at the top."""
    if loose.case:
        return folder_of(loose.case)
    folder = common_folder([loose.first])
    return (folder_of(folder) or folder) if len(loose.first.files) > 1 else folder


def _add_pictures_to_dicom(studies: dict[tuple[str, str], list[LooseView]]) -> None:
    """A photo that lies in the folder of one DICOM study is one more view of that."""
    for way, name in list(studies):
        if way == "folder" and ("DICOM", name) in studies:
            studies["DICOM", name] += studies.pop((way, name))


def _fault_of(way: str, name: str, members: list[LooseView]) -> str:
    mend = "Correct the table" if way == "table" else "Give each study a folder of its own, or see --study-column"
    if way != "DICOM" and len(members) > MOST_VIEWS:
        return f"{name} would be one study of {len(members):,} views, and {MOST_VIEWS} is the most. {mend}"
    if len({loose.first.header.patient for loose in members} - {""}) > 1:
        return f"{name} would be one study, but its files are of different patients. {mend}"
    return ""


def _named(members: list[LooseView]) -> list[ViewStacks]:
    """Returns the views in the order of their names, which are made to differ."""
    in_order = sorted(members, key=lambda loose: loose.first.frames[0])
    names = [_NOT_IN_NAMES.sub(" ", _name_of(loose)).strip()[:_LONGEST_NAME] or "view" for loose in in_order]
    totals, seen, views = Counter(names), Counter[str](), []
    for name, loose in sorted(zip(names, in_order, strict=True), key=lambda pair: pair[0].casefold()):
        seen[name] += 1
        views.append(loose.view._replace(name=f"{name} #{seen[name]}" if totals[name] > 1 else name))
    return views


def _name_of(loose: LooseView) -> str:
    header = loose.first.header
    if loose.case:
        return loose.case.rpartition("/")[2]
    if header.kind == DICOM and (header.view or header.description):
        return header.view or header.description
    path = common_folder([loose.first]) if len(loose.first.files) > 1 else stem_of(first_file(loose.first))
    return path.rpartition("/")[2]
