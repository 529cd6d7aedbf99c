"""Where a project keeps the answers that are files. Each is named by a digest of its content, so none is overwritten.

Like a journal's lines, each is kept twice: in the working tree, from where DVC shares it, and inside git's own folder.
"""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from diagnose.base.errors import UserError
from diagnose.base.files import write

PANEL = "+"  # joins the names of several readers' files, whose consensus is meant
_SUFFIX = ".safetensors"


@dataclass(frozen=True)
class PackedAnswer:
    """An answer as the store keeps it."""

    content: bytes
    classes: list[str]  # those that it holds
    doubts: tuple[float, ...] = ()  # of a volume's draft: the model's, by slice. They are no part of its content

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
        backup, shared = self._places(answer.name)
        for path in (backup, shared) if self.is_on_branch else (backup,):
            if not path.exists():
                write(path, answer.content, durable=True)

    def holds(self, name: str) -> bool:
        return any(path.exists() for path in self._places(name))

    def find(self, name: str) -> Path | None:
        """Returns the file of this name, or None if it is not on this machine. A damaged one is refused."""
        path = next(filter(Path.exists, self._places(name)), None)
        if path and _name_of(path.read_bytes()) != name:
            raise UserError(f"{path} is damaged. Delete it, and `diagnose sync` brings back another copy.")
        return path

    def shared_files(self) -> list[Path]:
        """Returns the files that DVC is to version."""
        return sorted(self.shared.glob(f"*{_SUFFIX}"))

    def mirror(self) -> None:
        """Gives the working tree and the backup the files that each lacks."""
        held = {path.stem: path for folder in (self.backup, self.shared) for path in folder.glob(f"m*{_SUFFIX}")}
        for name, source in held.items():
            for path in self._places(name):
                if not path.exists():
                    write(path, source.read_bytes(), durable=True)

    def _places(self, name: str) -> tuple[Path, Path]:
        return self.backup / f"{name}{_SUFFIX}", self.shared / f"{name}{_SUFFIX}"


def _name_of(content: bytes) -> str:
    return "m" + hashlib.sha256(content).hexdigest()[:24]
