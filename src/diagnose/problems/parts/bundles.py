"""Many answer files in one. DVC keeps a pointer for each file, and a machine may suggest a mask for every image."""

import json
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path

from safetensors import SafetensorError, safe_open

from diagnose.base.errors import UserError

BUNDLE_FORMAT = 1
_MOST_FILES = 1000  # in a bundle, since its whole list of them is read to get one


def bundled(files: Mapping[str, bytes]) -> Iterator[bytes]:
    """Yields bundles of these files, which are given by name. The same files give the same bundles."""
    import numpy as np  # here, since every command imports the store
    import safetensors.numpy

    names, header = sorted(files), {"diagnose": json.dumps({"version": BUNDLE_FORMAT})}
    for start in range(0, len(names), _MOST_FILES):
        part = {name: np.frombuffer(files[name], np.uint8) for name in names[start : start + _MOST_FILES]}
        yield safetensors.numpy.save(part, header)


@lru_cache(maxsize=1024)  # a bundle never changes
def names_in(bundle: Path) -> frozenset[str]:
    try:
        with safe_open(bundle, "numpy") as file:
            version, names = json.loads(file.metadata()["diagnose"])["version"], frozenset(file.keys())
    except SafetensorError:
        raise damaged(bundle) from None
    if version > BUNDLE_FORMAT:
        raise UserError(f"{bundle} has bundle format {version}. Upgrade diagnose.")
    return names


def file_in(bundle: Path, name: str) -> bytes:
    with safe_open(bundle, "numpy") as file:
        return file.get_tensor(name).tobytes()


def damaged(path: Path) -> UserError:
    return UserError(f"{path} is damaged. Delete it, and `diagnose sync` brings back another copy.")
