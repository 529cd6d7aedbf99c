"""The service under load: python benchmarks/service_load.py [--database postgresql://...]

While a 12-strategy study runs in a terminal, forms are submitted by a client that never tries again, and the nightly
schedule fires. It prints one line of JSON, and exits with 1 if a run was refused or lost. The database must be empty.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any

import httpx
import numpy as np
from common import hardware
from PIL import Image

from diagnose.data.phantom import CLASSES, phantom_slice
from diagnose.service.connection import free_port

DIAGNOSE = [sys.executable, "-m", "diagnose"]
SMALL = ["--learner", "scratch", "--encoder", "small"]
ENDED = ("COMPLETED", "FAILED", "CRASHED", "CANCELLED")


def make_project(folder: Path) -> Path:
    random = np.random.default_rng(0)
    (folder / "images").mkdir()
    for number in range(60):
        Image.fromarray(phantom_slice(number % 4, 0, random)[0]).save(folder / f"images/{number}.png")
    init = ["init", "project", "--images", "images", "--classes", ",".join(CLASSES), *SMALL]
    subprocess.run([*DIAGNOSE, *init], cwd=folder, check=True, capture_output=True)
    return folder / "project"


class Studies(threading.Thread):
    """One after another, each on a new seed. The trainings are short, so that many tasks change state a second."""

    def __init__(self, folder: Path, rounds: int) -> None:
        super().__init__()
        self.folder, self.rounds, self.stopping = folder, rounds, False
        self.codes: list[int] = []

    def run(self) -> None:
        quick = ["--seeds", "1", "--rounds", str(self.rounds), "-S", "learner.epochs=1", "-S", "learner.input_size=16"]
        for seed in count():
            command = [
                *DIAGNOSE,
                "study",
                "phantom",
                *SMALL,
                *quick,
                "--first-seed",
                str(seed),
                "--out",
                f"study-{seed}",
            ]
            self.codes.append(subprocess.run(command, cwd=self.folder, capture_output=True).returncode)
            if self.stopping:
                return


def measure(api: httpx.Client, studies: Studies, options: argparse.Namespace) -> dict[str, Any]:
    def runs(flow: str, **filters: Any) -> list[dict[str, Any]]:
        wanted = {"flows": {"name": {"any_": [flow]}}, "flow_runs": filters, "sort": "EXPECTED_START_TIME_ASC"}
        return api.post("flow_runs/filter", json=wanted).raise_for_status().json()

    form, nightly = (api.get(f"deployments/name/{name}/{name}").json()["id"] for name in ("next-round", "nightly"))
    while studies.is_alive() and not api.post("task_runs/count").raise_for_status().json():
        time.sleep(1)
    start = datetime.now().astimezone()
    schedule = {"schedule": {"interval": options.every, "anchor_date": start.isoformat()}}
    (first,) = api.get(f"deployments/{nightly}/schedules").json()
    api.patch(f"deployments/{nightly}/schedules/{first['id']}", json=schedule).raise_for_status()
    answers, waits = Counter[int](), []
    for number in range(1, options.submissions + 1):
        answer = api.post(f"deployments/{form}/create_flow_run", json={})
        answers[answer.status_code] += 1
        waits.append(answer.elapsed.total_seconds())
        due = start.timestamp() + number * options.fires * options.every / options.submissions
        time.sleep(max(0, due - time.time()))
    studies.stopping = True
    deadline = time.monotonic() + options.patience
    while True:
        fired, submitted = runs("nightly")[: options.fires], runs("next-round")
        awaited = fired + submitted * options.drain
        if (
            len(fired) == options.fires and all(run["state_type"] in ENDED for run in awaited)
        ) or time.monotonic() > deadline:
            break
        time.sleep(2)
    api.patch("work_pools/gpu", json={"is_paused": True}).raise_for_status()  # further runs would not be counted
    studies.join()
    due = [
        round((datetime.fromisoformat(run["expected_start_time"]) - start).total_seconds() / options.every)
        for run in fired
    ]
    return {
        "accepted": answers[201],
        "refused": {code: times for code, times in answers.items() if code != 201},
        "median_answer_seconds": round(float(np.median(waits)), 2),
        "slowest_answer_seconds": round(max(waits), 2),
        "submitted_runs": Counter(run["state_type"] for run in submitted),
        "fires_completed": sum(
            run["state_type"] == "COMPLETED" for run, fire in zip(fired, due, strict=True) if fire <= options.fires
        ),
        "fires": {fire: run["state_name"] for run, fire in zip(fired, due, strict=True)},
        "latest_start_seconds": round(max(run["estimated_start_time_delta"] for run in fired)),
        "studies": {"finished": studies.codes.count(0), "failed": len(studies.codes) - studies.codes.count(0)},
        "tasks": api.post("task_runs/count").json(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--database")
    parser.add_argument("--submissions", type=int, default=50)
    parser.add_argument("--rounds", type=int, default=3, help="Of each study.")
    parser.add_argument("--fires", type=int, default=10)
    parser.add_argument("--every", type=float, default=60, help="Seconds between two fires.")
    parser.add_argument(
        "--drain", action=argparse.BooleanOptionalAction, default=True, help="Wait for the forms' runs."
    )
    parser.add_argument("--patience", type=float, default=1800, help="Seconds to wait for the runs that are left.")
    options = parser.parse_args()
    for name in [name for name in os.environ if name.startswith("PREFECT_")]:
        del os.environ[name]
    with tempfile.TemporaryDirectory() as scratch:
        folder, port = Path(scratch), free_port()
        os.environ["DIAGNOSE_HOME"] = scratch
        serve = [*DIAGNOSE, "serve", str(make_project(folder)), "--port", str(port)]
        serve += ["--database", options.database] if options.database else []
        studies = Studies(folder, options.rounds)
        with subprocess.Popen(serve, cwd=folder, stdout=subprocess.PIPE) as server:
            try:
                if not server.stdout or not server.stdout.readline():
                    sys.exit("`diagnose serve` did not start.")
                studies.start()
                with httpx.Client(base_url=f"http://127.0.0.1:{port}/api/", timeout=120, trust_env=False) as api:
                    figures = measure(api, studies, options)
                log = (folder / "logs/server.log").read_text("utf-8")
            finally:
                studies.stopping = True
                server.send_signal(signal.SIGINT)
    print(log, file=sys.stderr)
    database = "PostgreSQL" if options.database else "SQLite"
    print(
        json.dumps({"hardware": hardware(), "database": database, **figures, "server_errors": log.count("Traceback")})
    )
    lost = figures["submitted_runs"]["FAILED"] + figures["submitted_runs"]["CRASHED"] + figures["studies"]["failed"]
    sys.exit(int(bool(lost or figures["refused"] or figures["fires_completed"] < options.fires)))


if __name__ == "__main__":
    main()
