"""Where the results of steps are kept, and under which keys. Both runners share all of it."""

import hashlib
import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import BaseModel

from diagnose.base.code import code_digest
from diagnose.base.devices import arithmetic
from diagnose.base.files import digest_json, write
from diagnose.data.images import Images, versions
from diagnose.engine.blobs import BLOB_NAME, Ref, Store


@dataclass(frozen=True)
class Workspace:
    """A cache folder and a device."""

    root: Path
    device: torch.device

    @property
    def store(self) -> Store:
        return Store(self.root / "blobs")

    @property
    def records(self) -> Path:
        return self.root / "results"

    @property
    def features(self) -> Path:
        return self.root / "features"

    @property
    def key(self) -> str:
        return arithmetic(self.device)

    def read_record(self, key: str) -> Ref | None:
        """A step's result. A record that is torn, or whose blobs are gone, is dropped."""
        path = self.records / key
        try:
            text = path.read_text()
            result = Ref(**json.loads(json.loads(text)["result"])["data"])
            if all(self.store.holds(name) for name in BLOB_NAME.findall(text)):
                os.utime(path)  # pruning goes by last use
                return result
        except (FileNotFoundError, ValueError, KeyError):
            pass
        path.unlink(missing_ok=True)
        return None

    def write_record(self, key: str, result: Ref) -> None:
        """As Prefect persists a task's result, so that a flow finds it cached."""
        typed = {"__class__": f"{Ref.__module__}.{Ref.__name__}", "data": result.model_dump()}
        metadata = {"storage_key": str(self.records / key), "serializer": {"type": "json"}}
        write(self.records / key, json.dumps({"metadata": metadata, "result": json.dumps(typed)}))


@dataclass(frozen=True)
class Pixels:
    """A source of images, known to the cache by just those of them that a step reads."""

    images: Images
    key: str

    @classmethod
    def of(cls, images: Images, ids: np.ndarray) -> "Pixels":
        read = hashlib.sha256(versions(images, ids).tobytes()).hexdigest()
        return cls(images, f"{images.rendering}-{images.natural_size}-{read}")


def step_name(step: Callable[..., Any]) -> str:
    return step.__name__.replace("_", "-")


def step_key(step: Callable[..., Ref], inputs: Mapping[str, Any]) -> str:
    """Covers the step, the code behind it and its inputs. An input that has a `key` counts as that."""
    content = {name: _key_of(value) for name, value in inputs.items()}
    return f"{step_name(step)}-{digest_json([code_digest(step.__module__), content])}"


def _key_of(value: Any) -> Any:
    if hasattr(value, "key"):
        return value.key
    return value.model_dump(mode="json") if isinstance(value, BaseModel) else value
