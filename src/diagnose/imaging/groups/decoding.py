"""Decodes an item of several stacks, and gives it and its views their ids."""

import hashlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Generic, TypeVar

import numpy as np

from ..archives.items import content_id
from ..cases.series_case import SeriesCase
from ..files import Files
from ..headers import Header
from ..ids import id_array, image_id
from ..reading import Reading
from ..series import BadFrame, Series
from ..stacks import Stack, split_series
from .layout import GroupLayout

T = TypeVar("T")


@dataclass(frozen=True)
class DecodedGroup(Generic[T]):
    layout: GroupLayout  # without what is damaged, and with its views' ids
    opened: list[Series]  # each of its stacks
    stack_ids: list[str]
    result: T


def read_group(
    files: Files, layout: GroupLayout, reading: Reading, reduce: Callable[[SeriesCase], T]
) -> tuple[DecodedGroup[T] | None, dict[str, str]]:
    """Returns `reduce` of the item, and why each file would not decode. It goes on without those while any is left."""
    damaged: dict[str, str] = {}
    header_of = cache(files.header)
    while layout.views:
        opened = layout.open_stacks(files, reading)
        try:
            stack_ids = list(map(content_id, opened))
            named = _with_view_ids(layout, stack_ids) if reading.unit == "study" else layout
            return DecodedGroup(named, opened, stack_ids, reduce(named.case_of(opened, reading))), damaged
        except BadFrame as error:
            damaged[error.path] = str(error)
            layout = layout.with_stacks(partial(_without_file, path=error.path, header_of=header_of))
    return None, damaged


def group_id(stack_ids: Sequence[str]) -> str:
    """Returns a digest of its stacks' pixels, in any order. An item of one stack has that one's id."""
    return stack_ids[0] if len(stack_ids) == 1 else image_id(np.frombuffer(id_array(sorted(stack_ids)), np.uint8))


def _without_file(stack: Stack, path: str, header_of: Callable[[str], Header]) -> Stack | None:
    if path not in stack.files:
        return stack
    others = {other: header_of(other) for other in stack.files if other != path}
    return split_series(others)[0]._replace(header=stack.header) if others else None


def _with_view_ids(layout: GroupLayout, stack_ids: Sequence[str]) -> GroupLayout:
    """A DICOM series goes by its UID, which holds while slices arrive, and any other view by its pixels."""
    views, seen, first = [], Counter[str](), 0
    for view in layout.views:
        stack = view.stacks[0]
        lasting = (stack.header.is_slice and stack.header.series) or stack_ids[first]
        seen[lasting] += 1
        views.append(view._replace(id=hashlib.sha256(f"{lasting} {seen[lasting]}".encode()).hexdigest()[:12]))
        first += len(view.stacks)
    return replace(layout, views=views)
