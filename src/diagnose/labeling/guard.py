"""Refuses a request to the labelling server by its headers alone, before any of its body is read."""

from fastapi import Request

from diagnose.base.access import Access
from diagnose.labeling import monai_label
from diagnose.labeling.mask_routes import UPLOAD

MAX_MASK_BYTES = 512 << 20
_LARGER_BODIES = dict.fromkeys(("/api/junk", "/api/offer"), 1 << 20)  # for the ids of a whole map
_EDITORS_BYTES = 1 << 16  # Slicer sends its settings along
_UNKNOWN = (
    "Open the whole link that `diagnose label` printed: it has your token in it. "
    "If you did, ask to be named as a reader."
)


class Guard:
    """The routes for masks and their editors exist only where a project `outlines`."""

    def __init__(self, access: Access, *, most_bytes: int, outlines: bool) -> None:
        self._access, self._most_bytes = access, most_bytes
        self._signed_in = ("/api/", *monai_label.PREFIXES) if outlines else ("/api/",)
        self._for_editors = (*monai_label.PREFIXES, "/auth/") if outlines else ()
        self._with_mask = (UPLOAD, monai_label.LABEL) if outlines else ()

    def refusal(self, request: Request) -> tuple[str, int] | None:
        """The reason and the status, if any. A request that may go on has its reader in `request.state`."""
        path = request.scope["path"]
        if self._access.is_foreign(path, request.headers):
            return "Requests from other sites are refused.", 403
        request.state.reader = self._reader(path, request)
        if path.startswith(self._signed_in) and request.state.reader is None:
            return _UNKNOWN, 401
        return self._refusal_of_body(path, request)

    def _reader(self, path: str, request: Request) -> str | None:
        reader = self._access.identify(request.headers)
        if not reader and self._for_editors and (path, request.method) == (monai_label.IMAGE, "GET"):
            return monai_label.holder_of(request.query_params.get("image", ""), self._access)
        return reader

    def _refusal_of_body(self, path: str, request: Request) -> tuple[str, int] | None:
        headers, is_editors, has_mask = request.headers, path.startswith(self._for_editors), path in self._with_mask
        if is_editors and request.method == "GET":  # MONAI Label's client repeats the length of its last upload
            return None
        is_json = headers.get("content-type", "").startswith("application/json")
        if request.method == "POST" and not (is_json or is_editors or has_mask):
            return "Send JSON.", 415
        usual = _EDITORS_BYTES if is_editors else self._most_bytes
        most = MAX_MASK_BYTES if has_mask else _LARGER_BODIES.get(path, usual)
        if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > most:
            return f"A request may have {most} bytes, and must state its length.", 413
        return None
