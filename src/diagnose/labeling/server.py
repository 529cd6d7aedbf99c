"""The labelling page's routes, and the guard before them."""

import json
from collections.abc import Awaitable, Callable
from functools import wraps
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.staticfiles import StaticFiles
from pydantic import ValidationError

from diagnose.base.access import Access
from diagnose.base.errors import UserError
from diagnose.labeling.exploring import PoolSearch
from diagnose.labeling.filtering import PoolFilter
from diagnose.labeling.hunting import HuntControl
from diagnose.labeling.messages import NothingToDo
from diagnose.labeling.panel_host import SessionHost
from diagnose.labeling.pixels import PagePictures
from diagnose.labeling.previews import AnswerPreviews
from diagnose.labeling.session import LabelingSession
from diagnose.problems.parts.panel import DRAWING, UNSAVED, UPLOAD, CurrentReader, PanelBackend, Stale
from diagnose.reports.audit import MAP_SCRIPT

_BODY_BYTES = 4096
_EDITOR_BYTES = 1 << 16  # an editor sends its settings along
_UPLOAD_BYTES = 512 << 20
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


def create_server(session: LabelingSession, access: Access, *, cert: Path | None, key: Path | None) -> uvicorn.Server:
    app = _create_app(session, access)
    config = uvicorn.Config(app, log_level="error", ssl_certfile=cert, ssl_keyfile=key, timeout_graceful_shutdown=2)
    return uvicorn.Server(config)


def _create_app(session: LabelingSession, access: Access) -> FastAPI:
    app = FastAPI(docs_url=None, redoc_url=None, openapi_url=None)
    problem, host = session.folder.settings.problem, SessionHost(session)
    search, pictures = PoolSearch(session.live), PagePictures(session.live, session.items)
    pool_filter = PoolFilter(session.live, is_shared=session.is_shared)
    hunt = HuntControl(session)

    @app.middleware("http")
    async def guard(request: Request, proceed: Callable[[Request], Awaitable[Response]]) -> Response:
        response = _refusal(request, access, session.backend) or await proceed(request)
        response.headers.update(_HEADERS)
        return response

    routes: dict[str, Callable[..., object]] = {
        "GET /api/reader": _signed_in,
        "GET /api/batch": session.batch,
        "GET /api/opinions/{key}": session.opinions,
        "GET /api/guide": session.guide,
        "GET /api/layout/{key}": session.parts.layout,
        "GET /api/parts/{key}": session.parts.numbers,
        "GET /api/pixels/{key}": pictures.pixels,
        "GET /api/pyramid/{key}": pictures.pyramid,
        "GET /api/thumbnail/{key}": pictures.thumbnail,
        "GET /api/preview/{key}": AnswerPreviews(host).preview,
        "GET /api/hint/{key}": search.hint,
        "GET /api/explanation/{key}": search.explanation,
        "POST /api/claim": session.claim,
        "POST /api/hold": session.hold,
        "POST /api/label": session.label,
        "POST /api/labels": session.labels,
        f"POST {UPLOAD}": host.upload,
        f"POST {DRAWING}": host.drawing,
        f"POST {UNSAVED}": session.drawings.receive,
        f"GET {UNSAVED}/{{key}}": session.drawings.send,
        "POST /api/junk": session.junk,
        "POST /api/undo": session.undo,
        "POST /api/note": session.note,
        "POST /api/next": session.next_batch,
        "POST /api/offer": session.offer,
        "POST /api/audit": session.audit,
        "POST /api/similar": search.similar,
        "GET /api/hunt": hunt.show,
        "POST /api/hunt": hunt.change,
        "POST /api/map": search.points,
        "GET /api/columns": pool_filter.columns,
        "GET /api/filter": pool_filter.current,
        "POST /api/filter": pool_filter.change,
        "POST /api/filter/count": pool_filter.count,
        "GET /panel.js": lambda: _script(problem.panel),
        "GET /poolmap.js": lambda: _script(MAP_SCRIPT),
    }
    for route, action in routes.items():
        method, path = route.split()
        app.add_api_route(path, _replying(action), methods=[method], response_model=None)
    session.backend.add_routes(app, host, access)
    for kind in (UserError, ValidationError, OSError):
        app.add_exception_handler(kind, _failure)
    if problem.scripts.is_dir():
        app.mount("/scripts", StaticFiles(directory=problem.scripts))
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
    most_json = backend.larger_bodies.get(path, _BODY_BYTES)
    most = _UPLOAD_BYTES if is_upload else _EDITOR_BYTES if is_editors else most_json
    if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > most:
        return _error(f"A request may have {most} bytes, and must state its length.", 413)
    return None


def _replying(action: Callable[..., object]) -> Callable[..., Response]:
    """Returns the action as a route. FastAPI's own JSON is slow for a map, and fails on a path that is no UTF-8."""

    @wraps(action)
    def route(**arguments: object) -> Response:
        reply = action(**arguments)
        return reply if isinstance(reply, Response) else _json(reply)

    return route


def _failure(request: Request, error: Exception) -> Response:
    if isinstance(error, ValidationError):
        return _error(f"The request is malformed: {error.errors()[0]['msg']}.", 422)
    if isinstance(error, OSError):
        return _error(f"The project's disk failed: {error.strerror}.", 507)
    kinds = {"stale": isinstance(error, Stale), "routine": isinstance(error, NothingToDo)}
    return _json({"error": str(error), **kinds}, 409)


def _signed_in(reader: CurrentReader) -> dict[str, str]:
    return {"reader": reader}


def _script(file: Path) -> Response:
    return Response(file.read_bytes(), media_type="text/javascript")


def _json(content: object, status: int = 200) -> Response:
    return Response(json.dumps(content), status, media_type="application/json")


def _error(message: str, status: int) -> Response:
    return _json({"error": message}, status)
