"""Reads a file of embeddings in any of its formats, and names it."""

import zlib
from pathlib import Path
from zipfile import BadZipFile

from safetensors import SafetensorError

from diagnose.base.errors import UserError
from diagnose.base.files import digest_json, stamp
from diagnose.learning.encoders.embeddings import arrays
from diagnose.learning.encoders.embeddings.beside import files_beside
from diagnose.learning.encoders.embeddings.rows import EmbeddingRows
from diagnose.learning.encoders.names import EMBEDDINGS
from diagnose.learning.encoders.weights import lasting_digest


def read_embeddings(file: Path) -> EmbeddingRows:
    if not file.exists():
        raise UserError(f"There is no file {file}.")
    readers = {".npy": arrays.read_npy, ".npz": arrays.read_npz, ".safetensors": arrays.read_safetensors}
    reader = readers.get(file.suffix.lower())
    if file.suffix.lower() in (".parquet", ".pq"):
        from diagnose.learning.encoders.embeddings.columns import read_parquet as reader  # which imports Arrow
    if reader is None:
        raise UserError(f"Embeddings are read from npy, npz, Parquet and safetensors. Save {file.name} as one.")
    try:
        return reader(file)
    except UserError:
        raise
    except (ValueError, EOFError, OSError, BadZipFile, zlib.error, SafetensorError) as error:
        reason = str(error).partition("\n")[0][:200]
        raise UserError(f"{file} is damaged, or is no {file.suffix[1:]} file ({reason}). Save it again.") from None


def name_of(file: Path) -> str:
    """Returns the encoder's name. It is the same in every clone, and tells nothing of the file's name or place."""
    return EMBEDDINGS + digest_json(sorted(map(lasting_digest, _parts(file))))[:8]


def stamps_of(file: Path) -> list[tuple[str, tuple[int, ...]]]:
    """Returns what changes when the file does, or any list of paths beside it."""
    return [(str(part), stamp(part)) for part in (*_parts(file), *files_beside(file))]


def _parts(file: Path) -> list[Path]:
    return sorted(part for part in file.rglob("*") if part.is_file()) if file.is_dir() else [file]
