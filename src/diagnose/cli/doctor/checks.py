"""Checks of the system, its devices, decoders, weights, git, the cache folder and the Prefect server."""

import os
import platform
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

import psutil
import torch
from PIL import features

from diagnose.base.devices import gpu_fault, resolve_device
from diagnose.base.environment import default_cache, offline
from diagnose.base.errors import UserError
from diagnose.base.progress import working
from diagnose.cli.doctor.trials import CPU, SHORT, selection_trial, training_trial
from diagnose.learning.encoders.encoder import TimmEncoder
from diagnose.learning.encoders.names import DEFAULT_CLICK_MODEL, DEFAULT_PRETRAINED, DINO
from diagnose.learning.encoders.weights import is_on_disk, locate_weights, weights_folder
from diagnose.learning.stepping import resolve_precision
from diagnose.service.connection import is_reachable, service_address

_LITTLE_SPACE = 2 << 30
_LIBRARIES = dict(nibabel="NIfTI", SimpleITK="NRRD and MetaImage", tifffile="TIFF stacks", imagecodecs="deep colour")
_CPU_BUILDS = "https://download.pytorch.org/whl/cpu"
_REINSTALL = "Install torch and torchvision again, as https://pytorch.org/get-started/locally says for this machine."


@dataclass(frozen=True)
class CheckResult:
    """A fault stops some of the product from working. A note only suggests something."""

    check: str
    status: Literal["ok", "note", "fault"]
    detail: str
    mend: str | None = None


def check_machine(weights_dir: Path | None, cache_dir: Path | None) -> list[CheckResult]:
    """Returns the result of every check."""
    results = [check_system(), *check_devices(), *check_decoders(), *check_weights(weights_dir)]
    return [*results, check_git(), check_cache(cache_dir), check_server()]


def check_system() -> CheckResult:
    versions = ", ".join(f"{name} {version(name)}" for name in ("diagnose-al", "torch", "prefect", "dvc"))
    detail = f"{platform.system()} on {platform.machine()}, Python {platform.python_version()}; {versions}"
    if sys.platform == "linux":
        return CheckResult("system", "ok", detail)
    return CheckResult("system", "note", detail, "Only Linux is tested. On Windows, use WSL 2.")


def check_devices() -> Iterator[CheckResult]:
    memory = psutil.virtual_memory().total / 2**30
    precision = resolve_precision("auto", CPU)
    yield CheckResult("cpu", "ok", f"{torch.get_num_threads()} threads, {memory:.0f} GiB; trains in {precision}")
    yield from check_results(CPU)
    if not torch.cuda.device_count():
        yield _without_gpu()
    for index in range(torch.cuda.device_count()):
        name = f"cuda:{index}"
        fault = gpu_fault(index)
        if fault:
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


def check_decoders() -> Iterator[CheckResult]:
    pictures = {"PNG": "zlib", "JPEG": "jpg", "TIFF": "libtiff"}
    available = {name: bool(features.check(codec)) for name, codec in pictures.items()}
    yield _decoders("pictures", available, "pip install --force-reinstall pillow")
    available = {name: _loads(library) for library, name in _LIBRARIES.items()}
    yield _decoders("volumes", available, f"pip install --force-reinstall {' '.join(_LIBRARIES)}")
    reinstall = "pip install --force-reinstall imagecodecs pylibjpeg pylibjpeg-openjpeg"
    try:
        from pydicom import uid
        from pydicom.pixels import get_decoder
    except ImportError as error:  # pydicom loads its decoders at once
        yield CheckResult("dicom", "fault", f"a decoder does not load ({error})", reinstall)
        return
    codecs = {"JPEG": "JPEG8", "lossless JPEG": "JPEG8", "JPEG-LS": "JPEGLS"}
    available = {name: _has_codec(codec) for name, codec in codecs.items()}
    syntaxes = {"JPEG 2000": uid.JPEG2000Lossless, "RLE": uid.RLELossless}
    available |= {name: get_decoder(syntax).is_available for name, syntax in syntaxes.items()}
    yield _decoders("dicom", available, reinstall)


def _loads(library: str) -> bool:
    try:
        return bool(import_module(library))
    except ImportError:
        return False


def _has_codec(name: str) -> bool:
    return _loads("imagecodecs") and getattr(import_module("imagecodecs"), name).available


def _decoders(check: str, available: dict[str, bool], mend: str) -> CheckResult:
    missing = [name for name, is_there in available.items() if not is_there]
    if missing:
        return CheckResult(check, "fault", f"no decoder for {', '.join(missing)}", mend)
    return CheckResult(check, "ok", f"decodes {', '.join(available)}")


def check_weights(folder: Path | None) -> Iterator[CheckResult]:
    """Says whether the default weights are on disk and load. Nothing is downloaded."""
    name = DEFAULT_PRETRAINED
    fetch = f"On a connected machine, run `diagnose fetch {name} --out FOLDER`. Name the folder with --weights-dir."
    if not weights_folder(folder) and not is_on_disk(name):
        then = "offline mode is on" if offline() else "a project's first batch will download it"
        yield CheckResult("weights", "fault" if offline() else "note", f"{name} is not on disk, and {then}", fetch)
        return
    try:
        path = locate_weights(name, folder)
        TimmEncoder(name, 32, str(path))
    except UserError as error:
        yield CheckResult("weights", "fault", str(error).split(". ")[0], fetch)
    else:
        yield CheckResult("weights", "ok", f"{name} loads from {path}")
    if not is_on_disk(DINO, folder):
        then = "new projects get ResNet-18 alone" if offline() or weights_folder(folder) else "`init` will download it"
        yield CheckResult("DINOv2", "note", f"it is not on disk, and {then}", fetch.replace(name, DINO))
    if not is_on_disk(DEFAULT_CLICK_MODEL, folder):
        is_cut_off = offline() or weights_folder(folder)
        then = "clicks give no outlines" if is_cut_off else "`label` will download it for a project of masks"
        yield CheckResult("SAM", "note", f"it is not on disk, and {then}", fetch.replace(name, DEFAULT_CLICK_MODEL))


def check_git() -> CheckResult:
    if shutil.which("git") is None:
        return CheckResult("git", "fault", "not on PATH, and projects keep their labels in it", "Install git.")
    return CheckResult("git", "ok", subprocess.run(["git", "--version"], capture_output=True, text=True).stdout.strip())


def check_cache(folder: Path | None) -> CheckResult:
    folder = folder or default_cache()
    elsewhere = "name another folder with --cache-dir or DIAGNOSE_CACHE_DIR."
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        return CheckResult("cache", "fault", f"cannot write to {folder}: {error.strerror}", f"Mend it, or {elsewhere}")
    free = shutil.disk_usage(folder).free
    detail = f"{folder}, with {free / 2**30:.1f} GiB free"
    if free < _LITTLE_SPACE:
        return CheckResult("cache", "note", detail, f"Run `diagnose cache prune`, or {elsewhere}")
    return CheckResult("cache", "ok", detail)


def check_server() -> CheckResult:
    result = partial(CheckResult, "server")
    address, auth = os.environ.get("PREFECT_API_URL", "").rstrip("/"), os.environ.get("PREFECT_API_AUTH_STRING")
    if address:
        shown = urlsplit(address)._replace(netloc=urlsplit(address).netloc.rpartition("@")[2]).geturl()
        if not is_reachable(address, auth):
            return result("fault", f"{shown} does not answer", "Start it, or unset PREFECT_API_URL.")
        if not is_reachable(address, auth, "admin/version"):
            return result("fault", f"{shown} refuses us", "Set PREFECT_API_AUTH_STRING to its USER:PASSWORD.")
        detail = f"{shown} answers"
    elif running := service_address():
        address, auth = running["api_url"], running["auth"]
        detail = f"`diagnose serve` answers at {address}"
    else:
        return result("ok", "none is running, and none is needed; `diagnose serve` starts one with a UI")
    if not is_reachable(address, auth, "ready"):
        return result("fault", f"{detail}, but its database does not", "Start the database, or mend its network.")
    return result("ok", detail)
