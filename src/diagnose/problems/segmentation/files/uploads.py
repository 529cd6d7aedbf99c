"""Reads a mask that comes from the page or from an editor."""

import re
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from diagnose.base.errors import UserError
from diagnose.imaging.masks.writing import split_suffix
from diagnose.problems.label_rows import LabelRow
from diagnose.problems.project_view import ItemLookup, ProjectView
from diagnose.problems.segmentation.files.importing import images_named, read_one_mask
from diagnose.problems.segmentation.files.reader import MaskReader

_OUR_ID = re.compile(r"i[0-9a-f]{20}")


def read_upload(
    project: ProjectView, key: str, file_name: str, content: bytes, names: Mapping[int, str], finder: ItemLookup
) -> tuple[LabelRow, list[str]]:
    """Returns the file as an answer on the item, and notes for its reader. `names` are those of its values, if any."""
    our_id = _OUR_ID.search(file_name)
    by_name = {our_id[0]} if our_id else images_named(project, file_name)
    if by_name and key not in by_name:
        raise UserError(f"By its name, {file_name} is the mask of another image. Rename it if it is this one's.")
    reader = MaskReader(project, names)
    # The page shows no file names, so a mask that has its photo's name was drawn on the photo's own file.
    reader.placer.is_drawn_upright = bool(our_id) or not by_name
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "mask" + split_suffix(file_name)[1])
        file.write_bytes(content)
        try:
            row = read_one_mask(reader, finder, file_name, key, file)
        except UserError as error:
            raise UserError(f"This mask cannot be taken: {error}.") from None
    if names and row.mask:  # an editor has no segment for a class that came while it was open
        judged = {*map(reader.legend.class_of, names.values()), *row.mask.classes}
        unoffered = project.class_history.unjudged_by(0) - judged
        row = replace(row, unknown=tuple(sorted(unoffered.union(row.unknown))))
    unchanged = ["This is the model's draft, unchanged."] if row.draft_dice == 1 else []
    return row, unchanged + reader.notes
