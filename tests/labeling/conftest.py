import re

import pytest
from playwright.sync_api import expect

from diagnose import Project
from helpers import press, start


@pytest.fixture
def serve():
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
def visit(page):
    servers = []

    def open_page(study, *readers, **options):
        servers.append(Project(study.project).page(readers, port=0, **options))
        page.goto(next(iter(servers[-1].links.values())))
        expect(page.locator("#position")).to_contain_text(" 1 ")
        press(page)
        return servers[-1]

    yield open_page
    for server in servers:
        server.stop()
