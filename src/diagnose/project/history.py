"""Versions labels in git and rounds in DVC, and exchanges both with the remotes. Callers hold the project's lock."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from diagnose import environment
from diagnose.errors import UserError
from diagnose.progress import announce
from diagnose.project.git import Git, GitError
from diagnose.project.project import JOURNALS, Project
from diagnose.project.rounds import MODEL, RECORD, RoundRecord, read_rounds
from diagnose.project.runs import SET_FILES, round_folder

SHEET = "sheet.png"
_SHARED = (
    *JOURNALS,
    "params.yaml",
    "dvc.yaml",
    ".dvc/config",
    ".dvc/.gitignore",
    ".dvcignore",
    ".gitignore",
    ".gitattributes",
)
_PUSH_ATTEMPTS = 4


class SyncError(OSError):
    """A remote could not be reached or refused. The work is safe here."""


class History:
    def __init__(self, project: Project) -> None:
        self.project, self.root, self.git = project, project.root, Git(project.root)
        self.git.recover()

    def create(self) -> None:
        self.git("init", "--quiet", "--initial-branch=main")
        with _dvc_errors():
            from dvc.repo import Repo

            with Repo.init(str(self.root), force=True) as repository, repository.config.edit() as config:
                config["core"].update(analytics=False, check_update=False)

    def commit(self, message: str, *more: str) -> bool:
        return self.git.commit(message, [name for name in (*_SHARED, *more) if (self.root / name).exists()])

    def seal_rounds(self) -> None:
        """Gives every round its DVC files, commit and tag. After an interruption it does what is left."""
        tags = set(self.git("tag", "--list", "round-*").split())
        for record in read_rounds(self.root):
            if record.tag in tags:
                continue
            folder = round_folder(self.root, record.number)
            record_file = (folder / RECORD).relative_to(self.root).as_posix()
            if not self.git.succeeds("cat-file", "-e", f"HEAD:{record_file}"):
                self._commit_round(record, folder, record_file)
            self.git("tag", "--no-sign", record.tag, self.git("log", "-1", "--format=%H", "--", record_file))

    def restore(self, number: int) -> Path:
        """Makes a round's files whole again, from DVC's cache or its remote."""
        folder = round_folder(self.root, number)
        if not (targets := [str(path) for path in sorted(folder.glob("*.dvc"))]):
            raise UserError(f"There is no round {number}. `diagnose history` lists the rounds.")
        with self._dvc() as repository:
            if self._has_dvc_remote():
                try:
                    with _dvc_errors():
                        repository.fetch(targets)
                except UserError as error:
                    announce(f"Using the local cache only. {error}")
            repository.checkout(targets, force=True)
        return folder

    def pull(self) -> None:
        """Merges the remote's work. Labels never conflict; where both sides opened a round, the remote's stands."""
        self.commit("Record labels and settings")
        if not (remote := self._git_remote()):
            return
        upstream = f"refs/remotes/{remote}/{self._branch()}"
        try:
            self.git(
                "fetch",
                "--quiet",
                remote,
                f"+refs/heads/*:refs/remotes/{remote}/*",
                "+refs/tags/round-*:refs/tags/round-*",
            )
        except GitError as error:
            raise SyncError(str(error)) from None
        if self.git.succeeds("rev-parse", "--verify", upstream) and not self.git.succeeds(
            "merge-base", "--is-ancestor", upstream, "HEAD"
        ):
            self._merge(upstream)
            self.project.reload()

    def push(self) -> None:
        """DVC first, so that no clone sees a round whose files it cannot get."""
        targets = [str(path) for path in sorted(self.root.glob("rounds/*/*.dvc"))]
        if targets and self._has_dvc_remote():
            try:
                with self._dvc() as repository:
                    repository.push(targets)
            except UserError as error:
                raise SyncError(str(error)) from None
        if not (remote := self._git_remote()):
            return
        for attempt in range(1, _PUSH_ATTEMPTS + 1):
            try:
                self.git(
                    "push", "--quiet", "--atomic", remote, f"HEAD:refs/heads/{self._branch()}", "refs/tags/round-*"
                )
                return
            except GitError as error:
                if attempt == _PUSH_ATTEMPTS:
                    raise SyncError(str(error)) from None
                self.pull()

    def exchange(self, *, pull: bool = True, push: bool = True, strict: bool = False) -> None:
        """Unless `strict`, it heeds the project's `sync` setting, and a remote that fails is only reported."""
        if not strict and not self.project.settings.sync:
            return
        try:
            if pull:
                self.pull()
            if push:
                self.push()
        except SyncError as error:
            if strict:
                raise
            announce(f"Saved here, but not exchanged with the remote; `diagnose sync` tries again. {error}")

    def _commit_round(self, record: RoundRecord, folder: Path, record_file: str) -> None:
        names = [*SET_FILES, MODEL, *[SHEET] * self.project.settings.share_pixels]
        files = [folder / name for name in names if (folder / name).exists()]
        for torn in folder.glob("*.dvc"):
            torn.unlink()
        with self._dvc() as repository:
            repository.add([str(path) for path in files], relink=False)
        pointers = [f"{path.relative_to(self.root).as_posix()}.dvc" for path in files]
        self.commit(f"Open round {record.number}", record_file, *pointers)

    def _merge(self, upstream: str) -> None:
        before = {record.number: record for record in read_rounds(self.root)}
        if not self.git.succeeds("merge", "--quiet", "--no-edit", "--no-verify", upstream):
            conflicts = self.git("diff", "--name-only", "--diff-filter=U").splitlines()
            if not conflicts or not all(path.startswith("rounds/") for path in conflicts):
                self.git.succeeds("merge", "--abort")
                raise SyncError(
                    f"The remote's changes to {', '.join(conflicts) or 'the project'} clash with yours. "
                    "Run `git pull` and settle them."
                )
            self.git("checkout", "--theirs", "--", *conflicts)
            self.git("commit", "--quiet", "--no-verify", "--no-edit", "--all")
        for record in read_rounds(self.root):
            if before.get(record.number, record) != record:
                self._set_aside(record)

    def _set_aside(self, record: RoundRecord) -> None:
        """The batch table of a round that lost may hold labels, so its files are moved and not deleted."""
        folder = round_folder(self.root, record.number)
        aside = self.project.local / "superseded" / f"{folder.name}-{self.git('rev-parse', '--short', 'HEAD')}"
        aside.mkdir(parents=True, exist_ok=True)
        for path in list(folder.iterdir()):
            if path.name != RECORD and path.suffix != ".dvc":
                path.rename(aside / path.name)
        announce(
            f"Another clone opened round {record.number} first. Your labels stand; your batch's files are in {aside}."
        )

    def has_remote(self) -> bool:
        return bool(self._git_remote()) or self._has_dvc_remote()

    def _git_remote(self) -> str | None:
        remotes = self.git("remote").split()
        return "origin" if "origin" in remotes else next(iter(remotes), None)

    def _branch(self) -> str:
        if not (branch := self.git("branch", "--show-current")):
            raise SyncError("No branch is checked out. Run `git switch main`.")
        return branch

    def _has_dvc_remote(self) -> bool:
        return any("remote" in path.read_text("utf-8") for path in self.root.glob(".dvc/config*"))

    @contextmanager
    def _dvc(self) -> Iterator[Any]:
        with _dvc_errors():
            from dvc.repo import Repo

            # DVC does not write this list of its locks atomically, and refuses to run when it is torn.
            if (locks := self.root / ".dvc/tmp/rwlock").exists() and not locks.read_bytes().rstrip().endswith(b"}"):
                locks.unlink()
            with Repo(str(self.root)) as repository:
                repository.scm_context.quiet = True
                if repository.config["remote"] and not repository.config["core"].get("remote"):
                    repository.config["core"]["remote"] = next(iter(repository.config["remote"]))
                yield repository


@contextmanager
def _dvc_errors() -> Iterator[None]:
    environment.configure()
    from dvc.exceptions import DvcException
    from dvc.ui import ui

    ui._enabled = False
    logging.getLogger("dvc").setLevel(logging.CRITICAL)
    try:
        yield
    except DvcException as error:
        raise UserError(f"DVC failed: {error}") from error
