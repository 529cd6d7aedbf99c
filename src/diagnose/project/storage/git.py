"""The git commands that a project needs, and a worker's own clone of one. Callers of `Git` hold the project's lock."""

import errno
import os
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from filelock import FileLock

from diagnose.base import environment
from diagnose.base.errors import UserError, missing
from diagnose.base.files import digest_json

LOCAL = ".diagnose"  # in a project: what git ignores and only this machine has
_PATIENCE_SECONDS = 3
_OF_ANOTHER_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


class GitError(UserError):
    """A git command failed."""


class SyncError(OSError):
    """A remote could not be reached or refused. The work is safe here."""


def git_folder(root: Path) -> Path:
    """Returns git's own folder. In a worktree or a submodule, `.git` is a file that names it."""
    path = root / ".git"
    return root / path.read_text("utf-8").removeprefix("gitdir:").strip() if path.is_file() else path


def private_folder(root: Path) -> Path:
    """Returns the folder for what must outlive `git clean`, a stash and a checkout."""
    return git_folder(root) / "diagnose" if (root / ".git").exists() else root / LOCAL


def is_on_branch(root: Path) -> bool:
    head = git_folder(root) / "HEAD"
    return not head.exists() or head.read_bytes().startswith(b"ref:")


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

    def recover(self, interrupted: float | None) -> None:
        """Clears what git left when a command of ours, begun at `interrupted`, was killed. No other lock is touched."""
        folder = git_folder(self.root)
        deadline = time.monotonic() + _PATIENCE_SECONDS
        for lock in [*folder.glob("*.lock"), *folder.glob("refs/**/*.lock")]:
            with suppress(FileNotFoundError):
                while interrupted is None or lock.stat().st_mtime < interrupted or self._is_at_work():
                    if not lock.exists():
                        raise FileNotFoundError
                    if time.monotonic() > deadline:
                        raise UserError(
                            f"Another git command is at work in the project. Run this again when it has ended; "
                            f"if there is none, delete {lock}."
                        )
                    time.sleep(0.1)
                lock.unlink()
        if (folder / "MERGE_HEAD").exists():
            if self("ls-files", "--unmerged"):
                raise UserError(f"A git merge is under way in {self.root}. Settle it, and run `git commit -a` there.")
            self("commit", "--quiet", "--no-verify", "--no-edit")

    def _is_at_work(self) -> bool:
        import psutil

        running = [process.info for process in psutil.process_iter(["name", "cwd"])]
        places = [Path(info["cwd"]) for info in running if info["cwd"] and (info["name"] or "").startswith("git")]
        return any(place.is_relative_to(self.root.resolve()) for place in places)

    @cached_property
    def _identity(self) -> list[str]:
        configured = self._run("config", "--get-regexp", r"^user\.(name|email)$").stdout
        defaults = {"user.name": "diagnose", "user.email": "diagnose@localhost"}
        return [part for key, value in defaults.items() if key not in configured for part in ("-c", f"{key}={value}")]

    def _run(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        inherited = {name: value for name, value in os.environ.items() if name not in _OF_ANOTHER_REPOSITORY}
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


def find_or_clone(location: str) -> Path:
    """Returns the project's folder. `location` is that folder, or a git remote, which is cloned once and kept."""
    folder = Path(location)
    if (folder / "params.yaml").exists():
        return folder
    if ":" not in location and not folder.exists():
        raise missing(location)
    if ":" not in location and not (folder / "HEAD").exists():
        raise UserError(f"{location} is neither a labelling project nor a git remote.")
    address = str(folder.resolve()) if folder.exists() else location
    clone = environment.home() / "clones" / digest_json(address)[:16]
    clone.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(clone.with_suffix(".lock")):
        if not clone.exists():
            partial = clone.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            try:
                Git(clone.parent)("clone", "--quiet", "--", address, str(partial))
            except GitError as error:
                raise SyncError(str(error)) from None
            fill_empty_clone(partial)
            if not (partial / "params.yaml").exists():
                raise UserError(f"{location} holds no project yet. Push it with `diagnose sync`.")
            partial.rename(clone)
    return clone


def fill_empty_clone(root: Path) -> None:
    """Checks out the project in a clone that is empty because the remote's default branch was never pushed."""
    if (root / ".git").exists() and not (root / "params.yaml").exists():
        git = Git(root)
        if not git.succeeds("rev-parse", "--verify", "HEAD"):
            git.succeeds("switch", "main")
