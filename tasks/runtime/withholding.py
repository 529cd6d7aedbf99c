"""The rule for all words that go to Prefect: only what is known to be no name passes.

A path or a patient's name can stand in any message, also in another library's error, and can look like anything. So it
is not searched for. What passes is this package's own wording, counts, ids, and what the run was asked to do.
"""

import errno
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.machinery import SourceFileLoader
from itertools import pairwise
from pathlib import Path, PurePath
from types import CodeType

from pydantic import BaseModel

from diagnose import base

MARK = "…"
_AROUND = "\"'`.,:;!?()[]"
_ID = re.compile(r"[a-z][0-9a-f]{20}")
_NUMBER = re.compile(r"[-+−]?(0|[1-9]\d{0,3}|\d{1,3}(,\d{3})+)(\.\d+)?%?")  # a longer one may be a record number
_allowed: set[str] = set()


@dataclass
class _Wording:
    """The words of the texts in this package's source."""

    pairs: set[tuple[str, str]] = field(default_factory=set)  # of words that follow each other
    lone: set[str] = field(default_factory=set)  # words that are a text by themselves

    def add(self, text: str) -> None:
        for piece in re.split(r"\{[^{}]*\}|\n", text):
            words = [_core(word) for word in piece.split()]
            words = [word for word in words if word]
            if len(words) == 1:
                self.lone.update([words[0], f"{words[0]}s", *words[0].split("/")])
            elif words:
                self.pairs.update(pairwise(words))
                self.pairs.add((words[0][0].upper() + words[0][1:], words[1]))  # as a sentence's start
                self.pairs.add((words[-2], f"{words[-1]}s"))  # as a plural


def allow(*values: object) -> None:
    """Lets pass what is public already: a run's parameters, a project's settings, the folder of a run's results."""
    for value in values:
        if isinstance(value, BaseModel):
            allow(value.model_dump(mode="json"))
        elif isinstance(value, Mapping):
            allow(*value.values())
        elif isinstance(value, list | tuple):
            allow(*value)
        elif isinstance(value, str | int | float | PurePath):
            text = str(value)
            path = PurePath(text)
            _allowed.update(map(_core, [text, path.name, path.stem, os.path.abspath(text)]))


def without_names(text: str) -> str:
    """Returns the text with a mark in place of each stretch of words that does not pass."""
    spaced = sorted((value for value in _allowed if " " in value), key=len, reverse=True)
    word_pattern = re.compile(f"((?:{'|'.join([*map(re.escape, spaced), '[^ ]'])})+)")
    lines = []
    for line in text.splitlines():
        pieces = word_pattern.split(line)  # every second one is a word
        words = pieces[1::2]
        pieces[1::2] = [word if passes else _marked(word) for word, passes in zip(words, _passing(words), strict=True)]
        lines.append(re.sub(f"{MARK}(?:[ {re.escape(_AROUND)}]+{MARK})+", MARK, "".join(pieces)))
    return "\n".join(lines)


def _passing(words: list[str]) -> list[bool]:
    wording, cores = _wording(), [_core(word) for word in words]
    in_phrase = [False] * len(words)
    for index, pair in enumerate(pairwise(cores)):
        if pair in wording.pairs:
            in_phrase[index] = in_phrase[index + 1] = True
    passing = [is_ours or _passes_alone(core) for is_ours, core in zip(in_phrase, cores, strict=True)]
    for index, core in enumerate(cores):
        if _NUMBER.fullmatch(core) and not in_phrase[index]:
            passing[index] = _is_count(words, index, passing)
    return passing


def _passes_alone(word: str) -> bool:
    if not any(map(str.isalnum, word)) or _ID.fullmatch(word) or _NUMBER.fullmatch(word):
        return True
    return word in _allowed or word in _wording().lone or _is_our_file(word)


def _is_count(words: list[str], index: int, passing: list[bool]) -> bool:
    """A number is no count if it is quoted, heads a line of a list, follows `patient`, or may be part of a name."""
    word, before = words[index], words[index - 1] if index else ""
    heads_item = index == 1 and before == "-" and (word.endswith(":") or len(words) == 2)
    if word[0] in "\"'" or heads_item or before.lower() == "patient":
        return False
    follows_name = index > 0 and not passing[index - 1] and before[-1] not in _AROUND
    leads_name = index + 1 < len(words) and not passing[index + 1] and word[-1] not in _AROUND
    return not (follows_name or leads_name)


def _is_our_file(word: str) -> bool:
    """Ours is a path below an allowed folder with only names that this package gives, as in rounds/001/sheet.png."""
    parts = word.split(os.sep)
    for start in range(len(parts) - 1, 0, -1):
        if parts[start - 1] and os.sep.join(parts[:start]) in _allowed:
            steps = pairwise(parts[start - 1 :])
            return all(name in _wording().lone or (above == "rounds" and name.isdigit()) for above, name in steps)
    return False


def _core(word: str) -> str:
    return word.strip(_AROUND).removesuffix("'s")


def _marked(word: str) -> str:
    start, end = len(word) - len(word.lstrip(_AROUND)), len(word.rstrip(_AROUND))
    return word[:start] + MARK + word[end:]


@cache
def _wording() -> _Wording:
    wording = _Wording()
    tasks = Path(__file__).parents[1]
    folders = {Path(base.__file__).parents[1], tasks, tasks.with_name("flows")}
    for file in {file for folder in folders for file in folder.rglob("*.py")}:
        for text in _texts(SourceFileLoader(file.stem, str(file)).get_code(file.stem)):
            wording.add(text)
    for number in errno.errorcode:
        wording.add(f"Errno {number} {os.strerror(number)}")
    return wording


def _texts(constant: object) -> Iterator[str]:
    """The compiled code is read, since parsing the source would take a second."""
    if isinstance(constant, str):
        yield constant
    elif isinstance(constant, CodeType):
        if constant.co_name.islower():
            yield constant.co_name.replace("_", "-")  # a step is named after its function
        # Classes and imported constants are among the texts too, and one such as WHITE may be somebody's name.
        names = {name for name in (*constant.co_names, constant.co_name) if not name.islower()}
        yield from (text for text in _texts(constant.co_consts) if text not in names)
    elif isinstance(constant, tuple | frozenset):
        for member in constant:
            yield from _texts(member)
