"""A mask for each item, with the size of every class in it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from ...base.errors import UserError
from ...base.files import write_csv
from ...base.progress import working
from ...data.labels import OOD, is_turned_away
from ...imaging.archives.folders import LeftOut, attempt
from ...imaging.groups.layout import GroupLayout
from ...imaging.limits import Unreadable
from ...imaging.masks.grid import VoxelGrid, stack_of
from ...imaging.masks.image import MaskImage
from ...imaging.masks.plan import MaskPlan, MaskPredictor
from ...imaging.masks.writing import mask_names, split_suffix, write_mask
from ...imaging.stacks import Stack
from ..parts.outputs import (
    DrawnOutput,
    LoadedNetwork,
    OutputRequest,
    PredictedItem,
    Record,
    Row,
    Summary,
)

MASKS = "masks"  # the name of the network of masks, in a stored model and in an export
_TABLE = "predictions.csv"
_COLUMNS = ["path", "mask", "label", "p_id", "unit"]


@dataclass(frozen=True)
class _PredictedMask:
    voxels: np.ndarray
    grid: VoxelGrid
    stack: Stack
    sizes: dict[str, float]  # of each class, in the grid's unit


class MaskOutput(DrawnOutput):
    """The head only tells junk here. An item that the gate turns away has neither a mask nor sizes."""

    default_out = Path("predictions")
    card_title = ("A segmentation network", "A segmentation network")
    unscored_warning = (
        "This model's masks have not been scored on a test set, so check them before you use their sizes."
    )

    @classmethod
    def check_request(cls, request: OutputRequest, images: Path | str) -> None:
        """A prediction has the name of a reader's mask, and of a volume itself, so it must not land on either."""
        out = request.out
        if out is None:
            return super().check_request(OutputRequest(dicom_seg=request.dicom_seg), images)
        if isinstance(images, Path) and out.resolve().is_relative_to(images.resolve()):
            raise UserError(f"{out} lies among the images. Name another folder with --out.")
        is_ours = (out / _TABLE).is_file() and (out / _TABLE).read_bytes().startswith(",".join(_COLUMNS).encode())
        if out.is_file() or (out.exists() and any(out.iterdir()) and not is_ours):
            raise UserError(
                f"{out} holds other files, which the masks could overwrite. Name an empty folder with --out."
            )

    @property
    def columns(self) -> list[str]:
        return [*_COLUMNS, *(f"size:{name}" for name in self.classes)]

    def row(self, item: PredictedItem) -> Row:
        """Returns the row of an item that has no mask."""
        return dict.fromkeys(self.columns) | {"path": item.path, "mask": "", "label": OOD, "p_id": item.p_id}

    def rows(
        self,
        items: Sequence[PredictedItem],
        networks: Mapping[str, LoadedNetwork],
        request: OutputRequest,
        left_out: dict[str, str],
    ) -> list[Row]:
        out, rows = request.out, []
        names = _mask_names([item.path for item in items], items)
        if out:
            write_csv(out / _TABLE, self.columns, [])  # which marks the folder as ours, should this be interrupted
        for number, (item, name) in enumerate(zip(items, names, strict=True)):
            working(f"Outlining: {number:,} of {len(items):,}")
            dicom_name = f"{split_suffix(name)[0]}.seg.dcm"
            if out:  # what an earlier run made of this item must not pass for this one's
                (out / name).unlink(missing_ok=True)
                (out / dicom_name).unlink(missing_ok=True)
            if is_turned_away(item.p_id) and not request.outline_ood:
                rows.append(self.row(item))
                continue
            mask = attempt(partial(self._predict_mask, networks[MASKS]), item)
            if isinstance(mask, LeftOut):
                left_out[item.path] = mask.reason or "it is no image any more"
                continue
            rows.append(self._row_with_mask(item, mask, name if out else ""))
            if out:
                write_mask(out / name, mask.voxels, mask.grid, len(self.classes))
            if out and request.dicom_seg:
                left_out |= self._write_dicom(out / dicom_name, item, mask)
        return rows

    def record(self, item: PredictedItem, networks: Mapping[str, LoadedNetwork], out: Path, name: str) -> Record:
        """The mask never takes the place of another file."""
        file = out / _mask_names([name], [item])[0]
        if file.exists():
            raise Unreadable(f"{file} is there already. Name an empty folder with --out")
        record = {"path": item.path, "mask": None, "label": OOD, "p_id": item.p_id, "unit": None, "sizes": None}
        if is_turned_away(item.p_id):
            return record
        mask = self._predict_mask(networks[MASKS], item)
        write_mask(file, mask.voxels, mask.grid, len(self.classes))
        label = self.label_of_set(mask.sizes)
        return {**record, "mask": str(file), "label": label, "unit": mask.grid.unit, "sizes": mask.sizes}

    def table_file(self, out: Path) -> Path:
        return out / _TABLE

    def summary(self, request: OutputRequest, items: int, turned_away: int) -> Summary:
        if request.outline_ood:
            return Summary("Outlined", items, "labelled ood")
        return Summary("Outlined", items - turned_away, "labelled ood, with no mask")

    def _predict_mask(self, network: LoadedNetwork, item: PredictedItem) -> _PredictedMask:
        plan = MaskPlan(**network.plan)
        image = MaskImage.of(item.open(), item.files, item.open_case() if plan.channels > 1 else None)
        voxels = MaskPredictor(plan, network.run).predict_mask(image)
        sizes = image.grid.sizes_of(voxels, self.classes)
        return _PredictedMask(voxels, image.grid, stack_of(image.series, item.files), sizes)

    def _write_dicom(self, file: Path, item: PredictedItem, mask: _PredictedMask) -> dict[str, str]:
        """Writes a DICOM SEG file. Returns what was left out, if it could not be made."""
        from ...imaging.masks.dicom_writing import write_segmentation  # an export of pictures runs without pydicom

        try:
            write_segmentation(file, mask.voxels, mask.stack, item.files, self.classes)
        except Unreadable as error:
            return {f"the DICOM segmentation of {item.path}": str(error)}
        return {}

    def _row_with_mask(self, item: PredictedItem, mask: _PredictedMask, name: str) -> Row:
        label = OOD if is_turned_away(item.p_id) else self.label_of_set(mask.sizes)
        sizes = {f"size:{class_name}": size for class_name, size in mask.sizes.items()}
        return self.row(item) | {"mask": name, "label": label, "unit": mask.grid.unit} | sizes


def _mask_names(paths: Sequence[str], items: Sequence[PredictedItem]) -> list[str]:
    are_cases = any(isinstance(item.layout, GroupLayout) for item in items)
    return mask_names(paths, [item.frames for item in items], are_cases=are_cases)
