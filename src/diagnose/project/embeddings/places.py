"""Where a project's files of embeddings are, and its copies of them. Only this machine knows either."""

from collections.abc import Collection
from pathlib import Path

from diagnose.learning.encoders.embeddings.kept import KeptEmbeddings, folder_for
from diagnose.learning.encoders.names import EMBEDDINGS, embeddings_in
from diagnose.project.folder import ProjectFolder


def copies_root(folder: ProjectFolder) -> Path:
    return folder.local / "own-embeddings"


def kept_copy(folder: ProjectFolder, name: str) -> KeptEmbeddings | None:
    return KeptEmbeddings.in_folder(folder_for(copies_root(folder), name))


def file_of(folder: ProjectFolder, name: str) -> Path | None:
    """Returns the file that this machine was given for the encoder of this name."""
    file = folder.local_setting(name)
    return Path(file) if file else None


def known_files(folder: ProjectFolder) -> list[Path]:
    """Returns all that this machine has taken in, and that are still there."""
    files = (file_of(folder, EMBEDDINGS + copy.name) for copy in copies_root(folder).glob("*"))
    return [file for file in files if file and file.exists()]


def lacking_embeddings(folder: ProjectFolder, keys: Collection[str], encoder: str) -> set[str]:
    """Returns those of the items that the encoder's embeddings lack, as far as this machine has them."""
    copies = filter(None, (kept_copy(folder, name) for name in embeddings_in(encoder)))
    return set().union(*(set(keys).difference(copy.ids()) for copy in copies))
