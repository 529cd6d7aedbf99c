"""A Prefect server as a child process: `python -m diagnose.service.server_main HOST PORT [SCRATCH]`.

With a scratch folder it is a private server for one command: no UI, no services, and a database that goes with it.
"""

import asyncio
import os
import shutil
import sys

from diagnose.service.lifeline import when_parent_ends


async def _create_tables() -> None:
    """Directly, which is seconds faster than replaying every migration."""
    from prefect.server.database import provide_database_interface
    from sqlalchemy.schema import CreateIndex, CreateTable

    database = provide_database_interface()
    engine = await database.engine()
    async with engine.begin() as connection:
        for table in database.Base.metadata.tables.values():
            await connection.execute(CreateTable(table))
            for index in table.indexes:
                await connection.execute(CreateIndex(index, if_not_exists=True))  # Prefect declares one twice
    await engine.dispose()


def main(host: str, port: str, scratch: str | None = None) -> None:
    if scratch:

        def vanish() -> None:
            shutil.rmtree(scratch, ignore_errors=True)
            os._exit(0)

        when_parent_ends(vanish)
        asyncio.run(_create_tables())

    import uvicorn
    from prefect.server.api.server import create_app

    app = create_app(ephemeral=bool(scratch), final=True)
    server = uvicorn.Server(uvicorn.Config(app, host, int(port), log_level="warning", timeout_graceful_shutdown=3))
    if not scratch:
        when_parent_ends(lambda: setattr(server, "should_exit", True))
    server.run()


if __name__ == "__main__":
    main(*sys.argv[1:])
