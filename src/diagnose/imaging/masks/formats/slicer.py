"""The names that 3D Slicer gives to a mask's values: in a .seg.nrrd file's header, or in a colour table beside it."""

import csv
import re
from functools import lru_cache
from pathlib import Path

from ...formats.volumes import ItkFile
from ..writing import split_suffix

_OWN_TABLES = ("_ColorTable.ctbl", "_ColorTable.csv", "_ColorTable.txt", ".ctbl")
_TABLE_LINE = re.compile(r"\s*(\d+)\s+(\S+)(?:\s+[\d.]+){4}\s*")  # the value, the name, and RGBA


def segment_names(file: ItkFile) -> dict[int, dict[int, str]]:
    """Returns, for each layer, the segment that each value stands for."""
    fields: dict[str, str] = {key: file.reader.GetMetaData(key) for key in file.reader.GetMetaDataKeys()}
    names: dict[int, dict[int, str]] = {}
    for match in filter(None, map(re.compile(r"(Segment(\d+)_)Name").fullmatch, fields)):
        # Before Slicer 4.11, each segment had a layer of its tables.
        layer, value = fields.get(f"{match[1]}Layer", match[2]), fields.get(f"{match[1]}LabelValue", "1")
        names.setdefault(int(layer), {})[int(value)] = fields[match[0]]
    return names


def names_in_colour_table(labelmap: Path) -> dict[int, str]:
    """Returns the names in the table that has the labelmap's name, or else in the one that all in its folder share."""
    tables = [labelmap.with_name(split_suffix(labelmap.name)[0] + ending) for ending in _OWN_TABLES]
    table = next(filter(Path.is_file, tables), None) or _shared_table(
        labelmap.parent, labelmap.parent.stat().st_mtime_ns
    )
    if table is None:
        return {}
    lines = table.read_text("utf-8-sig", errors="replace").splitlines()
    if table.suffix == ".csv":
        pairs = [(row.get("LabelValue") or "", row.get("Name") or "") for row in csv.DictReader(lines)]
    else:
        pairs = [(match[1], match[2]) for match in map(_TABLE_LINE.fullmatch, lines) if match]
    return {int(value): name for value, name in pairs if value.isdecimal() and int(value) and name}


@lru_cache(8)
def _shared_table(folder: Path, _modified: int) -> Path | None:
    """Returns a folder's only table, unless that is one labelmap's tables."""
    names = [path.name for path in folder.iterdir() if not path.name.startswith(".")]
    tables = [name for name in names if name.endswith(_OWN_TABLES)]
    owned = {split_suffix(name)[0] + ending for name in names if name not in tables for ending in _OWN_TABLES}
    return folder / tables[0] if len(tables) == 1 and tables[0] not in owned else None
