"""A server, a worker, a reader and two Dask workers, each in a network namespace of its own."""

import json
import os
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta

import psutil
import pytest

from diagnose.service.children import descendants, kill_all
from helpers import environment, git, rows, run, tiny_scenario, wait_until, write_rows

pytestmark = pytest.mark.server

SERVER, AUTH = "10.13.0.1", "team:secret"
OUTAGE_SECONDS = int(os.environ.get("OUTAGE_SECONDS", 20))  # past 600, the server gives the run up as silent
ASK = """
import base64, os, sys, urllib.request
path, body, method = sys.argv[1:]
auth = base64.b64encode(os.environ["PREFECT_API_AUTH_STRING"].encode()).decode()
headers = {"Authorization": f"Basic {auth}", "Content-Type": "application/json"}
url = f"{os.environ['PREFECT_API_URL']}/{path}"
request = urllib.request.Request(url, body.encode() or None, headers, method=method)
print(urllib.request.urlopen(request).read().decode() or "null")
"""
JOBS_DONE = """
import distributed, sys
print(*distributed.Client(sys.argv[1]).run(lambda dask_worker: dask_worker.state.executed_count).values())
"""
# A DVC remote. While the file `armed` is there, the next upload takes the worker's link down.
STORE = """
import http.server, pathlib, subprocess, sys
class Store(http.server.SimpleHTTPRequestHandler):
    def do_POST(self):
        if pathlib.Path("armed").exists():
            subprocess.run("ip link set worker down".split(), check=True)
            return pathlib.Path("armed").unlink()
        body = b""
        if length := self.headers["Content-Length"]:
            body = self.rfile.read(int(length))
        while not length and (size := int(self.rfile.readline(), 16)):
            body += self.rfile.read(size + 2)[:-2]
        path = pathlib.Path(self.translate_path(self.path))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(body)
        self.send_response(200)
        self.end_headers()
    def log_message(self, *_): pass
http.server.ThreadingHTTPServer((sys.argv[1], 8000), Store).serve_forever()
"""


class Host:
    """Its network has nothing but the other hosts. It shares the disk, but has a home folder of its own."""

    def __init__(self, folder, maker):
        folder.mkdir()
        self.folder, self.processes = (
            folder,
            [subprocess.Popen([*maker, "sh", "-c", "echo; exec sleep infinity"], stdout=subprocess.PIPE)],
        )
        self.processes[0].stdout.readline()
        self.pid = self.processes[0].pid
        self.enter = ["nsenter", "--target", str(self.pid), "--user", "--net", "--preserve-credentials"]
        proxies = [name for name in environment() if name.lower().endswith("_proxy")]
        self.variables = dict.fromkeys([*proxies, "PREFECT_HOME", "PREFECT_LOGGING_LEVEL"])
        self.variables |= dict(
            DIAGNOSE_HOME=folder, PREFECT_API_URL=f"http://{SERVER}:4200/api", PREFECT_API_AUTH_STRING=AUTH
        )

    def __call__(self, *arguments, **more):
        return run(*self.enter, *arguments, cwd=self.folder, **self.variables | more).stdout

    def start(self, *arguments, until="", **more):
        log = self.folder / f"{len(self.processes)}.log"
        with log.open("w") as output:
            variables = environment(**self.variables | more)
            command = [*self.enter, *map(str, arguments)]
            self.processes.append(
                subprocess.Popen(command, cwd=self.folder, env=variables, stdout=output, stderr=output)
            )
        wait_until(lambda: until in log.read_text() or self.processes[-1].poll() is not None)
        assert self.processes[-1].poll() is None, log.read_text()

    def api(self, path, body=None, method="POST"):
        return json.loads(self(sys.executable, "-S", "-c", ASK, path, "" if body is None else json.dumps(body), method))


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    private = ["unshare", "--user", "--map-root-user", "--net"]
    if run("sh", "-c", f"{' '.join(private)} ip link add trial type veth", check=False).returncode:
        pytest.skip("this machine does not let a user make network namespaces")
    folder = tmp_path_factory.mktemp("hosts")
    server = Host(folder / "server", private)
    hosts = {"server": server}
    try:
        server("sh", "-ec", f"ip link set lo up; ip link add lan up type bridge; ip address add {SERVER}/24 dev lan")
        for number, name in enumerate(["worker", "reader", "dask1", "dask2"], 2):
            host = hosts[name] = Host(folder / name, [*server.enter, "unshare", "--net"])
            server("sh", "-ec", f"ip link add {name} up master lan type veth peer name eth0 netns {host.pid}")
            host("sh", "-ec", f"ip link set lo up; ip link set eth0 up; ip address add 10.13.0.{number}/24 dev eth0")
        server.start("diagnose", "serve", "--host", SERVER, "--auth", AUTH, "--no-worker", until="Prefect UI")
        hosts["worker"].start("diagnose", "worker", until="Working for")
        yield hosts
    finally:
        for process in (process for host in hosts.values() for process in host.processes if process.poll() is None):
            kill_all([*descendants(process.pid), psutil.Process(process.pid)])
            process.wait()


def test_after_a_cut_link_there_is_one_round_and_every_label(hosts, clinic):
    server, worker, reader = (hosts[name] for name in ("server", "worker", "reader"))
    origin, alone = f"git://{SERVER}/origin.git", {"PREFECT_API_URL": None}
    git(server.folder, "init", "-q", "--bare", "-b", "main", "origin.git")
    server.start(
        "git",
        "daemon",
        "--verbose",
        f"--listen={SERVER}",
        "--base-path=.",
        "--export-all",
        "--enable=receive-pack",
        until="Ready",
    )
    server.start(sys.executable, "-c", STORE, SERVER)
    clinic.init()
    clinic.play()
    git(clinic.project, "remote", "add", "origin", origin)
    run("dvc", "remote", "add", "--default", "store", f"http://{SERVER}:8000/store", cwd=clinic.project)
    reader("diagnose", "sync", clinic.project, **alone)

    (server.folder / "armed").touch()
    worker("diagnose", "deploy", origin, "--images", clinic.images)
    nightly = server.api("deployments/name/nightly/nightly", method="GET")
    tonight = {"interval": 86400, "anchor_date": (datetime.now(UTC) + timedelta(seconds=15)).isoformat()}
    server.api(f"deployments/{nightly['id']}/schedules/{nightly['schedules'][0]['id']}", {"schedule": tonight}, "PATCH")
    wait_until(lambda: not (server.folder / "armed").exists())
    (clone,) = (path for path in (worker.folder / "clones").iterdir() if path.is_dir())
    assert git(clone, "tag").split() == ["round-001", "round-002"]
    assert git(server.folder / "origin.git", "tag").split() == ["round-001"]

    # The reader goes on meanwhile.
    known = {record["path"] for record in clinic.records()}
    more = [{"path": path, "label": label} for path, label in clinic.truth.items() if path not in known][-3:]
    reader("diagnose", "import", clinic.project, write_rows(reader.folder / "more.csv", more), **alone)
    time.sleep(OUTAGE_SECONDS)
    assert git(server.folder / "origin.git", "tag").split() == ["round-001"]
    server("ip", "link", "set", "worker", "up")

    def completed():
        return server.api("flow_runs/filter", {"flow_runs": {"state": {"type": {"any_": ["COMPLETED"]}}}})

    (night,) = wait_until(completed, 400, 2)
    assert "Opened round 2, with 6 images" in night["state"]["message"]
    reader("git", "clone", "-q", origin, "fresh")
    reader("diagnose", "restore", "fresh", 2, **alone)
    reader("diagnose", "sync", clinic.project, **alone)
    worker("diagnose", "sync", clone, **alone)
    copies = clone, clinic.project, reader.folder / "fresh"
    assert len({(copy / "rounds/002/round.json").read_bytes() for copy in copies}) == 1
    assert (copies[2] / "rounds/002/model.safetensors").read_bytes() == (
        clone / "rounds/002/model.safetensors"
    ).read_bytes()
    path_of = {record["id"]: record["path"] for record in clinic.records()}
    for copy in copies:
        assert git(copy, "tag").split() == ["round-001", "round-002"]
        labels = [json.loads(line) for path in copy.glob("labels/*.jsonl") for line in path.read_text().splitlines()]
        assert sorted(path_of[each["id"]] for each in labels) == sorted([*known, *(row["path"] for row in more)])


def test_a_forms_study_runs_on_dask_workers_of_other_hosts(hosts, tmp_path):
    server, scheduler = hosts["server"], f"tcp://{SERVER}:8786"
    server.start("dask", "scheduler", "--host", scheduler, "--no-dashboard", until="Scheduler at")
    for name in ("dask1", "dask2"):
        options = "--nthreads", 1, "--no-nanny", "--no-dashboard", "--interface", "eth0"
        hosts[name].start("dask", "worker", scheduler, *options, until="Registered to", PREFECT_API_URL=None)
    job = {"scenarios": [str(tiny_scenario(tmp_path))], "strategies": ["logdetcmi", "badge", "random"], "seeds": 2}
    job |= {
        "rounds": 2,
        "budget": 5,
        "data_dir": str(tmp_path),
        "learner": {"name": "scratch", "encoder": "small", "epochs": 2},
    }
    parameters = {
        "job": job,
        "out": str(tmp_path / "out"),
        "machine": {"dask": scheduler, "cache_dir": str(tmp_path / "cache")},
    }
    study = server.api("deployments/name/study/study", method="GET")["id"]
    started = server.api(f"deployments/{study}/create_flow_run", {"parameters": parameters})["id"]

    def ended():
        state = server.api(f"flow_runs/{started}", method="GET")["state"]
        return state["type"] in ("COMPLETED", "FAILED", "CRASHED") and state

    assert wait_until(ended, 400, 2)["message"].startswith("Finished 6 runs")
    assert len(rows(tmp_path / "out/runs.csv")) == 6 * 3
    assert [int(jobs) > 0 for jobs in server(sys.executable, "-c", JOBS_DONE, scheduler).split()] == [True, True]
