import re

import pytest
from playwright.sync_api import expect

from diagnose import Project
from helpers import press, start


@pytest.fixture
def serve_command():
    """Starts `diagnose label` in a process, which a test may kill."""
    processes = []

    def launch(clinic, *options, readers=1, port=0):
        process = start("diagnose", "label", clinic.project, *([] if port is None else ["--port", port]), *options)
        processes.append(process)
        links = (match[0] for line in process.stdout if (match := re.search(r"https?://\S+", line)))
        return process, *(next(links) for _ in range(readers))

    yield launch
    for process in processes:
        process.kill()
        process.wait()


@pytest.fixture
def serve():
    """Serves a study's page from this process, and gives each reader's link."""
    servers = []

    def links_of(study, *readers, **options):
        servers.append(Project(study.project).page(readers, **{"port": 0, **options}))
        return list(servers[-1].links.values())

    yield links_of
    for server in servers:
        server.stop()


@pytest.fixture
def visit(page, serve):
    """Opens the page on its first image, and gives its link."""

    def open_page(study, *readers, **options):
        link, *_ = serve(study, *readers, **options)
        page.goto(link)
        expect(page.locator("#position")).to_contain_text(" 1 ")
        press(page)
        return link

    return open_page
