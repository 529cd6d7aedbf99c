"""The rules of docs/architecture.md that import-linter does not hold."""

import ast
import re
from collections import Counter
from graphlib import TopologicalSorter
from importlib.util import resolve_name

from diagnose.problems.registry import PROBLEMS
from helpers import ROOT

FOLDERS = {ROOT / "src/diagnose": "diagnose", ROOT / "flows": "diagnose.flows", ROOT / "tasks": "diagnose.tasks"}
FILES = {
    ".".join([package, *path.relative_to(folder).with_suffix("").parts]): path
    for folder, package in FOLDERS.items()
    for path in folder.rglob("*.py")
}
TREES = {name: ast.parse(path.read_text()) for name, path in FILES.items()}


def imports_of(module):
    """Wherever they stand: at the top, in a function, or for type checking."""
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.ImportFrom):
            parent = resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
            for alias in node.names:
                candidates = [f"{parent}.{alias.name}", f"{parent}.{alias.name}.__init__", parent, f"{parent}.__init__"]
                yield from [name for name in candidates if name in FILES][:1]


def test_no_modules_import_each_other():
    graph = {module: set(imports_of(module)) for module in FILES}
    assert "diagnose.engine.round" in FILES and sum(map(len, graph.values())) > len(graph)
    TopologicalSorter(graph).prepare()  # which names any cycle


def test_only_problems_know_one_another():
    names = "|".join(PROBLEMS)
    naming = re.compile(rf"""["']({names})["']|problems\.({names})\b""")
    files = [path for folder in FOLDERS for path in folder.rglob("*") if path.suffix in (".py", ".js", ".html", ".md")]
    knowing = [path for path in files if naming.search(path.read_text())]
    assert knowing and [path for path in knowing if not path.is_relative_to(ROOT / "src/diagnose/problems")] == []


def test_no_two_public_classes_share_a_name():
    names = Counter(node.name for tree in TREES.values() for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1 and not name.startswith("_")] == []
