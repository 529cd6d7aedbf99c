"""The labelling page's routes, and the guard before them."""

import json
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Annotated

from fastapi import FastAPI, Form, Request, Response, UploadFile
from fastapi.staticfiles import StaticFiles
from pydantic import ValidationError

from diagnose.base.access import Access
from diagnose.base.errors import UserError
from diagnose.imaging.contact_sheets import png_bytes
from diagnose.labeling import messages
from diagnose.labeling.messages import FromPage
from diagnose.labeling.panel_host import SessionHost
from diagnose.labeling.queues import QueueName
from diagnose.labeling.session import LabelingSession
from diagnose.problems.parts.panel import UPLOAD, PanelBackend, Stale
from diagnose.reports import audit

_BODY_BYTES = 4096
_EDITOR_BYTES = 1 << 16  # an editor sends its settings along
_UPLOAD_BYTES = 512 << 20
_LARGER_BODIES = dict.fromkeys(("/api/junk", "/api/offer"), 1 << 20)  # for the ids of a whole map
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
_NO_TOKEN = (
    "Open the whole link that `diagnose label` printed: it has your token in it. "
    "If you did, ask to be named as a reader."
)


def create_app(session: LabelingSession, access: Access) -> FastAPI:
    app = FastAPI(docs_url=None, redoc_url=None, openapi_url=None)
    backend, host = session.live.backend, SessionHost(session, access)

    @app.middleware("http")
    async def guard(request: Request, proceed: Callable[[Request], Awaitable[Response]]) -> Response:
        response = _refusal(request, access, backend) or await proceed(request)
        response.headers.update(_HEADERS)
        return response

    _add_error_handlers(app)
    _add_reading(app, session)
    _add_answering(app, session, host)
    _add_exploring(app, session)
    backend.add_routes(app, host)
    _add_script(app, "/panel.js", session.folder.settings.problem.panel)
    _add_script(app, "/poolmap.js", audit.SCRIPT)
    app.mount("/", StaticFiles(directory=Path(__file__).parent / "page", html=True))
    return app


def _refusal(request: Request, access: Access, backend: PanelBackend) -> Response | None:
    """Judges a request by its headers, before its body is read. One that may go on has its reader in its `state`."""
    path, headers = request.scope["path"], request.headers
    if access.is_foreign(path, headers):
        return _error("Requests from other sites are refused.", 403)
    is_editors, is_upload = path.startswith(backend.editor_prefixes), path in backend.upload_routes
    needs_reader = path.startswith("/api/") or (is_editors and path not in backend.sign_in_routes)
    request.state.reader = access.identify(headers) or backend.reader_without_token(request, access)
    if needs_reader and request.state.reader is None:
        return _error(_NO_TOKEN, 401)
    if is_editors and request.method == "GET":  # an editor may repeat the length of its last upload
        return None
    is_json = headers.get("content-type", "").startswith("application/json")
    if request.method == "POST" and not (is_json or is_editors or is_upload):
        return _error("Send JSON.", 415)
    most = _UPLOAD_BYTES if is_upload else _EDITOR_BYTES if is_editors else _LARGER_BODIES.get(path, _BODY_BYTES)
    if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > most:
        return _error(f"A request may have {most} bytes, and must state its length.", 413)
    return None


def _add_error_handlers(app: FastAPI) -> None:
    @app.exception_handler(UserError)
    def mistake(request: Request, error: UserError) -> Response:
        kinds = {"stale": isinstance(error, Stale), "routine": isinstance(error, messages.NothingToDo)}
        return _json({"error": str(error), **kinds}, 409)

    @app.exception_handler(ValidationError)
    def malformed(request: Request, error: ValidationError) -> Response:
        return _error(f"The request is malformed: {error.errors()[0]['msg']}.", 422)

    @app.exception_handler(OSError)
    def fault(request: Request, error: OSError) -> Response:
        return _error(f"The project's disk failed: {error.strerror}.", 507)


def _add_reading(app: FastAPI, session: LabelingSession) -> None:
    @app.get("/api/reader")
    def reader(request: Request) -> Response:
        return _json({"reader": request.state.reader})

    @app.get("/api/batch")
    def batch(request: Request, queue: QueueName = "batch") -> Response:
        return _json(session.batch(request.state.reader, FromPage(queue=queue)))

    @app.post("/api/next")
    def next_batch(request: Request) -> Response:
        session.next_batch()
        return batch(request)

    @app.post("/api/offer")
    def offer(chosen: messages.ChosenImages, request: Request) -> Response:
        session.offer(chosen.ids)
        return batch(request)

    @app.post("/api/audit")
    def audit(request: Request) -> Response:
        session.audit()
        return batch(request, "doubted")

    @app.post("/api/claim")
    def claim(sent: messages.Claim, request: Request) -> Response:
        return _json(session.claim(request.state.reader, sent))

    @app.post("/api/hold")
    def hold(sent: messages.Hold, request: Request) -> Response:
        return _json(session.hold(request.state.reader, sent))

    @app.get("/api/opinions/{key}")
    def opinions(key: str, queue: QueueName, request: Request) -> Response:
        return _json({"reads": session.opinions(request.state.reader, FromPage(queue=queue), key)})

    @app.get("/api/guide")
    def guide() -> Response:
        return _json(session.guide())

    @app.get("/api/pixels/{key}")
    def pixels(key: str, plane: str | None = None, slice: int | None = None) -> Response:
        """Sends every pixel at full depth, so that the page can window it."""
        values, layout = session.pixels.slice(key, plane, slice)
        headers = {"X-Picture": json.dumps(layout)}
        return Response(values.tobytes(), headers=headers, media_type="application/octet-stream")

    @app.get("/api/thumbnail/{key}")
    def thumbnail(key: str) -> Response:
        return Response(png_bytes(session.pixels.thumbnail(key)), media_type="image/png")


def _add_answering(app: FastAPI, session: LabelingSession, host: SessionHost) -> None:
    @app.post("/api/label")
    def label(sent: messages.OneAnswer, request: Request) -> Response:
        return _json(session.answer(request.state.reader, sent, [sent]))

    @app.post("/api/labels")
    def labels(sent: messages.AnswerList, request: Request) -> Response:
        return _json(session.answer(request.state.reader, sent, sent.answers))

    @app.post(UPLOAD)
    def upload(answer: Annotated[str, Form()], file: UploadFile, request: Request) -> Response:
        sent = messages.OneAnswer.model_validate_json(answer)
        host.item(sent.id)  # refuses an image that the page has not been shown
        row, notes = session.live.backend.read_upload(host, sent.id, file.filename or "", file.file.read())
        sent.label = row.label
        return _json({**session.answer(request.state.reader, sent, [sent], row), "notes": notes})

    @app.post("/api/junk")
    def junk(chosen: messages.ChosenImages, request: Request) -> Response:
        change = session.undo_marks if chosen.undo else session.mark_junk
        return _json({"ids": change(request.state.reader, chosen)})

    @app.post("/api/undo")
    def undo(sent: messages.Undo, request: Request) -> Response:
        return _json(session.undo(request.state.reader, sent))

    @app.post("/api/note")
    def note(sent: messages.Note, request: Request) -> Response:
        session.note(request.state.reader, sent)
        return _json({"saved": True})


def _add_exploring(app: FastAPI, session: LabelingSession) -> None:
    @app.get("/api/hint/{key}")
    def hint(key: str) -> Response:
        return _json(session.hint(key))

    @app.get("/api/explanation/{key}")
    def explanation(key: str) -> Response:
        return _json(session.search.explanation(key, session.hint(key)["guess"]))

    @app.post("/api/similar")
    def similar(examples: messages.SearchExamples) -> Response:
        return _json({"ids": session.search.similar(examples.ids)})

    @app.post("/api/map")
    def points() -> Response:
        return _json({"points": session.search.points()})


def _add_script(app: FastAPI, route: str, file: Path) -> None:
    """Serves a script of another package beside the page's own."""
    app.get(route)(lambda: Response(file.read_bytes(), media_type="text/javascript"))


def _json(content: object, status: int = 200) -> Response:
    return Response(json.dumps(content), status, media_type="application/json")


def _error(message: str, status: int) -> Response:
    return _json({"error": message}, status)
