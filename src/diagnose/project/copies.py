"""Groups of items that are near-duplicates. Each keeps its own id and labels, but a group is offered once."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from diagnose.data.items import Item
from diagnose.data.labels import SKIP
from diagnose.problems.parts.annotations import Annotation
from diagnose.project.patients import connect


def group_copies(
    items: Mapping[str, Item], links: Sequence[tuple[str, str]], sizes: Mapping[str, int]
) -> list[list[str]]:
    """Returns the groups, each with its largest file, the likely original, first. `links` are between versions."""
    # Volumes can share a version, and differ only in slices that the model does not see. One of them stands for it.
    linked = {version for link in links for version in link}
    if not linked:
        return []
    key_of = {file.version: key for key, item in items.items() for file in item.files if file.version in linked}
    shared: dict[str, set[str]] = defaultdict(set)
    for number, link in enumerate(links):
        for version in key_of.keys() & set(link):
            shared[key_of[version]].add(f"link {number}")
    members = defaultdict(list)
    for key, first in connect(shared).items():
        members[first].append(key)
    groups = [sorted(keys, key=lambda key: (-sizes.get(items[key].version, 0), key)) for keys in members.values()]
    return sorted((group for group in groups if len(group) > 1), key=lambda group: items[group[0]].path)


def in_conflict(group: list[str], labels: Mapping[str, Annotation]) -> bool:
    """Returns whether the copies of a group have different labels."""
    return len({labels[key].label for key in group if key in labels} - {SKIP}) > 1
