"""A content-addressed store for arrays and weights, and the small references that steps pass instead."""

import dataclasses
import hashlib
import re
import typing
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import safetensors.numpy
from pydantic import BaseModel

from diagnose.base.files import replacing, write

T = TypeVar("T")

BLOB_NAME = re.compile(r"[0-9a-f]{32}-\d+\.(?:npy|safetensors)")
_BLOB = "$blob"
_MAP_ABOVE_BYTES = 1 << 20


class Ref(BaseModel):
    """A stored value: its fields as JSON, with each array replaced by the name of a blob."""

    content: dict[str, Any]

    def part(self, field: str) -> "Ref":
        """Returns the reference to one field of the stored dataclass."""
        return Ref(content=self.content[field])

    def optional(self, field: str) -> "Ref | None":
        """Returns the reference to a field, or None if the field is None."""
        return None if self.content[field] is None else self.part(field)


class Store:
    """A blob is named by its digest and its size in bytes. Nothing is pickled."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def put(self, value: Any) -> Ref:
        """Stores a dataclass, an array or a dict of arrays, and returns the reference to it."""
        return Ref(content=self._encode(value))

    def get(self, ref: Ref, kind: type[T]) -> T:
        """Returns the stored value. Its large arrays are mapped into memory, and not read."""
        return self._decode(ref.content, kind)

    def path(self, name: str) -> Path:
        return self.root / name[:2] / name

    def holds(self, name: str) -> bool:
        """Returns whether the blob is there, with the size that its name gives."""
        try:
            return self.path(name).stat().st_size == int(name[33:].split(".")[0])
        except FileNotFoundError:
            return False

    def _encode(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return {_BLOB: self._put_array(value)}
        if dataclasses.is_dataclass(value):
            return {field.name: self._encode(getattr(value, field.name)) for field in dataclasses.fields(value)}
        if isinstance(value, dict) and any(isinstance(item, np.ndarray) for item in value.values()):
            content = safetensors.numpy.save({key: np.asarray(item, order="C") for key, item in value.items()})
            name = f"{hashlib.sha256(content).hexdigest()[:32]}-{len(content)}.safetensors"
            if not self.holds(name):
                write(self.path(name), content)
            return {_BLOB: name}
        return value

    def _put_array(self, array: np.ndarray) -> str:
        # An array that was mapped from this store keeps its name, so a large pool is hashed only once.
        mapped = Path(getattr(array, "filename", None) or "")
        if BLOB_NAME.fullmatch(mapped.name) and mapped == self.path(mapped.name).resolve():
            whole = np.load(mapped, mmap_mode="r")
            if (whole.shape, whole.strides, whole.dtype) == (array.shape, array.strides, array.dtype):
                return mapped.name
        array = np.asarray(array, order="C")
        sink = _Digester()
        np.lib.format.write_array(sink, array, allow_pickle=False)
        name = f"{sink.digest.hexdigest()[:32]}-{sink.size}.npy"
        if not self.holds(name):
            with replacing(self.path(name)) as stream:
                np.lib.format.write_array(stream, array, allow_pickle=False)
        return name

    def _decode(self, content: Any, kind: Any) -> Any:
        if not isinstance(content, dict):
            return content
        if _BLOB in content:
            path = self.path(content[_BLOB])
            if path.suffix == ".safetensors":
                return safetensors.numpy.load_file(path)
            return np.load(path, mmap_mode="r" if path.stat().st_size > _MAP_ABOVE_BYTES else None)
        for option in (kind, *typing.get_args(kind)):
            if isinstance(option, type) and dataclasses.is_dataclass(option):
                hints = typing.get_type_hints(option)
                return option(**{name: self._decode(item, hints[name]) for name, item in content.items()})
        return content


class _Digester:
    def __init__(self) -> None:
        self.digest, self.size = hashlib.sha256(), 0

    def write(self, data: bytes) -> None:
        self.digest.update(data)
        self.size += len(data)
