"""The server's database: SQLite that makes writers wait their turn, or a team's PostgreSQL."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from sqlalchemy.engine import URL, make_url
from sqlalchemy.exc import ArgumentError
from sqlalchemy.ext.asyncio import AsyncSession, AsyncSessionTransaction, create_async_engine

from diagnose.base.errors import UserError

SETTINGS = {
    # Prefect writes each change of a task's state in a transaction of its own, and a study makes thousands.
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "100",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "2",
    "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_BATCH_SIZE": "200",
    # A machine that is busy training may take seconds to get round to the server.
    "PREFECT_SERVER_DATABASE_CONNECTION_TIMEOUT": "60",
    "PREFECT_SERVER_DATABASE_SQLALCHEMY_POOL_TIMEOUT": "60",
    "PREFECT_SERVER_DATABASE_SQLALCHEMY_MAX_OVERFLOW": "25",
    "PREFECT_SERVER_LOG_RETRYABLE_ERRORS": "true",  # or a 503 leaves no trace
}


def postgresql_url(address: str) -> str:
    """Returns an address that psql takes in the form that Prefect takes. The database must answer."""
    try:
        url = make_url(address)
    except (ArgumentError, ValueError):
        url = None
    if url is None or url.drivername not in ("postgres", "postgresql", "postgresql+asyncpg"):
        raise UserError("--database must be a PostgreSQL address, such as postgresql://USER:PASSWORD@HOST/prefect.")
    query = {"ssl" if key == "sslmode" else key: value for key, value in url.query.items()}
    url = url.set(drivername="postgresql+asyncpg", query=query)
    try:
        asyncio.run(_connect(url))
    except Exception as error:  # the driver's, the system's or SQLAlchemy's
        cause = str(getattr(error, "orig", error)) or "no answer"
        raise UserError(
            f"Cannot use the database {url.set(drivername='postgresql', query={})}: {cause}. "
            "Check the address, and that the database exists."
        ) from None
    return url.render_as_string(hide_password=False)


async def _connect(url: URL) -> None:
    engine = create_async_engine(url, connect_args={"timeout": 20})
    try:
        async with engine.connect():
            pass
    finally:
        await engine.dispose()


def queue_sqlite_writers() -> None:
    """Makes SQLite's writers wait their turn. Call it in the server's process, before it opens the database.

    Prefect's transactions read first and write later. If another has written in between, SQLite refuses at once,
    whatever its timeout, and the client gets a 503. Here each transaction takes the write lock as it begins. They wait
    for it in order of arrival, since SQLite's own waiting lets a busy writer starve the others.
    """
    from prefect.server.database.configurations import AioSqliteConfiguration
    from prefect.server.database.dependencies import set_database_config
    from prefect.settings import PREFECT_SERVER_DATABASE_CONNECTION_URL

    turns: dict[asyncio.AbstractEventLoop, asyncio.Lock] = {}

    class OneWriter(AioSqliteConfiguration):
        @asynccontextmanager
        async def begin_transaction(
            self, session: AsyncSession, with_for_update: bool = False
        ) -> AsyncIterator[AsyncSessionTransaction]:
            turn = turns.setdefault(asyncio.get_running_loop(), asyncio.Lock())
            async with turn, super().begin_transaction(session, with_for_update=True) as transaction:
                yield transaction

    url = PREFECT_SERVER_DATABASE_CONNECTION_URL.value()
    if url.startswith("sqlite"):
        set_database_config(OneWriter(connection_url=url))
