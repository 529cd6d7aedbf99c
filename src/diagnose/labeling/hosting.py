"""Puts the labelling page on a port, with a link for each reader."""

import json
import os
import secrets
import socket
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from diagnose.base.access import Access, host_in_url, is_loopback, listen
from diagnose.base.config import Settings, distinct
from diagnose.base.errors import UserError
from diagnose.base.files import write_json
from diagnose.project.editing import configure
from diagnose.project.folder import ProjectFolder, default_reader
from diagnose.project.labels import reader_name
from diagnose.project.sampling.background import start_embedding
from diagnose.project.updating import update_project

if TYPE_CHECKING:
    import uvicorn

    from diagnose.labeling.session import LabelingSession

DEFAULT_PORT = 8765


class PageOptions(Settings):
    """The options of `diagnose label`."""

    readers: tuple[str, ...] = ()
    settlers: tuple[str, ...] = ()
    reads: int | None = None  # this and `check_share` are kept in the project's settings
    check_share: float | None = None
    host: str = "127.0.0.1"
    port: int | None = None
    token: bool | None = None  # only False serves a lone reader on loopback without one, and that is never remembered
    cert: Path | None = None
    key: Path | None = None


class _LastServed(NamedTuple):
    """How the page was served, so that after a plain restart the same links work and sign the same names."""

    readers: list[str]
    settlers: list[str]
    token: bool  # whether it was asked for, and so the page answers under any host name
    port: int


@dataclass(frozen=True)
class LabelingPage:
    """A page that is listening. It answers once `serve` is called."""

    links: dict[str, str]  # each reader's address, with their token
    notes: list[str]
    _session: "LabelingSession"
    _server: "uvicorn.Server"
    _listener: socket.socket

    def serve(self) -> None:
        """Answers requests until `stop` or Ctrl-C."""
        picker = self._session.opener.picker
        picker.start(is_ending=lambda: self._server.should_exit)
        try:
            self._server.run([self._listener])
        finally:
            picker.stop()
            self._session.chores.close()

    def stop(self) -> None:
        self._server.should_exit = True

    def __repr__(self) -> str:
        return "\n".join(f"Labelling page for {reader}: {link}" for reader, link in self.links.items())


def open_page(folder: ProjectFolder, options: PageOptions) -> LabelingPage:
    """Brings the project up to date, and returns its page."""
    configure(folder, reads=options.reads, check_share=options.check_share)
    stored, notes = folder.local_setting("sitting"), []
    last = _LastServed(*json.loads(stored)) if stored else _LastServed([], [], False, DEFAULT_PORT)
    if last.readers and not (options.readers or options.settlers or os.environ.get("DIAGNOSE_READER")):
        token = True if options.token is None and last.token else options.token
        options = options.changed(readers=last.readers, settlers=last.settlers, token=token)
        notes.append("The readers are those of last time. Name others with --reader.")
    if not (is_loopback(options.host) or options.readers or options.settlers):
        raise UserError("Beyond loopback each reader needs a token. Name them with --reader NAME.")
    if options.key and not options.cert:
        raise UserError("--key needs --cert.")
    folder.require_branch()
    with folder.locked():
        state = update_project(folder)

    spellings = {name.casefold(): name for name in last.readers} | state.readers
    settlers = [reader_name(name, spellings) for name in options.settlers]
    named = distinct([*(reader_name(name, spellings) for name in options.readers), *settlers])
    readers = named or [reader_name(default_reader(), spellings)]
    wanted = max(state.settings.reads, 2 if state.settings.check_share else 1)
    if len(readers) < wanted:
        notes.append(f"Images need up to {wanted} readers, so a batch stays open until others have read too.")
    is_private = not options.token and len(readers) == 1 and is_loopback(options.host)
    tokens = None if is_private and options.token is False else _reader_tokens(folder, readers)
    access = Access(readers[0], tokens, only_loopback=is_private)

    from diagnose.labeling.server import create_server
    from diagnose.labeling.session import LabelingSession
    from diagnose.problems.parts.panel import DRAWING

    session = LabelingSession(folder, settlers=settlers, is_shared=len(readers) > 1)
    server = create_server(session, access, cert=options.cert, key=options.key)
    listener = _listen(options.host, [last.port, DEFAULT_PORT, 0] if options.port is None else [options.port])
    port = listener.getsockname()[1]
    folder.set_local(sitting=json.dumps(_LastServed(named, settlers, not is_private, port)))
    address = f"{'https' if options.cert else 'http'}://{host_in_url(options.host)}:{port}/"
    links = {reader: f"{address}#token={tokens[reader]}" if tokens else address for reader in readers}
    if stored and options.port is None and port != last.port and DRAWING in session.backend.upload_routes:
        notes.append(
            f"Port {last.port} is taken, so the links have changed. What a reader drew while the server was down "
            f"waits in their browser, until the page is served with --port {last.port} again."
        )
    notes += session.backend.start_notes(address, has_tokens=bool(tokens))
    start_embedding(state)
    return LabelingPage(links, notes, session, server, listener)


def _listen(host: str, ports: list[int]) -> socket.socket:
    """Returns a socket on the first of the ports that is free."""
    for port in ports:
        try:
            listener = listen(host, port)
        except OSError as error:
            reason = error.strerror
            continue
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each reply's body waits 40 ms for an ACK
        return listener
    raise UserError(f"Cannot listen on {host}: {reason}. Choose another --host or --port.")


def _reader_tokens(folder: ProjectFolder, readers: list[str]) -> dict[str, str]:
    """Returns each reader's token. They are kept on this machine, so that links and bookmarks outlive a restart."""
    path = _private_folder(folder) / "tokens.json"
    stored = json.loads(path.read_text("utf-8")) if path.exists() else {}
    tokens = {reader: stored.get(reader) or secrets.token_urlsafe(24) for reader in readers}
    write_json(path, stored | tokens, durable=True)
    path.chmod(0o600)
    return tokens


def _private_folder(folder: ProjectFolder) -> Path:
    """Returns one that this account alone can open. Where accounts share a project, each has its own."""
    path = folder.local / "private"
    if os.name == "posix" and path.exists() and path.stat().st_uid != os.getuid():
        path = path.with_name(f"private-{os.getuid()}")
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.chmod(0o700)  # a copy or an unpacked archive may have opened it
    return path
