"""Where our servers listen, and who may talk to them."""

import ipaddress
import secrets
import socket
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urlsplit


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def listen(host: str, port: int) -> socket.socket:
    """Returns a socket that listens on an IPv4 or IPv6 host."""
    return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)


def host_in_url(host: str) -> str:
    """Returns the name under which others reach a server that listens on `host`."""
    if host in ("0.0.0.0", "::"):
        return socket.gethostname()
    return f"[{host}]" if ":" in host else host


@dataclass(frozen=True)
class Access:
    """Without tokens there is one reader, at this computer."""

    reader: str
    tokens: dict[str, str] | None = None
    only_loopback: bool = False  # refuses any other host name, as it always does without tokens

    def is_foreign(self, path: str, headers: Mapping[str, str]) -> bool:
        """Returns whether another site's page made this request, also by pointing its own name at this machine."""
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
        """Returns the reader whose token the request has, if any."""
        if self.tokens is None:
            return self.reader
        offered = headers.get("authorization", "").removeprefix("Bearer ").encode()
        return next(
            (name for name, token in self.tokens.items() if secrets.compare_digest(offered, token.encode())), None
        )
