"""Reads embeddings from npy, npz and safetensors. Nothing is unpickled."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np

from diagnose.base.errors import UserError
from diagnose.learning.encoders.embeddings.beside import beside_mend, file_of_paths, read_paths
from diagnose.learning.encoders.embeddings.rows import (
    NAMES_OF_PATHS,
    NAMES_OF_VECTORS,
    EmbeddingRows,
    as_matrix,
    as_names,
    named_one,
    the_one,
)

_PICKLED = "{} holds pickled Python objects, which are never loaded. Save numbers as floats, and paths as {}."
_AS_TEXT = "np.array(paths, dtype=str)"


def read_npy(file: Path) -> EmbeddingRows:
    if _is_pickled(file):
        raise UserError(_PICKLED.format(file, _AS_TEXT))
    values = np.lib.format.open_memmap(file, "r")
    fields = values.dtype.names
    return _rows_of(file, {name: values[name] for name in fields} if fields else {"embedding": values}, {})


def read_npz(file: Path) -> EmbeddingRows:
    arrays, has_pickles = {}, False
    with file.open("rb") as stream, np.lib.npyio.NpzFile(stream, allow_pickle=False) as archive:
        for name in archive.files:
            try:
                arrays[name] = np.asarray(archive[name])
            except ValueError as error:
                if "allow_pickle" not in str(error):
                    raise
                has_pickles = True
    has_vectors = any(values.ndim > 1 for values in arrays.values())
    if has_pickles and not (has_vectors and (named_one(arrays, NAMES_OF_PATHS) or file_of_paths(file))):
        raise UserError(_PICKLED.format(file, _AS_TEXT))
    return _rows_of(file, arrays, {})


def read_safetensors(file: Path) -> EmbeddingRows:
    from safetensors import safe_open

    with safe_open(file, "pt") as opened:  # NumPy has no bfloat16
        metadata, names = opened.metadata() or {}, opened.keys()
        if any(name.endswith((".weight", ".bias")) for name in names):
            raise UserError(f"{file} holds a network's weights, and no embeddings. Name its folder as the encoder.")
        tensors = {name: opened.get_tensor(name) for name in names}
    arrays = {name: (each.float() if each.is_floating_point() else each).numpy() for name, each in tensors.items()}
    return _rows_of(file, arrays, {key: _listed(text) for key, text in metadata.items()})


def _is_pickled(file: Path) -> bool:
    with file.open("rb") as stream:
        return b"'|O" in stream.readline(4096)  # the header's type of Python objects


def _listed(text: str) -> list[str]:
    """Metadata is text: a JSON list, or else names with a line each, or with commas between."""
    with suppress(ValueError):
        if isinstance(names := json.loads(text), list):
            return as_names(names)
    return text.splitlines() if "\n" in text else text.split(",")


def _rows_of(file: Path, arrays: Mapping[str, np.ndarray], metadata: Mapping[str, list[str]]) -> EmbeddingRows:
    numbers = {name: values for name, values in arrays.items() if values.dtype.kind not in "US"}
    if _is_keyed_by_image(numbers):
        return _stacked(file, numbers)
    matrices = [name for name, values in numbers.items() if values.ndim > 1] or list(numbers)[:1]
    if not matrices:
        raise UserError(f"{file} holds no numbers. Save the embeddings as an array [images, dimensions].")
    vectors = as_matrix(file, numbers[the_one(file, matrices, NAMES_OF_VECTORS, "embeddings")])
    lists = {name: as_names(values.ravel().tolist()) for name, values in arrays.items() if name not in matrices}
    lists |= metadata
    name = named_one(lists, NAMES_OF_PATHS)
    beside = None if name else file_of_paths(file)
    if name or beside:
        names = read_paths(beside, len(vectors)) if beside else lists[str(name)]
    else:  # np.savez(file, vectors, paths) names nothing
        texts = [key for key, values in lists.items() if key not in numbers and len(values) == len(vectors)]
        if not texts:
            raise UserError(f"{file} does not say which image each row is of. {beside_mend(file)}")
        names = lists[the_one(file, texts, NAMES_OF_PATHS, "paths")]
    if len(names) != len(vectors):
        raise UserError(
            f"{file} has {len(vectors):,} rows of embeddings, and {beside or repr(name)} has {len(names):,} paths. "
            "Save one path for each row, in the same order."
        )
    return EmbeddingRows(names, vectors, beside)


def _is_keyed_by_image(numbers: Mapping[str, np.ndarray]) -> bool:
    """Whether each array is one image's vector, under its path."""
    return len(numbers) > 1 and all(values.ndim and values.size == max(values.shape) for values in numbers.values())


def _stacked(file: Path, vectors: Mapping[str, np.ndarray]) -> EmbeddingRows:
    first = next(iter(vectors))
    for name, values in vectors.items():
        if values.size != vectors[first].size:
            raise UserError(f"In {file}, {first!r} and {name!r} differ in length. All embeddings must have the same.")
    return EmbeddingRows(list(vectors), as_matrix(file, np.stack([values.ravel() for values in vectors.values()])))
