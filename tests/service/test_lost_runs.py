"""A run is taken for lost only if its process is really gone."""

import subprocess
import sys
import time
from types import SimpleNamespace
from uuid import uuid4

from prefect.client.schemas.objects import FlowRun

from diagnose.service import worker_main


def test_a_process_that_is_replacing_itself_is_not_lost(monkeypatch):
    # The shell looks like another program until it is told to go on, as any process does in the middle of an exec.
    script = f'read _; exec "{sys.executable}" -c "print(flush=True); input()" "$NAME"'
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "env": {"NAME": "prefect"}}
    with subprocess.Popen(["/bin/sh", "-c", script], **pipes) as live, subprocess.Popen(["/bin/sh", "-c", ""]) as gone:

        def let_it_go_on(_):
            print(file=live.stdin, flush=True)
            live.stdout.readline()

        gone.wait()
        runs = [FlowRun(flow_id=uuid4(), infrastructure_pid=str(each.pid)) for each in (live, gone)]
        monkeypatch.setattr(worker_main, "time", SimpleNamespace(sleep=let_it_go_on))
        assert worker_main.lost_among(runs, time.time()) == runs[1:]
        print(file=live.stdin, flush=True)
