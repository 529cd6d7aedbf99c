"""The repository as a new user gets it: its wheel and its DVC pipeline."""

import sys
import zipfile

import pytest

from helpers import ROOT, fresh_clone, git, rows, run, tiny_scenario, tree
from manual import save_random_weights


@pytest.fixture
def clone(tmp_path):
    return fresh_clone(tmp_path / "clone")


@pytest.mark.usefixtures("prefect_server")
def test_the_wheel_of_a_git_url_holds_every_file_and_runs_the_readme(clone, tmp_path):
    run("pip", "wheel", "--no-deps", "--no-build-isolation", "--no-index", "-w", tmp_path, f"git+{clone.as_uri()}")
    wheel = zipfile.ZipFile(next(tmp_path.glob("*.whl")))
    sources = git(clone, "ls-files", "src", "flows", "tasks").splitlines()
    assert {name[4:] if name.startswith("src/") else f"diagnose/{name}" for name in sources} <= set(wheel.namelist())
    wheel.extractall(tmp_path / "site")
    (tmp_path / "home").mkdir()
    variables = {"PYTHONPATH": tmp_path / "site", "DIAGNOSE_WEIGHTS_DIR": save_random_weights(tmp_path)}
    followed = run(sys.executable, ROOT / "tests/manual.py", ROOT / "README.md", cwd=tmp_path / "home", **variables)
    assert followed.stdout.splitlines()[-1].startswith(str(tmp_path / "site"))
    assert len(rows(tmp_path / "home/predictions.csv")) == 600
    assert (tmp_path / "home/model/model.onnx").is_file() and (tmp_path / "home/out/study/report.html").is_file()


@pytest.mark.usefixtures("prefect_server")
def test_dvc_versions_the_rounds(clone):
    tiny_scenario(clone / "data/sources")
    params = (ROOT / "params.yaml").read_text().replace("scenario: phantom", "scenario: tiny.yaml")
    versions = []
    for seed in (0, 1):
        (clone / "params.yaml").write_text(
            params.replace("epochs: null", "epochs: 1").replace("seed: 0", f"seed: {seed}")
        )
        run("dvc", "repro", "simulate", cwd=clone)
        git(clone, "add", ".")
        git(clone, "commit", "-qm", f"seed {seed}")
        versions.append(tree(clone / "data/simulation/rounds"))
    assert versions[0] != versions[1]
    assert len(rows(clone / "data/simulation/rounds/003/labeled.csv")) == 9 + 3 * 20
    assert "balanced_accuracy" in run("dvc", "metrics", "diff", "HEAD~1", "--all", cwd=clone).stdout
    git(clone, "checkout", "-q", "HEAD~1")
    run("dvc", "checkout", "simulate", cwd=clone)
    assert tree(clone / "data/simulation/rounds") == versions[0]


@pytest.mark.usefixtures("prefect_server")
def test_an_experiment_reruns_the_study_and_its_metrics_differ(clone):
    tiny_scenario(clone / "data/sources")
    changes = {
        "[phantom]": "[tiny.yaml]",
        "[logdetcmi, random]": "[random]",
        "seeds: 2": "seeds: 1",
        "epochs: null": "epochs: 1",
    }
    params = (clone / "params.yaml").read_text()
    for old, new in changes.items():
        params = params.replace(old, new)
    (clone / "params.yaml").write_text(params)
    git(clone, "config", "user.name", "test")
    git(clone, "config", "user.email", "test@localhost")
    run("dvc", "repro", "report", cwd=clone)
    git(clone, "add", ".")
    git(clone, "commit", "-qm", "baseline")
    run("dvc", "exp", "run", "report", "-S", "rounds=1", cwd=clone)
    assert "tiny.random.id_picks" in run("dvc", "metrics", "diff", cwd=clone).stdout
