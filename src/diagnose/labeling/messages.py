"""What the page sends."""

from typing import Annotated

from pydantic import BaseModel, Field

from diagnose.base.errors import UserError
from diagnose.labeling.queues import QueueName
from diagnose.project.exploring.explorer import MOST_ON_THE_MAP

MOST_AT_ONCE = 24  # images in a grid
LONGEST_NOTE = 500
Keys = Annotated[list[str], Field(max_length=MOST_AT_ONCE)]


class NothingToDo(UserError):
    """Nothing is wrong, so the page shows the message as news."""


class FromPage(BaseModel):
    """`round`, `reader` and `classes_digest` are what the page shows. If one no longer holds, nothing is done."""

    queue: QueueName = "batch"
    round: int | None = None
    reader: str | None = None
    classes_digest: str | None = None

    def check_reader(self, reader: str) -> None:
        if self.reader not in (None, reader):
            raise UserError(
                f"This page is {self.reader}'s, but the server now signs as {reader}. Reload it if that is you."
            )


class Answer(BaseModel):
    id: str
    label: str  # empty takes the reader's answer back
    on_target: bool = True
    mask: str = ""  # a stored file that the reader accepts: a draft, or another reader's
    seconds: float | None = Field(None, ge=0, allow_inf_nan=False)


class OneAnswer(Answer, FromPage):
    pass


class AnswerList(FromPage):
    answers: list[Answer] = Field(max_length=MOST_AT_ONCE)


class Note(FromPage):
    id: str
    text: str = Field(max_length=LONGEST_NOTE)


class SearchExamples(FromPage):
    ids: Keys


class ChosenImages(FromPage):
    """Pool images that a reader has chosen from a search or on the map."""

    ids: list[str] = Field([], max_length=MOST_ON_THE_MAP)
    undo: bool = False  # takes back the reader's latest step instead, if that marked junk


class Undo(FromPage):
    step: int  # the number of the one that the page's button names


class Hold(FromPage):
    """The page has these images open, or would like to."""

    page: str = Field(max_length=40)
    ids: Keys = []


class Claim(FromPage):
    """The page wants images to label: the first that are free, from `start` on."""

    page: str = Field(max_length=40)
    start: str | None = None
    count: int = Field(1, ge=1, le=MOST_AT_ONCE)
