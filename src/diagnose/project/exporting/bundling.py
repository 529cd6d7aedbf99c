"""Copies the code that an export runs on. It is the very code that `predict` runs, byte for byte."""

import ast
import shutil
from collections.abc import Iterator
from pathlib import Path

from diagnose.base.files import write
from diagnose.problems.parts.outputs import OutputFormat

PACKAGE = "diagnose_inference"  # not ours, so that an export neither hides nor needs an installed diagnose
_HERE = Path(__file__).parent
_ROOT = _HERE.parents[1]
_OF_EARLIER_EXPORTS = {
    ".": ["pictures", "squares", "answers"],
    "imaging": ["*"],
    "masks": ["__init__", "grid", "plan", "sliding", "writing"],
}


def bundled_name(output: OutputFormat) -> str:
    """Returns the name by which an export finds the class of this output."""
    return f"{PACKAGE}.{_module_of(output)}:{type(output).__name__}"


def bundle_code(output: OutputFormat, out: Path) -> None:
    """Writes predict.py and its package into `out`, in place of the code of any earlier export."""
    _remove_earlier_code(out)
    entries = [_HERE / "onnx_model.py", _ROOT.joinpath(*_module_of(output).split(".")).with_suffix(".py")]
    for source in _with_imports(entries):
        write(out / PACKAGE / source.relative_to(_ROOT), source.read_bytes())
    for folder in list((out / PACKAGE).glob("**/")):
        (folder / "__init__.py").touch()
    write(out / "predict.py", (_HERE / "predict.py").read_bytes())


def _module_of(output: OutputFormat) -> str:
    return type(output).__module__.removeprefix("diagnose.")


def _with_imports(entries: list[Path]) -> set[Path]:
    """Returns these files, and all that they reach by relative imports."""
    reached, waiting = set(), list(entries)
    while waiting:
        source = waiting.pop()
        if source not in reached:
            reached.add(source)
            waiting += _relative_imports(source)
    return reached


def _relative_imports(source: Path) -> Iterator[Path]:
    # The `__init__.py` of the other packages is for an installed diagnose, and is left empty.
    if source.is_relative_to(_ROOT / "imaging"):
        yield _ROOT / "imaging/__init__.py"
    for node in ast.walk(ast.parse(source.read_bytes())):
        if isinstance(node, ast.ImportFrom) and node.level:
            module = source.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            candidates = [module.with_suffix(".py"), module / "__init__.py"]
            candidates += [module / f"{alias.name}.py" for alias in node.names]
            yield from filter(Path.is_file, candidates)


def _remove_earlier_code(out: Path) -> None:
    """Earlier releases put their modules loose beside the model, where a user may also have had masks written."""
    if (out / PACKAGE).exists():
        shutil.rmtree(out / PACKAGE)
    if not (out / "pictures.py").exists():
        return
    for name, modules in _OF_EARLIER_EXPORTS.items():
        folder = out / name
        for path in [path for module in modules for path in folder.glob(f"{module}.py")]:
            path.unlink()
        shutil.rmtree(folder / "__pycache__", ignore_errors=True)
        if folder.is_dir() and not any(folder.iterdir()):
            folder.rmdir()
