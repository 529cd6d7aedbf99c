"""A worker's own copy of a project."""

import shutil
from pathlib import Path

from filelock import FileLock

from diagnose.base import environment
from diagnose.base.errors import UserError, missing
from diagnose.base.files import digest_json
from diagnose.project.storage.git import Git, GitError, SyncError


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
