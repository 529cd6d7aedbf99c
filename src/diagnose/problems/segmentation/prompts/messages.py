"""What the page sends with a box or a click. Positions are in the pixels of the slice as it is shown."""

from typing import Annotated, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from diagnose.base.errors import UserError
from diagnose.imaging.limits import MAX_PIXELS

MOST_PROMPTS = 32
MOST_BYTES = 4 << 20

Position = Annotated[float, Field(ge=0, le=MAX_PIXELS)]
Corners = tuple[Position, Position, Position, Position]  # left, top, right and bottom
Runs = list[Annotated[int, Field(ge=0, le=MAX_PIXELS)]]  # a slice's classes, row by row: a length, its value, and so on
ClassNumber = Annotated[int, Field(ge=1)]


class Gaze(BaseModel):
    """What a reader has on screen."""

    model_config = ConfigDict(allow_inf_nan=False, extra="forbid")

    id: str
    channel: int = Field(0, ge=0)
    plane: str
    slice: int
    window: tuple[float, float] | None = None  # the values that are black and white, if the reader has chosen them
    view: Corners  # the part of the slice that is in view

    @model_validator(mode="after")
    def _check_view(self) -> Self:
        _check_corners(self.view)
        if self.window and self.window[0] > self.window[1]:
            raise ValueError("a window runs from its low end to its high end")
        return self


class PromptRequest(Gaze):
    """The last of the `clicks` is new, or with none the last of the `boxes` is. The others came before."""

    value: ClassNumber
    classes: Runs
    boxes: list[Corners] = Field([], max_length=MOST_PROMPTS)
    clicks: list[tuple[Position, Position, bool]] = Field([], max_length=MOST_PROMPTS)  # True adds

    @model_validator(mode="after")
    def _check_prompt(self) -> Self:
        for box in self.boxes:
            _check_corners(box)
        if not self.boxes and not self.clicks:
            raise ValueError("it has neither a box nor a click")
        return self


class CarryRequest(Gaze):
    """Its `slice` is to get the outline of the one before it. The carrying began on `first_slice`."""

    value: ClassNumber
    classes: Runs
    previous: Runs
    first: Runs
    first_slice: int


def _check_corners(corners: Corners) -> None:
    left, top, right, bottom = corners
    if left >= right or top >= bottom:
        raise ValueError("a rectangle is its left, top, right and bottom, and has an area")


def from_runs(runs: Runs, shape: tuple[int, int]) -> np.ndarray:
    lengths, values = runs[::2], runs[1::2]
    if len(lengths) != len(values) or sum(lengths) != shape[0] * shape[1] or max(values) > 255:
        raise UserError("The mask on the page does not fit this slice. Reload the page.")
    return np.repeat(np.array(values, np.uint8), lengths).reshape(shape)


def to_runs(classes: np.ndarray) -> Runs:
    flat = classes.ravel()
    starts = np.append(0, np.flatnonzero(flat[1:] != flat[:-1]) + 1)
    return np.column_stack([np.diff(starts, append=flat.size), flat[starts]]).ravel().tolist()
