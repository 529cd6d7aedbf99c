"""What the labelling server does for a problem's panel, beyond what all problems share."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Annotated, ClassVar, NamedTuple, NotRequired, Protocol, TypedDict

from fastapi import Depends, FastAPI, Request

from diagnose.base.access import Access
from diagnose.base.errors import UserError
from diagnose.data.items import Item
from diagnose.imaging.series import Plane, Series
from diagnose.problems.parts.annotations import PAGE, Annotation
from diagnose.problems.parts.label_rows import LabelRow
from diagnose.problems.parts.project_view import ItemLookup, ProjectView

UPLOAD, DRAWING, UNSAVED = "/api/upload", "/api/drawing", "/api/unsaved"


async def _reader_of(request: Request) -> str:
    return request.state.reader  # where the server's guard has put them


CurrentReader = Annotated[str, Depends(_reader_of)]  # a route's parameter for the reader who made the request


class Stale(UserError):
    """The page shows what no longer holds, and has to load afresh."""


class ShownAnswer(TypedDict):
    label: str
    on_target: bool
    mask: NotRequired[str]
    key_parts: NotRequired[list[str]]


class Entry(TypedDict):
    """One item of a queue, as one reader may know it."""

    id: str
    label: str  # the reader's own, or another's where no blind read is to come
    on_target: bool | str  # empty where there is no label
    mask: str  # the stored file that goes with the label, or empty
    draft: str  # the stored file that the model or a source proposes, or empty
    draft_title: str  # says which of them
    own: ShownAnswer | None
    finished: bool
    note: str


class ServedProject(ProjectView, Protocol):
    @property
    def round(self) -> int: ...
    @property
    def training(self) -> Mapping[str, Annotation]: ...


class Workplace(NamedTuple):
    """For a panel that runs a model of its own."""

    click_model: str | None  # the project's setting
    local: Path  # the project's folder that git ignores
    weights: Path | None  # the folder of weights that is linked to the project


class PanelHost(Protocol):
    """What the labelling session offers to a problem's own routes."""

    def project(self) -> ProjectView:
        """Returns the project as the server last saw it, at no cost. Answers go on changing it."""

    def snapshot(self) -> ServedProject:
        """Returns a copy of the project as it is on disk now."""

    def finder(self) -> ItemLookup:
        """Returns what finds an item by a name that a reader gives."""

    def item(self, key: str) -> Item:
        """Returns the item. One that readers have not been shown is refused."""

    def opened(self, key: str) -> AbstractContextManager[Series]:
        """Returns the item's pixels, for one thread at a time."""

    def check_may_see(self, reader: str, queue: str, key: str, file: str) -> None:
        """Refuses a stored file to which the reader is blind, or that is not this item's."""

    def entries(self, reader: str) -> list[Entry]:
        """Returns the open batch."""

    def waiting_keys(self) -> list[str]:
        """Returns the items of the open batch that wait for a reader, in order, at little cost."""

    def workplace(self) -> Workplace: ...

    def is_busy(self) -> bool:
        """Returns whether this server or another command is at long work on the project, such as training."""

    def claim_next(self, reader: str, after: str | None, seconds: float) -> str | None:
        """Returns the next free item, which is kept from others for so long. A finished batch is followed by a new."""

    def answer_with(self, reader: str, key: str, row: LabelRow) -> None:
        """Records the reader's answer on an item of a batch."""

    def score(self) -> float | None:
        """Returns the score of the model that picked the open batch."""

    def redraft(self, on_step: Callable[[str], None]) -> int:
        """Trains, drafts the open batch anew, and returns how many drafts it made. `on_step` hears how far it is."""


class PanelBackend:
    """The defaults suit an answer that the page sends as text."""

    upload_routes: ClassVar[tuple[str, ...]] = ()  # take a large body. A panel that draws needs DRAWING and UNSAVED
    # The routes that take more JSON than others, and how many bytes. These are for the ids of a whole map.
    larger_bodies: ClassVar[Mapping[str, int]] = dict.fromkeys(("/api/junk", "/api/offer"), 1 << 20)
    editor_prefixes: ClassVar[tuple[str, ...]] = ()  # of routes for another program than the page
    sign_in_routes: ClassVar[tuple[str, ...]] = ()  # those among them that need no token

    def add_routes(self, app: FastAPI, host: PanelHost, access: Access) -> None:
        """Adds the problem's own routes."""

    def reader_without_token(self, request: Request, access: Access) -> str | None:
        """Returns the reader of a request that proves who made it in another way."""
        return None

    def start_notes(self, address: str, *, has_tokens: bool) -> list[str]:
        """Returns what `diagnose label` says beside the links."""
        return []

    def row_of(self, project: ProjectView, key: str, label: str, file: str) -> LabelRow:
        """Returns what the panel has sent, for the problem's parser. `file` names a stored one that the reader saw."""
        return LabelRow(PAGE, label=label)

    def read_upload(self, host: PanelHost, key: str, file_name: str, content: bytes) -> tuple[LabelRow, list[str]]:
        """Returns an uploaded file as an answer, and notes for its reader."""
        raise UserError("In this project an answer is no file.")

    def read_drawing(self, host: PanelHost, key: str, drawing: bytes) -> tuple[LabelRow, list[str]]:
        """Returns what the panel gave as its `drawing` as an answer, and notes for its reader."""
        raise UserError("In this project an answer is not drawn.")


def find_slice(series: Series, plane_name: str | None, number: int | None) -> tuple[Plane, int]:
    """Returns the plane and the slice that the page names: by default, the middle of the series' own plane."""
    plane = {plane.name: plane for plane in series.planes}.get(plane_name or "", series.plane)
    number = plane.count // 2 if number is None else number
    if plane_name not in (None, plane.name) or not 0 <= number < plane.count:
        raise UserError("This series has no such slice now. Reload the page.")
    return plane, number
