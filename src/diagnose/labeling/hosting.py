"""Puts the labelling page on a port, with a link for each reader."""

import json
import secrets
import socket
from pathlib import Path

from diagnose.actions.updating import update_project
from diagnose.actions.warming import warm_up
from diagnose.base.errors import UserError
from diagnose.base.files import write_json
from diagnose.project.folder import ProjectFolder, default_reader
from diagnose.service.access import Access, is_loopback

DEFAULT_PORT = 8765


class LabelingPage:
    """It listens from the moment that it is made. `links` has each reader's address."""

    def __init__(
        self,
        folder: ProjectFolder,
        *,
        readers: list[str] | None = None,
        host: str = "127.0.0.1",
        port: int | None = None,
        token: bool = False,
        cert: Path | None = None,
        key: Path | None = None,
    ) -> None:
        if not is_loopback(host) and not readers:
            raise UserError("Beyond loopback each reader needs a token. Name them with --reader NAME.")
        if key and not cert:
            raise UserError("--key needs --cert.")
        readers = readers or [default_reader()]
        tokens = _reader_tokens(folder, readers) if token or len(readers) > 1 or not is_loopback(host) else None
        folder.require_branch()
        with folder.locked():
            update_project(folder)
        warm_up()
        import uvicorn

        from diagnose.labeling.server import create_app
        from diagnose.labeling.session import LabelingSession

        self._session = LabelingSession(folder)
        self._listener = _listen(host, port)
        app = create_app(self._session, Access(readers[0], tokens))
        config = uvicorn.Config(app, log_level="error", ssl_certfile=cert, ssl_keyfile=key, timeout_graceful_shutdown=2)
        self._server = uvicorn.Server(config)
        name = socket.gethostname() if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
        address = f"{'https' if cert else 'http'}://{name}:{self._listener.getsockname()[1]}/"
        self.links = {reader: f"{address}#token={tokens[reader]}" if tokens else address for reader in readers}

    def serve(self) -> None:
        """Until `stop` or Ctrl-C."""
        try:
            self._server.run([self._listener])
        finally:
            self._session.commit()

    def stop(self) -> None:
        self._server.should_exit = True

    def __repr__(self) -> str:
        return "\n".join(f"Labelling page for {reader}: {link}" for reader, link in self.links.items())


def _reader_tokens(folder: ProjectFolder, readers: list[str]) -> dict[str, str]:
    """A token for each reader, kept on this machine so that their links outlive a restart."""
    path = folder.local / "private" / "tokens.json"
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    known = json.loads(path.read_text("utf-8")) if path.exists() else {}
    tokens = {reader: known.get(reader) or secrets.token_urlsafe(24) for reader in readers}
    write_json(path, known | tokens)
    return tokens


def _listen(host: str, port: int | None) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for candidate in (DEFAULT_PORT, 0) if port is None else (port,):
        try:
            listener = socket.create_server((host, candidate), family=family)
        except OSError as error:
            reason = error.strerror
            continue
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each reply's body waits 40 ms for an ACK
        return listener
    raise UserError(f"Cannot listen on {host}: {reason}. Choose another --host or --port.")
