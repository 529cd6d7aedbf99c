"""A worker's own copy of a project."""

import shutil
from pathlib import Path

from filelock import FileLock

from diagnose import environment
from diagnose.errors import UserError
from diagnose.files import digest_json
from diagnose.project.git import Git, GitError
from diagnose.project.history import SyncError
from diagnose.project.project import Project


def open_or_clone(location: str) -> Project:
    """`location` is a project's folder, or a git remote, which is cloned once and kept."""
    folder = Path(location)
    if (folder / "params.yaml").exists():
        return Project(folder)
    if ":" not in location and not (folder / "HEAD").exists():
        raise UserError(f"{location} is neither a labelling project nor a git remote.")
    address = str(folder.resolve()) if folder.exists() else location
    clone = environment.home() / "clones" / digest_json(address)[:16]
    clone.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(clone.with_suffix(".lock")):
        if not clone.exists():
            partial, git = clone.with_suffix(".partial"), Git(clone.parent)
            shutil.rmtree(partial, ignore_errors=True)
            try:
                git("clone", "--quiet", "--", address, str(partial))
            except GitError as error:
                raise SyncError(str(error)) from None
            if not (partial / "params.yaml").exists():  # the remote's default branch may be one that was never pushed
                Git(partial).succeeds("switch", "main")
            if not (partial / "params.yaml").exists():
                raise UserError(f"{location} holds no project yet. Push it with `diagnose sync`.")
            partial.rename(clone)
    return Project(clone)
