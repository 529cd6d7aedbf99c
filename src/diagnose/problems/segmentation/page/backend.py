"""The routes by which the page shows masks, hands them out and takes them back."""

import json

from fastapi import FastAPI, Request, Response

from diagnose.base.access import Access
from diagnose.problems.parts.annotations import NO_ANSWERS, PAGE
from diagnose.problems.parts.label_rows import LabelRow
from diagnose.problems.parts.panel import UPLOAD, CurrentReader, PanelBackend, PanelHost, Stale
from diagnose.problems.parts.project_view import ProjectView
from diagnose.problems.segmentation.files.importing import read_upload
from diagnose.problems.segmentation.files.reader import MaskReader
from diagnose.problems.segmentation.page import monai_label
from diagnose.problems.segmentation.page.mask_files import EditorFiles, as_download


class MaskBackend(PanelBackend):
    upload_routes = (UPLOAD, monai_label.LABEL)
    editor_prefixes = monai_label.PREFIXES
    sign_in_routes = monai_label.SIGN_IN_ROUTES

    def add_routes(self, app: FastAPI, host: PanelHost, access: Access) -> None:
        """Files are named by the item's id, as its path might bias the reader."""
        files = EditorFiles(host)

        @app.get("/api/overlay/{key}")
        def overlay(key: str, reader: CurrentReader, *, mask: str, queue: str, plane: str, slice: int) -> Response:
            host.check_may_see(reader, queue, key, mask)
            picture, extent = files.overlay(key, mask, plane, slice)
            return Response(picture, headers={"X-Slices": json.dumps(extent)}, media_type="image/png")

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

        monai_label.add_routes(app, host, files, access)

    def reader_without_token(self, request: Request, access: Access) -> str | None:
        return monai_label.ticket_holder(request, access)

    def start_notes(self, address: str, *, has_tokens: bool) -> list[str]:
        signing_in = " (sign in with your name, and your link as the password)" if has_tokens else ""
        return [f"In 3D Slicer's MONAI Label module, the server is {address.rstrip('/')}{signing_in}"]

    def row_of(self, project: ProjectView, key: str, label: str, file: str) -> LabelRow:
        """Returns the stored mask that the reader accepts. The label for no finding stands for an empty one."""
        if label.casefold() in NO_ANSWERS:
            return super().row_of(project, key, label, file)
        if not file and label != project.settings.no_finding:
            raise Stale("That mask is not one of this image's.")
        return MaskReader(project).accept(PAGE, key, file or None)

    def read_upload(self, host: PanelHost, key: str, file_name: str, content: bytes) -> tuple[LabelRow, list[str]]:
        return read_upload(host.snapshot(), key, file_name, content, {}, host.finder())
