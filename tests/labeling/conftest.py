import re

import pytest

from helpers import start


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
