"""Nights that go wrong, notifications, and what survives a restart."""

import json
import re
import shutil
import sqlite3
import threading
from contextlib import closing
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import psutil
import pytest
from prefect.blocks.notifications import CustomWebhookNotificationBlock

from diagnose import UserError
from helpers import BIN, ROOT, SCRATCH, Clinic, cli, run, wait_until
from serving import Served

DAY = 86400
PLANTED = r"\bRoe [A-Z…]|Jane/|7654321"


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    clinic = Clinic(tmp_path_factory.mktemp("clinic"))
    clinic.init()
    return clinic


@pytest.fixture(scope="module")
def served(tmp_path_factory, clinic):
    service = Served(tmp_path_factory.mktemp("home"), clinic.project)
    yield service
    service.stop()


@pytest.fixture
def inbox():
    """The address of a webhook on loopback, and what it is sent."""
    received = []

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["text"])
            self.send_response(200)
            self.end_headers()

    server = HTTPServer(("127.0.0.1", 0), Hook)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield f"http://127.0.0.1:{server.server_port}", received
    server.shutdown()


def set_schedule(served, **changes):
    nightly = served.deployment("nightly")
    served.api(f"deployments/{nightly['id']}/schedules/{nightly['schedules'][0]['id']}", changes, "PATCH")


def kill(served, run_id):
    pid = wait_until(lambda: served.api(f"flow_runs/{run_id}")["infrastructure_pid"], pause=0.1)
    process = psutil.Process(int(pid))
    for each in (process, *process.children(recursive=True)):
        each.kill()


def test_a_crashed_night_is_made_up_once_and_people_are_told(served, clinic, inbox):
    address, received = inbox
    assert [each["name"] for each in served.api("automations/filter", {})] == ["diagnose: crash silent runs"]
    with pytest.raises(UserError, match="no block"):
        served.deploy("--notify", "custom-webhook/readers")
    with served.connected():
        CustomWebhookNotificationBlock(name="readers", url=address, json_data={"text": "{{body}}"}).save("readers")
        CustomWebhookNotificationBlock(name="mute", url=address).save("mute")
    with pytest.raises(UserError, match="empty messages"):
        served.deploy("--notify", "custom-webhook/mute")
    said = served.command("deploy", "--notify", "custom-webhook/readers").stdout
    assert said.endswith(f"of {clinic.project}: 0 2 * * * in UTC.\nNotifications go to custom-webhook/readers.\n")
    soon = datetime.now(UTC) + timedelta(seconds=15)
    set_schedule(served, schedule={"interval": DAY, "anchor_date": soon.isoformat()})

    crashed = []
    for tag in ("auto-scheduled", "make-up"):
        (night,) = wait_until(lambda: served.runs("nightly", "PENDING", "RUNNING"), pause=0.1)
        assert tag in night["tags"]
        kill(served, night["id"])
        assert served.end_of(night["id"])["type"] == "CRASHED"
        crashed.append(night["id"])
    opened = served.launch("nightly")  # a second make-up would be taken before it
    assert served.end_of(opened)["name"] == "Completed"
    assert served.end_of(served.launch("nightly"))["name"] == "Unchanged"
    failed = served.launch("nightly", images=str(clinic.images / "Jane Doe"))
    assert "Jane Doe" in served.end_of(failed)["message"]
    assert len(served.runs("nightly", "COMPLETED", "CRASHED", "FAILED", "RUNNING", "PENDING")) == 5

    wait_until(lambda: len(received) >= 4, 60)
    expected = [f"The nightly run ended as Crashed. {served.url}/runs/flow-run/{each}" for each in crashed]
    expected += [f"Opened round 1, with 6 images to label. {served.url}/runs/flow-run/{opened}"]
    assert received == [*expected, f"The nightly run ended as Failed. {served.url}/runs/flow-run/{failed}"]
    served.deploy("--notify", "none")
    assert len(served.api("automations/filter", {})) == 1


def test_a_time_that_is_changed_in_the_ui_changes_nothing_else(served, clinic, page):
    given = {"images": str(clinic.images), "machine": {"device": "cpu", "cache_dir": str(served.home / "kept")}}
    given["project"] = str(clinic.project)
    nightly = served.deployment("nightly")["id"]
    served.api(f"deployments/{nightly}", {"parameters": given}, "PATCH")
    set_schedule(served, schedule={"cron": "0 2 1 1 *"})
    page.goto(f"{served.url}/v2/deployments/deployment/{nightly}")
    page.get_by_role("button", name="Open menu").last.click()
    page.get_by_role("menuitem", name="Edit").click()
    page.locator("input[name='schedule.cron']").fill("30 4 1 6 *")
    with page.expect_response(lambda response: response.request.method == "PATCH") as saved:
        page.get_by_role("button", name="Save").click()
    overrides = saved.value.request.post_data_json["parameters"]
    (schedule,) = served.deployment("nightly")["schedules"]
    assert (schedule["schedule"]["cron"], schedule["parameters"]) == ("30 4 1 6 *", {})

    # A run as another server would schedule it. Its project has a broken image.
    clinic("next")
    (clinic.images / "Roe Jane").mkdir()
    (clinic.images / "Roe Jane/7654321 left.png").write_bytes(b"no picture")
    body = {"parameters": given | overrides, "tags": ["auto-scheduled"], "enforce_parameter_schema": False}
    night = served.api(f"deployments/{nightly}/create_flow_run", body)["id"]
    assert served.end_of(night)["message"].startswith("Left out 1 unreadable file.")
    assert served.api(f"flow_runs/{night}")["parameters"] == given
    assert "Roe Jane/7654321 left.png" in (served.home / f"logs/runs/{night}.log").read_text()
    assert f"logs/runs/{night}.log" in served.log(night)
    wait_until(lambda: len(served.of_run("task_runs", night)) >= 4, 60, 0.5)
    assert not re.search(PLANTED, served.everything())


def test_a_cancelled_run_ends_cleanly_and_keeps_the_name_that_it_was_given(served, scenario):
    job = {"scenario": str(scenario), "data_dir": str(scenario.parent), "learner": {**SCRATCH, "epochs": 9999}}
    job["learner"]["learning_rate"] = 1e-9  # so that it never fits its labels
    body = {"parameters": {"job": job, "machine": {"cache_dir": str(scenario.parent / "cache")}}, "name": "first-trial"}
    cancelled = served.api(f"deployments/{served.deployment('simulate')['id']}/create_flow_run", body)["id"]
    broken = scenario.parent / "broken"
    for label in ("liver", "kidney"):
        (broken / label).mkdir(parents=True)
        (broken / label / "Roe Jane 7654321.png").write_bytes(b"no picture")
    following = served.launch("simulate", job={"scenario": str(broken)})
    wait_until(lambda: list(scenario.parent.glob("cache/results/build-dataset-*")), 200)
    served.api(f"flow_runs/{cancelled}/set_state", {"state": {"type": "CANCELLING"}})
    assert served.end_of(cancelled)["message"].startswith("It was cancelled.")
    assert served.end_of(following)["type"] == "FAILED"
    assert "crash" not in served.log(cancelled).lower() and not list(served.home.glob("out/simulation*"))
    assert served.api(f"flow_runs/{cancelled}")["name"] == "first-trial"
    assert served.api(f"flow_runs/{following}")["name"] == f"logdetcmi on {broken}, seed 0"

    # The run that followed failed in a task, over a file.
    wait_until(lambda: "FAILED" in [task["state_type"] for task in served.of_run("task_runs", following)], 60, 0.5)
    assert "Roe Jane 7654321.png" in (served.home / f"logs/runs/{following}.log").read_text()
    assert not re.search(PLANTED, served.everything())


def test_what_an_operator_set_stands_after_a_restart_unless_a_flag_says_otherwise(served, clinic, tmp_path):
    def schedule():
        (only,) = served.deployment("nightly")["schedules"]
        return only["active"], only["schedule"]["cron"], only["schedule"]["timezone"]

    set_schedule(served, active=False, schedule={"cron": "30 5 * * *", "timezone": "Europe/Vienna"})
    simulate = served.deployment("simulate")
    parameters = {"job": {"rounds": 2}, "machine": {"device": "cpu", "jobs": 1}}
    variables = {**simulate["job_variables"], "working_dir": str(tmp_path)}
    edits = {"parameters": parameters, "job_variables": variables, "tags": ["ours"], "description": "Ask Radiology"}
    served.api(f"deployments/{simulate['id']}", edits, "PATCH")
    served.api("work_pools/gpu", {"concurrency_limit": 2}, "PATCH")
    served.api(f"deployments/{served.deployment('audit')['id']}", {"parameters": {"project": "/srv/other"}}, "PATCH")
    interrupted = served.launch("demo")
    wait_until(lambda: served.api(f"flow_runs/{interrupted}")["infrastructure_pid"])
    served.stop()
    with closing(sqlite3.connect(served.home / "prefect/prefect.db")) as database, database:  # as the UI once left it
        database.execute("UPDATE deployment_schedule SET parameters = ?", ['{"images": null, "machine": {}}'])
    served.start(clinic.project, "--no-worker")
    assert served.deployment("nightly")["schedules"][0]["parameters"] == {}
    assert served.deployment("audit")["parameters"]["project"] == "/srv/other"
    assert served.deployment("next-round")["parameters"]["project"] == str(clinic.project)
    assert served.end_of(interrupted)["message"].startswith("The service was stopped during this run.")
    assert schedule() == (False, "30 5 * * *", "Europe/Vienna")
    assert {name: served.deployment("simulate")[name] for name in edits} == edits
    assert served.api("work_pools/gpu")["concurrency_limit"] == 2

    said = served.deploy("--cron", "0 3 * * *", "--device", "auto", "--working-dir", served.home)
    assert "0 3 * * * in Europe/Vienna, paused." in said
    assert schedule() == (False, "0 3 * * *", "Europe/Vienna")
    simulate = served.deployment("simulate")
    assert simulate["parameters"] == {"job": {"rounds": 2}, "machine": {"device": "auto", "jobs": 1}}
    assert simulate["job_variables"]["working_dir"] == str(served.home)
    assert served.deployment("nightly")["parameters"]["project"] == str(clinic.project)


def test_nights_that_were_missed_are_made_up_by_one_run(served):
    def nights(*states):
        return [run for run in served.runs("nightly", *states) if datetime.fromisoformat(run["created"]) > start]

    if served.has_worker:
        served.stop()
        served.start("--no-worker")
    start, nightly = datetime.now(UTC), served.deployment("nightly")["id"]
    for days in (3, 2, 1):  # as the scheduler leaves them when the machine is off
        state = {"type": "SCHEDULED", "state_details": {"scheduled_time": (start - timedelta(days)).isoformat()}}
        served.api(
            f"deployments/{nightly}/create_flow_run",
            {"state": state, "tags": ["auto-scheduled"], "name": f"{days} ago"},
        )
    served.stop()
    served.start()
    (made_up,) = wait_until(lambda: nights("COMPLETED"), pause=0.5)
    assert made_up["name"] == "nightly round" and not nights("SCHEDULED", "PENDING", "RUNNING")
    assert {(run["name"], run["state_name"]) for run in nights("CANCELLED")} == {
        ("3 ago", "Missed"),
        ("2 ago", "Missed"),
    }


@pytest.mark.parametrize(
    "option, value, message", [("--cron", "2am", "'30 2 * * *' is 02:30"), ("--timezone", "Vienna", "'Europe/Vienna'")]
)
def test_a_wrong_time_is_refused_before_a_server_starts(option, value, message):
    with pytest.raises(UserError, match=re.escape(message)):
        cli("serve", option, value)


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")
@pytest.mark.parametrize("name", ["diagnose-serve.service", "diagnose-worker.service"])
def test_systemd_accepts_the_units(name, tmp_path):
    (tmp_path / name).write_text((ROOT / "examples/systemd" / name).read_text().replace("/opt/diagnose/bin", str(BIN)))
    result = run("systemd-analyze", "verify", tmp_path / name)
    assert name not in result.stderr
