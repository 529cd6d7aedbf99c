"""The labelling page's routes."""

import json
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.staticfiles import StaticFiles
from pydantic import ValidationError

from diagnose.base.access import Access
from diagnose.base.errors import UserError
from diagnose.imaging.contact_sheets import png_bytes
from diagnose.labeling import monai_label
from diagnose.labeling.answers import Stale
from diagnose.labeling.guard import Guard
from diagnose.labeling.mask_files import MaskFiles
from diagnose.labeling.mask_routes import add_mask_routes
from diagnose.labeling.messages import (
    AnswerList,
    ChosenImages,
    Claim,
    FromPage,
    Hold,
    Note,
    OneAnswer,
    Routine,
    SearchExamples,
    Undo,
)
from diagnose.labeling.queues import QueueName
from diagnose.labeling.session import LabelingSession
from diagnose.reports import pool_map

MAX_BODY_BYTES = 4096
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


def _json(content: Any, status: int = 200) -> Response:
    return Response(json.dumps(content), status, media_type="application/json")


def create_app(session: LabelingSession, access: Access) -> FastAPI:
    app = FastAPI(docs_url=None, redoc_url=None, openapi_url=None)
    outlines = session.folder.settings.task == "segmentation"
    guard = Guard(access, most_bytes=MAX_BODY_BYTES, outlines=outlines)

    @app.middleware("http")
    async def guarded(request: Request, proceed: Callable[[Request], Awaitable[Response]]) -> Response:
        refusal = guard.refusal(request)
        response = _json({"error": refusal[0]}, refusal[1]) if refusal else await proceed(request)
        response.headers.update(HEADERS)
        return response

    @app.exception_handler(UserError)
    def mistake(request: Request, error: UserError) -> Response:
        kinds = {"stale": isinstance(error, Stale), "routine": isinstance(error, Routine)}
        return _json({"error": str(error), **kinds}, 409)

    @app.exception_handler(ValidationError)
    def malformed(request: Request, error: ValidationError) -> Response:
        return _json({"error": f"The request is malformed: {error.errors()[0]['msg']}."}, 422)

    @app.exception_handler(OSError)
    def fault(request: Request, error: OSError) -> Response:
        return _json({"error": f"The project's disk failed: {error.strerror}."}, 507)

    @app.get("/api/reader")
    def reader(request: Request) -> Response:
        return _json({"reader": request.state.reader})

    @app.get("/api/batch")
    def batch(request: Request, queue: QueueName = "batch") -> Response:
        return _json(session.batch(request.state.reader, FromPage(queue=queue)))

    @app.post("/api/claim")
    def claim(asked: Claim, request: Request) -> Response:
        return _json(session.claim(request.state.reader, asked))

    @app.post("/api/hold")
    def hold(asked: Hold, request: Request) -> Response:
        return _json(session.hold(request.state.reader, asked))

    @app.get("/api/opinions/{key}")
    def opinions(key: str, queue: QueueName, request: Request) -> Response:
        return _json(session.opinions(request.state.reader, FromPage(queue=queue), key))

    @app.get("/api/guide")
    def guide() -> Response:
        return _json(session.guide())

    @app.get("/api/hint/{key}")
    def hint(key: str) -> Response:
        return _json(session.hint(key))

    @app.get("/api/pixels/{key}")
    def pixels(key: str, plane: str | None = None, slice: int | None = None) -> Response:
        """Every pixel at full depth, so that the page can window it."""
        values, layout = session.slice(key, plane, slice)
        headers = {"X-Picture": json.dumps(layout)}
        return Response(values.tobytes(), headers=headers, media_type="application/octet-stream")

    @app.get("/api/thumbnail/{key}")
    def thumbnail(key: str) -> Response:
        return Response(png_bytes(session.thumbnail(key)), media_type="image/png")

    @app.post("/api/label")
    def label(answer: OneAnswer, request: Request) -> Response:
        return _json(session.answer(request.state.reader, answer, [answer]))

    @app.post("/api/labels")
    def labels(given: AnswerList, request: Request) -> Response:
        return _json(session.answer(request.state.reader, given, given.answers))

    @app.post("/api/undo")
    def undo(asked: Undo, request: Request) -> Response:
        return _json(session.undo(request.state.reader, asked))

    @app.post("/api/note")
    def note(given: Note, request: Request) -> Response:
        session.note(request.state.reader, given)
        return _json({"saved": True})

    @app.post("/api/next")
    def next_batch(request: Request) -> Response:
        session.next_batch()
        return batch(request)

    @app.post("/api/audit")
    def audit(request: Request) -> Response:
        session.audit()
        return batch(request, "doubted")

    @app.get("/panel.js")
    def panel_script() -> Response:
        return Response(session.folder.settings.problem.panel.read_bytes(), media_type="text/javascript")

    _add_exploring(app, session)
    if outlines:
        add_mask_routes(app, files := MaskFiles(session))
        monai_label.add_monai_label(app, files, access)
    app.mount("/", StaticFiles(directory=Path(__file__).parent / "page", html=True))
    return app


def _add_exploring(app: FastAPI, session: LabelingSession) -> None:
    @app.get("/poolmap.js")
    def map_script() -> Response:
        return Response(pool_map.SCRIPT.read_bytes(), media_type="text/javascript")

    @app.get("/api/explanation/{key}")
    def explanation(key: str) -> Response:
        return _json(session.exploring.explanation(session.now(), key, session.hint(key)["guess"]))

    @app.post("/api/similar")
    def similar(asked: SearchExamples) -> Response:
        return _json({"ids": session.similar(asked.ids)})

    @app.post("/api/map")
    def points() -> Response:
        return _json({"points": session.points()})

    @app.post("/api/junk")
    def junk(found: ChosenImages, request: Request) -> Response:
        act = session.undo_marks if found.undo else session.mark_junk
        return _json({"ids": act(request.state.reader, found)})

    @app.post("/api/offer")
    def offer(found: ChosenImages, request: Request) -> Response:
        session.offer(found.ids)
        return _json(session.batch(request.state.reader, FromPage()))
