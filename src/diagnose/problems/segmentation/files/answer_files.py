"""Masks as files, in and out. Every command loads this module, so the work is imported when it is asked for."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from diagnose.base.text import counted
from diagnose.problems.parts.answer_files import AnswerFiles, DatasetCase, InitInputs
from diagnose.problems.parts.answer_store import PackedAnswer
from diagnose.problems.parts.label_rows import ImportOptions, LabelSource
from diagnose.problems.parts.project_view import ItemLookup
from diagnose.problems.parts.scheme import LabelScheme

if TYPE_CHECKING:
    import numpy as np

    from diagnose.imaging.series import Series

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".json")


class MaskAnswerFiles(AnswerFiles):
    folder = option = "masks"
    column = "mask"
    another = "another mask"
    dataset_columns = ("unjudged_slices", "missing_channels")
    unusable_warning = (
        "These series have changed since they were outlined, and their masks do not say on which slices they lay. "
        "They are left out until you restore them, or import their masks again"
    )

    @classmethod
    def complete_inputs(cls, inputs: InitInputs, options: ImportOptions) -> InitInputs:
        from diagnose.problems.segmentation.files.new_project import complete_inputs

        return complete_inputs(inputs, options)

    def takes(self, path: Path) -> bool:
        return path.exists() and path.suffix.lower() not in _TABLE_SUFFIXES

    def read(self, path: Path, finder: ItemLookup, options: ImportOptions) -> LabelSource:
        from diagnose.problems.segmentation.files.importing import read_masks

        return read_masks(self.project, path, finder, options)

    def read_suggested(self, path: Path, finder: ItemLookup, options: ImportOptions) -> LabelSource | None:
        from diagnose.problems.segmentation.files.suggested import is_table_of_predict, read_suggested_masks

        masks = path.parent if is_table_of_predict(path) else path
        return read_suggested_masks(self.project, masks, finder, options) if self.takes(masks) else None

    def read_cells(self, table: LabelSource, finder: ItemLookup, options: ImportOptions) -> LabelSource:
        from diagnose.problems.segmentation.files.importing import read_cells

        return read_cells(self.project, table, finder, options)

    def ways_to_answer(self, table: Path, *, has_drafts: bool) -> tuple[str, str, Path]:
        masks = table.with_name(self.folder)
        if has_drafts:
            return "Correct the drafts on the page, or in 3D Slicer", "Or correct the drafts' files", masks
        in_files = f"Or save masks under the names in {table}"
        return "Outline them on the page, or in 3D Slicer", in_files, masks

    def empty_note(self, count: int) -> str:
        return f"Took {counted(count, 'empty mask')} to say that there is nothing to outline."

    def file_names(self) -> dict[str, str]:
        from diagnose.problems.segmentation.files.layouts import mask_names_of

        return mask_names_of(self.project)

    def as_draft(self, name: str) -> PackedAnswer:
        from diagnose.problems.segmentation.store import MaskStore

        store = MaskStore.of(self.project)
        return store.pack(*store.drawn(name), [name])

    def write_draft(self, key: str, name: str, path: Path, scheme: LabelScheme) -> bool:
        from diagnose.problems.segmentation.files.exporting import write_draft

        return write_draft(self.project, key, name, path, scheme)

    def with_file(self, key: str, name: str, series: "Series", thumbnail: "np.ndarray") -> "np.ndarray":
        from diagnose.problems.segmentation.review.preview import mask_preview

        return mask_preview(self.project, key, name, series, thumbnail)

    def unusable(self) -> set[str]:
        if self.project.settings.unit != "series":
            return set()
        from diagnose.problems.segmentation.store import changed_series

        return changed_series(self.project)

    def write_dataset(self, cases: Sequence[DatasetCase], out: Path) -> dict[str, dict[str, str]]:
        from diagnose.problems.segmentation.files.exporting import write_nnunet

        return write_nnunet(self.project, cases, out)
