"""A user's folder of images in a scenario, and the label of each of its files."""

from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, Field

from diagnose.base.config import Settings, as_list
from diagnose.base.errors import UserError
from diagnose.base.text import agreeing, bullets, counted
from diagnose.data.paths import PathMatcher
from diagnose.data.tables import LABEL_NAMES, PATH_NAMES, PATIENT_NAMES, Column, plain_number, read_table
from diagnose.imaging.archives.folders import list_files

LABELS, PATIENT = "labels", "patient"
Row = dict[str, str]  # one file's cells, by column


class ImageFolder(Settings):
    """Image files with their labels. Relative paths start in the data folder."""

    images: Path
    table: Path | None = Field(None, description="Without one, an image's label is the name of its folder.")
    path_column: str | None = None
    label_column: Annotated[list[str], BeforeValidator(as_list)] = Field([], description="Of several, the majority.")
    patient_column: str | None = None
    size: int = Field(224, ge=16, le=1024, description="Larger images are reduced to this side.")
    test_share: float = Field(0.25, gt=0, lt=1, description="Of the patients, unless the table has a column `split`.")
    validation_share: float = Field(0.15, ge=0, lt=1)

    def root(self, data_dir: Path) -> Path:
        root = data_dir / self.images.expanduser()
        if not root.is_dir():
            raise UserError(f"There is no folder {root}. Put images there, or name the data folder with --data-dir.")
        return root


def read_rows(spec: ImageFolder, data_dir: Path, columns: Collection[str] = ()) -> list[Row]:
    """Returns the labelled files in the order of their paths. Without a table, a file's folder is its label."""
    root = spec.root(data_dir)
    files = list_files(root).files
    if spec.table is None:
        if columns:
            raise UserError(f"The scenario reads the column {min(columns)!r}, but names no table for {root}.")
        rows = [{"path": path, LABELS: Path(path).parent.name} for path in files]
    else:
        matcher = PathMatcher({path: path for path in files}, root=root)
        rows = _rows_of_table(spec, data_dir / spec.table, matcher, columns)
    rows = [row for row in rows if row[LABELS]]
    if not rows:
        raise UserError(f"No image in {root} has a label. Give a labels.csv of paths and labels, or class folders.")
    spelling: dict[str, str] = {}
    rows.sort(key=lambda row: row["path"])
    return [row | {LABELS: spelling.setdefault(row[LABELS].casefold(), row[LABELS])} for row in rows]


def _rows_of_table(spec: ImageFolder, table: Path, matcher: PathMatcher, further: Collection[str]) -> list[Row]:
    readers = {f"label {name}": Column((name,), "label_column", name) for name in spec.label_column}
    readers = readers or {"label": Column(LABEL_NAMES, "label_column")}
    columns = {
        "path": Column(PATH_NAMES, "path_column", spec.path_column),
        PATIENT: Column(PATIENT_NAMES, "patient_column", spec.patient_column),
        "split": Column(("split",)),
    }
    columns = {name: Column((name,), given=name) for name in further if name != LABELS} | columns | readers
    rows, strays = [], []
    for number, cells in read_table(table, columns, [("path",), tuple(readers)]).rows:
        votes = Counter(plain_number(cells[role]) for role in readers if cells[role]).most_common(2)
        if not votes or (len(votes) > 1 and votes[0][1] == votes[1][1]):  # a tie is no label
            continue
        if path := matcher.match(cells["path"]):
            rows.append(cells | {"path": path, LABELS: votes[0][0]})
        else:
            strays.append(f"row {number}: {cells['path']!r}")
    if strays:
        rows_of_table = f"{counted(len(strays), 'row')} of {table} {agreeing(len(strays), 'names', 'name')}"
        raise UserError(f"{rows_of_table} no file in {matcher.root}:\n{bullets(strays)}")
    return rows
