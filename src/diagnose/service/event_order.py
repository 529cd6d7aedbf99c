"""How the server orders events. `PREFECT_SERVER_EVENTS_CAUSAL_ORDERING` names this module."""

from prefect.server.events.ordering import memory
from prefect.server.events.schemas.events import ReceivedEvent


class CausalOrdering(memory.CausalOrdering):
    """Prefect holds a run's event back for 15 minutes if it has not seen the one before. It never sees the first of a
    scheduled run, and forgets all in a restart, so notifications would come late. One server makes them in order."""

    async def wait_for_leader(self, event: ReceivedEvent) -> None:
        if not event.event.startswith("prefect.flow-run."):
            await super().wait_for_leader(event)
