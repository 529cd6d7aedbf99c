"""`diagnose serve`, with its real server, worker and UI."""

import json
import os
import sys

import httpx
import pytest
from playwright.sync_api import expect

from diagnose import UserError
from diagnose.problems.parts.annotations import Annotation
from diagnose.project.folder import ProjectFolder
from diagnose.project.state import State
from diagnose.service.connection import is_reachable
from helpers import PROBE, ROOT, SCRATCH, cli, git, rows, run, tree, wait_until
from serving import Served


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    service = Served(tmp_path_factory.mktemp("home"))
    yield service
    service.stop()


def test_beyond_loopback_needs_an_auth_string():
    with pytest.raises(UserError, match="--auth"):
        cli("serve", "--host", "0.0.0.0")


def test_the_server_is_on_loopback_and_refuses_other_sites(served):
    assert {link.laddr.ip for link in served.child("server_main").net_connections() if link.status == "LISTEN"} == {
        "127.0.0.1"
    }
    for headers in ({"Origin": "http://other.example"}, {"Host": "other.example"}):
        assert httpx.post(f"{served.url}/api/flows/filter", headers=headers).status_code == 403
    assert served.api("work_pools/gpu")["concurrency_limit"] == 1
    with pytest.raises(httpx.HTTPStatusError):
        served.launch("simulate", job={"strategy": "nonsense"})


def test_a_run_from_the_form_completes_and_shows_its_pictures(served, scenario, page):
    deployment = served.api("deployments/name/simulate/simulate")["id"]
    job = {"scenario": str(scenario), "data_dir": str(scenario.parent), "rounds": 2, "learner": PROBE}
    served.api(f"deployments/{deployment}", {"parameters": {"job": job}}, "PATCH")
    page.goto(f"{served.url}/v2/deployments/deployment/{deployment}/run")
    page.get_by_role("button", name="Select Strategy").click()
    page.get_by_role("option", name="flcmi", exact=True).click()
    page.get_by_role("button", name="Submit").click()
    (started,) = wait_until(lambda: served.runs("simulate", "COMPLETED") + served.runs("simulate", "FAILED"), 120, 0.5)
    assert (started["state_type"], started["name"]) == ("COMPLETED", f"flcmi on {scenario}, seed 0")
    assert len(rows(served.home / "out/simulation/metrics.csv")) == 3
    page.goto(f"{served.url}/v2/runs/flow-run/{started['id']}?tab=Artifacts")
    artifacts = {artifact["key"]: artifact for artifact in served.of_run("artifacts", started["id"])}
    assert artifacts["progress"]["data"] == 100 and "rounds" in artifacts
    for key in ("learning-curve", "contact-sheet"):
        expect(page.get_by_text(key).first).to_be_visible(timeout=30_000)
    assert "base64" not in page.inner_text("body")
    for key in ("learning-curve", "contact-sheet"):
        page.goto(f"{served.url}/v2/artifacts/artifact/{artifacts[key]['id']}")
        assert (
            page.locator("img[src^='data:image/png']").first.evaluate(
                "image => image.decode().then(() => image.naturalWidth)"
            )
            > 500
        )
        assert "base64" not in page.inner_text("body")  # which leaves out the hidden tab with the artifact's source


def test_a_form_keeps_earlier_results_and_a_mistake_names_its_field(served, scenario, page):
    job = {"scenario": str(scenario), "data_dir": str(scenario.parent), "rounds": 1, "learner": PROBE}
    (earlier := served.home / "out/simulation").mkdir(parents=True, exist_ok=True)
    before = tree(earlier)
    second = served.launch("simulate", job=job)
    mistaken = served.launch("simulate", job={"scenario": "skin-clean"})
    assert served.end_of(second)["message"].startswith("logdetcmi on tiny: ")
    assert tree(earlier) == before and len(rows(served.home / "out/simulation-2/metrics.csv")) == 2
    assert served.end_of(mistaken)["message"].endswith("name its folder with the field Data Dir.")
    assert "the field Data Dir" in served.log(mistaken)
    assert "round 1 of 1" in served.log(second) and served.log(second).count("Finished in state") <= 1
    assert "--data-dir" not in served.log(mistaken) and "Traceback" not in served.log(mistaken)
    page.goto(f"{served.url}/v2/artifacts/artifact/{served.artifacts(second)['outcome']['id']}")
    shown = page.get_by_test_id("markdown-display")
    expect(shown.get_by_text(f"Open {served.home}/out/simulation-2/report.html")).to_be_visible(timeout=30_000)


def test_train_project_shows_its_scores_and_leaves_a_model_and_a_report(served, clinic):
    clinic.init(labeled=30)
    trained = served.launch("train-project", project=str(clinic.project))
    message = served.end_of(trained)["message"]
    accuracy = json.loads((clinic.project / "report/metrics.json").read_text())["balanced_accuracy"]
    assert message.startswith(f"Trained on 30 labels. Balanced accuracy: {accuracy:.1%} (")
    assert message.endswith("), cross-validated.")
    assert "| kidney |" in served.artifacts(trained)["scores"]["data"]
    assert {"model.onnx", "model.safetensors"} <= set(tree(clinic.project / "model"))
    assert not git(clinic.project, "status", "--porcelain")


def test_other_commands_use_it_and_images_need_an_opt_in(served, clinic):
    clinic.init()
    for shared in (False, True):
        params = clinic.project / "params.yaml"
        params.write_text(params.read_text().replace("share_pixels: false", f"share_pixels: {shared}".lower()))
        if shared:
            with served.connected():
                clinic("next", "--force")
        else:
            served.command("next", clinic.project)  # which has to find the server by itself
        keys = {
            artifact["key"] for artifact in served.of_run("artifacts", served.runs("next-round", "COMPLETED")[-1]["id"])
        }
        assert keys == {"progress", "outcome", "batch", "rounds", "learning-curve", *["contact-sheet"] * shared}


def test_a_schedule_opens_a_batch_from_the_remotes_while_a_clone_labels(served, clinic):
    clinic.init()
    clinic.share()
    origin = clinic.folder / "origin.git"
    # An answer that is on disk and not yet in git when the worker pushes its round, as the page leaves them.
    state = State(ProjectFolder(clinic.project))
    answer = Annotation.new(state.pool[0], "ood", reader="reader", path=state.items[state.pool[0]].path, source="page")
    state.folder.append("labels", [answer._asdict()])
    served.deploy(origin, "--images", clinic.images, "--every", 10)
    wait_until(lambda: served.runs("nightly", "COMPLETED") or served.runs("nightly", "FAILED"), 200, 0.5)
    head = git(origin, "rev-parse", "main")
    first, second, *_ = wait_until(lambda: (done := served.runs("nightly", "COMPLETED"))[1:] and done, 200, 0.5)
    served.api(f"deployments/{first['deployment_id']}", method="DELETE")
    assert first["state"]["message"] == "Found 75 new images. Opened round 1, with 6 images to label."
    assert second["state_name"] == "Unchanged"
    assert first["end_time"] <= second["start_time"] and git(origin, "rev-parse", "main") == head
    assert "still open" in clinic("next")
    clinic("import", clinic.fill())
    merged = clinic.clone("third").records()
    assert merged == clinic.records() and len(merged) >= 15 and merged[9]["reader"] == "reader"


@pytest.mark.parametrize("victim", ["worker_main", "server_main"])
def test_a_killed_worker_or_server_loses_nothing(served, scenario, tmp_path, victim):
    job = {"scenario": str(scenario), "data_dir": str(tmp_path), "rounds": 7, "budget": 5, "learner": SCRATCH}
    parameters = {"job": job, "out": str(tmp_path / "out"), "machine": {"cache_dir": str(tmp_path / "cache")}}
    first = served.launch("simulate", **parameters)
    wait_until(lambda: len(list(tmp_path.glob("cache/results/select-*"))) >= 2)
    kept = list(tmp_path.glob("cache/results/train-*"))
    for process in (served.child(victim), *served.child(victim).children(recursive=True)):
        process.kill()
    wait_until(lambda: is_reachable(f"{served.url}/api"))
    ended = served.end_of(first)["type"]
    assert victim == "server_main" or ended == "CRASHED"
    second = served.launch("simulate", **parameters)
    assert served.end_of(second)["type"] == "COMPLETED"
    assert len(rows(tmp_path / "out/metrics.csv")) == 8
    wait_until(
        lambda: (
            sum(
                task["state_name"] == "Cached" and "train" in task["name"]
                for task in served.of_run("task_runs", second)
            )
            >= len(kept)
        ),
        60,
        0.5,
    )


@pytest.mark.usefixtures("prefect_server")
def test_prefect_yaml_deploys_the_same_flows(tmp_path):
    from prefect import get_client
    from prefect.client.schemas.actions import WorkPoolCreate

    from diagnose.flows.deployments import FLOWS

    (tmp_path / "prefect.yaml").write_bytes((ROOT / "prefect.yaml").read_bytes())
    with get_client(sync_client=True) as client:
        client.create_work_pool(WorkPoolCreate(name="gpu", type="process"))
    run(
        sys.executable,
        "-m",
        "prefect",
        "--no-prompt",
        "deploy",
        "--all",
        cwd=tmp_path,
        DIAGNOSE_PROJECT="p",
        DIAGNOSE_WORKING_DIR=os.curdir,
    )
    with get_client(sync_client=True) as client:
        deployed = {each.name: each.entrypoint for each in client.read_deployments()}
    assert deployed == {flow.name: f"{flow.fn.__module__}.{flow.fn.__name__}" for flow in FLOWS}
