import re

import pytest

from helpers import start


@pytest.fixture
def serve():
    processes = []

    def launch(clinic, *options, readers=1):
        process = start("diagnose", "label", clinic.project, "--port", 0, *options)
        processes.append(process)
        links = (match[0] for line in process.stdout if (match := re.search(r"https?://\S+", line)))
        return process, *(next(links) for _ in range(readers))

    yield launch
    for process in processes:
        process.kill()
        process.wait()
