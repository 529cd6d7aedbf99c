"""Finds and reads the list of paths that lies beside a file of embeddings, and names its rows in their order."""

import json
import re
from pathlib import Path

import numpy as np

from diagnose.base.errors import UserError
from diagnose.data.tables import Column, NoHeader, clean, read_table, read_text
from diagnose.learning.encoders.embeddings.rows import NAMES_OF_PATHS, NAMES_OF_VECTORS, as_names, named_one

_SUFFIXES = (".txt", ".lst", ".csv", ".tsv", ".json", ".npy", ".parquet")
_LISTS = ("path", "filepath", "filename", "file", "fname", "name", "id", "key")  # the surest first
_TABLES = ("index", "metadata", "meta", "manifest")
_FILLERS = ("image", "img", "list")


def beside_mend(file: Path) -> str:
    return f"Write their paths into {file.stem}.paths.txt beside it, one a line, in the order of the rows."


def file_of_paths(file: Path) -> Path | None:
    """Returns the list for `train_features.npy`: `train_features.txt`, `train_paths.csv`, `paths.json` or the like.

    A table of labels is never taken, since nothing says that it is in the same order.
    """
    ranks = files_beside(file)
    best = sorted(other for other, rank in ranks.items() if rank == min(ranks.values()))
    if len(best) > 1:
        raise UserError(f"{best[0].name} and {best[1].name} could each name the rows of {file}. Keep one there.")
    return best[0] if best else None


def files_beside(file: Path) -> dict[Path, tuple[int, int]]:
    """Returns each file that could be its list of paths, with a rank."""
    others = sorted(other for other in file.parent.iterdir() if other.suffix.lower() in _SUFFIXES and other != file)
    return {other: rank for other in others if (rank := _rank(file, other)) is not None}


def _rank(file: Path, other: Path) -> tuple[int, int] | None:
    """Lower is surer: a name that has all of the file's words, then one that has those which tell it from others."""
    own, words = _words(file), _words(other)
    kinds = [(*_LISTS, *_TABLES).index(word) for word in words - own if word in (*_LISTS, *_TABLES)]
    rest = words - (words - own).intersection((*_LISTS, *_TABLES, *_FILLERS))
    if not kinds:  # features.json is mostly a record of settings, and features.npy the same embeddings
        return (3, 0) if other.stem == file.stem and other.suffix.lower() in _SUFFIXES[:4] else None
    likeness = [own, own.difference(NAMES_OF_VECTORS, _FILLERS), set()]
    if rest not in likeness:
        return None
    is_table = min(kinds) >= len(_LISTS)
    place = likeness.index(rest)
    return (place + 4 if is_table or place == 2 else place), min(kinds)


def _words(file: Path) -> set[str]:
    return {word.removesuffix("s") for word in re.findall(r"[^\W_]+", file.stem.casefold())}


def read_paths(file: Path, count: int) -> list[str]:
    """Returns the names in a list or a table. There should be `count` of them."""
    suffix = file.suffix.lower()
    if suffix == ".npy":
        try:
            return as_names(np.load(file, allow_pickle=False).ravel().tolist())
        except ValueError:
            raise UserError(f"{file} is pickled or damaged. Save it as np.array(paths, dtype=str).") from None
    if suffix == ".parquet":
        from diagnose.learning.encoders.embeddings.columns import read_path_column  # which imports Arrow

        return read_path_column(file)
    return _from_json(file) if suffix == ".json" else _from_text(file, count)


def _from_json(file: Path) -> list[str]:
    try:
        content = json.loads(read_text(file))
    except ValueError:
        content = None
    if isinstance(content, dict):
        content = content.get(named_one(content, NAMES_OF_PATHS))
    if not isinstance(content, list):
        raise UserError(f"{file} is no JSON list of paths. Save one, in the order of the rows.")
    entries = (each.get(named_one(each, NAMES_OF_PATHS)) if isinstance(each, dict) else each for each in content)
    return as_names(entries)


def _from_text(file: Path, count: int) -> list[str]:
    lines = [clean(line) for line in read_text(file).split("\n") if clean(line)]
    if len(lines) == count and not _has_header(lines):
        return [line.strip('"') for line in lines]
    for name in NAMES_OF_PATHS:
        try:
            table = read_table(file, {"path": Column((name, f"{name}s"))}, [("path",)])
        except NoHeader:
            continue
        return [cells["path"] for _, cells in table.rows]
    if len(lines) == count + 1 and lines[0] == "0":  # as pandas heads a list
        return [line.strip('"') for line in lines[1:]]
    if file.suffix.lower() in (".csv", ".tsv") and re.search("[,;\t]", "".join(lines[:1])):
        raise UserError(f"{file} has no column 'path'. Give that header to the column that names the images.")
    return lines


def _has_header(lines: list[str]) -> bool:
    """A table that lacks a row must not pass for a list without a header, which would shift every name."""
    return named_one(re.split("[,;\t|]", "".join(lines[:1])), NAMES_OF_PATHS) is not None
