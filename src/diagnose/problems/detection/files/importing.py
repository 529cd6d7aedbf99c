"""Reads files of boxes as answers: a file or a folder of them, those that a table's cells name, and a DataFrame."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from diagnose.base.errors import UserError
from diagnose.base.progress import working
from diagnose.base.text import bullets
from diagnose.data.labels import SKIP
from diagnose.data.tables import table_of
from diagnose.problems.detection.files.finding import FORMATS, BoxFiles
from diagnose.problems.detection.files.formats import table as box_table
from diagnose.problems.detection.files.listing import BoxListing, ListedImage, in_its_unit, of_a_reader
from diagnose.problems.detection.files.matching import ImageNames
from diagnose.problems.detection.files.reader import BoxReader
from diagnose.problems.detection.files.suggested import SuggestedBoxReader
from diagnose.problems.detection.rows import BoxRows
from diagnose.problems.parts.annotations import PYTHON
from diagnose.problems.parts.answer_cells import AnswerCells
from diagnose.problems.parts.label_rows import ImportOptions, LabelRow, LabelSource
from diagnose.problems.parts.project_view import ItemLookup, ProjectView

_OTHER_NAMES = "Passed over the boxes of these names, which are no classes"
_OTHER_FILES = "Passed over these files, which are in no format of boxes"


def read_boxes(
    project: ProjectView, path: Path, finder: ItemLookup, options: ImportOptions, *, of_a_machine: bool = False
) -> LabelSource:
    """Returns the answers in a file or a folder. Every image is checked, and one that fails keeps all out."""
    files = BoxFiles(path, options, of_a_machine=of_a_machine)
    listings = files.read()
    source = LabelSource(path.resolve().name, [], path if path.is_file() else None, headers=listings[0].headers)
    reader = (SuggestedBoxReader if of_a_machine else BoxReader)(BoxRows(project), listings, defaultdict(list))
    source = _with_rows(source, reader, listings, ImageNames(project, finder, files.folder), options)
    return replace(source, notes=source.notes + _listed({_OTHER_FILES: files.others}))


def read_cells(project: ProjectView, table: LabelSource, finder: ItemLookup, options: ImportOptions) -> LabelSource:
    """Returns the table with boxes for each label that is `accept`, the name for nothing, or a file of boxes.

    A table from Python may have a box a row instead.
    """
    table = read_frame(project, table, finder, options) or table
    files = _NamedFiles(project, finder, options)
    table = AnswerCells(project, finder, files).read(table)
    return replace(table, notes=table.notes + _listed(files.noted))


def read_frame(
    project: ProjectView, frame: LabelSource, finder: ItemLookup, options: ImportOptions, *, of_a_machine: bool = False
) -> LabelSource | None:
    """Returns the answers in a table from Python that has a box a row, or None for any other table."""
    if not (frame.name == PYTHON and box_table.names_boxes(frame.headers)):
        return None
    try:
        listing = box_table.read_rows(None, table_of(frame.headers, frame.cells, box_table.columns(options)))
        listings = [in_its_unit(listing if of_a_machine else of_a_reader(listing))]
    except UserError as error:
        raise UserError(f"Nothing was taken from this table: {error}.") from None
    reader = (SuggestedBoxReader if of_a_machine else BoxReader)(BoxRows(project), listings, defaultdict(list))
    rows = _with_rows(frame, reader, listings, ImageNames(project, finder, Path()), options)
    return replace(rows, headers=()) if of_a_machine else rows  # so that `read_cells` does not read them again


def _with_rows(
    source: LabelSource, reader: BoxReader, listings: Sequence[BoxListing], names: ImageNames, options: ImportOptions
) -> LabelSource:
    if not options.ignore_other_findings:
        reader.classes.refuse_slips()
        reader.classes.refuse_strangers()
    images = [(listing, image) for listing in listings for image in listing.images]
    rows, problems = [], []
    for listing in listings:
        for heading, line in listing.notes:
            reader.noted[heading].append(_joined(_file_name(listing, names.root), line))
    for count, (listing, image) in enumerate(images, 1):
        working(f"Reading the boxes of image {count:,} of {len(images):,}")
        place = _place(listing, image, names.root)
        try:
            if key := names.key_of(listing, image):
                rows.append(reader.read(place, key, listing, image))
            else:
                name = names.names_of(listing, image)[0]
                rows.append(LabelRow(place, path=name, label=SKIP, lost=True))
        except UserError as error:
            problems.append(f"{place}: {error}")
    if problems:
        raise UserError(f"Nothing was taken from {source.file or source.name}:\n{bullets(problems)}")
    return replace(source, rows=rows, notes=reader.notes + _listed(reader.noted))


def _place(listing: BoxListing, image: ListedImage, root: Path) -> str:
    file = _file_name(listing, root)
    return file if listing.is_named_as_image else _joined(file, image.name[:200], image.row.reader)


def _file_name(listing: BoxListing, root: Path) -> str:
    return listing.file.relative_to(root).as_posix() if listing.file else ""


def _joined(*parts: str) -> str:
    return ", ".join(filter(None, parts))


def _listed(noted: dict[str, list[str]]) -> list[str]:
    return [f"{heading}:\n{bullets(lines)}" for heading, lines in noted.items() if lines]


class _NamedFiles:
    """Reads the files that a table's cells name. A file that many rows name is read once."""

    other_cells = f"a file of boxes. {FORMATS}"

    def __init__(self, project: ProjectView, finder: ItemLookup, options: ImportOptions) -> None:
        self.options = options
        self.project, self.finder, self.rows = project, finder, BoxRows(project)
        self.noted: dict[str, list[str]] = defaultdict(list)
        self._files: dict[Path, tuple[BoxListing, BoxReader, dict[str | None, list[ListedImage]]]] = {}

    def accept(self, place: str, key: str, name: str | None) -> LabelRow:
        return self.rows.accept(place, key, name)

    def read(self, place: str, key: str, path: Path) -> LabelRow:
        if path not in self._files:
            listing = BoxFiles(path, ImportOptions()).read()[0]
            reader = BoxReader(self.rows, [listing], self.noted)
            if not self.options.ignore_other_findings:
                reader.classes.refuse_slips()
            self._files[path] = listing, reader, self._by_item(listing, path)
            self.noted[_OTHER_NAMES] += sorted(reader.classes.others.keys() - set(self.noted[_OTHER_NAMES]))
        listing, reader, by_item = self._files[path]
        images = listing.images if listing.is_named_as_image else by_item[key]
        if len(images) != 1:
            raise UserError(f"{path.name} has {len(images)} answers on this image. Give that file by itself")
        return reader.read(place, key, listing, images[0])

    def _by_item(self, listing: BoxListing, path: Path) -> dict[str | None, list[ListedImage]]:
        by_item = defaultdict(list)
        if not listing.is_named_as_image:
            names = ImageNames(self.project, self.finder, path.absolute().parent)
            for image in listing.images:
                by_item[names.key_of(listing, image)].append(image)
        return by_item
