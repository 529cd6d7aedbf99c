"""Ways to reach the labelling page."""

import httpx


def api_of(link):
    """A client of the page's routes, signed with the link's token."""
    address, token = link.split("#token=")
    return httpx.Client(base_url=f"{address}api/", headers={"Authorization": f"Bearer {token}"}, timeout=120)
