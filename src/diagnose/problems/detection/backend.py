"""The routes by which the page gets boxes, and gives them back. Classes go by name, which outlasts a list of them."""

from typing import Annotated, Literal

from fastapi import FastAPI, Query
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, ValidationError

from diagnose.base.access import Access
from diagnose.base.errors import UserError
from diagnose.problems.detection.boxes import MOST_BOXES, Boxes
from diagnose.problems.detection.rows import BoxRows
from diagnose.problems.detection.store import BoxStore
from diagnose.problems.parts.annotations import PAGE
from diagnose.problems.parts.drawn_panel import DrawnBackend
from diagnose.problems.parts.label_rows import LabelRow
from diagnose.problems.parts.panel import DRAWING, UNSAVED, CurrentReader, PanelHost, Stale
from diagnose.problems.parts.project_view import ProjectView

_MOST_BYTES = 1000 * MOST_BOXES


class PageBox(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")

    name: str  # of its class
    corners: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]


class PageBoxes(BaseModel):
    """What the panel gives as its drawing, and keeps while that is unsaved."""

    model_config = ConfigDict(strict=True, extra="forbid")

    version: Literal[1]
    boxes: list[PageBox] = Field(max_length=MOST_BOXES)


class BoxBackend(DrawnBackend):
    upload_routes = (DRAWING, UNSAVED)

    def add_routes(self, app: FastAPI, host: PanelHost, access: Access) -> None:
        @app.get("/api/boxes/{key}")
        def stored_boxes(key: str, reader: CurrentReader, queue: str, file: str) -> list[PageBox]:
            host.check_may_see(reader, queue, key, file)
            store = BoxStore.of(host.project())
            boxes = store.read(file).boxes
            listed = zip(boxes.classes.tolist(), boxes.corners.tolist(), strict=True)
            return [PageBox(name=store.classes[place], corners=tuple(corners)) for place, corners in listed]

        @app.get("/api/class-names")
        def class_names(name: Annotated[list[str], Query()]) -> list[str]:
            """Returns what each is called today, for boxes that were drawn before a class was renamed."""
            spellings = host.project().settings.spellings()
            return [spellings.get(former.casefold(), former) for former in name]

    def accept(self, project: ProjectView, key: str, name: str | None) -> LabelRow:
        return BoxRows(project).accept(PAGE, key, name)

    def read_drawing(self, host: PanelHost, key: str, drawing: bytes) -> tuple[LabelRow, list[str]]:
        if len(drawing) > _MOST_BYTES:
            raise UserError(f"That is too much for the boxes of one image, which takes up to {MOST_BOXES:,}.")
        try:
            sent = PageBoxes.model_validate_json(drawing).boxes
        except ValidationError as error:
            raise UserError(f"The boxes cannot be read: {error.errors()[0]['msg']}.") from None
        project = host.snapshot()
        place_of = {name: place for place, name in enumerate(project.settings.classes)}
        if unknown := {box.name for box in sent} - place_of.keys():
            raise Stale(f"{min(unknown)[:100]!r} is not a class now.")
        boxes = Boxes.of([box.corners for box in sent], [place_of[box.name] for box in sent])
        return BoxRows(project).drawn(PAGE, key, boxes), []
