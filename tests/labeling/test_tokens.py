"""The token in the page's link."""

import stat

import httpx
import pytest

from diagnose import Project
from pages import api_of

pytestmark = pytest.mark.server


def test_nothing_is_served_without_the_token_unless_that_is_asked_for(clinic):
    clinic.init(labeled=0)
    project = Project(clinic.project)
    key = project.next()["id"][0]
    routes = ["batch", "guide", *(f"{name}/{key}" for name in ("pixels", "thumbnail", "hint"))]
    private = clinic.project / ".diagnose/private"
    private.mkdir(mode=0o755)

    def statuses(link):
        return {httpx.get(f"{link.partition('#')[0]}api/{route}").status_code for route in routes}

    pages = [project.page("ada", port=0), project.page("ada", port=0, token=False), project.page(port=0)]
    first, unguarded, again = (page.links["ada"] for page in pages)
    try:
        assert [statuses(link) for link in (first, unguarded, again)] == [{401}, {200}, {401}]
        assert first.partition("#")[2] == again.partition("#")[2] and "#" not in unguarded
        replies = [api_of(first).get(route) for route in routes]
        assert {reply.status_code for reply in replies} == {200} and not any(reply.cookies for reply in replies)
    finally:
        for page in pages:
            page.stop()
    token = first.partition("=")[2].encode()
    holders = [path for path in clinic.project.rglob("*") if path.is_file() and token in path.read_bytes()]
    assert [stat.S_IMODE(path.stat().st_mode) for path in (private, *holders)] == [0o700, 0o600]
