"""Checks of what is installed: the system, decoders, weights, git, the cache folder and the Prefect server."""

import os
import platform
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from urllib.parse import urlsplit

from diagnose.base.environment import default_cache, offline
from diagnose.base.errors import UserError
from diagnose.cli.doctor.checks import CheckResult
from diagnose.learning.encoders.names import DEFAULT_PRETRAINED
from diagnose.service.connection import is_reachable, service_address

_LITTLE_SPACE = 2 << 30


def check_system() -> Iterator[CheckResult]:
    versions = ", ".join(f"{name} {version(name)}" for name in ("diagnose-al", "torch", "prefect", "dvc"))
    detail = f"{platform.system()} on {platform.machine()}, Python {platform.python_version()}; {versions}"
    if sys.platform == "linux":
        yield CheckResult("system", "ok", detail)
    else:
        yield CheckResult("system", "note", detail, "Only Linux is tested. On Windows, use WSL 2.")


def check_decoders() -> Iterator[CheckResult]:
    from PIL import features

    pictures = {"PNG": "zlib", "JPEG": "jpg", "TIFF": "libtiff"}
    available = {name: bool(features.check(codec)) for name, codec in pictures.items()}
    yield _decoders("pictures", available, "pip install --force-reinstall pillow")
    libraries = {
        "NIfTI": "nibabel",
        "NRRD and MetaImage": "SimpleITK",
        "TIFF stacks": "tifffile",
        "deep colour": "imagecodecs",
    }
    available = {name: _loads(library) for name, library in libraries.items()}
    yield _decoders("volumes", available, f"pip install --force-reinstall {' '.join(libraries.values())}")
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
    if missing := [name for name, is_there in available.items() if not is_there]:
        return CheckResult(check, "fault", f"no decoder for {', '.join(missing)}", mend)
    return CheckResult(check, "ok", f"decodes {', '.join(available)}")


def check_weights(folder: Path | None) -> Iterator[CheckResult]:
    """Says whether the default weights are on disk and load. Nothing is downloaded."""
    from diagnose.learning.encoders.choice import DINO
    from diagnose.learning.encoders.encoder import TimmEncoder
    from diagnose.learning.encoders.weights import is_on_disk, locate_weights, weights_are_local, weights_folder

    name = DEFAULT_PRETRAINED
    fetch = f"On a connected machine, run `diagnose fetch {name} --out FOLDER`. Name the folder with --weights-dir."
    if not weights_are_local(name, folder):
        then = "offline mode is on" if offline() else "a project's first batch will download them"
        yield CheckResult(
            "weights", "fault" if offline() else "note", f"those of {name} are not on disk, and {then}", fetch
        )
        return
    try:
        path = locate_weights(name, folder)
        TimmEncoder(name, 32, str(path))
    except UserError as error:
        yield CheckResult("weights", "fault", str(error).split(". ")[0], fetch)
    else:
        yield CheckResult("weights", "ok", f"{name} loads from {path}")
    if not is_on_disk(DINO, folder):
        then = (
            "new projects get ResNet-18 alone" if offline() or weights_folder(folder) else "`init` will download them"
        )
        yield CheckResult("DINOv2", "note", f"its weights are not on disk, and {then}", fetch.replace(name, DINO))


def check_git() -> Iterator[CheckResult]:
    if shutil.which("git") is None:
        yield CheckResult("git", "fault", "not on PATH, and projects keep their labels in it", "Install git.")
    else:
        reply = subprocess.run(["git", "--version"], capture_output=True, text=True)
        yield CheckResult("git", "ok", reply.stdout.strip())


def check_cache(folder: Path | None) -> Iterator[CheckResult]:
    folder = folder or default_cache()
    elsewhere = "name another folder with --cache-dir or DIAGNOSE_CACHE_DIR."
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        yield CheckResult("cache", "fault", f"cannot write to {folder}: {error.strerror}", f"Mend it, or {elsewhere}")
        return
    free = shutil.disk_usage(folder).free
    detail = f"{folder}, with {free / 2**30:.1f} GiB free"
    if free < _LITTLE_SPACE:
        yield CheckResult("cache", "note", detail, f"Run `diagnose cache prune`, or {elsewhere}")
    else:
        yield CheckResult("cache", "ok", detail)


def check_server() -> Iterator[CheckResult]:
    if address := os.environ.get("PREFECT_API_URL", "").rstrip("/"):
        shown = urlsplit(address)._replace(netloc=urlsplit(address).netloc.rpartition("@")[2]).geturl()
        auth = os.environ.get("PREFECT_API_AUTH_STRING")
        if not is_reachable(address, auth):
            yield CheckResult("server", "fault", f"{shown} does not answer", "Start it, or unset PREFECT_API_URL.")
        elif not is_reachable(address, auth, "admin/version"):
            yield CheckResult(
                "server", "fault", f"{shown} refuses us", "Set PREFECT_API_AUTH_STRING to its USER:PASSWORD."
            )
        else:
            yield _with_database(address, auth, f"{shown} answers")
    elif running := service_address():
        yield _with_database(running["api_url"], running["auth"], f"`diagnose serve` answers at {running['api_url']}")
    else:
        yield CheckResult("server", "ok", "none is running, and none is needed; `diagnose serve` starts one with a UI")


def _with_database(address: str, auth: str | None, detail: str) -> CheckResult:
    if is_reachable(address, auth, "ready"):
        return CheckResult("server", "ok", detail)
    return CheckResult(
        "server", "fault", f"{detail}, but its database does not", "Start the database, or mend its network."
    )
