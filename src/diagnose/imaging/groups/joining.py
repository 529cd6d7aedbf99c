"""From stacks to items. The index, `predict` and exports all go through here."""

from collections import Counter
from collections.abc import Iterable, Mapping

from ..limits import NEEDS_SERIES
from ..reading import Reading
from ..stacks import Stack
from .channels import join_channels
from .found import Group, Grouping
from .layout import ViewStacks
from .studies import LooseView, join_studies


def join_stacks(stacks: Iterable[Stack], reading: Reading, studies: Mapping[str, str]) -> Grouping:
    """Returns the items that the headers and paths make. `studies` has the study of each file that a table names."""
    in_order = sorted(stacks, key=lambda stack: stack.frames[0])
    if reading.channels:
        grouping = join_channels(in_order, reading.channels)
        if reading.unit == "image":
            _leave_out_volumes(grouping)
        views = [LooseView(group.layout.views[0], group.name) for group in grouping.groups]
    else:
        grouping, views = Grouping(), [LooseView(ViewStacks([stack])) for stack in in_order]
    if reading.unit == "study":
        joined = join_studies(views, studies)
        grouping.groups, grouping.unclear = joined.groups, grouping.unclear + joined.unclear
        grouping.strays = joined.strays
    grouping.groups = _named_apart(grouping.groups)
    return grouping


def _leave_out_volumes(grouping: Grouping) -> None:
    volumes = {group.name: group.layout for group in grouping.groups if len(group.layout.reference.frames) > 1}
    for layout in volumes.values():
        grouping.leave_out(layout.stacks, f"it is a volume, {NEEDS_SERIES}")
    grouping.groups = [group for group in grouping.groups if group.name not in volumes]


def _named_apart(groups: list[Group]) -> list[Group]:
    """A value in a table may be the name of another study's folder."""
    seen, named = Counter[str](), []
    for group in sorted(groups, key=lambda group: group.name):
        seen[group.name] += 1
        named.append(group if seen[group.name] == 1 else group._replace(name=f"{group.name}#{seen[group.name]}"))
    return named
