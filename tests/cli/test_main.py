import sys

import pytest

from diagnose import UserError
from diagnose.jobs.params import Params
from helpers import ROOT, run


def test_help_loads_no_heavy_library():
    result = run(sys.executable, "-X", "importtime", "-m", "diagnose", "--help")
    loaded = {line.rsplit("|", 1)[-1].strip() for line in result.stderr.splitlines()}
    assert "simulate" in result.stdout
    assert "typer" in loaded
    assert not loaded & {"torch", "prefect", "dvc", "pandas", "sklearn", "matplotlib", "numpy"}


def test_a_later_round_loads_no_library_that_it_can_do_without(clinic):
    clinic.init()
    clinic.play()
    result = run(sys.executable, "-X", "importtime", "-m", "diagnose", "next", clinic.project)
    loaded = {line.rsplit("|", 1)[-1].strip() for line in result.stderr.splitlines()}
    assert "Round 2" in result.stdout
    assert "torch" in loaded
    assert not loaded & {"prefect", "pandas", "sklearn.base", "scipy.stats._stats_py", "matplotlib", "transformers"}


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["simulate", "phantm"], "Did you mean 'phantom'"),
        (["simulate", "phantom", "--strategy", "flcm"], "Did you mean 'flcmi'"),
        (["simulate", "phantom", "--rounds", "-1"], "rounds"),
        (["simulate", "skin-unrelated"], "is no cifar10_28.npz in data/sources"),
        pytest.param(["simulate", "phantom", "--device", "cuda:63"], "CUDA devices", marks=pytest.mark.server),
    ],
)
def test_a_mistake_gives_one_message_and_no_traceback(arguments, message, tmp_path):
    result = run("diagnose", *arguments, cwd=tmp_path, check=False)
    assert result.returncode == 1
    assert result.stderr.startswith("Error: ")
    assert message in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("  eta:", "  etta:", "selection.etta.*'eta'"),
        ("budget: 20", "budget: 0", "budget"),
        ("nu: 1.0", "nu: .nan", "nu"),
    ],
)
def test_params_are_refused_by_key(tmp_path, old, new, message):
    (tmp_path / "params.yaml").write_text((ROOT / "params.yaml").read_text().replace(old, new))
    with pytest.raises(UserError, match=message):
        Params.read(tmp_path / "params.yaml")
