"""A real `diagnose serve`, and a real PostgreSQL."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import chdir, contextmanager
from pathlib import Path
from unittest.mock import patch

import httpx
import psutil
import pytest

from diagnose.service.connection import free_port
from helpers import cli, run, start, wait_until

# Making a client takes longer than a request. This one keeps no connection, since tests kill the server.
CLIENT = httpx.Client(timeout=60, limits=httpx.Limits(max_keepalive_connections=0), trust_env=False)


class Served:
    """Its requests are never tried again: an answer of 503 fails the test."""

    def __init__(self, home, *options):
        self.home, self.url = home, f"http://127.0.0.1:{free_port()}"
        self.variables = dict.fromkeys(
            ["PREFECT_API_URL", "PREFECT_API_AUTH_STRING", "PREFECT_HOME", "PREFECT_LOGGING_LEVEL"]
        )
        self.variables["DIAGNOSE_HOME"] = home
        self.start(*options)

    def start(self, *options):
        self.has_worker = "--no-worker" not in options
        port = self.url.split(":")[-1]
        self.process = start("diagnose", "serve", "--port", port, *options, cwd=self.home, **self.variables)
        said = ""
        while self.url not in said:
            said += (line := self.process.stdout.readline())
            assert line, said

    def stop(self):
        family = psutil.Process(self.process.pid).children(recursive=True)
        self.process.send_signal(signal.SIGINT)
        assert self.process.wait(60) == 0
        assert self.process.stdout.read().endswith("Stopped.\n")
        assert not [process for process in family if process.is_running() and process.status() != psutil.STATUS_ZOMBIE]
        assert not (self.home / "server.json").exists()

    def command(self, *arguments, **more):
        return run("diagnose", *arguments, cwd=self.home, **self.variables, **more)

    @contextmanager
    def connected(self):
        """Points Prefect's client in this process at the server."""
        from prefect.settings import PREFECT_API_URL, temporary_settings

        address = f"{self.url}/api"
        with patch.dict(os.environ, PREFECT_API_URL=address), temporary_settings({PREFECT_API_URL: address}):
            yield

    def deploy(self, *arguments):
        """Runs `diagnose deploy` in this process, which has done its imports already."""
        with self.connected(), chdir(self.home):
            return cli("deploy", *arguments)

    def api(self, path, body=None, method=None):
        answer = CLIENT.request(method or ("GET" if body is None else "POST"), f"{self.url}/api/{path}", json=body)
        return answer.raise_for_status().content and answer.json()

    def deployment(self, name):
        return self.api(f"deployments/name/{name}/{name}")

    def launch(self, name, **parameters):
        return self.api(f"deployments/{self.deployment(name)['id']}/create_flow_run", {"parameters": parameters})["id"]

    def end_of(self, run_id):
        def ended():
            state = self.api(f"flow_runs/{run_id}")["state"]
            return state["type"] in ("COMPLETED", "FAILED", "CRASHED", "CANCELLED") and state

        return wait_until(ended, 300, 0.5)

    def runs(self, name, *states):
        filters = {"flows": {"name": {"any_": [name]}}, "flow_runs": {"state": {"type": {"any_": states}}}}
        return self.api("flow_runs/filter", {**filters, "sort": "START_TIME_ASC"})

    def of_run(self, kind, run_id):
        return self.api(f"{kind}/filter", {"flow_runs": {"id": {"any_": [run_id]}}})

    def artifacts(self, run_id):
        return {artifact["key"]: artifact for artifact in self.of_run("artifacts", run_id)}

    def log(self, run_id):
        lines = self.api("logs/filter", {"logs": {"flow_run_id": {"any_": [run_id]}}})
        return "\n".join(line["message"] for line in lines)

    def everything(self):
        """All that the API holds about runs, as text."""
        kinds = "flow_runs", "task_runs", "logs", "artifacts"
        found = [self.api("events/filter", {"limit": 50})]
        while found[-1]["next_page"]:
            found.append(self.api(found[-1]["next_page"].partition("/api/")[2]))
        for kind in kinds:
            offset = 0
            while page := self.api(f"{kind}/filter", {"offset": offset}):
                found.append(page)
                offset += len(page)
                if kind.endswith("_runs"):
                    found += [self.api(f"{kind[:-1]}_states/?{kind[:-1]}_id={each['id']}") for each in page]
        return str(found)

    def child(self, module):
        return next(
            child for child in psutil.Process(self.process.pid).children() if module in " ".join(child.cmdline())
        )


@contextmanager
def postgresql():
    """The address of a new database, which needs its password."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if not found and not os.environ.get("CI"):
        pytest.skip("PostgreSQL is not installed")
    folder, port, tools = Path(tempfile.mkdtemp(prefix="diagnose-postgresql-")), free_port(), Path(found).parent
    (folder / "password").write_text("s3cr@t")
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    if user:
        shutil.chown(folder, user)

    def tool(name, *arguments):
        subprocess.run(
            [tools / name, "-D", "data", *arguments], cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL
        )

    tool("initdb", "--username=prefect", "--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8", "--no-sync")
    tool("pg_ctl", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k {folder}", "start")
    try:
        yield f"postgresql://prefect:s3cr%40t@127.0.0.1:{port}/postgres?sslmode=disable"
    finally:
        tool("pg_ctl", "-m", "immediate", "stop")
        shutil.rmtree(folder)
