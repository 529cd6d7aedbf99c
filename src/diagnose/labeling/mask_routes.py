"""The routes by which the page shows masks, hands them out and takes them back."""

import json
from typing import Annotated, Any

from fastapi import FastAPI, Form, Request, Response, UploadFile

from diagnose.labeling.mask_files import MaskFiles
from diagnose.labeling.messages import FromPage, OneAnswer
from diagnose.labeling.queues import QueueName

UPLOAD = "/api/upload"


def as_download(content: bytes, name: str) -> Response:
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(content, headers=headers, media_type="application/octet-stream")


def add_mask_routes(app: FastAPI, files: MaskFiles) -> None:
    """Files are named by the item's id, as its path might bias the reader."""
    session = files.session

    @app.get("/api/overlay/{key}")
    def overlay(key: str, request: Request, *, mask: str, queue: QueueName, plane: str, slice: int) -> Response:
        session.check_mask(request.state.reader, FromPage(queue=queue), key, mask)
        picture, extent = files.overlay(key, mask, plane, slice)
        return Response(picture, headers={"X-Slices": json.dumps(extent)}, media_type="image/png")

    @app.get("/api/image-file/{key}")
    def image_file(key: str) -> Response:
        suffix = files.suffix(key)
        return as_download(files.image(key, suffix), key + suffix)

    @app.get("/api/mask-file/{key}")
    def mask_file(key: str, request: Request, queue: QueueName, mask: str = "") -> Response:
        if mask:
            session.check_mask(request.state.reader, FromPage(queue=queue), key, mask)
        suffix = files.suffix(key)
        return as_download(files.mask(key, mask, suffix), f"{key}-mask{suffix}")

    @app.post(UPLOAD)
    def upload(request: Request, answer: Annotated[str, Form()], file: UploadFile) -> dict[str, Any]:
        sent, name = OneAnswer.model_validate_json(answer), file.filename or ""
        return files.take(request.state.reader, sent, sent, file_name=name, content=file.file.read(), names={})
