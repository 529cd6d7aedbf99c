"""Which words go to Prefect."""

import ast
from pathlib import Path

import pytest

from diagnose.tasks.runtime.failures import StepFailed, diagnose_task
from diagnose.tasks.runtime.withholding import allow, without_names
from helpers import ROOT

NAMES = [
    "Roe",
    "WHITE",
    "Child",
    "May Long",
    "Mark White/scan 1.png",
    "/srv/archive/DOE^JANE/001",
    r"C:\scans\Brown.dcm",
    "Müller, Jörg",
    "7654321",
    "0042",
    "1.2.840.113619.2.55",
    "1961-04-12",
    "王伟.png",
]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("message", ["{}", "  - {}: it is a link to nothing", "The folder {} is missing.", "Odd {!r}!"])
def test_no_part_of_a_name_passes_in_any_message(name, message):
    shown = without_names(message.format(name))
    assert "…" in shown and not [part for part in name.replace("/", " ").split() if part.strip(",") in shown]


@pytest.mark.parametrize("text", ["patient 42", "'42'", "  - 42: it is a link to nothing", "Roe 42"])
def test_nor_a_short_number_where_it_names_somebody(text):
    assert "42" not in without_names(text)


def test_our_wording_counts_ids_and_a_runs_own_folders_pass(tmp_path):
    allow(project := tmp_path / "my project")
    for text in (
        "Took in 1,206 labels. Found 5 new images. Opened round 2, with 1 image to label.",
        f"Contact sheet: {project}/rounds/002/sheet.png",
        "i0123456789abcdef0123: it is a link to nothing",
    ):
        assert without_names(text) == text
    assert without_names(f"{project}/rounds/002/masks/Roe.png {project}/images/002") == "…"
    assert (
        without_names(str(PermissionError(13, "Permission denied", "Roe.png"))) == "[Errno 13] Permission denied: '…'"
    )


def test_a_task_raises_a_stand_in():
    with pytest.raises(StepFailed) as raised:
        diagnose_task()(lambda path: Path(path).read_bytes()).fn("/nowhere/Roe.png")
    assert repr(raised.value) == "FileNotFoundError: [Errno 2] No such file or directory: '…'"
    assert raised.value.__suppress_context__ and raised.value.error.filename == "/nowhere/Roe.png"


def test_every_task_and_flow_is_guarded():
    for file in [*ROOT.glob("tasks/**/*.py"), *ROOT.glob("flows/*.py")]:
        for node in ast.walk(ast.parse(file.read_text())):
            names = [ast.unparse(each).partition("(")[0] for each in getattr(node, "decorator_list", ())]
            assert {"flow", "task"}.isdisjoint(name.rpartition(".")[2] for name in names), file
            if any(name.endswith("task") for name in names):
                assert names in (["diagnose_task"], ["pipeline_task"]), file
