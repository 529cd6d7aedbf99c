"""Checks of the CPU and of each GPU."""

import shutil
from collections.abc import Iterator

import psutil
import torch

from diagnose.base.devices import gpu_fault, resolve_device
from diagnose.base.progress import working
from diagnose.cli.doctor.checks import CheckResult
from diagnose.cli.doctor.trials import CPU, SHORT, selection_trial, training_trial
from diagnose.learning.stepping import resolve_precision

_CPU_BUILDS = "https://download.pytorch.org/whl/cpu"
_REINSTALL = "Install torch and torchvision again, as https://pytorch.org/get-started/locally says for this machine."


def check_devices() -> Iterator[CheckResult]:
    memory = psutil.virtual_memory().total / 2**30
    precision = resolve_precision("auto", CPU)
    yield CheckResult("cpu", "ok", f"{torch.get_num_threads()} threads, {memory:.0f} GiB; trains in {precision}")
    yield from check_results(CPU)
    if not torch.cuda.device_count():
        yield _without_gpu()
    for index in range(torch.cuda.device_count()):
        name = f"cuda:{index}"
        if fault := gpu_fault(index):
            cause, mend = fault.split(". ", 1)
            yield CheckResult(name, "fault", f"{cause}, so the CPU is used instead", mend)
            continue
        card = torch.cuda.get_device_properties(index)
        yield CheckResult(name, "ok", f"{card.name}, {card.total_memory / 2**30:.0f} GiB, sm_{card.major}{card.minor}")
        yield from check_results(resolve_device(name))


def check_results(device: torch.device) -> Iterator[CheckResult]:
    settings = SHORT.changed(precision=resolve_precision("auto", device))
    trials = {
        "selection": lambda: [selection_trial(strategy, device) for strategy in ("logdetcmi", "flcmi")],
        "training": lambda: [training_trial(device, settings)],
    }
    mend = _REINSTALL if device == CPU else f"Use --device cpu meanwhile. {_REINSTALL}"
    for name, run in trials.items():
        check = f"{name} on {device}"
        working(f"Trying {check}")
        try:
            worst = max(run(), key=lambda trial: (not trial.passed, trial.error))
        except Exception as error:  # any fault of the driver or the build is what is being looked for
            yield CheckResult(check, "fault", f"{type(error).__name__}: {error}".splitlines()[0], mend)
            continue
        detail = f"differs from the plain CPU path by {worst.error:.1g}, where rounding allows {worst.tolerance:g}"
        yield CheckResult(check, "ok", detail) if worst.passed else CheckResult(check, "fault", detail, mend)


def _without_gpu() -> CheckResult:
    has_driver = shutil.which("nvidia-smi") is not None
    if torch.version.cuda and has_driver:
        mend = "If there should be one, run nvidia-smi, and check CUDA_VISIBLE_DEVICES."
        return CheckResult("gpu", "note", "NVIDIA's driver is installed, but torch sees no GPU", mend)
    if torch.version.cuda:
        mend = "The CPU build saves 5 GB: pip install --force-reinstall torch torchvision --index-url "
        return CheckResult("gpu", "note", "none, though torch is built for CUDA", mend + _CPU_BUILDS)
    if has_driver:
        return CheckResult("gpu", "note", "NVIDIA's driver is installed, but torch is a CPU build", _REINSTALL)
    return CheckResult("gpu", "ok", "none")
