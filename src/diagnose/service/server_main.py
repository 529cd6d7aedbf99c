"""A Prefect server as a child process: `python -m diagnose.service.server_main HOST PORT [SCRATCH]`.

With a scratch folder it is a private server for one command: no UI, no services, and a database that goes with it.
"""

import asyncio
import os
import shutil
import sys

import uvicorn
from sqlalchemy.schema import CreateIndex, CreateTable
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from diagnose.base.access import Access
from diagnose.base.environment import collect_garbage_rarely
from diagnose.service.children import when_parent_ends
from diagnose.service.database import queue_sqlite_writers
from diagnose.service.overrides import dropping_empty_overrides

_ONLY_THIS_SERVER = b"default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'; frame-ancestors 'none'"


async def _create_tables() -> None:
    """Creates them directly, which is seconds faster than replaying every migration."""
    from prefect.server.database import provide_database_interface

    database = provide_database_interface()
    engine = await database.engine()
    async with engine.begin() as connection:
        for table in database.Base.metadata.tables.values():
            await connection.execute(CreateTable(table))
            for index in table.indexes:
                await connection.execute(CreateIndex(index, if_not_exists=True))  # Prefect declares one twice
    await engine.dispose()


def _guard(app: ASGIApp, *, open_to_all: bool) -> ASGIApp:
    """Prefect takes requests from any web page, and whoever makes a deployment runs code on the worker."""
    access = Access("", None if open_to_all else {})

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", []), (b"content-security-policy", _ONLY_THIS_SERVER)]
            await send(message)

        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope.get("headers", [])}
        if scope["type"] == "lifespan" or not access.is_foreign("/", headers):
            await app(scope, receive, send_with_policy)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            await send({"type": "http.response.start", "status": 403})
            await send({"type": "http.response.body", "body": b"Requests from other sites are refused."})

    return guarded


def main(host: str, port: str, scratch: str | None = None) -> None:
    collect_garbage_rarely()
    queue_sqlite_writers()
    if scratch:

        def vanish() -> None:
            shutil.rmtree(scratch, ignore_errors=True)
            os._exit(0)

        when_parent_ends(vanish)
        asyncio.run(_create_tables())

    from prefect.server.api.server import create_app

    app = dropping_empty_overrides(create_app(ephemeral=bool(scratch), final=True))
    guarded = app if scratch else _guard(app, open_to_all=not os.environ.get("PREFECT_SERVER_API_AUTH_STRING"))
    # A client keeps an idle connection for 25 s. If the server closed it sooner, a request could cross the closing.
    config = uvicorn.Config(
        guarded, host, int(port), log_level="warning", lifespan="on", timeout_keep_alive=90, timeout_graceful_shutdown=3
    )
    server = uvicorn.Server(config)
    if not scratch:
        when_parent_ends(lambda: setattr(server, "should_exit", True))
    server.run()


if __name__ == "__main__":
    main(*sys.argv[1:])
