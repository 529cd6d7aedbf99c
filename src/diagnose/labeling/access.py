"""Who may talk to the labelling page."""

import ipaddress
import json
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urlsplit

from diagnose.files import write_json
from diagnose.project.project import Project

HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def reader_tokens(project: Project, readers: list[str]) -> dict[str, str]:
    """A token for each reader, kept on this machine so that their links outlive a restart."""
    path = project.local / "private" / "tokens.json"
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    known = json.loads(path.read_text("utf-8")) if path.exists() else {}
    tokens = {reader: known.get(reader) or secrets.token_urlsafe(24) for reader in readers}
    write_json(path, known | tokens)
    return tokens


@dataclass(frozen=True)
class Access:
    """Without tokens there is one reader, at this computer."""

    reader: str
    tokens: dict[str, str] | None = None

    def is_foreign(self, path: str, headers: Mapping[str, str]) -> bool:
        """Whether another site's page made this request, directly or by pointing its own name at this machine."""
        host = headers.get("host", "")
        try:
            if self.tokens is None and not is_loopback(urlsplit(f"//{host}").hostname or ""):
                return True
            if "origin" in headers and urlsplit(headers["origin"]).netloc != host:
                return True
        except ValueError:
            return True
        return path != "/" and headers.get("sec-fetch-site", "none") not in ("same-origin", "none")

    def identify(self, headers: Mapping[str, str]) -> str | None:
        if self.tokens is None:
            return self.reader
        offered = headers.get("authorization", "").removeprefix("Bearer ").encode()
        return next(
            (name for name, token in self.tokens.items() if secrets.compare_digest(offered, token.encode())), None
        )
