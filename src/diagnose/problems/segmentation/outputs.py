"""Outlines a folder or a PACS with a trained model."""

from functools import partial
from pathlib import Path

import numpy as np
import torch

from diagnose.base.errors import UserError
from diagnose.base.files import write_csv
from diagnose.base.progress import working
from diagnose.data.labels import OOD, is_turned_away
from diagnose.imaging.archives.archive import ItemSource
from diagnose.imaging.archives.folders import LeftOut, attempt
from diagnose.imaging.limits import Unreadable
from diagnose.imaging.masks.dicom_writing import write_segmentation
from diagnose.imaging.masks.grid import VoxelGrid, grid_of, stack_of
from diagnose.imaging.masks.writing import mask_names, split_suffix, write_mask
from diagnose.imaging.stacks import Stack
from diagnose.learning.predictor import Predictor
from diagnose.problems.outputs import Guess, OutputFormat, label_of
from diagnose.problems.segmentation.network.segmenter import MaskPredictor
from diagnose.project.exporting.prediction import Predictions

MASKS = "masks"
TABLE = "predictions.csv"
COLUMNS = ["path", "mask", "label", "p_id", "unit"]


def check_mask_folder(out: Path, images: Path | str) -> None:
    """A prediction has the name of a reader's mask, and of a volume itself, so it must not land on either."""
    is_ours = (out / TABLE).is_file() and (out / TABLE).read_bytes().startswith(",".join(COLUMNS).encode())
    if isinstance(images, Path) and out.resolve().is_relative_to(images.resolve()):
        raise UserError(f"{out} lies among the images. Name another folder with --out.")
    if out.is_file() or (out.exists() and any(out.iterdir()) and not is_ours):
        raise UserError(f"{out} holds other files, which the masks could overwrite. Name an empty folder with --out.")


def outline_all(
    predictor: Predictor,
    found: Predictions,
    device: torch.device,
    out: Path | None,
    *,
    dicom_seg: bool,
    outline_ood: bool,
) -> Predictions:
    """`found` has the items and their `p_id`. Without `out`, only the table is made.

    An item that the gate turns away has a row, with neither a mask nor sizes unless `outline_ood` asks for them.
    """
    assert predictor.segmenter is not None
    outliner, classes = MaskPredictor.of(predictor.segmenter, device), predictor.classes
    columns = [*COLUMNS, *(f"size:{name}" for name in classes)]
    if "address" in found.columns:
        columns.append("address")
    outlined = Predictions(columns, [], found.left_out)
    sources = [found.sources[row["path"]] for row in found.rows]
    names = mask_names(
        [row["path"] for row in found.rows], [len(each.stack.frames) if each.stack else 1 for each in sources]
    )
    if out:
        write_csv(out / TABLE, columns, [])  # which marks the folder as ours, should this be interrupted
    for number, (row, source, name) in enumerate(zip(found.rows, sources, names, strict=True)):
        working(f"Outlining: {number:,} of {len(names):,}")
        dicom_name = f"{split_suffix(name)[0]}.seg.dcm"
        if out:  # what an earlier run made of this item must not pass for this one's
            (out / name).unlink(missing_ok=True)
            (out / dicom_name).unlink(missing_ok=True)
        if is_turned_away(row["p_id"]) and not outline_ood:
            outlined.rows.append({column: row.get(column) for column in columns} | {"mask": "", "label": OOD})
            continue
        if isinstance(result := attempt(partial(_outline, outliner), source), LeftOut):
            outlined.left_out[row["path"]] = result.reason or "it is no image any more"
            continue
        mask, grid, stack = result
        sizes = grid.sizes_of(mask, classes)
        label = OOD if is_turned_away(row["p_id"]) else label_of(sizes, predictor.no_finding)
        row |= {"mask": name if out else "", "label": label, "unit": grid.unit}
        row |= {f"size:{each}": size for each, size in sizes.items()}
        outlined.rows.append({column: row[column] for column in columns})
        if out:
            write_mask(out / name, mask, grid, len(classes))
        if out and dicom_seg:
            try:
                write_segmentation(out / dicom_name, mask, stack, source.archive.files, classes)
            except Unreadable as error:
                outlined.left_out[f"the DICOM segmentation of {row['path']}"] = str(error)
    if out:
        write_csv(out / TABLE, columns, outlined.rows)
    return outlined


def _outline(outliner: MaskPredictor, source: ItemSource) -> tuple[np.ndarray, VoxelGrid, Stack]:
    series, files = source.open(), source.archive.files
    grid = grid_of(series, files)
    return outliner.outline(series, grid), grid, stack_of(series, files)


class MaskOutput(OutputFormat):
    def guess(self, predictions):
        return Guess("", None)
