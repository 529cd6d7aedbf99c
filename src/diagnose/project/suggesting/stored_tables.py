"""The suggestions that were given at one time, as one file of columns, so that 100,000 load at once."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from diagnose.base.errors import UserError
from diagnose.problems.parts.annotations import Annotation
from diagnose.problems.parts.answer_store import AnswerStore, PackedAnswer
from diagnose.problems.parts.suggestions import Suggestion

TABLE_FORMAT = 1
_OF_AN_ANSWER = ("label", "on_target", "present", "absent", "partly", "mask", "made_for", "detail")
_BLANK = Annotation.unsigned("")
_DIGITS = 6  # that a float32 holds


@dataclass(frozen=True)
class SuggestionTable:
    """A row for each item. It holds no path and no source's name, and its classes are those of its day."""

    rows: dict[str, int]  # by the item's id
    answers: list[dict[str, Any]]  # the fields of each distinct answer
    classes: list[str]
    codes: np.ndarray  # each row's index into the `answers`
    numbers: np.ndarray  # (rows, 2 + classes): the confidence, `p_id` and the probabilities. NaN where there is none

    def answer(self, code: int) -> Annotation:
        stored = self.answers[code].items()
        fields: dict[str, Any] = {name: tuple(value) if isinstance(value, list) else value for name, value in stored}
        return _BLANK._replace(**fields)

    def numbers_in(self, row: int) -> tuple[float | None, float | None, dict[str, float]]:
        """Returns the row's confidence, `p_id` and probabilities."""
        numbers = (None if math.isnan(number) else round(number, _DIGITS) for number in self.numbers[row].tolist())
        confidence, p_id, *chances = numbers
        by_class = zip(self.classes, chances, strict=True)
        return confidence, p_id, {name: chance for name, chance in by_class if chance is not None}


def packed_table(suggestions: Sequence[Suggestion]) -> PackedAnswer:
    """Returns the file. The same suggestions give the same bytes, in any order."""
    ordered = sorted(suggestions, key=lambda suggestion: suggestion.id)
    classes = sorted({name for suggestion in ordered for name in suggestion.probabilities})
    distinct: dict[tuple[object, ...], int] = {}
    codes, numbers = [], []
    for suggestion in ordered:
        fields = tuple(getattr(suggestion.answer, name) for name in _OF_AN_ANSWER)
        codes.append(distinct.setdefault(fields, len(distinct)))
        numbers.append([suggestion.confidence, suggestion.p_id, *map(suggestion.probabilities.get, classes)])
    answers = [{name: value for name, value in zip(_OF_AN_ANSWER, fields, strict=True) if value} for fields in distinct]
    header = {"version": TABLE_FORMAT, "ids": [each.id for each in ordered], "answers": answers, "classes": classes}
    arrays: dict[str, np.ndarray] = {
        "header": np.frombuffer(json.dumps(header, separators=(",", ":")).encode(), np.uint8),
        "codes": np.array(codes, np.int32),
        "numbers": np.array(numbers, np.float32).reshape(len(ordered), 2 + len(classes)),
    }
    return PackedAnswer(safetensors.numpy.save(arrays), classes)


@lru_cache(maxsize=32)  # a name stands for its content, so the page reads each table once
def read_table(store: AnswerStore, name: str) -> SuggestionTable:
    path = store.find(name)
    if path is None:
        raise UserError(
            f"A file of suggestions is missing from {store.shared}. Restore it from git, or remove its source with "
            "`diagnose suggest --remove`."
        )
    return _unpacked(path)


def _unpacked(path: Path) -> SuggestionTable:
    arrays = safetensors.numpy.load(path.read_bytes())
    header = json.loads(arrays["header"].tobytes())
    if header["version"] > TABLE_FORMAT:
        mend = f"this release reads up to {TABLE_FORMAT}. Upgrade diagnose"
        raise UserError(f"{path} has format {header['version']}; {mend}.")
    rows = dict(zip(header["ids"], range(len(header["ids"])), strict=True))
    return SuggestionTable(rows, header["answers"], header["classes"], arrays["codes"], arrays["numbers"])
