import compileall
import gc
import os
import shutil
import tempfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from unittest.mock import patch

HOME = tempfile.mkdtemp(prefix="diagnose-tests-")
for name in [name for name in os.environ if name.startswith(("PREFECT_", "DIAGNOSE_"))]:
    del os.environ[name]
os.environ |= {
    "DIAGNOSE_HOME": HOME,
    "DIAGNOSE_WEIGHTS_DIR": f"{HOME}/weights",
    "HF_MODULES_CACHE": f"{HOME}/modules",
    "DIAGNOSE_OFFLINE": "1",
    "DIAGNOSE_NO_BACKGROUND": "1",  # so that no test leaves a process behind
    "OMP_NUM_THREADS": "1",  # many processes share the cores, and threads that wait for each other would spin
    "PREFECT_LOGGING_LEVEL": "CRITICAL",
    "PREFECT_SERVER_EPHEMERAL_ENABLED": "false",  # so that a flow in a test without the `server` mark fails
    "DVC_SITE_CACHE_DIR": f"{HOME}/dvc",
    "GIT_CONFIG_GLOBAL": os.devnull,  # as for a user with no git identity
    "PYTHONPATH": os.path.join(os.path.dirname(__file__), "startup"),
}

from diagnose.base import environment  # noqa: E402

environment.collect_garbage_rarely()

import pytest  # noqa: E402
import torch  # noqa: E402

from archives import pacs  # noqa: E402, F401
from diagnose.base.devices import usable_gpus  # noqa: E402
from diagnose.service import connection  # noqa: E402
from helpers import ROOT, TINY_ENCODER, Clinic, tiny_scenario  # noqa: E402

environment.configure()

# These hold the files that take a minute or more. They start first, so that the workers end together.
SLOW = [
    "service",
    "test_repository.py",
    "test_manual.py",
    "cli",
    "released",
    "flows",
    "problems",
    "project",
    "labeling",
]


def pytest_configure():
    for folder in ("src", "flows", "tasks"):  # or, under PYTHONDONTWRITEBYTECODE, every process compiles them anew
        compileall.compile_dir(ROOT / folder, quiet=2)


def pytest_unconfigure():
    shutil.rmtree(HOME, ignore_errors=True)


def place_in_queue(item):
    places = (place for place, name in enumerate(SLOW) if item.path.is_relative_to(ROOT / "tests" / name))
    return next(places, len(SLOW))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"prefect_server", "page", "serve", "served"}.intersection(item.fixturenames):
            item.add_marker("server")
    items.sort(key=place_in_queue)
    gc.freeze()  # the libraries are loaded, and need not be searched for cycles again and again


@pytest.fixture(scope="session", autouse=True)
def tiny_weights():
    import timm
    from safetensors.torch import save_file

    torch.manual_seed(0)
    os.makedirs(f"{HOME}/weights")
    save_file(timm.create_model(TINY_ENCODER).state_dict(), f"{HOME}/weights/{TINY_ENCODER}.safetensors")


@pytest.fixture(scope="session")
def server_variables():
    """Starts one real Prefect server, when the first test asks for it."""
    with patch.dict(os.environ):
        connection.start_private_server()()
        return {name: os.environ[name] for name in ("PREFECT_API_URL", "PREFECT_API_AUTH_STRING", "no_proxy")}


@pytest.fixture
def prefect_server(server_variables, monkeypatch):
    """Points this process and its children at that server."""
    from prefect.settings import PREFECT_API_AUTH_STRING, PREFECT_API_URL, temporary_settings

    for name, value in server_variables.items():
        monkeypatch.setenv(name, value)
    with temporary_settings({each: server_variables[each.name] for each in (PREFECT_API_URL, PREFECT_API_AUTH_STRING)}):
        yield


@pytest.fixture(autouse=True)
def no_unmarked_server(request, monkeypatch):
    if not request.node.get_closest_marker("server"):
        monkeypatch.setattr(connection, "Child", lambda *_: pytest.fail("mark the test `server`"))


@pytest.fixture(autouse=True)
def no_unmarked_picking_ahead(request, monkeypatch):
    """A page's second process costs the import of torch. Without it, each batch is picked when it is asked for."""
    if not request.node.get_closest_marker("ahead"):
        monkeypatch.setattr("diagnose.labeling.ahead.picker.Picker.start", lambda *_, **__: None)


@pytest.fixture(params=["cpu", *["cuda"] * bool(usable_gpus())])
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
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)  # as for a click, since the browser shares two cores with other tests
    # The shell is Chromium without its tabs and menus, which take longer to start than most tests do to run.
    found = filter(None, map(shutil.which, ["chromium-headless-shell", "chromium", "chromium-browser"]))
    browser_path = os.environ.get("CHROMIUM") or next(found, None)
    if not browser_path and not os.environ.get("CI"):
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=browser_path, args=["--disable-quic"])
        yield browser.new_page(viewport={"width": 1280, "height": 800})
        browser.close()
