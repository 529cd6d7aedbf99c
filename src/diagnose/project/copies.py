"""Groups of items that are near-duplicates. Each keeps its own id and labels, but a group is offered once."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from diagnose.project.annotations import Annotation
from diagnose.project.items import Item
from diagnose.project.settings import SKIP


def group_copies(
    items: Mapping[str, Item], links: Iterable[tuple[str, str]], sizes: Mapping[str, int]
) -> list[list[str]]:
    """`links` are between versions. In each group the largest file comes first, since it is likely the original."""
    neighbours = defaultdict(set)
    for first, second in links:
        neighbours[first].add(second)
        neighbours[second].add(first)
    if not neighbours:
        return []
    # Volumes can share a version, and differ only in slices that the model does not see. One of them stands for it.
    key_of = {file.version: key for key, item in items.items() for file in item.files if file.version in neighbours}
    by_item: dict[str, set[str]] = defaultdict(set)
    for version, key in key_of.items():
        by_item[key].update(key_of[other] for other in neighbours[version] if other in key_of)
    groups = []
    while by_item:
        waiting, group = [next(iter(by_item))], []
        while waiting:
            if (key := waiting.pop()) in by_item:
                group.append(key)
                waiting += by_item.pop(key)
        groups.append(sorted(group, key=lambda key: (-sizes.get(items[key].version, 0), key)))
    return sorted((group for group in groups if len(group) > 1), key=lambda group: items[group[0]].path)


def in_conflict(group: list[str], labels: Mapping[str, Annotation]) -> bool:
    return len({labels[key].label for key in group if key in labels} - {SKIP}) > 1
