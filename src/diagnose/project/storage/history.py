"""Versions labels in git and rounds in DVC, and exchanges both with the remotes. Callers hold the project's lock."""

import json
import tempfile
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from diagnose.base.errors import UserError
from diagnose.base.files import write
from diagnose.base.progress import warn
from diagnose.engine.runs import SET_FILES, round_folder
from diagnose.problems.parts.answer_store import AnswerStore
from diagnose.project.storage.dvc import Dvc
from diagnose.project.storage.git import LOCAL, Git, GitError, SyncError, is_on_branch, private_folder
from diagnose.project.storage.records import JOURNALS, SERIES_JOURNAL, SUGGESTIONS

GUIDE = "guide.md"
RECORD, MODEL, SHEET = "round.json", "model.safetensors", "sheet.png"
IMAGE_LIST = "images.txt"
_OF_GIT_AND_DVC = (".gitignore", ".gitattributes", "dvc.yaml", ".dvc/config", ".dvc/.gitignore", ".dvcignore")
_SHARED: tuple[str, ...] = (*JOURNALS, SERIES_JOURNAL, "params.yaml", *_OF_GIT_AND_DVC)
_PUSH_ATTEMPTS = 4


class History:
    def __init__(self, root: Path, answers: str) -> None:
        """`answers` names the folder of the answers that are files."""
        self.root, self._answers = root, answers
        self.git = Git(root)
        self.is_unreachable = False  # whether the user has just been told that the remote failed
        self.dvc = Dvc(root)

    @property
    def store(self) -> AnswerStore:
        return self._store_in(self._answers)

    @property
    def suggestion_tables(self) -> AnswerStore:
        """They lie beside their journal, and git shares them."""
        return self._store_in(SUGGESTIONS)

    def _store_in(self, folder: str) -> AnswerStore:
        return AnswerStore(self.root / folder, private_folder(self.root) / folder, is_on_branch(self.root))

    def create(self) -> None:
        self.git("init", "--quiet", "--initial-branch=main")
        self.dvc.create()

    def commit(self, message: str, *more: str) -> bool:
        """Commits the shared files and `more`, and tells whether any had changed. Name the guide only without paths."""
        ignored = self.root / ".gitignore"
        if (self.root / GUIDE).exists() and ignored.exists() and f"!/{GUIDE}" not in ignored.read_text("utf-8"):
            write(ignored, f"{ignored.read_text('utf-8').rstrip()}\n!/{GUIDE}\n")
        self.suggestion_tables.mirror()
        more += self._add_answer_files()
        return self.git.commit(message, [name for name in (*_SHARED, *more) if (self.root / name).exists()])

    def seal_rounds(self, share_pixels: bool) -> None:
        """Gives every round its DVC files, commit and tag. After an interruption it does what is left."""
        tags = set(self.git("tag", "--list", "round-*").split())
        for folder in self._opening_times():
            tag = f"round-{folder.name}"
            if tag not in tags:
                record = f"rounds/{folder.name}/{RECORD}"
                if not self.git.succeeds("cat-file", "-e", f"HEAD:{record}"):
                    self._commit_round(folder, [*SET_FILES, IMAGE_LIST, MODEL, *([SHEET] if share_pixels else [])])
                self.git("tag", "--no-sign", tag, self.git("log", "-1", "--format=%H", "--", record))

    def restore(self, number: int) -> Path:
        """Makes a round's files whole again, from DVC's cache or its remote, and returns their folder."""
        folder = round_folder(self.root, number)
        pointers = sorted(folder.glob("*.dvc"))
        if not pointers:
            raise UserError(f"There is no round {number}. `diagnose history` lists the rounds.")
        try:
            self.dvc.transfer("fetch", pointers)
        except SyncError as error:
            warn(f"Using the local cache only. {error}")
        self.dvc.check_out(
            pointers,
            f"The files of round {number} are neither here nor on a DVC remote. If another clone opened it, add a "
            "remote there with `dvc remote add`, and run `diagnose sync`.",
        )
        return folder

    def pull(self) -> None:
        """Merges the remote's work. Labels never conflict; where both sides opened a round, the remote's stands."""
        self.commit("Record labels and settings")
        remote = self._git_remote()
        if not remote:
            return self._fetch_answer_files()
        upstream = f"refs/remotes/{remote}/{self._branch()}"
        wanted = f"+refs/heads/*:refs/remotes/{remote}/*", "+refs/tags/round-*:refs/tags/round-*"
        try:
            self.git("fetch", "--quiet", remote, *wanted)
        except GitError as error:
            raise SyncError(str(error)) from None
        is_there = self.git.succeeds("rev-parse", "--verify", upstream)
        if is_there and not self.git.succeeds("merge-base", "--is-ancestor", upstream, "HEAD"):
            self._merge(upstream)
        self._fetch_answer_files()

    def push(self) -> None:
        """Sends the work to the remotes, DVC first, so that no clone sees a round whose files it cannot get."""
        self.dvc.transfer("push", sorted([*self.root.glob("rounds/*/*.dvc"), *self._answer_pointers()]))
        remote = self._git_remote()
        if not remote:
            return
        self._agree_on_branch(remote)
        wanted = f"HEAD:refs/heads/{self._branch()}", "refs/tags/round-*"
        for attempt in range(1, _PUSH_ATTEMPTS + 1):
            try:
                self.git("push", "--quiet", "--atomic", remote, *wanted)
                return
            except GitError as error:
                if attempt == _PUSH_ATTEMPTS:
                    raise SyncError(str(error)) from None
                self.pull()

    def has_remote(self) -> bool:
        return self.has_git_remote() or self.dvc.has_remote()

    def has_git_remote(self) -> bool:
        return bool(self._git_remote())

    def main_branch(self) -> str:
        """Returns the branch to go back to from a tag, which is that with the newest commit."""
        return self.git("for-each-ref", "--count=1", "--sort=-committerdate", "--format=%(refname:short)", "refs/heads")

    def journals_of_branches(self, name: str) -> dict[str, list[bytes]]:
        """Returns the lines of a journal that the local branches hold, by file name."""
        lines: dict[str, list[bytes]] = defaultdict(list)
        for branch in self.git("for-each-ref", "--format=%(refname)", "refs/heads").split():
            for path in self.git("ls-tree", "--name-only", branch, f"{name}/").splitlines():
                if path.endswith(".jsonl"):
                    lines[Path(path).name] += self.git("show", f"{branch}:{path}").encode().splitlines()
        return lines

    def _answer_pointers(self) -> list[Path]:
        return sorted(self.root.glob(f"{self._answers}/*.dvc"))

    def _add_answer_files(self) -> tuple[str, ...]:
        """Puts the new ones in DVC. Returns the folder of their pointers, if there are any."""
        self.store.mirror()
        pointers = {path.stem for path in self._answer_pointers() if path.stat().st_size}
        if new := [path for path in self.store.shared_files() if path.name not in pointers]:
            self.dvc.add(new)
        return (self._answers,) if pointers or new else ()

    def _fetch_answer_files(self) -> None:
        """Those that another clone has added. One that it has not pushed is missed only when it is needed."""
        if lacking := [path for path in self._answer_pointers() if not path.with_suffix("").exists()]:
            self.dvc.transfer("fetch", lacking)
            with suppress(UserError):
                self.dvc.check_out(lacking, "")
            self.store.mirror()

    def _opening_times(self) -> dict[Path, str]:
        """When each round was opened, which tells it from another clone's round of that number."""
        paths = sorted(self.root.glob(f"rounds/*/{RECORD}"))
        return {path.parent: json.loads(path.read_bytes())["time"] for path in paths}

    def _commit_round(self, folder: Path, names: list[str]) -> None:
        names = [name for name in names if (folder / name).exists()]
        for torn in folder.glob("*.dvc"):
            torn.unlink()
        self.dvc.add([folder / name for name in names])
        files = [RECORD, *(f"{name}.dvc" for name in names)]
        self.commit(f"Open round {int(folder.name)}", *(f"rounds/{folder.name}/{name}" for name in files))

    def _agree_on_branch(self, remote: str) -> None:
        """A clone checks out the remote's default branch, and is empty if that is not the project's."""
        address = self.git("remote", "get-url", remote)
        bare = self.root / address.removeprefix("file://")
        if (bare / "HEAD").is_file():
            if not Git(bare).succeeds("rev-parse", "--verify", "HEAD"):
                Git(bare).succeeds("symbolic-ref", "HEAD", f"refs/heads/{self._branch()}")
        elif not self.git("for-each-ref", f"refs/remotes/{remote}"):
            # A server's default cannot be set from here, and only a clone tells it. So the project takes its name.
            with tempfile.TemporaryDirectory() as empty:
                fallback = f"init.defaultBranch={self._branch()}"
                cloned = self.git.succeeds("-c", fallback, "clone", "--bare", "--", address, empty)
                if cloned and not Git(Path(empty))("for-each-ref"):
                    self.git.succeeds("branch", "--move", Git(Path(empty))("symbolic-ref", "--short", "HEAD"))

    def _merge(self, upstream: str) -> None:
        before = self._opening_times()
        if not self.git.succeeds("merge", "--quiet", "--no-edit", "--no-verify", upstream):
            conflicts = self.git("diff", "--name-only", "--diff-filter=U").splitlines()
            if not conflicts or not all(path.startswith("rounds/") for path in conflicts):
                self.git.succeeds("merge", "--abort")
                raise SyncError(
                    f"The remote's changes to {', '.join(conflicts) or 'the project'} clash with yours. "
                    f"Run `git merge {upstream.removeprefix('refs/remotes/')}` in the project, settle them and commit."
                )
            self.git("checkout", "--theirs", "--", *conflicts)
            self.git("commit", "--quiet", "--no-verify", "--no-edit", "--all")
        for folder, time in self._opening_times().items():
            if before.get(folder, time) != time:
                self._set_aside(folder)

    def _set_aside(self, folder: Path) -> None:
        """The batch table of a round that lost may hold labels, so its files are moved and not deleted."""
        aside = self.root / LOCAL / "superseded" / f"{folder.name}-{self.git('rev-parse', '--short', 'HEAD')}"
        aside.mkdir(parents=True, exist_ok=True)
        for path in list(folder.iterdir()):
            if path.name != RECORD and path.suffix != ".dvc":
                path.rename(aside / path.name)
        warn(f"Another clone opened round {int(folder.name)} first. Your labels stand; your batch is in {aside}.")

    def _git_remote(self) -> str | None:
        remotes = self.git("remote").split()
        return "origin" if "origin" in remotes else next(iter(remotes), None)

    def _branch(self) -> str:
        return self.git("branch", "--show-current")
