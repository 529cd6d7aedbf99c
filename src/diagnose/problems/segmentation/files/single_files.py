"""Reads masks whose item is known: those that a table's cells name, and those that the page or an editor sends."""

import re
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from diagnose.base.errors import UserError
from diagnose.base.text import bullets
from diagnose.data.labels import OOD, SKIP
from diagnose.imaging.masks.values.stated import MaskValues, parse_values
from diagnose.imaging.masks.writing import split_suffix
from diagnose.problems.parts.label_rows import ImportOptions, LabelRow, LabelSource
from diagnose.problems.parts.project_view import ItemLookup, ProjectView
from diagnose.problems.segmentation.files.joining import MaskFile, MaskJoiner, rt_structures_in
from diagnose.problems.segmentation.files.layouts import layers_in
from diagnose.problems.segmentation.files.matching import MaskMatcher
from diagnose.problems.segmentation.files.numbering import REFUSALS
from diagnose.problems.segmentation.files.reader import MaskReader

ACCEPT = "accept"  # in a table: the draft is right as it is
_OUR_ID = re.compile(r"i[0-9a-f]{20}")
_OF_THE_ANSWER = ("label", "mask", "draft_dice", "accepts", "unknown", "made_for")  # fields of a row


def read_cells(project: ProjectView, table: LabelSource, finder: ItemLookup, options: ImportOptions) -> LabelSource:
    """Returns the table with a mask for each label that is `accept`, the name for an empty mask, or a mask's file."""
    files = _SingleFiles(project, finder, parse_values(options.mask_values))
    rows, problems = [], []
    for row in table.rows:
        try:
            rows.append(files.read_cell(row, table.file))
        except REFUSALS as error:
            problems.append(f"{row.place}: {error}")
    if problems:
        raise UserError(f"Nothing was imported from {table.file or table.name}:\n{bullets(problems)}")
    return replace(table, rows=rows, notes=table.notes + files.reader.notes)


def read_upload(
    project: ProjectView, key: str, file_name: str, content: bytes, names: Mapping[int, str], finder: ItemLookup
) -> tuple[LabelRow, list[str]]:
    """Returns the file as an answer on the item, and notes for its reader. `names` are those of its values, if any."""
    files = _SingleFiles(project, finder, MaskValues(), names)
    our_id = _OUR_ID.search(file_name)
    by_name = {our_id[0]} if our_id else files.matcher.items_named(file_name)
    if by_name and key not in by_name:
        raise UserError(f"By its name, {file_name} is the mask of another image. Rename it if it is this one's.")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "mask" + split_suffix(file_name)[1])
        path.write_bytes(content)
        try:
            # The page shows no file names, so a mask that has its photo's name was drawn on the photo's own file.
            row = files.read(file_name, key, path, is_drawn_upright=bool(our_id) or not by_name)
        except REFUSALS as error:
            raise UserError(f"This mask cannot be taken: {error}.") from None
    if names and row.mask:  # an editor has no segment for a class that came while it was open
        judged = {*map(files.reader.legend.class_of, names.values()), *row.mask.classes}
        unoffered = project.class_history.unjudged_by(0) - judged
        row = replace(row, unknown=tuple(sorted(unoffered.union(row.unknown))))
    unchanged = ["This is the model's draft, unchanged."] if row.draft_dice == 1 else []
    return row, unchanged + files.reader.notes


class _SingleFiles:
    def __init__(
        self, project: ProjectView, finder: ItemLookup, stated: MaskValues, names: Mapping[int, str] | None = None
    ) -> None:
        self.project, self.reader = project, MaskReader(project, names or stated.of_values)
        self.joiner = MaskJoiner(self.reader.legend, stated)
        self.matcher = MaskMatcher(project, finder, self.joiner.is_known)

    def read(self, place: str, key: str, path: Path, *, is_drawn_upright: bool = False) -> LabelRow:
        legend, layers = self.reader.legend, layers_in(path)
        target = replace(self.reader.target(key), is_drawn_upright=is_drawn_upright)
        file = MaskFile(place, path, layers, rt_structures_in(layers))
        if file.rt_structures:
            by_uids = self.matcher.by_uids(layers)
            if any(by_uids) and key not in by_uids:
                raise UserError("by its UIDs, it was drawn on another image")
            file = replace(file, layers=by_uids.get(key, layers))
        # An upload lies here under another name than its sender's, which is its place.
        structure = self.matcher.structure_named(key, path.name) or self.matcher.structure_named(key, place)
        names_its_own = any(layer.names for layer in layers) or any(map(legend.class_of, legend.names.values()))
        if legend.class_of(structure) and not names_its_own and len(legend.classes) > 1:
            return self.reader.read(target, self.joiner.join_structures(target, [replace(file, structure=structure)]))
        return self.reader.read(target, self.joiner.join_whole(target, [file])[0])

    def read_cell(self, row: LabelRow, table: Path | None) -> LabelRow:
        typed, no_finding = row.label.casefold(), self.project.settings.no_finding
        if row.mask or row.lost or typed in ("", OOD, SKIP):
            return row
        key = self.matcher.finder.find(row)
        if not key:
            return replace(row, label=SKIP, lost=True)
        if typed == ACCEPT:
            if not self.project.draft_of(key):
                raise UserError("this image has no draft to accept")
            answer = self.reader.accept(row.place, key, self.project.draft_of(key), table)
        elif typed == no_finding.casefold():
            answer = self.reader.accept(row.place, key, None, table)
        else:
            path = (table.parent if table else Path()) / Path(row.label.replace("\\", "/")).expanduser()
            if not path.is_file():
                choices = f"{OOD}, {SKIP}, {ACCEPT}, {no_finding!r} or a mask's file"
                raise UserError(f"{row.label[:100]!r} is none of {choices}. Masks can be imported as a folder, too")
            answer = self.read(row.place, key, path)
        return replace(row, **{name: getattr(answer, name) for name in _OF_THE_ANSWER})
