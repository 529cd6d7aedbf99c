"""Retries, the cache, and that nothing calls out."""

import errno
import os
import re
import shutil
import time
from functools import wraps

import pytest

from diagnose import UserError
from diagnose.engine import steps
from diagnose.engine.pruning import cache_size, prune
from diagnose.flows.nightly import nightly
from diagnose.flows.simulate import simulate
from diagnose.jobs import Machine, Simulation
from helpers import PROBE, cli, fresh_clone, git, run, tiny_scenario, tree


@pytest.fixture
def play(prefect_server, scenario, tmp_path):
    job = Simulation(scenario=str(scenario), data_dir=tmp_path, rounds=0, learner=PROBE)
    return lambda **changes: simulate(job.changed(**changes), tmp_path / "out", Machine(cache_dir=tmp_path / "cache"))


@pytest.mark.parametrize("fault, attempts", [(OSError(errno.EIO, "passing"), 2), (UserError("mistake"), 1)])
def test_a_passing_fault_is_retried_and_a_mistake_is_not(play, monkeypatch, fault, attempts):
    calls, original = [], steps.train.function

    @wraps(original)
    def flaky(*arguments, **more):
        calls.append(None)
        if len(calls) == 1:
            raise fault
        return original(*arguments, **more)

    monkeypatch.setattr(steps.train, "function", flaky)
    if attempts == 1:
        with pytest.raises(UserError):
            play()
    else:
        play()
    assert len(calls) == attempts


@pytest.mark.usefixtures("prefect_server")
def test_the_nightly_run_takes_a_finished_table_and_needs_its_gpu(clinic):
    clinic.init()
    clinic("next")
    clinic.fill(5)
    head = git(clinic.project, "rev-parse", "HEAD")
    assert nightly(str(clinic.project), return_state=True).name == "Unchanged"
    assert git(clinic.project, "rev-parse", "HEAD") == head
    with pytest.raises(UserError, match="CUDA devices"):
        nightly(str(clinic.project), machine=Machine(device="cuda:63"))
    clinic.fill()
    clinic.add(3)
    assert nightly(str(clinic.project), return_state=True).message.endswith("Opened round 2, with 6 images to label.")
    assert (len(clinic.records()), clinic.status()["images"]) == (15, 78)


def test_pruning_drops_the_least_recently_used(play, tmp_path):
    cache = tmp_path / "cache"
    play(seed=0), play(seed=1)
    for path in cache.rglob("*"):
        os.utime(path, (time.time() - 9e5,) * 2)
    play(seed=1)
    before = sum(cache_size(cache).values())
    assert 0 < prune(cache, unused_for=86400) == before - sum(cache_size(cache).values())
    assert play(seed=1).computed == {}
    assert play(seed=0).computed["train"] == 1
    prune(cache, max_bytes=before // 3)
    assert sum(cache_size(cache).values()) <= before // 3 + 20_000  # blobs of the last hour that no record names


def test_pruning_never_touches_labels_or_history(clinic):
    clinic.init()
    clinic.play()

    def kept():
        return {name: content for name, content in tree(clinic.project).items() if not name.startswith(".diagnose")}

    before = kept()
    cli("cache", "prune", "--cache-dir", clinic.project, "--all")
    cli("cache", "prune", clinic.project, "--all")
    assert kept() == before
    assert cli("cache", "size", clinic.project).count("0 bytes") == 5
    assert "extract-features" in clinic("next")


@pytest.mark.skipif(not shutil.which("strace") and not os.environ.get("CI"), reason="needs strace")
@pytest.mark.parametrize("use", ["demo", "live", "repro"])
@pytest.mark.server
def test_no_connection_goes_beyond_loopback(use, clinic, tmp_path):
    folder, command = tmp_path, ["diagnose", "demo"]
    if use == "live":
        clinic.init()
        command = ["diagnose", "next", clinic.project]
    elif use == "repro":
        folder, command = fresh_clone(tmp_path / "clone"), ["dvc", "repro", "simulate"]
        tiny_scenario(folder / "data/sources")
        params = (folder / "params.yaml").read_text()
        (folder / "params.yaml").write_text(
            params.replace("scenario: phantom", "scenario: tiny.yaml").replace("epochs: null", "epochs: 1")
        )
    # As a user runs it: with none of the variables that this process has set to keep libraries quiet.
    plain = {
        name: None
        for name in os.environ
        if re.match("PREFECT_|DO_NOT|DVC_NO|DIAGNOSE_OFFLINE|HF_HUB_DISABLE_TEL|CI$", name)
    }
    tracer = [
        "strace",
        "-f",
        "--seccomp-bpf",
        "-e",
        "trace=connect,sendto,sendmsg,sendmmsg",
        "-s",
        0,
        "-o",
        tmp_path / "trace",
    ]
    result = run(*tracer, *command, cwd=folder, **plain)
    assert set(re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', (tmp_path / "trace").read_text())) == (
        set() if use == "live" else {"127.0.0.1"}
    )
    assert "Traceback" not in result.stderr
    if use == "demo":
        assert re.search(r"synthetic phantom, \w+ saved .* against random picks", result.stdout)
        assert (tmp_path / "out/demo/report.html").exists()
