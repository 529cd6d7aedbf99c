"""Starts and stops the one process that embeds a project's pool while nobody waits."""

import fcntl
import os
import subprocess
import sys
import threading
from contextlib import suppress

from filelock import FileLock

from diagnose.base.errors import UserError
from diagnose.project.folder import ProjectFolder
from diagnose.project.sampling.progress import WORKER_LOCK, has_features_to_compute, is_embedding, read_note
from diagnose.project.state import State

NO_BACKGROUND = "DIAGNOSE_NO_BACKGROUND"
_WORKER = "diagnose.project.sampling.worker"
_SETTING = "background"
_SURELY_SMALL = 500  # pictures. Of more, the process itself finds out whether there is work
_LOWEST_PRIORITY = 19


def start_embedding(state: State) -> bool:
    """Starts the process if there is work for it, unless it is turned off. Returns whether it is at work now."""
    folder = state.folder
    if is_turned_off(folder) or not _has_work(state):
        return False
    if is_embedding(folder):
        return True
    lock = os.open(folder.local / WORKER_LOCK, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        _spawn(folder, lock)
    except BlockingIOError:  # another command was quicker
        return True
    except OSError:  # no round may fail for want of the background, and `status` tells that it is not running
        return False
    finally:
        os.close(lock)
    return True


def _spawn(folder: ProjectFolder, lock: int) -> None:
    """The process inherits the lock, and so counts as running from now until it ends, however it does."""
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", _WORKER, folder.root],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        pass_fds=[lock],
        env=os.environ | {"DIAGNOSE_OFFLINE": "1"},  # a download is announced, and it has nobody to tell
        process_group=0,  # Ctrl-C passes it by. In a session of its own, Linux would not heed its priority
    )
    os.setpriority(os.PRIO_PROCESS, process.pid, _LOWEST_PRIORITY)
    threading.Thread(target=process.wait, daemon=True).start()  # or a notebook would keep a zombie


def turn_on(state: State) -> bool:
    """Allows the process again and starts it. Returns whether it is at work now."""
    if _is_forbidden() and _has_work(state):
        raise UserError(f"{NO_BACKGROUND} is set, so nothing may run in the background. Unset it.")
    state.folder.set_local(**{_SETTING: None})
    return start_embedding(state)


def turn_off(folder: ProjectFolder) -> None:
    """Ends the process, and lets no command start another for this project.

    One of another account or host ends by itself when it sees the setting, and is waited for.
    """
    import psutil

    folder.set_local(**{_SETTING: "off"})
    for process in psutil.process_iter(["cmdline"]):
        if (process.info["cmdline"] or [])[-2:] == [_WORKER, str(folder.root)]:
            with suppress(psutil.Error):
                process.kill()  # since on a busy machine its priority would let it see that late
    with FileLock(folder.local / WORKER_LOCK):
        pass


def is_turned_off(folder: ProjectFolder) -> bool:
    return _is_forbidden() or folder.local_setting(_SETTING) == "off"


def _is_forbidden() -> bool:
    return os.environ.get(NO_BACKGROUND, "").lower() in ("1", "true", "yes")


def _has_work(state: State) -> bool:
    if not has_features_to_compute(state.settings.learner):
        return False
    note = read_note(state.folder)
    if note is None:
        return len(state.pool) * state.settings.reading.pictures > _SURELY_SMALL
    return note["done"] < len(state.corpus) and len(state.pool) > note["small"]
