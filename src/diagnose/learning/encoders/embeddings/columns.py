"""Reads embeddings from Parquet: a column of lists, or a column for each dimension."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import compute, parquet, types

from diagnose.base.errors import UserError
from diagnose.learning.encoders.embeddings.rows import (
    NAMES_OF_PATHS,
    NAMES_OF_VECTORS,
    EmbeddingRows,
    as_matrix,
    as_names,
    named_one,
    the_one,
)

_NUMBERED = re.compile(r"(.*?)(\d+)")
_PANDAS_INDEX = "__index_level_0__"


def read_parquet(file: Path) -> EmbeddingRows:
    """`file` may be a folder of parts. No other column becomes a feature, since a label may be among them."""
    schema = parquet.ParquetDataset(file).schema
    lists = [field.name for field in schema if _is_list_of_numbers(field.type)]
    numbered = _dimensions(schema)
    if len(numbered) > 4 and not named_one(lists, NAMES_OF_VECTORS):  # and a list is a box, say
        lists = []
    if not lists and len(numbered) < 2:
        raise UserError(
            f"{file} has no column of lists of numbers, and no numbered columns such as f0, f1 and so on. "
            f"Its columns are: {', '.join(schema.names)[:200]}."
        )
    if lists:
        name = the_one(file, lists, NAMES_OF_VECTORS, "embeddings")
        vectors = _from_lists(file, parquet.read_table(file, columns=[name])[name])
    else:
        vectors = np.stack([_as_floats(column) for column in parquet.read_table(file, columns=numbered).columns], 1)
    return EmbeddingRows(read_path_column(file), as_matrix(file, vectors))


def read_path_column(file: Path) -> list[str]:
    schema = parquet.ParquetDataset(file).schema
    texts = [field.name for field in schema if _is_text(field.type)]
    images = [field.name for field in schema if types.is_struct(field.type) and field.type.get_field_index("path") >= 0]
    numbers = [field.name for field in schema if types.is_integer(field.type)]
    name = named_one(texts + images, NAMES_OF_PATHS) or (_PANDAS_INDEX if _PANDAS_INDEX in texts else None)
    name = name or named_one(numbers, NAMES_OF_PATHS)
    if not (name or texts):
        raise UserError(f"{file} does not say which image each row is of. Add a column 'path'.")
    name = name or the_one(file, texts, NAMES_OF_PATHS, "paths")
    read = f"{name}.path" if name in images else name  # as Hugging Face's data sets hold an image
    return as_names(parquet.read_table(file, columns=[read]).column(0).to_pylist())


def _dimensions(schema: pa.Schema) -> list[str]:
    """Returns the largest family of numbered columns, in the order of their numbers."""
    families: dict[str, dict[int, str]] = defaultdict(dict)
    for field in schema:
        if (match := _NUMBERED.fullmatch(field.name)) and _is_number(field.type):
            families[match[1]][int(match[2])] = field.name
    return [name for _, name in sorted(max(families.values(), key=len, default={}).items())]


def _from_lists(file: Path, column: pa.ChunkedArray) -> np.ndarray:
    """A row without a list is NaN."""
    if isinstance(column.type, pa.BaseExtensionType):
        column = pa.chunked_array([chunk.storage for chunk in column.chunks], column.type.storage_type)
    lengths = compute.list_value_length(column).fill_null(0).to_numpy()
    values = compute.list_flatten(column)
    if not _is_number(values.type):
        if lengths.max(initial=0) > 1:
            raise UserError(f"A row of {file} has several vectors. Save one for each image, such as their mean.")
        lengths = lengths.copy()
        lengths[lengths > 0] = compute.list_value_length(values).fill_null(0).to_numpy()
        values = compute.list_flatten(values)
    widths = np.unique(lengths[lengths > 0]).tolist()
    if len(widths) > 1:
        raise UserError(f"{file} has embeddings of {widths[0]:,} and of {widths[-1]:,} numbers. All must be as long.")
    vectors = np.full((len(column), max(widths, default=0)), np.nan, np.float32)
    vectors[lengths > 0] = _as_floats(values).reshape(np.count_nonzero(lengths), vectors.shape[1])
    return vectors


def _as_floats(column: pa.ChunkedArray) -> np.ndarray:
    return column.cast(pa.float32(), safe=False).to_numpy()


def _is_number(kind: pa.DataType) -> bool:
    return types.is_floating(kind) or types.is_integer(kind)


def _is_text(kind: pa.DataType) -> bool:
    kind = kind.value_type if types.is_dictionary(kind) else kind
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def _is_list_of_numbers(kind: pa.DataType) -> bool:
    kind = kind.storage_type if isinstance(kind, pa.BaseExtensionType) else kind
    is_list = types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)
    return is_list and (_is_number(kind.value_type) or _is_list_of_numbers(kind.value_type))
