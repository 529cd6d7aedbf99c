"""`diagnose doctor`, and the benchmark that proves a GPU."""

import json
import re
import sys
from importlib.metadata import PackageNotFoundError, packages_distributions, requires

import pytest
import timm
import torch
from packaging.requirements import Requirement
from safetensors.torch import save_file

from diagnose.cli.doctor.checks import check_results, check_server
from diagnose.learning.stepping import Stepper
from diagnose.selection.kernel import Factors
from diagnose.service.connection import free_port
from helpers import ROOT, cli, run


def test_a_sound_machine_has_no_fault(tmp_path):
    save_file(timm.create_model("resnet18").state_dict(), tmp_path / "resnet18.a1_in1k.safetensors")
    report = json.loads(cli("doctor", "--json", "--weights-dir", tmp_path))
    status = {check["check"]: check["status"] for check in report["checks"]}
    assert report["ok"] and report["version"] == 1
    assert {status[name] for name in ("selection on cpu", "training on cpu", "dicom", "weights", "git", "server")} == {
        "ok"
    }


def test_each_fault_has_its_mend(tmp_path):
    (tmp_path / "resnet18.a1_in1k.safetensors").write_bytes(b"cut short")
    (tmp_path / "file").touch()
    (tmp_path / "openjpeg.py").write_text("raise ImportError")
    broken = dict(PATH=tmp_path, PYTHONPATH=tmp_path, PREFECT_API_URL=f"http://me:secret@127.0.0.1:{free_port()}/api")
    options = "--weights-dir", tmp_path, "--cache-dir", tmp_path / "file/cache"
    result = run(sys.executable, "-m", "diagnose", "doctor", *options, check=False, **broken)
    mends = dict(re.findall(r"^fault  (\w+): .*\n +(.*)", result.stdout, re.MULTILINE))
    assert result.returncode == 1 and "secret" not in result.stdout and "Traceback" not in result.stderr
    assert set(mends) == {"dicom", "weights", "git", "cache", "server"}
    assert "diagnose fetch" in mends["weights"] and "PREFECT_API_URL" in mends["server"]


@pytest.mark.usefixtures("prefect_server")
def test_a_wrong_password_is_told_from_a_right_one(monkeypatch):
    assert check_server().status == "ok"
    monkeypatch.setenv("PREFECT_API_AUTH_STRING", "wrong:wrong")
    assert "PREFECT_API_AUTH_STRING" in check_server().mend


def test_a_device_that_computes_wrongly_is_caught(monkeypatch):
    similarity, update = Factors.similarity, Stepper.update
    monkeypatch.setattr(
        Factors,
        "similarity",
        lambda self, *given: (block := similarity(self, *given)) * (0.9 if block.dtype == torch.float32 else 1),
    )

    def loses_later_steps(self, forward):
        return torch.zeros(2) if torch.backends.mkldnn.enabled and self.steps else update(self, forward)

    monkeypatch.setattr(Stepper, "update", loses_later_steps)
    assert [finding.status for finding in check_results(torch.device("cpu"))] == ["fault", "fault"]


HIDE = """
from importlib.machinery import PathFinder
find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *more: None if name in {} else find(name, *more)
"""


def needed_by(name, found):
    if (name := re.sub(r"[-_.]+", "-", name).lower()) not in found:
        found.add(name)
        try:
            for requirement in map(Requirement, requires(name) or []):
                if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
                    needed_by(requirement.name, found)
        except PackageNotFoundError:
            pass
    return found


def test_the_gpu_benchmark_runs_with_six_libraries(tmp_path):
    pytest.importorskip("triton")
    allowed = {"diagnose-al"}
    for name in ("torch", "torchvision", "numpy", "scipy", "scikit-learn", "pydantic"):
        needed_by(name, allowed)
    absent = [
        module
        for module, owners in packages_distributions().items()
        if not any(re.sub(r"[-_.]+", "-", owner).lower() in allowed for owner in owners)
    ]
    assert {"prefect", "yaml", "timm", "safetensors", "psutil", "pandas"} <= set(absent)
    usual = (ROOT / "tests/startup/sitecustomize.py").read_text()
    (tmp_path / "sitecustomize.py").write_text(usual + HIDE.format(absent))
    script, out = ROOT / "benchmarks/gpu.py", tmp_path / "gpu.json"
    run(sys.executable, script, "--device", "cpu", "--tiny", "--seconds", 3000, "--out", out, PYTHONPATH=tmp_path)
    parts = json.loads(out.read_text())["parts"]
    assert list(parts) == ["plain", "fused", "graph", "selection", "training", "loop"]
    assert all(part["passed"] and len(part["results"]) >= 2 for part in parts.values())
    assert parts["loop"]["results"][0]["picks"] == 30


@pytest.mark.parametrize(
    "options, fault", [(["--seconds", 0.01], "at its limit"), (["--device", "cuda:63"], "CUDA devices")]
)
def test_the_gpu_benchmark_records_a_part_that_fails(options, fault, tmp_path):
    command = sys.executable, ROOT / "benchmarks/gpu.py", "--parts", "graph", "--out", tmp_path / "gpu.json"
    assert run(*command, *options, check=False).returncode == 1
    report = json.loads((tmp_path / "gpu.json").read_text())
    assert not report["passed"] and fault in report["parts"]["graph"]["fault"]
