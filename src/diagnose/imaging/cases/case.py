"""What every kind of item gives to a model, to the page and to the reports."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np

from ..files import Files
from ..reading import Reading


class Case(ABC):
    """One item, opened. Its parts are numbered from 0, and are decoded as they are asked for."""

    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        self.damaged: dict[str, str] = {}  # the files that have failed to decode so far, each with the reason

    @property
    @abstractmethod
    def count(self) -> int:
        """How many parts it has."""

    @abstractmethod
    def parts(self, numbers: Sequence[int] | None = None) -> Iterator[np.ndarray]:
        """Yields these parts, or all, as a model sees them: each uint8 [h, w, 3 × channels].

        A channel that is missing or damaged is black, and a model passes over what is black.
        """

    @abstractmethod
    def spread(self) -> list[int]:
        """Returns the numbers of the parts in its overview."""

    @abstractmethod
    def overview(self) -> np.ndarray:
        """Returns a few parts side by side, as uint8 [h, w, 3 × reading.pictures]. The pool and the gate go by them.

        An item that is one picture may return just that, and it then stands for all of them.
        """

    @abstractmethod
    def shown(self) -> np.ndarray:
        """Returns one picture by which people know the item, as uint8."""

    @abstractmethod
    def name(self, number: int) -> str:
        """Returns what people call a part, such as `slice 31`. The part of a lone picture has no name."""

    @abstractmethod
    def mark(self, number: int) -> str:
        """Returns a text by which the part is found again, also after others have come or gone. Git may hold it."""

    @abstractmethod
    def find(self, mark: str) -> int | None:
        """Returns the number that a marked part has now, or None if it is gone."""

    def numbers_of(self, marks: Sequence[str]) -> list[int]:
        """Returns the numbers of those marked parts that are still there."""
        return [number for number in map(self.find, marks) if number is not None]


class Layout(Protocol):
    """Where an item's pixels lie, if that is more than one picture or one stack. It can be sent to another process."""

    @property
    def files(self) -> list[str]: ...

    def open(self, files: Files, reading: Reading, *, keep: bool = False) -> Case:
        """Returns the item. With `keep`, it holds what it has decoded, as a viewer needs."""
