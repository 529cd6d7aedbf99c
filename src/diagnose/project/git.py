"""The git commands that a project needs. Callers hold the project's lock."""

import errno
import os
import signal
import subprocess
import time
from functools import cached_property
from pathlib import Path

from diagnose.errors import UserError

_STALE_SECONDS = 3


class GitError(UserError):
    pass


class Git:
    def __init__(self, root: Path) -> None:
        self.root = root

    def __call__(self, *arguments: str) -> str:
        result = self._run(*self._identity, *arguments)
        if (os.name == "posix" and result.returncode == -signal.SIGXFSZ) or "No space left" in result.stderr:
            raise OSError(errno.ENOSPC, "No space left on device")
        if result.returncode:
            raise GitError(f"`git {arguments[0]}` failed in {self.root}: {(result.stderr or result.stdout).strip()}")
        return result.stdout.strip()

    def succeeds(self, *arguments: str) -> bool:
        return self._run(*self._identity, *arguments).returncode == 0

    def commit(self, message: str, paths: list[str]) -> bool:
        """Commits these paths and no others, whatever else is staged. Returns whether they had changed."""
        if not self("status", "--porcelain", "--", *paths):
            return False
        self("add", "--", *paths)
        if self.succeeds("diff", "--cached", "--quiet", "--", *paths):
            return False
        self("commit", "--quiet", "--no-verify", "--message", message, "--", *paths)
        return True

    def recover(self) -> None:
        """Clears what a killed git left behind. A living one would have finished within seconds."""
        folder = self.root / ".git"
        for lock in [*folder.glob("*.lock"), *folder.glob("refs/**/*.lock")]:
            deadline = time.monotonic() + _STALE_SECONDS
            while lock.exists() and time.monotonic() < deadline:
                time.sleep(0.1)
            lock.unlink(missing_ok=True)
        if (folder / "MERGE_HEAD").exists() and not self("ls-files", "--unmerged"):
            self("commit", "--quiet", "--no-verify", "--no-edit")

    @cached_property
    def _identity(self) -> list[str]:
        known = self._run("config", "--get-regexp", r"^user\.(name|email)$").stdout
        defaults = {"user.name": "diagnose", "user.email": "diagnose@localhost"}
        return [part for key, value in defaults.items() if key not in known for part in ("-c", f"{key}={value}")]

    def _run(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        inherited = {
            name: value
            for name, value in os.environ.items()
            if name not in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
        }
        try:
            return subprocess.run(
                ["git", "-c", "gc.autoDetach=false", *arguments],
                cwd=self.root,
                env={**inherited, "GIT_TERMINAL_PROMPT": "0", "GIT_CEILING_DIRECTORIES": str(self.root.parent)},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
            )
        except FileNotFoundError:
            raise UserError("git is not installed, and a project keeps its history there. Install it.") from None
