"""Puts the labelling page on a port, with a link for each reader."""

import json
import os
import socket
from pathlib import Path
from typing import NamedTuple

from diagnose.base.access import Access, is_loopback
from diagnose.base.config import distinct
from diagnose.base.errors import UserError
from diagnose.engine.preloading import warm_up
from diagnose.labeling.tokens import reader_tokens
from diagnose.project.folder import ProjectFolder, default_reader
from diagnose.project.reads import reader_name
from diagnose.project.updating import update_project

DEFAULT_PORT = 8765


class Sitting(NamedTuple):
    """How the page was served, so that after a plain restart the same links work and sign the same names."""

    readers: list[str]
    settlers: list[str]
    token: bool  # whether it was asked for, and so the page answers under any host name
    port: int


class LabelingPage:
    """It listens from the moment that it is made. `links` has each reader's address, with their token.

    Only `token=False` serves a lone reader on loopback without one, and that is never remembered.
    """

    def __init__(
        self,
        folder: ProjectFolder,
        *,
        readers: list[str] | None = None,
        settlers: list[str] | None = None,
        host: str = "127.0.0.1",
        port: int | None = None,
        token: bool | None = None,
        cert: Path | None = None,
        key: Path | None = None,
    ) -> None:
        self.notes: list[str] = []
        last = _last_sitting(folder)
        if last.readers and not readers and not settlers and not os.environ.get("DIAGNOSE_READER"):
            readers, settlers = last.readers, last.settlers
            token = True if token is None and last.token else token
            self.notes.append("The readers are those of last time. Name others with --reader.")
        if not is_loopback(host) and not readers and not settlers:
            raise UserError("Beyond loopback each reader needs a token. Name them with --reader NAME.")
        if key and not cert:
            raise UserError("--key needs --cert.")
        folder.require_branch()
        with folder.locked():
            state = update_project(folder)
        known = {name.casefold(): name for name in last.readers} | state.readers
        settlers = [reader_name(name, known) for name in settlers or []]
        named = distinct([*(reader_name(name, known) for name in readers or []), *settlers])
        readers = named or [reader_name(default_reader(), known)]
        is_private = not token and len(readers) == 1 and is_loopback(host)
        tokens = None if is_private and token is False else reader_tokens(folder, readers)
        if len(readers) < (wanted := max(state.settings.reads, 2 * bool(state.settings.check_share))):
            self.notes.append(f"Images need up to {wanted} readers, so a batch stays open until others have read too.")
        warm_up()
        import uvicorn

        from diagnose.labeling.server import create_app
        from diagnose.labeling.session import LabelingSession

        self._session = LabelingSession(folder, settlers=settlers, is_shared=len(readers) > 1)
        self._listener = _listen(host, [port] if port is not None else [last.port, DEFAULT_PORT, 0])
        port = self._listener.getsockname()[1]
        folder.set_local(sitting=json.dumps(Sitting(named, settlers, not is_private, port)))
        app = create_app(self._session, Access(readers[0], tokens, only_loopback=is_private))
        config = uvicorn.Config(app, log_level="error", ssl_certfile=cert, ssl_keyfile=key, timeout_graceful_shutdown=2)
        self._server = uvicorn.Server(config)
        name = socket.gethostname() if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
        address = f"{'https' if cert else 'http'}://{name}:{port}/"
        self.links = {reader: f"{address}#token={tokens[reader]}" if tokens else address for reader in readers}

        if state.settings.task == "segmentation":
            signing_in = " (sign in with your name, and your link as the password)" if tokens else ""
            self.notes.append(f"In 3D Slicer's MONAI Label module, the server is {address.rstrip('/')}{signing_in}")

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


def _last_sitting(folder: ProjectFolder) -> Sitting:
    stored = folder.local_setting("sitting")
    return Sitting(*json.loads(stored)) if stored else Sitting([], [], False, DEFAULT_PORT)


def _listen(host: str, ports: list[int]) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for candidate in ports:
        try:
            listener = socket.create_server((host, candidate), family=family)
        except OSError as error:
            reason = error.strerror
            continue
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each reply's body waits 40 ms for an ACK
        return listener
    raise UserError(f"Cannot listen on {host}: {reason}. Choose another --host or --port.")
