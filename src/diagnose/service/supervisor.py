"""Keeps a server and a worker running, and stops them in order."""

import json
import os
import signal
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from diagnose.base import environment
from diagnose.base.errors import UserError
from diagnose.base.progress import announce
from diagnose.service.connection import address_file, answers, use_server, wait_for
from diagnose.service.database import SETTINGS, postgresql_url
from diagnose.service.lifeline import Child

_STEADY_SECONDS = 5


class Supervisor:
    """Leaving the block stops the children, the last started first."""

    def __init__(self) -> None:
        self._children: dict[str, tuple[Callable[[], Child], Child]] = {}
        self._api: tuple[str, str | None] | None = None  # the address and auth string of its own server
        self._has_database = True
        self._is_stopping = False

    def __enter__(self) -> "Supervisor":
        for name in (signal.SIGINT, signal.SIGTERM):
            signal.signal(name, self._interrupt)
        return self

    def _interrupt(self, *_: object) -> None:
        self._is_stopping = True
        raise KeyboardInterrupt

    def __exit__(self, *_: object) -> bool:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        for _launch, child in reversed(self._children.values()):
            child.stop()
        return self._is_stopping  # a library may have wrapped the interrupt in an error of its own

    def start(self, name: str, module: str, arguments: list[str], variables: dict[str, str]) -> Child:
        def launch() -> Child:
            return Child(f"diagnose.service.{module}", arguments, variables, log_folder() / f"{name}.log")

        self._children[name] = launch, launch()
        return self._children[name][1]

    def start_server(self, host: str, port: int, auth: str | None, database: str | None = None) -> str:
        """Returns the UI's address. Prefect's client in this process is pointed at the server."""
        try:
            socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
        except OSError as error:
            raise UserError(f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --port.") from None
        name = "127.0.0.1" if host == "0.0.0.0" else "[::1]" if host == "::" else f"[{host}]" if ":" in host else host
        address = f"http://{name}:{port}"
        for_others = f"http://{socket.gethostname()}:{port}" if host in ("0.0.0.0", "::") else address
        defaults = {**SETTINGS, "PREFECT_UI_URL": for_others}  # notifications link to the UI
        variables = {
            **{key: value for key, value in defaults.items() if key not in os.environ},
            **({"PREFECT_SERVER_DATABASE_CONNECTION_URL": postgresql_url(database)} if database else {}),
            "PREFECT_SERVER_EVENTS_CAUSAL_ORDERING": "diagnose.service.event_order",
            "PREFECT_SERVER_UI_API_URL": "/api",
            "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(environment.home() / "ui"),
            # In memory, a restart would forget who holds a concurrency slot, and nobody would ever free it.
            "PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE": "prefect.server.concurrency.lease_storage.filesystem",
            "PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS": "10",
            **({"PREFECT_SERVER_API_AUTH_STRING": auth} if auth else {}),
        }
        server = self.start("server", "server_main", [host, str(port)], variables)
        use_server(f"{address}/api", auth)
        wait_for(server, f"{address}/api", auth)
        self._api = f"{address}/api", auth
        return address

    def start_worker(self, pool: str) -> None:
        self.start("worker", "worker_main", [pool], {"PREFECT_WORKER_QUERY_SECONDS": "2"})

    def watch(self) -> None:
        """Until Ctrl-C. A child that dies is started again."""
        while True:
            time.sleep(1)
            for name, (launch, child) in self._children.items():
                if not child.running:
                    announce(f"The {name} stopped, and is started again. It last said:\n{child.last_words()}")
                    self._children[name] = launch, launch()
                    time.sleep(_STEADY_SECONDS)
                child.limit_log()
            self._watch_database()

    def _watch_database(self) -> None:
        if self._api and answers(*self._api, "ready") != self._has_database and answers(*self._api):
            self._has_database = not self._has_database
            announce(
                "The database is back." if self._has_database else "The database does not answer. Runs wait for it."
            )


def log_folder() -> Path:
    return environment.home() / "logs"


@contextmanager
def only_server() -> Iterator[None]:
    environment.home().mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(environment.home() / "serve.lock", timeout=0):
            try:
                yield
            finally:
                address_file().unlink(missing_ok=True)
    except Timeout:
        raise UserError("`diagnose serve` is running already. Use that one, or set another DIAGNOSE_HOME.") from None


def publish_address(api_url: str, auth: str | None) -> None:
    """Lets this user's other commands find the server. Only they can read the auth string."""
    partial = address_file().with_suffix(".partial")
    with open(partial, "w", opener=lambda path, flags: os.open(path, flags, 0o600)) as stream:
        json.dump({"api_url": api_url, "auth": auth}, stream)
    partial.replace(address_file())
