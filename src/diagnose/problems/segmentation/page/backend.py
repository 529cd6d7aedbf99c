"""The routes by which the page shows masks, hands them out and takes them back."""

import json
from typing import ClassVar

from fastapi import FastAPI, Request, Response, UploadFile

from diagnose.base.access import Access
from diagnose.problems.parts.annotations import PAGE
from diagnose.problems.parts.drawn_panel import DrawnBackend
from diagnose.problems.parts.label_rows import LabelRow
from diagnose.problems.parts.panel import DRAWING, UNSAVED, UPLOAD, CurrentReader, PanelHost, Stale
from diagnose.problems.parts.project_view import ProjectView
from diagnose.problems.segmentation.files.importing import read_upload
from diagnose.problems.segmentation.files.reader import MaskReader
from diagnose.problems.segmentation.page import monai_label
from diagnose.problems.segmentation.page.drawn import DrawnMask
from diagnose.problems.segmentation.page.mask_files import EditorFiles, as_download
from diagnose.problems.segmentation.prompts import routes as prompt_routes
from diagnose.problems.segmentation.review import routes as review_routes

_DRAWING_TODAY, _DRAWING_FILE = "/api/drawing-today", "/api/drawing-file"
_BYTES = "application/octet-stream"


class MaskBackend(DrawnBackend):
    upload_routes = (UPLOAD, DRAWING, UNSAVED, _DRAWING_TODAY, _DRAWING_FILE, monai_label.LABEL)
    larger_bodies: ClassVar = {**DrawnBackend.larger_bodies, **prompt_routes.LARGER_BODIES}
    editor_prefixes = monai_label.PREFIXES
    sign_in_routes = monai_label.SIGN_IN_ROUTES

    def add_routes(self, app: FastAPI, host: PanelHost, access: Access) -> None:
        """Files are named by the item's id, as its path might bias the reader."""
        files = EditorFiles(host)

        @app.get("/api/mask/{key}")
        def mask_to_edit(key: str, reader: CurrentReader, queue: str, mask: str = "") -> Response:
            if mask:
                host.check_may_see(reader, queue, key, mask)
            return Response(files.drawing(key, mask), media_type=_BYTES)

        @app.post(_DRAWING_TODAY)
        def drawing_today(key: str, file: UploadFile) -> Response:
            drawing, notes = files.drawing_today(key, file.file.read())
            return Response(drawing, headers={"X-Notes": json.dumps(notes)}, media_type=_BYTES)

        @app.post(_DRAWING_FILE)
        def drawing_file(key: str, file: UploadFile) -> Response:
            suffix = files.suffix(key)
            return as_download(files.drawing_as_file(key, file.file.read(), suffix), f"{key}-mask{suffix}")

        @app.get("/api/image-file/{key}")
        def image_file(key: str) -> Response:
            suffix = files.suffix(key)
            return as_download(files.image(key, suffix), key + suffix)

        @app.get("/api/mask-file/{key}")
        def mask_file(key: str, reader: CurrentReader, queue: str, mask: str = "") -> Response:
            if mask:
                host.check_may_see(reader, queue, key, mask)
            suffix = files.suffix(key)
            return as_download(files.mask(key, mask, suffix), f"{key}-mask{suffix}")

        prompt_routes.add_routes(app, host)
        review_routes.add_routes(app, host)
        monai_label.add_routes(app, host, files, access)

    def reader_without_token(self, request: Request, access: Access) -> str | None:
        return monai_label.ticket_holder(request, access)

    def start_notes(self, address: str, *, has_tokens: bool) -> list[str]:
        signing_in = " (sign in with your name, and your link as the password)" if has_tokens else ""
        return [f"In 3D Slicer's MONAI Label module, the server is {address.rstrip('/')}{signing_in}"]

    def accept(self, project: ProjectView, key: str, name: str | None) -> LabelRow:
        return MaskReader(project).accept(PAGE, key, name)

    def read_upload(self, host: PanelHost, key: str, file_name: str, content: bytes) -> tuple[LabelRow, list[str]]:
        return read_upload(host.snapshot(), key, file_name, content, {}, host.finder())

    def read_drawing(self, host: PanelHost, key: str, drawing: bytes) -> tuple[LabelRow, list[str]]:
        """Only what the reader has seen is stored. After a change, the page shows the drawing anew."""
        project, drawn = host.snapshot(), DrawnMask.unpack(drawing)
        reader = MaskReader(project)
        target = reader.target(key)
        if not drawn.is_of_today(target.grid, project.class_history):
            raise Stale("The slices or the classes have changed. Your strokes are kept: check them, and save again.")
        return reader.drawn(PAGE, target, drawn.mask), []
