"""What the page sends, and what it is told."""

from typing import Annotated, Literal, NotRequired, TypedDict

from pydantic import BaseModel, Field

from diagnose.base.errors import UserError
from diagnose.problems.parts.panel import Entry, ShownAnswer
from diagnose.project.exploring import MOST_ON_THE_MAP

MOST_AT_ONCE = 24  # images in a grid
MOST_KEY_PARTS = 50
QueueName = Literal["batch", "disputes", "doubted"]
Keys = Annotated[list[str], Field(max_length=MOST_AT_ONCE)]


class NothingToDo(UserError):
    """Nothing is wrong, so the page shows the message as news."""


# Requests


class FromPage(BaseModel):
    """`round`, `reader` and `classes_digest` are what the page shows. If one no longer holds, nothing is done."""

    queue: QueueName = "batch"
    round: int | None = None
    reader: str | None = None
    classes_digest: str | None = None


class Answer(BaseModel):
    id: str
    label: str  # empty takes the reader's answer back
    on_target: bool = True
    mask: str = ""  # a stored file that the reader accepts: a draft, or another reader's
    seconds: float | None = Field(None, ge=0, allow_inf_nan=False)
    key_parts: list[str] | None = Field(None, max_length=MOST_KEY_PARTS)  # marks. None keeps the reader's own


class OneAnswer(Answer, FromPage):
    pass


class AnswerList(FromPage):
    answers: list[Answer] = Field(max_length=MOST_AT_ONCE)


class UnsavedDrawing(FromPage):
    id: str
    workspace: str


class Note(FromPage):
    id: str
    text: str = Field(max_length=500)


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


# Replies


class Opinion(ShownAnswer):
    reader: NotRequired[str]  # a label in doubt is nobody's
    note: str


class NamedStep(TypedDict):
    """What the page says that Undo will take back. `id` and `label` are those of the first image."""

    step: int
    where: str
    count: int
    id: str
    label: str


class JobProgress(TypedDict):
    title: str
    step: str
    seconds: int


class SeenAnswers(TypedDict):
    """What a batch's model has seen."""

    labels: int  # that it was trained on
    unseen: int  # answers that came too late for it


class QueueContent(TypedDict):
    """The model's guesses, the reasons and the file names are not in it: they would bias the reader."""

    round: int
    task: str
    classes: list[str]
    classes_digest: str
    no_finding: str
    colours: list[tuple[int, int, int]]  # of the classes
    site_mode: bool
    unit: str
    units: str  # its plural
    most_key_parts: int
    reader: str
    shared: bool  # whether readers are blind to each other
    seen: SeenAnswers | None  # by the model that picked the batch
    queue: str
    queues: dict[str, int]  # how many images wait for the reader in each
    audited: bool
    items: list[Entry]
    undo: NamedStep | None
    workspace: str  # tells this project from others that a browser has seen on the same port
    drawn_on: list[str]  # the items on which the reader has an unsaved drawing, also unanswered ones of earlier lists


class QueueProgress(TypedDict):
    round: int
    total: int
    unfinished: int  # need a reader
    waiting: int  # need this reader
    unsettled: int  # have all their reads, and no label
    queues: dict[str, int]
    free: int  # need this reader, and are not open on another page
    ready: SeenAnswers | None  # the next batch, if this one is done and that has been picked ahead
    job: JobProgress | None
    undo: NamedStep | None


class Claimed(QueueProgress):
    ids: list[str]
    following: str | None  # is likely to come next, so the page fetches it ahead


class Held(QueueProgress):
    lost: list[str]  # others have taken them


class Changed(TypedDict):
    items: list[Entry]
    undo: NamedStep | None


class Saved(Changed):
    saved: bool
    reopened: list[str]  # a settler had decided otherwise, and the dispute is open again
    overruled: list[str]  # a settler's other decision stands


class SuggestedHint(TypedDict):
    source: str
    label: str
    confidence: float | None


class Hint(TypedDict):
    id: str
    path: str
    reason: str
    guess: str
    confidence: float | None
    p_id: float | None
    deciding: list[str]  # the marks of the parts behind the guess
    suggestions: list[SuggestedHint]
