"""A worker process, whatever becomes of it."""

import os
import signal
import subprocess

import psutil
import pytest

from diagnose.tasks.runtime import processes
from diagnose.tasks.runtime.processes import WorkerDied, WorkerProcess


def test_each_kind_of_death_is_reported_and_the_next_call_works(monkeypatch, tmp_path):
    monkeypatch.setattr(processes, "FROZEN_SECONDS", 1)

    def freeze():
        os.kill(os.getpid(), signal.SIGSTOP)

    def die_and_leave_the_pipe_open():
        (tmp_path / "pid").write_text(str(subprocess.Popen(["sleep", "600"], close_fds=False).pid))
        os._exit(3)

    worker = WorkerProcess(0)
    for fault, code in ((freeze, -9), (die_and_leave_the_pipe_open, 3)):
        with pytest.raises(WorkerDied, match=f"code {code}"):
            worker.call(fault)
    os.kill(int((tmp_path / "pid").read_text()), signal.SIGKILL)
    living = psutil.Process(worker.call(os.getpid))
    worker.dismiss(at_once=False)
    assert not living.is_running()
