"""The code that results depend on: its digest, and loading it ahead."""

import ast
import hashlib
import threading
from functools import cache
from importlib import import_module
from importlib.metadata import PackageNotFoundError, packages_distributions, version
from importlib.util import find_spec, resolve_name
from pathlib import Path

from diagnose.base import environment

_COMPUTING = "monai numpy pandas scikit-learn scipy timm torch torchvision transformers triton"
_DECODING = (
    "h5py highdicom imagecodecs medmnist nibabel openslide-bin pillow pydicom pylibjpeg pylibjpeg-openjpeg "
    "scikit-image simpleitk tifffile wilds"
)
LIBRARIES = (*_COMPUTING.split(), *_DECODING.split())  # whose versions can change a result
_SLOW_TO_IMPORT = "torch dvc.repo dvc.scm huggingface_hub.file_download ruamel.yaml scipy.optimize"
# These word errors, move bytes and find files. None of them can change a number.
_PLUMBING = ("diagnose.base", "diagnose.learning.encoders.weights")
_preloading = threading.Lock()


@cache
def code_digest(module: str) -> str:
    """Returns a digest of the module, of all that it imports from its package or ours, and of libraries' versions."""
    packages = {"diagnose", module.split(".")[0]}
    sources: dict[str, bytes] = {}
    foreign: set[str] = set()  # what a user's own code imports, such as a strategy's
    waiting = [module]
    while waiting:
        name = waiting.pop()
        if name not in sources and name.split(".")[0] in packages and not name.startswith(_PLUMBING):
            sources[name], imported = _read(name)
            waiting += imported
            if name.split(".")[0] != "diagnose":
                foreign.update(other.split(".")[0] for other in imported)
    libraries = set(LIBRARIES).union(*(_distributions().get(name, ()) for name in foreign - packages))
    digest = hashlib.sha256(" ".join(f"{name}={_version(name)}" for name in sorted(libraries)).encode())
    for name in sorted(sources):
        digest.update(sources[name])
    return digest.hexdigest()[:32]


def preload() -> None:
    """Loads ahead what a first round would, for a process that stays: the page's server, or a notebook."""
    with _preloading:  # a second thread might be handed half of a library
        environment.keep_offline()
        for library in _SLOW_TO_IMPORT.split():
            import_module(library)
        code_digest("diagnose.engine.round")  # which reads the code of every step


_distributions = cache(packages_distributions)


@cache
def _version(library: str) -> str:
    try:
        return version(library)
    except PackageNotFoundError:
        return ""


@cache
def _read(module: str) -> tuple[bytes, tuple[str, ...]]:
    """Returns a module's source, and the names of the modules that it imports."""
    try:
        spec = find_spec(module)
    except ModuleNotFoundError:
        return b"", ()
    if spec is None or not (spec.origin or "").endswith(".py"):
        return b"", ()
    source, imported = Path(str(spec.origin)).read_bytes(), []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            imported += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            parent = resolve_name("." * node.level + (node.module or ""), spec.parent)
            imported.append(parent)
            if parent.split(".")[0] == module.split(".")[0] and _is_package(parent):
                imported += [f"{parent}.{alias.name}" for alias in node.names]
    return source, tuple(imported)


def _is_package(module: str) -> bool:
    spec = find_spec(module)
    return spec is not None and spec.submodule_search_locations is not None
