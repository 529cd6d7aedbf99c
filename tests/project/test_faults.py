"""Killed processes, a full disk and commands at once."""

import errno
import itertools
import os
import shutil
import signal
import sys

import pytest

from diagnose.project.folder import ProjectFolder
from helpers import cli, git, rows, run, start, write_rows


def killed(point, marker, *arguments):
    """Runs a command in a fork that dies at its Nth file replacement or git command, where a project changes."""
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
    count = itertools.count(1)

    def hook(event, details):
        if event in ("os.rename", "subprocess.Popen") and marker in str(details[:3]) and next(count) == point:
            os.kill(os.getpid(), signal.SIGKILL)

    try:
        sys.addaudithook(hook)
        cli(*arguments)
    finally:
        os._exit(0)


def test_import_killed_at_each_step_is_all_or_nothing(clinic):
    clinic.init(labeled=0)
    names = list(clinic.truth)
    for point in range(1, 25):
        table = write_rows(
            clinic.folder / "a.csv", [{"path": name, "label": "ood"} for name in names[3 * point - 3 : 3 * point]]
        )
        died = killed(point, "project", "import", clinic.project, table)
        assert clinic.status()["ood"] in (3 * point - 3, 3 * point)
        clinic("import", table)
        assert git(clinic.project, "status", "--porcelain") == ""
        if not died:
            break
    assert point > 5 and not died


@pytest.mark.parametrize("marker", ["model.safetensors", "batch.csv", ".dvc/cache", "'commit'", "'--no-sign'"])
def test_next_killed_is_finished_by_the_next_command(clinic, marker):
    clinic.init()
    assert killed(1, marker, "next", clinic.project)
    if marker == "'commit'":
        (clinic.project / ".git/index.lock").touch()
    clinic("next")
    assert (clinic.status()["round"], len(rows(clinic.table))) == (1, 6)
    assert "rounds/001/model.safetensors.dvc" in git(clinic.project, "ls-tree", "-r", "round-001")
    assert git(clinic.project, "status", "--porcelain") == ""


def test_a_full_disk_loses_no_label(clinic, monkeypatch):
    clinic.init()
    clinic("next")
    table = clinic.fill()

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "fsync", full)
        clinic("import", table)
    limited = run("sh", "-c", 'ulimit -f 2; exec diagnose import "$0" "$1"', clinic.project, table, check=False)
    assert limited.returncode == 1 and "disk is full" in limited.stderr
    assert len(clinic.records()) == 9
    clinic("import", table)
    assert len(clinic.records()) == 15


def test_commands_at_once_wait_and_say_for_whom(clinic):
    clinic.init(labeled=0)
    tables = [write_rows(clinic.folder / f"{n}.csv", [{"path": f"00{n}", "label": "liver"}]) for n in range(3)]
    with ProjectFolder(clinic.project).locked():
        waiting = [start("diagnose", "import", clinic.project, table) for table in tables]
        assert all(f"process {os.getpid()}" in process.stdout.readline() for process in waiting)
    assert [process.wait() for process in waiting] == [0, 0, 0]
    assert clinic.status()["id"] == 3


def test_a_copied_project_writes_its_own_label_file(clinic):
    clinic.init()
    copied = shutil.copytree(clinic.project, clinic.folder / "copied")
    assert ProjectFolder(copied).writer != ProjectFolder(clinic.project).writer
