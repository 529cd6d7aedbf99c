"""Joins stacks to cases. A channel is told by its description, its name, its number or its place in a 4D file."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from ...base.text import counted, first_few
from ..archives.folders import folder_of
from ..stacks import Stack, series_key
from .found import Group, Grouping, common_folder, dicom_study, first_file, title_of
from .layout import GroupLayout, ViewStacks
from .names import described_channels, mentions, stem_of, with_qualifiers, without
from .resampling import misfit
from .study_paths import name_dicom_studies

_NUMBERED = re.compile(r"(.+)_(\d{4})")  # as nnU-Net names its files
_BIDS_VARIANT = re.compile(r"_(acq|ce|rec|run)-[a-z0-9]+", re.IGNORECASE)  # of one sequence within a session
_BIDS_FOLDERS = ("anat", "dwi", "func", "perf", "pet")
_UNNAMED = "case"  # whose files lie in the image folder itself, and are named only by their channels
_TO_PASS_OVER = "move it away, or add a pattern for it to not_images"
_TO_RENAME = f"Rename it, or {_TO_PASS_OVER}"


class _Claim(NamedTuple):
    """A stack's place in a case."""

    case: str
    channel: int
    stack: Stack
    fault: str = ""  # why the place is unclear
    may_be_derived: bool = False  # more follows the case's name than a channel's, as in CASE_t1_mask
    is_by_name: bool = False


def join_channels(stacks: Sequence[Stack], channels: Sequence[str]) -> Grouping:
    """Returns the cases, each with one view."""
    grouping, by_case = Grouping(), defaultdict(list)
    studies = name_dicom_studies(stacks)
    described = [(stack, described_channels(stack.header.description, channels)) for stack in _without_strays(stacks)]
    described_studies = {dicom_study(stack) for stack, found in described if found} - {""}
    numbers = {int(match[2]) for stack in stacks if (match := _numbered(stack))}
    are_numbered = 0 in numbers and max(numbers) < len(channels)
    for stack, found in described:
        claim = _by_description(stack, found, channels) if found else _by_path(stack, channels, are_numbered)
        if claim is None:
            grouping.unmatched.append(stack)
        else:
            case = studies[dicom_study(stack)] if dicom_study(stack) in described_studies else claim.case
            by_case[case or _UNNAMED].append(claim)
    for case, base in _lone_files(by_case).items():
        claim = by_case[case][0]
        is_counted = re.fullmatch(r"[\W_]*\d+[\W_]*", case.removeprefix(base))  # as in CASE_flair_2
        if claim.may_be_derived and not (is_counted and claim.is_by_name):
            grouping.unmatched += [claim.stack for claim in by_case.pop(case)]
        elif claim.may_be_derived or (claim.is_by_name and len(channels) > 1):
            doubt = f"{first_file(claim.stack)} may be a channel of {base}, or a case of its own. {_TO_RENAME}"
            by_case[base] += [claim._replace(fault=doubt) for claim in by_case.pop(case)]
    for case, claims in by_case.items():
        if fault := _fault_of(case, claims, channels):
            grouping.leave_out((claim.stack for claim in claims), fault)
        else:
            placed = {claim.channel: claim.stack for claim in claims}
            view = ViewStacks([placed.get(number) for number in range(len(channels))])
            grouping.groups.append(Group(case, GroupLayout([view])))
    return grouping


def _without_strays(stacks: Sequence[Stack]) -> list[Stack]:
    """A localizer is no channel, nor are the few frames that a series holds beside its largest stack."""
    series = [series_key(first_file(stack), stack.header) for stack in stacks]
    largest: dict[str, int] = defaultdict(int)
    for key, stack in zip(series, stacks, strict=True):
        largest[key] = max(largest[key], len(stack.frames))
    kept = (stack for key, stack in zip(series, stacks, strict=True) if 2 * len(stack.frames) > largest[key])
    return [stack for stack in kept if not stack.header.is_localizer]


def _by_description(stack: Stack, found: list[int], channels: Sequence[str]) -> _Claim:
    """Without a study's UID, the folder above its series stands for the case."""
    return _Claim(folder_of(common_folder([stack])), found[0], stack, _if_several(stack, found, channels))


def _by_path(stack: Stack, channels: Sequence[str], are_numbered: bool) -> _Claim | None:
    """Where all files `are_numbered` as channels, a channel's name within that of a case, as in CT_7_0001, is none."""
    path, volumes, numbered = first_file(stack), stack.header.volumes, _numbered(stack)
    *folders, name = (common_folder([stack]) if len(stack.files) > 1 else stem_of(path)).split("/")
    ends_in_channel = numbered and any(mention.end == len(numbered[1]) for mention in mentions(name, channels))
    if (ends_in_channel or not (numbered and are_numbered)) and (claim := _by_name(stack, folders, name, channels)):
        return claim
    if volumes == len(channels) > 1:
        volume = stack.frames[0][1] // stack.header.depth
        return _Claim(_case_name(folders, name), volume, stack, may_be_derived=True)
    if numbered and not (folders and _is_channel(folders[-1], channels)):
        number = int(numbered[2])
        fault = f"{path} is numbered past the {counted(len(channels), 'channel')}. Name them all in order, from _0000"
        return _Claim(_case_name(folders, numbered[1]), number, stack, fault if number >= len(channels) else "")
    if claim := _by_folder(stack, folders, name, channels):
        return claim
    if volumes > 1:
        fault = f"it holds {volumes} volumes, for {counted(len(channels), 'channel')}. Name one channel for each volume"
        return _Claim(_case_name(folders, name), 0, stack, fault, may_be_derived=True)
    return None


def _numbered(stack: Stack) -> re.Match[str] | None:
    """The numbers of a series' files are those of its slices."""
    return _NUMBERED.fullmatch(stem_of(posixpath.basename(first_file(stack)))) if len(stack.files) == 1 else None


def _by_name(stack: Stack, folders: list[str], name: str, channels: Sequence[str]) -> _Claim | None:
    """The last channel that the name holds counts, with one just before it, as in CASE_t2_flair."""
    found = sorted(mentions(name, channels), key=lambda mention: mention.end)
    if not found:
        return None
    last, is_bids = found[-1], name.startswith("sub-")
    first = next(mention for mention in found if mention.end + 1 >= last.start)
    span = last._replace(start=first.start)
    span = span if is_bids else with_qualifiers(name, span, channels)
    meant = described_channels(name if is_bids else name[span.start : span.end], channels)
    if not meant:
        return None
    case = without(name, span)
    if is_bids:
        case = _BIDS_VARIANT.sub("", case)
        folders = [folder for folder in folders if folder not in _BIDS_FOLDERS]
    folders = [folder for folder in folders if not _is_channel(folder, channels)]
    fault = _if_several(stack, meant, channels)
    return _Claim(
        _case_name(folders, case), meant[0], stack, fault, may_be_derived=span.end < len(name), is_by_name=True
    )


def _by_folder(stack: Stack, folders: list[str], name: str, channels: Sequence[str]) -> _Claim | None:
    """As in flair/CASE.nii.gz."""
    for place in reversed(range(len(folders))):
        if _is_channel(folders[place], channels):
            case = _case_name([*folders[:place], *folders[place + 1 :]], name)
            return _Claim(case, mentions(folders[place], channels)[0].channel, stack)
    return None


def _is_channel(folder: str, channels: Sequence[str]) -> bool:
    return any(not without(folder, mention) for mention in mentions(folder, channels))


def _case_name(folders: list[str], name: str) -> str:
    """CASE/t1.nii.gz and CASE/CASE_t1.nii.gz are both of the case CASE."""
    return "/".join(folders if not name or folders[-1:] == [name] else [*folders, name])


def _if_several(stack: Stack, found: list[int], channels: Sequence[str]) -> str:
    names = " and ".join(channels[number] for number in found)
    return f"{title_of(stack)} fits {names}. Name the channels more exactly" if len(found) > 1 else ""


def _lone_files(cases: dict[str, list[_Claim]]) -> dict[str, str]:
    """Returns each case of one file whose name goes on from another's, such as CASE_t1_mask, with that other."""
    bases = {}
    for case, claims in cases.items():
        if len({first_file(claim.stack) for claim in claims}) == 1:
            folder, name = posixpath.split(case)
            starts = [posixpath.join(folder, name[: match.start()]) for match in re.finditer(r"[\W_]", name)]
            for start in [*reversed(starts), folder]:  # the shortest stands
                if any(not claim.may_be_derived for claim in cases.get(start, ())):
                    bases[case] = start
    return bases


def _fault_of(case: str, claims: list[_Claim], channels: Sequence[str]) -> str:
    """Returns why the stacks are no case, with the mend."""
    if fault := next((claim.fault for claim in claims if claim.fault), ""):
        return fault
    for number, name in enumerate(channels):
        stacks = [claim.stack for claim in claims if claim.channel == number]
        titles = list(dict.fromkeys(map(title_of, stacks)))
        if len(titles) > 1:
            mend = f"Name the channel more exactly, or for each that is not wanted, {_TO_PASS_OVER}"
            return f"{case} has {len(titles)} series for the channel {name}: {first_few(titles)}. {mend}"
        if len(stacks) > 1:
            return f"{titles[0]} holds {len(stacks)} volumes for the channel {name}. Save the one that is wanted alone"
    if len({claim.stack.header.patient for claim in claims} - {""}) > 1:
        return f"the channels of {case} are of different patients. Give each case a folder of its own"
    reference, *others = (claim.stack for claim in sorted(claims, key=lambda claim: claim.channel))
    for stack in others:
        if why := misfit(stack, reference):
            return f"{title_of(reference)} and {title_of(stack)} {why}. Register them to each other, or move one away"
    return ""
