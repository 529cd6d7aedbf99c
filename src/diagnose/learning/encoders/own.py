"""An encoder that a user's own function makes."""

import ast
import hashlib
import importlib
import importlib.util
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from diagnose.base.errors import UserError
from diagnose.learning.encoders.encoder import Encoder, over_slices


class OwnEncoder(Encoder):
    """The user's module takes [n, 3, h, w] in 0..1, and returns vectors [n, d], maps [n, c, h, w] or a list of such."""

    def __init__(self, name: str, size: int, source: Path) -> None:
        super().__init__()
        self.model = _make(name, source)
        self.try_out(name, size)

    @over_slices
    def forward(self, images: Tensor) -> list[Tensor]:
        result = self.model(images)
        stages = list(result) if isinstance(result, list | tuple) else [result]
        if not stages or not all(isinstance(stage, Tensor) and stage.ndim in (2, 4) for stage in stages):
            raise ValueError("it must return vectors [n, d], maps [n, c, h, w], or a list of those")
        return [stage if stage.ndim == 4 else stage[:, :, None, None] for stage in stages]


def find_source(name: str, folder: Path | None) -> Path:
    """Returns the file of `file.py:function` or of `package.module:function`."""
    module = name.rpartition(":")[0]
    if module.endswith(".py"):
        places = [Path(module).expanduser(), *([folder / Path(module).name] if folder else [])]
        for place in places:
            if place.is_file():
                return place.absolute()
        raise UserError(f"There is no file {module}. If it is elsewhere here, name its folder with --weights-dir.")
    try:
        spec = importlib.util.find_spec(module)
    except ModuleNotFoundError:
        spec = None
    if spec is None or spec.origin is None:
        raise UserError(f"Python finds no module {module}. Install it, or name its file, as in my_encoder.py:make.")
    return Path(spec.origin)


def own_digest(name: str, source: Path) -> str:
    """Returns a digest of the file, the user's other files that it imports, and the weights that its function gives."""
    module = name.rpartition(":")[0]
    depth = 0 if module.endswith(".py") else module.count(".") + (source.name == "__init__.py")
    return _digest(name, source, b"".join(_sources(source, source.parents[depth]).values()))


def _sources(source: Path, root: Path) -> dict[Path, bytes]:
    """What is imported from `root`, at any remove. Of installed packages, only the file's own counts."""
    sources: dict[Path, bytes] = {}
    own_part = root / source.relative_to(root).parts[0] if root.name.endswith("-packages") else root
    waiting = [source]
    while waiting:
        path = waiting.pop()
        if path not in sources and path.is_relative_to(own_part) and path.is_file():
            sources[path] = path.read_bytes()
            with suppress(SyntaxError):  # which running it will word
                waiting += _imported(ast.parse(sources[path]), path, root)
    return sources


def _imported(code: ast.AST, path: Path, root: Path) -> Iterator[Path]:
    """Each file that an import could mean."""
    for node in ast.walk(code):
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        level, parent = (node.level, node.module or "") if isinstance(node, ast.ImportFrom) else (0, "")
        for alias in node.names:
            place = path.parents[level - 1] if level else root
            for part in filter(None, f"{parent}.{alias.name}".split(".")):
                place /= part
                yield from (place.with_suffix(".py"), place / "__init__.py")


@cache
def _digest(name: str, source: Path, code: bytes) -> str:
    digest = hashlib.sha256(code)
    for values in _make(name, source).state_dict().values():
        digest.update(values.cpu().double().contiguous().numpy().tobytes())
    return digest.hexdigest()[:32]


def _make(name: str, source: Path) -> nn.Module:
    try:
        function = _function(name, source)
        with torch.random.fork_rng(devices=[]):  # weights that are left random must be the same each time
            torch.manual_seed(0)
            model = function()
    except Exception as error:  # the user's code may raise anything
        raise UserError(f"{name} failed: {type(error).__name__}: {error}") from None
    if not isinstance(model, nn.Module):
        raise UserError(f"{name} must return a torch.nn.Module, not {type(model).__name__}.")
    return model


def _function(name: str, source: Path) -> Callable[[], Any]:
    module_name, _, function = name.rpartition(":")
    if not module_name.endswith(".py"):
        return getattr(importlib.import_module(module_name), function)
    spec = importlib.util.spec_from_file_location(f"diagnose_encoder_{source.stem}", source)
    assert spec and spec.loader
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    sys.path.append(str(source.parent))  # for the files beside it, as in a script
    try:
        spec.loader.exec_module(module)
    finally:
        sys.path.remove(str(source.parent))
    return getattr(module, function)
