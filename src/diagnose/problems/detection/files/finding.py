"""Finds the files of boxes at a path, and reads each in its format."""

import json
from contextlib import suppress
from functools import cache
from pathlib import Path
from xml.etree import ElementTree

from diagnose.base.errors import UserError
from diagnose.base.progress import working
from diagnose.base.text import bullets
from diagnose.data.tables import NoHeader, read_bytes, read_table, read_text
from diagnose.imaging.archives.folders import list_files
from diagnose.problems.detection.files.formats import coco, cvat, studio, table, voc, yolo
from diagnose.problems.detection.files.listing import BoxListing, in_its_unit, of_a_reader
from diagnose.problems.parts.label_rows import ImportOptions

FORMATS = (
    "Boxes come as COCO, Pascal VOC, YOLO, a CVAT or Label Studio export, or a table with the columns path, label, "
    f"{', '.join(table.CORNER_COLUMNS)}"
)
_TABLES = (".csv", ".tsv", ".xlsx", ".xlsm")
_SUFFIXES = (".xml", ".json", *_TABLES, ".txt")  # where two files say the same, the one with the earlier suffix counts
_DESCRIPTIONS = (".yaml", ".yml", ".names")  # each stands for the folder that it lies in
_MARKS = (*table.FIRST_EDGES, "annotation_id")  # the header of a table of boxes has one of these roles
_ABOVE = 2  # YOLO's names may lie so many folders above, as from labels/train/


def holds_boxes(path: Path) -> bool:
    """Returns False for a table that has an answer a row, as a batch's has."""
    if path.is_file() and path.suffix.lower() in (*_TABLES, ".txt"):
        with suppress(UserError):  # whatever reads it next names the fault
            is_yolo = path.suffix.lower() == ".txt" and yolo.is_yolo(path)
            return is_yolo or _is_table_of_boxes(path)
        return False
    return path.exists()


class BoxFiles:
    """The files at one path. `others` are those that hold no boxes, though their format could."""

    def __init__(self, path: Path, options: ImportOptions, *, of_a_machine: bool = False) -> None:
        is_folder = path.is_dir() or path.suffix.lower() in _DESCRIPTIONS
        self.path, self.options, self.of_a_machine = path, options, of_a_machine
        self.folder = (path if path.is_dir() else path.parent).absolute()
        self.files = _files_in(self.folder) if is_folder else [path.absolute()]
        self.others: list[str] = []
        self._names_in = cache(yolo.names_in)

    def name_of(self, file: Path) -> str:
        return file.relative_to(self.folder).as_posix()

    def read(self) -> list[BoxListing]:
        """Returns what each file says. Every file is checked, and one that fails keeps all out."""
        listings, problems = [], []
        for count, file in enumerate(self.files):
            working(f"Reading file {count + 1:,} of {len(self.files):,}")
            try:
                if listing := self._read(file):
                    listings.append(in_its_unit(listing if self.of_a_machine else of_a_reader(listing)))
                elif file.suffix.lower() in (".xml", ".json"):
                    self.others.append(self.name_of(file))
            except UserError as error:
                problems.append(f"{self.name_of(file)}: {error}")
            except OSError as error:
                problems.append(f"{self.name_of(file)}: it could not be read ({error.strerror})")
        if problems:
            raise UserError(f"Nothing was taken from {self.path}:\n{bullets(problems)}")
        if not listings:
            raise UserError(f"There are no boxes in {self.path} in a known format. {FORMATS}.")
        return listings

    def _read(self, file: Path) -> BoxListing | None:
        suffix = file.suffix.lower()
        if suffix == ".xml":
            return _read_xml(file)
        if suffix == ".json":
            return _read_json(file, of_a_machine=self.of_a_machine)
        if suffix == ".txt" and yolo.is_yolo(file):
            depth = max(_ABOVE + 1, len(file.relative_to(self.folder).parts))
            return yolo.read_file(file, next(filter(None, map(self._names_in, file.parents[:depth])), {}))
        is_table = suffix in _TABLES or (suffix == ".txt" and len(self.files) == 1)
        if not (is_table and _is_table_of_boxes(file)):
            return None
        found = read_table(file, table.columns(self.options), [table.KEYS, _MARKS])
        return table.read_rows(file, found) if table.has_boxes(found.headers) else studio.read_flat_export(file, found)


def _files_in(folder: Path) -> list[Path]:
    """A hidden file is a system's, and one that begins with ~$ is the lock of an open spreadsheet."""
    files = [folder / name for name in sorted(list_files(folder).files)]
    files = [file for file in files if file.suffix.lower() in _SUFFIXES and not file.name.startswith((".", "~$"))]
    return sorted(files, key=lambda file: _SUFFIXES.index(file.suffix.lower()))


class _WithoutDoctype(ElementTree.TreeBuilder):
    def doctype(self, name: str, pubid: str, system: str) -> None:
        raise UserError("it has a DOCTYPE, whose entities are not read. Take that out")


def _read_xml(file: Path) -> BoxListing | None:
    try:
        root = ElementTree.fromstring(read_bytes(file).lstrip(), ElementTree.XMLParser(target=_WithoutDoctype()))
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise UserError(f"it is not valid XML ({error}). Save it again, as UTF-8") from None
    if voc.is_voc(root):
        return voc.read_content(file, root)
    return cvat.read_content(file, root) if cvat.is_export(root) else None


def _read_json(file: Path, *, of_a_machine: bool) -> BoxListing | None:
    try:
        content = json.loads(read_text(file))
    except (json.JSONDecodeError, RecursionError) as error:
        raise UserError(f"it is not valid JSON ({error}). Export it again") from None
    coco.refuse_results(content)
    try:
        if coco.is_coco(content):
            return coco.read_content(file, content)
        if not studio.is_export(content):
            return None
        return studio.read_content(file, studio.with_predictions(content) if of_a_machine else content)
    except UserError:
        raise
    except KeyError as error:
        raise UserError(f"an entry lacks {error}. Export it again") from None
    except (TypeError, AttributeError, ValueError):
        raise UserError("it is not laid out as COCO or as Label Studio's export. Export it again") from None


def _is_table_of_boxes(path: Path) -> bool:
    """It goes by the columns that no option names, so that a fault in the others is reported as one."""
    columns = {role: column for role, column in table.columns(ImportOptions()).items() if not column.option}
    try:
        roles = read_table(path, columns, [_MARKS]).headers
    except NoHeader:
        return False
    return table.has_boxes(roles) or {"annotation_id", "annotator"} <= roles.keys()
