"""Where the pixels lie of an item that has several channels or views."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

from ..cases.series_case import SeriesCase, View
from ..files import Files
from ..reading import Reading
from ..series import Series, opener
from ..stacks import Stack
from .resampling import on_grid


class ViewStacks(NamedTuple):
    """The stacks of one view, in the order of the channels. None stands for a missing one."""

    channels: list[Stack | None]
    name: str = ""
    id: str = ""

    @property
    def stacks(self) -> list[Stack]:
        return [stack for stack in self.channels if stack]


@dataclass(frozen=True)
class GroupLayout:
    views: list[ViewStacks]

    @property
    def stacks(self) -> list[Stack]:
        return [stack for view in self.views for stack in view.stacks]

    @property
    def reference(self) -> Stack:
        """The first channel that its first view has. Masks lie on its grid."""
        return self.stacks[0]

    @property
    def files(self) -> list[str]:
        return list(dict.fromkeys(path for stack in self.stacks for path in stack.files))

    def open(self, files: Files, reading: Reading, *, keep: bool = False) -> SeriesCase:
        return self.case_of(self.open_stacks(files, reading, keep=keep), reading, keep=keep)

    def open_stacks(self, files: Files, reading: Reading, *, keep: bool = False) -> list[Series]:
        """Returns each of `stacks` on its own grid. The volumes of one file decode it once."""
        opener_of = cache(lambda _first_file: opener(files, reading.ct_window))
        return [Series(opener_of(stack.frames[0][0]), stack, reading.ct_window, keep=keep) for stack in self.stacks]

    def case_of(self, opened: list[Series], reading: Reading, *, keep: bool = False) -> SeriesCase:
        """Returns the item that the result of `open_stacks` makes."""
        remaining, views = iter(opened), []
        for view in self.views:
            grid = view.stacks[0]
            channels = [on_grid(next(remaining), grid, keep=keep) if stack else None for stack in view.channels]
            views.append(View(channels, view.name, view.id))
        return SeriesCase(views, reading)

    def with_stacks(self, change: Callable[[Stack], Stack | None]) -> "GroupLayout":
        """Returns the layout with each stack changed or dropped. A view that has none left goes."""
        views = [view._replace(channels=[stack and change(stack) for stack in view.channels]) for view in self.views]
        return replace(self, views=[view for view in views if view.stacks])

    def to_json(self) -> str:
        return json.dumps(self.views, separators=(",", ":"))

    @classmethod
    def from_json(cls, text: str) -> "GroupLayout":
        views = [
            ViewStacks([stack and Stack.from_values(stack) for stack in channels], name, view_id)
            for channels, name, view_id in json.loads(text)
        ]
        return cls(views)
