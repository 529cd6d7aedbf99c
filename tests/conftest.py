import os
import shutil
import tempfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

HOME = tempfile.mkdtemp(prefix="diagnose-tests-")
for name in [name for name in os.environ if name.startswith(("PREFECT_", "DIAGNOSE_"))]:
    del os.environ[name]
os.environ |= {
    "DIAGNOSE_HOME": HOME,
    "DIAGNOSE_WEIGHTS_DIR": f"{HOME}/weights",
    "DIAGNOSE_OFFLINE": "1",
    "OMP_NUM_THREADS": "1",  # many processes share the cores, and threads that wait for each other would spin
    "PREFECT_LOGGING_LEVEL": "CRITICAL",
    "DVC_SITE_CACHE_DIR": f"{HOME}/dvc",
    "GIT_CONFIG_GLOBAL": os.devnull,  # as for a user with no git identity
}

from diagnose.service.connection import connect  # noqa: E402

wait_for_server = connect()  # one real Prefect server for all tests, named before Prefect is imported

import pytest  # noqa: E402
import torch  # noqa: E402

from helpers import TINY_ENCODER, Clinic, tiny_scenario  # noqa: E402


def pytest_unconfigure():
    shutil.rmtree(HOME, ignore_errors=True)


@pytest.fixture(scope="session", autouse=True)
def services():
    import timm
    from safetensors.torch import save_file

    torch.manual_seed(0)
    os.makedirs(f"{HOME}/weights")
    save_file(timm.create_model(TINY_ENCODER).state_dict(), f"{HOME}/weights/{TINY_ENCODER}.safetensors")
    wait_for_server()


@pytest.fixture(params=["cpu", *["cuda"] * torch.cuda.is_available()])
def device(request):
    return request.param


@pytest.fixture
def scenario(tmp_path):
    return tiny_scenario(tmp_path)


@pytest.fixture
def web(tmp_path):
    """The address of a server on loopback for the files in tmp_path."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield f"http://127.0.0.1:{server.server_port}"
    server.shutdown()
    server.server_close()


@pytest.fixture
def clinic(tmp_path):
    return Clinic(tmp_path)


@pytest.fixture
def page():
    from playwright.sync_api import sync_playwright

    browser_path = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    if not browser_path and not os.environ.get("CI"):
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=browser_path, args=["--disable-quic"])
        yield browser.new_page(viewport={"width": 1280, "height": 800})
        browser.close()
