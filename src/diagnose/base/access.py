"""Who may talk to our servers."""

import ipaddress
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urlsplit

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


@dataclass(frozen=True)
class Access:
    """Without tokens there is one reader, at this computer."""

    reader: str
    tokens: dict[str, str] | None = None
    only_loopback: bool = False  # refuses any other host name, as it always does without tokens

    def is_foreign(self, path: str, headers: Mapping[str, str]) -> bool:
        """Whether another site's page made this request, directly or by pointing its own name at this machine."""
        host = headers.get("host", "")
        is_local = self.only_loopback or self.tokens is None
        try:
            if is_local and not is_loopback(urlsplit(f"//{host}").hostname or ""):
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
