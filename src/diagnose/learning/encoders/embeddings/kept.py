"""A project's copy of one file's embeddings, by the ids of its items. Reading its record takes no heavy import."""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypedDict

from diagnose.base.errors import UserError

KEPT_FORMAT = 1
RECORD = "current.json"


class EmbeddingMarks(TypedDict):
    """What a trained model keeps, to know its embeddings from another network's."""

    width: int
    starts: dict[str, list[float]]  # the first numbers of a few items


class KeptRecord(TypedDict):
    version: int
    source: str  # a digest of the file's stamps and of the project's items, as they were matched
    contents: str  # a digest of the ids and their vectors
    marks: EmbeddingMarks


@dataclass(frozen=True)
class KeptEmbeddings:
    """`matrix` is an npy file of float32, with a row for each line of `id_list`. Neither is ever changed."""

    folder: Path
    record: KeptRecord

    @classmethod
    def in_folder(cls, folder: Path) -> Self | None:
        with suppress(FileNotFoundError, ValueError):
            kept = cls(folder, json.loads((folder / RECORD).read_bytes()))
            if kept.record["version"] == KEPT_FORMAT and kept.matrix.is_file() and kept.id_list.is_file():
                return kept
        return None

    @property
    def matrix(self) -> Path:
        return self.folder / f"{self.record['contents']}.npy"

    @property
    def id_list(self) -> Path:
        return self.matrix.with_suffix(".ids")

    def ids(self) -> list[str]:
        """Returns them sorted."""
        return self.id_list.read_text().split()


def folder_for(root: Path, name: str) -> Path:
    return root / name.partition(":")[2]


def not_here(name: str) -> UserError:
    return UserError(
        f"This machine does not know where the file of {name} is. Give it with `diagnose encoders PROJECT --use FILE`."
    )
