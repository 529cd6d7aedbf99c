"""Which study a table gives each file. Its cells may name patients, so only this machine keeps them."""

import json
from collections.abc import Mapping
from pathlib import Path

from diagnose.base.files import write_json


class StudyNames:
    """The rows that were given so far. They go by the prefix of their archive's paths."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "studies.json"

    def of(self, prefix: str) -> dict[str, str]:
        """Returns the study of each name of a file, as the tables spell it."""
        return self._all().get(prefix, {})

    def add(self, prefix: str, studies: Mapping[str, str]) -> None:
        write_json(self._path, self._all() | {prefix: {**self.of(prefix), **studies}}, durable=True)

    def _all(self) -> dict[str, dict[str, str]]:
        return json.loads(self._path.read_text("utf-8")) if self._path.exists() else {}
