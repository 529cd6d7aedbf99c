"""Keeps a server and a worker running, and stops them in order."""

import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from diagnose.base import environment
from diagnose.base.access import host_in_url, listen
from diagnose.base.errors import UserError
from diagnose.base.progress import announce
from diagnose.service.children import Child
from diagnose.service.connection import address_file, is_reachable, use_server, wait_until_up
from diagnose.service.database import SETTINGS, postgresql_url

_STEADY_SECONDS = 5


class Supervisor:
    """Leaving the block stops the children, the last started first."""

    def __init__(self) -> None:
        self._children: dict[str, tuple[Callable[[], Child], Child]] = {}
        self._api: tuple[str, str | None] | None = None  # the address and auth string of its own server
        self._has_database = True
        self._is_stopping = False

    def __enter__(self) -> Self:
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

    def start_server(self, host: str, port: int, auth: str | None, database: str | None = None) -> str:
        """Returns the UI's address. Prefect's client in this process is pointed at the server."""
        try:
            listen(host, port).close()
        except OSError as error:
            raise UserError(f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --port.") from None
        variables = _server_variables(f"http://{host_in_url(host)}:{port}", auth, database)
        server = self._start("server", [host, str(port)], variables)
        own_host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        address = f"http://{host_in_url(own_host)}:{port}"
        use_server(f"{address}/api", auth)
        wait_until_up(server, f"{address}/api", auth)
        self._api = f"{address}/api", auth
        return address

    def start_worker(self, pool: str) -> None:
        self._start("worker", [pool], {"PREFECT_WORKER_QUERY_SECONDS": "2"})

    def _start(self, name: str, arguments: list[str], variables: dict[str, str]) -> Child:
        launch = partial(Child, f"diagnose.service.{name}_main", arguments, variables, log_folder() / f"{name}.log")
        child = launch()
        self._children[name] = launch, child
        return child

    def watch(self) -> None:
        """Starts each child again that dies, until Ctrl-C."""
        while True:
            time.sleep(1)
            for name, (launch, child) in self._children.items():
                if not child.running:
                    announce(f"The {name} stopped, and is started again. It last said:\n{child.log_tail()}")
                    self._children[name] = launch, launch()
                    time.sleep(_STEADY_SECONDS)
                child.limit_log()
            self._watch_database()

    def _watch_database(self) -> None:
        if self._api and is_reachable(*self._api, "ready") != self._has_database and is_reachable(*self._api):
            self._has_database = not self._has_database
            announce(
                "The database is back." if self._has_database else "The database does not answer. Runs wait for it."
            )


def _server_variables(ui_url: str, auth: str | None, database: str | None) -> dict[str, str]:
    defaults = SETTINGS | {"PREFECT_UI_URL": ui_url}  # notifications link to the UI
    variables = {key: value for key, value in defaults.items() if key not in os.environ}
    if database:
        variables["PREFECT_SERVER_DATABASE_CONNECTION_URL"] = postgresql_url(database)
    if auth:
        variables["PREFECT_SERVER_API_AUTH_STRING"] = auth
    return variables | {
        "PREFECT_SERVER_EVENTS_CAUSAL_ORDERING": "diagnose.service.event_order",
        "PREFECT_SERVER_UI_API_URL": "/api",
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(environment.home() / "ui"),
        # In memory, a restart would forget who holds a concurrency slot, and nobody would ever free it.
        "PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE": "prefect.server.concurrency.lease_storage.filesystem",
        "PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS": "10",
    }


def log_folder() -> Path:
    return environment.home() / "logs"


@contextmanager
def only_server() -> Iterator[None]:
    """Refuses a second `diagnose serve`, and takes back the published address at the end."""
    environment.home().mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(environment.home() / "serve.lock", timeout=0):
            try:
                yield
            finally:
                address_file().unlink(missing_ok=True)
    except Timeout:
        raise UserError("`diagnose serve` is running already. Use that one, or set another DIAGNOSE_HOME.") from None
