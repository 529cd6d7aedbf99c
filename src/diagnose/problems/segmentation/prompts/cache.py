"""Encoded pictures on disk. They outlive a restart, and those that were used longest ago make room."""

import os
from contextlib import suppress
from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError

from diagnose.base.files import write
from diagnose.problems.segmentation.prompts.network import EncodedPicture

MOST_BYTES = 2 << 30
_VERSION = 1
_SUFFIX = f".v{_VERSION}.safetensors"


class EncodingCache:
    def __init__(self, folder: Path, most_bytes: int = MOST_BYTES) -> None:
        self._folder, self.most_bytes = folder, most_bytes

    def touch(self, name: str) -> int:
        """Counts it as used, and returns its bytes, or 0 if it is not there."""
        try:
            os.utime(self._path(name))
            return self._path(name).stat().st_size
        except OSError:
            return 0

    def read(self, name: str) -> EncodedPicture | None:
        """Returns None if it is not there. A damaged file is removed, and so encoded again."""
        try:
            tensors = safetensors.torch.load(self._path(name).read_bytes())
        except FileNotFoundError:
            return None
        except SafetensorError:
            self._path(name).unlink(missing_ok=True)
            return None
        self.touch(name)
        height, width = tensors.pop("extent").tolist()
        thumbnail = tensors.pop("thumbnail").numpy()
        return EncodedPicture([tensors[key] for key in sorted(tensors)], (height, width), thumbnail)

    def write(self, name: str, encoded: EncodedPicture) -> None:
        tensors = {f"map {number}": each for number, each in enumerate(encoded.maps)}
        tensors |= {"extent": torch.tensor(encoded.extent), "thumbnail": torch.tensor(encoded.thumbnail)}
        content = safetensors.torch.save(tensors)
        self._make_room(len(content))
        write(self._path(name), content)

    def _make_room(self, needed: int) -> None:
        files = []
        for path in self._folder.glob("*"):
            with suppress(FileNotFoundError):  # another server of this project may be making room too
                files.append((path.stat(), path))
        excess = needed + sum(status.st_size for status, _ in files) - self.most_bytes
        for status, path in sorted(files, key=lambda file: file[0].st_mtime_ns):
            if excess <= 0:
                break
            path.unlink(missing_ok=True)
            excess -= status.st_size

    def _path(self, name: str) -> Path:
        return self._folder / (name + _SUFFIX)
