"""The code that an export carries."""

import sys
from pathlib import Path

import pytest

import diagnose
from diagnose.problems.classification.outputs import ClassOutput
from diagnose.problems.registry import PROBLEMS
from diagnose.project.exporting.bundling import PACKAGE, bundle_code, bundled_name
from helpers import run, tree


def test_every_problems_code_is_copied_as_it_is_and_needs_neither_diagnose_nor_torch(tmp_path):
    outputs = {name: problem.output(["a"]) for name, problem in PROBLEMS.items()}
    for name, output in outputs.items():
        bundle_code(output, tmp_path / name)
        for copy in (tmp_path / name / PACKAGE).rglob("*.py"):
            original = Path(diagnose.__file__).parent / copy.relative_to(tmp_path / name / PACKAGE)
            assert copy.read_bytes() in (original.read_bytes(), b"")
    script = f"""
import pkgutil, sys
sys.modules.update(dict.fromkeys("diagnose torch pydantic pandas pydicom highdicom nibabel SimpleITK tifffile".split()))
for folder, name in zip(sys.argv[1::2], sys.argv[2::2]):
    sys.path.insert(0, folder)
    pkgutil.resolve_name(name), pkgutil.resolve_name("{PACKAGE}.project.exporting.onnx_model:main")
    for module in [module for module in sys.modules if module.startswith("{PACKAGE}")]:
        del sys.modules[module]
"""
    arguments = [part for name, output in outputs.items() for part in (tmp_path / name, bundled_name(output))]
    run(sys.executable, "-c", script, *arguments)


@pytest.mark.parametrize(
    "stale",
    [
        ["pictures.py", "squares.py", "answers.py", "imaging/files.py", "masks/plan.py", "masks/__pycache__/plan.pyc"],
        [f"{PACKAGE}/gone.py"],
    ],
)
def test_an_earlier_exports_code_goes_and_the_users_files_stay(tmp_path, stale):
    kept = ["mine.py", "masks/case.png"]
    for name in [*stale, *kept]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    bundle_code(ClassOutput(["a"]), tmp_path)
    files = set(tree(tmp_path))
    assert files.isdisjoint(stale) and files >= {*kept, "predict.py"}
    assert not (tmp_path / "imaging").exists()
