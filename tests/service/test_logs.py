"""The logs of the server and the worker."""

from diagnose.service import children
from helpers import wait_until

TALKER = "import sys\nprint('a' * 200 + 'end', flush=True)\nsys.stdin.read()\nprint('more')\n"


def test_a_log_does_not_grow_without_end(tmp_path, monkeypatch):
    (tmp_path / "talker.py").write_text(TALKER)
    monkeypatch.setattr(children, "MOST_LOG_BYTES", 100)
    child = children.Child("talker", [], {"PYTHONPATH": str(tmp_path)}, tmp_path / "server.log")
    wait_until(lambda: child.log.read_text().endswith("\n"))
    child.limit_log()
    child.stop()
    assert child.log.read_text() == "more\n"
    assert (tmp_path / "server.previous.log").read_text() == "a" * 96 + "end\n"
