"""Where the results of steps are kept, and under which keys. Both runners share all of it."""

import hashlib
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from pydantic import BaseModel

from diagnose.base.blobs import BLOB_NAME, Ref, Store
from diagnose.base.code import code_digest
from diagnose.base.devices import arithmetic
from diagnose.base.files import digest_json, write
from diagnose.base.steps import Keyed, Step
from diagnose.data.images import Images, versions

RECORD_FORMAT = 1


class Cache:
    """A folder with a small record for each result, the blobs that the records name, and pretrained features."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.records = root / "results"
        self.features = root / "features"
        self.store = Store(root / "blobs")

    def read(self, key: str) -> Ref | None:
        """Returns a step's result, unless its record is missing, torn or of another format, or its blobs are gone."""
        path = self.records / key
        with suppress(FileNotFoundError, ValueError, KeyError):
            text = path.read_text()
            record = json.loads(text)
            if record["version"] == RECORD_FORMAT and all(map(self.store.holds, BLOB_NAME.findall(text))):
                os.utime(path)  # pruning goes by last use
                return Ref(content=record["result"])
        return None

    def write(self, key: str, result: Ref) -> None:
        write(self.records / key, json.dumps({"version": RECORD_FORMAT, "result": result.content}))


def step_key(step: Step, arguments: Mapping[str, object]) -> str:
    """Returns the name of a result: a digest of the step's code and of its arguments."""
    keys = {name: _key_of(value) for name, value in arguments.items()}
    return f"{step.name}-{digest_json([code_digest(step.function.__module__), keys])}"


def _key_of(value: object) -> object:
    if hasattr(value, "key"):
        return _key_of(value.key)
    if isinstance(value, torch.device):
        return arithmetic(value)
    if isinstance(value, list):
        return [_key_of(part) for part in value]
    return value.model_dump(mode="json") if isinstance(value, BaseModel) else value


def keyed_images(images: Images, ids: np.ndarray) -> Keyed:
    """Returns the images as the argument of a step that reads only those with these ids."""
    digest = hashlib.sha256(versions(images, ids).tobytes()).hexdigest()
    return Keyed(images, f"{images.rendering}-{images.natural_size}-{digest}")
