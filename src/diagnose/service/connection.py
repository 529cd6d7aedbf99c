"""Gives a command a Prefect server: the one that it was told of, the one of `diagnose serve`, or a private one."""

import base64
import json
import os
import secrets
import socket
import tempfile
import time
import urllib.request
from collections.abc import Callable
from http.client import HTTPException
from pathlib import Path
from typing import TypedDict

from diagnose.base import environment
from diagnose.base.errors import UserError
from diagnose.service.children import Child

STARTUP_SECONDS = 180
_private_servers: list[Child] = []


class ServiceAddress(TypedDict):
    """Where `diagnose serve` is running, as it tells this user's other commands."""

    api_url: str
    auth: str | None


def address_file() -> Path:
    return environment.home() / "server.json"


def publish_address(address: ServiceAddress) -> None:
    """Lets this user's other commands find the server. Only they can read the auth string."""
    partial = address_file().with_suffix(".partial")
    with open(partial, "w", opener=lambda path, flags: os.open(path, flags, 0o600)) as stream:
        json.dump(address, stream)
    partial.replace(address_file())


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_reachable(api_url: str, auth: str | None = None, route: str = "health") -> bool:
    """Returns whether the server answers that route without an error. No proxy is asked."""
    headers = {"Authorization": f"Basic {base64.b64encode(auth.encode()).decode()}"} if auth else {}
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(urllib.request.Request(f"{api_url}/{route}", headers=headers), timeout=10):
            return True
    except (OSError, HTTPException):
        return False


def wait_until_up(server: Child, api_url: str, auth: str | None) -> None:
    deadline = time.monotonic() + STARTUP_SECONDS
    while not is_reachable(api_url, auth):
        if not server.running or time.monotonic() > deadline:
            raise UserError(f"The Prefect server did not start. It said:\n{server.log_tail()}")
        time.sleep(0.1)


def use_server(api_url: str, auth: str | None) -> None:
    """Points Prefect's client at a server, in this process and its children."""
    os.environ["PREFECT_API_URL"] = api_url
    if auth:
        os.environ["PREFECT_API_AUTH_STRING"] = auth
    bypass = ",".join(filter(None, [os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), "127.0.0.1"]))
    os.environ["no_proxy"] = os.environ["NO_PROXY"] = bypass


def service_address() -> ServiceAddress | None:
    """Returns the address of `diagnose serve`, if that is running."""
    try:
        address = json.loads(address_file().read_text("utf-8"))
    except FileNotFoundError:
        return None
    return address if is_reachable(address["api_url"], address["auth"]) else None


def find_server() -> bool:
    """Returns whether a server was named, or `diagnose serve` is running. Prefect's client is then pointed at it."""
    if os.environ.get("PREFECT_API_URL"):
        return True
    address = service_address()
    if address:
        use_server(address["api_url"], address["auth"])
    return address is not None


def connect() -> Callable[[], None]:
    """Finds or starts a server. Call it before Prefect is imported.

    Returns a function that waits until the server is up, so that the caller can do its own slow imports meanwhile.
    """
    environment.configure()
    if find_server():
        return lambda: None
    return start_private_server()


def start_private_server() -> Callable[[], None]:
    """Starts one that only this process and its children know. Returns a function that waits until it is up."""
    scratch = tempfile.mkdtemp(prefix="diagnose-")
    port = free_port()
    auth = f"diagnose:{secrets.token_hex(16)}"
    settings = {
        "PREFECT_HOME": scratch,
        "PREFECT_SERVER_DATABASE_CONNECTION_URL": f"sqlite+aiosqlite:///{scratch}/prefect.db",
        "PREFECT_SERVER_DATABASE_MIGRATE_ON_START": "false",
        "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
        "PREFECT_SERVER_API_AUTH_STRING": auth,
        # Nobody will read this server's history, and recording it would take much of a core.
        **{
            f"PREFECT_SERVER_SERVICES_{name}_ENABLED": "false"
            for name in ("TASK_RUN_RECORDER", "EVENT_PERSISTER", "TRIGGERS")
        },
    }
    server = Child("diagnose.service.server_main", ["127.0.0.1", str(port), scratch], settings, Path(scratch, "log"))
    api_url = f"http://127.0.0.1:{port}/api"
    use_server(api_url, auth)
    # The server stays until this process exits and its pipe closes: Prefect still sends events from exit handlers.
    _private_servers.append(server)
    return lambda: wait_until_up(server, api_url, auth)
