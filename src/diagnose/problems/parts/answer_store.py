"""Where a project keeps the answers that are files. Each is named by a digest of its content, so none is overwritten.

Like a journal's lines, each is kept twice: in the working tree, from where DVC shares it, and inside git's own folder.
"""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from diagnose.base.files import write
from diagnose.problems.parts.bundles import bundled, damaged, file_in, names_in

PANEL = "+"  # joins the names of several readers' files, whose consensus is meant
_SUFFIX = ".safetensors"
_SINGLE, _BUNDLE = "m", "b"  # the first letter of a name


@dataclass(frozen=True)
class PackedAnswer:
    """An answer as the store keeps it."""

    content: bytes
    classes: list[str]  # those that it holds
    doubts: tuple[float, ...] = ()  # of a volume's draft: the model's, by slice. They are no part of its content
    suggestion: str = ""  # of a draft that is made of a source's file: that file's name
    of_model: "PackedAnswer | None" = None  # and the model's own draft, which it has beaten

    @cached_property
    def name(self) -> str:
        return _name_of(self.content)


@dataclass(frozen=True)
class AnswerStore:
    shared: Path  # the folder in the working tree
    backup: Path
    is_on_branch: bool = True  # otherwise a tag is checked out, and the working tree is left as it is

    def add(self, answer: PackedAnswer) -> None:
        """Stores the answer, which is on disk when this returns."""
        self._write(answer.name, answer.content)

    def add_bundled(self, answers: Iterable[PackedAnswer]) -> None:
        """Stores many answers in few files. Each is found by its own name all the same."""
        held = set[str]().union(*map(names_in, self._bundles()))
        for content in bundled({answer.name: answer.content for answer in answers if answer.name not in held}):
            self._write(_name_of(content, _BUNDLE), content)

    def holds(self, name: str) -> bool:
        return any(path.exists() for path in self._places(name)) or self._bundle_with(name) is not None

    def find(self, name: str) -> Path | None:
        """Returns the file of this name, or None if it is not on this machine. A damaged one is refused."""
        path = next(filter(Path.exists, self._places(name)), None)
        if path and _name_of(path.read_bytes()) != name:
            raise damaged(path)
        return path or self._unbundled(name)

    def shared_files(self) -> list[Path]:
        """Returns the files that DVC is to version."""
        return sorted(self.shared.glob(f"*{_SUFFIX}"))

    def mirror(self) -> None:
        """Gives the working tree and the backup the files that each lacks."""
        pattern = f"[{_SINGLE}{_BUNDLE}]*{_SUFFIX}"
        held = {path.stem: path for folder in (self.backup, self.shared) for path in folder.glob(pattern)}
        for name, source in held.items():
            for path in self._places(name):
                if not path.exists():
                    write(path, source.read_bytes(), durable=True)

    def _write(self, name: str, content: bytes) -> None:
        backup, shared = self._places(name)
        for path in (backup, shared) if self.is_on_branch else (backup,):
            if not path.exists():
                write(path, content, durable=True)

    def _bundles(self) -> Iterable[Path]:
        found = (path for folder in (self.shared, self.backup) for path in folder.glob(f"{_BUNDLE}*{_SUFFIX}"))
        return {path.name: path for path in found}.values()

    def _bundle_with(self, name: str) -> Path | None:
        return next((bundle for bundle in self._bundles() if name in names_in(bundle)), None)

    def _unbundled(self, name: str) -> Path | None:
        """Returns a copy of a bundled file, which is made when it is first asked for."""
        path = self.backup / "unbundled" / f"{name}{_SUFFIX}"
        if path.exists() and _name_of(path.read_bytes()) == name:
            return path
        bundle = self._bundle_with(name)
        if bundle is None:
            return None
        content = file_in(bundle, name)
        if _name_of(content) != name:
            raise damaged(bundle)
        write(path, content)
        return path

    def _places(self, name: str) -> tuple[Path, Path]:
        return self.backup / f"{name}{_SUFFIX}", self.shared / f"{name}{_SUFFIX}"


def _name_of(content: bytes, letter: str = _SINGLE) -> str:
    return letter + hashlib.sha256(content).hexdigest()[:24]
