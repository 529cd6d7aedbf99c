"""Boxes as files, in and out. Every command loads this module, so the work is imported when it is asked for."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from diagnose.base.errors import missing
from diagnose.problems.parts.answer_files import AnswerFiles, DatasetCase, InitInputs, TorchExamples
from diagnose.problems.parts.answer_store import PackedAnswer
from diagnose.problems.parts.label_rows import ImportOptions, LabelSource
from diagnose.problems.parts.project_view import ItemLookup
from diagnose.problems.parts.scheme import LabelScheme

if TYPE_CHECKING:
    import numpy as np

    from diagnose.imaging.series import Series


class BoxAnswerFiles(AnswerFiles):
    folder = option = column = "boxes"
    another = "other boxes"

    @classmethod
    def complete_inputs(cls, inputs: InitInputs, options: ImportOptions) -> InitInputs:
        """Without classes, the project gets those of the files."""
        from diagnose.problems.detection.files.classes import classes_in
        from diagnose.problems.detection.files.finding import BoxFiles, holds_boxes

        if inputs.answers and not inputs.answers.exists():
            raise missing(inputs.answers, "file or folder")
        if inputs.classes:
            return inputs
        tests = inputs.test_labels if inputs.test_labels and holds_boxes(inputs.test_labels) else None
        paths = filter(None, (inputs.answers, tests))
        listings = [listing for path in paths for listing in BoxFiles(path, options).read()]
        return replace(inputs, classes=classes_in(listings))

    def takes(self, path: Path) -> bool:
        from diagnose.problems.detection.files.finding import holds_boxes

        return holds_boxes(path)

    def read(self, path: Path, finder: ItemLookup, options: ImportOptions) -> LabelSource:
        from diagnose.problems.detection.files.importing import read_boxes

        return read_boxes(self.project, path, finder, options)

    def read_suggested(self, path: Path, finder: ItemLookup, options: ImportOptions) -> LabelSource | None:
        from diagnose.problems.detection.files.importing import read_boxes

        return read_boxes(self.project, path, finder, options, of_a_machine=True) if self.takes(path) else None

    def read_suggested_frame(
        self, frame: LabelSource, finder: ItemLookup, options: ImportOptions
    ) -> LabelSource | None:
        from diagnose.problems.detection.files.importing import read_frame

        return read_frame(self.project, frame, finder, options, of_a_machine=True)

    def answer_headers(self, headers: Sequence[str], options: ImportOptions) -> tuple[str, ...]:
        from diagnose.problems.detection.files.formats.table import answer_headers

        return answer_headers(headers, options)

    def read_cells(self, table: LabelSource, finder: ItemLookup, options: ImportOptions) -> LabelSource:
        from diagnose.problems.detection.files.importing import read_cells

        return read_cells(self.project, table, finder, options)

    def ways_to_answer(self, table: Path, *, has_drafts: bool) -> tuple[str, str, Path]:
        pictures, boxes = table.parent / "labelstudio/images", table.with_name(self.folder)
        if has_drafts:
            return (
                "Check and correct the drafts on the page",
                f"Or correct their files on the pictures in {pictures}",
                boxes,
            )
        return "Draw the boxes on the page", f"Or save boxes for the pictures in {pictures}", boxes

    def empty_note(self, count: int) -> str:
        return f"Took {self.project.settings.counted(count)} with no box of any class to say that nothing is there."

    def file_names(self) -> dict[str, str]:
        """They are named as the batch's pictures are, so that an editor of Pascal VOC pairs the two."""
        return {key: f"{key}.xml" for key in self.project.items}

    def as_draft(self, name: str) -> PackedAnswer:
        """Doubtful boxes are left out."""
        from diagnose.problems.detection.store import BoxStore, pack_boxes

        return pack_boxes(*BoxStore.of(self.project).read(name), self.project.settings.classes)

    def write_draft(self, key: str, name: str, path: Path, scheme: LabelScheme) -> bool:
        from diagnose.problems.detection.files.exporting import write_draft

        return write_draft(self.project, key, name, path, scheme)

    def with_file(self, key: str, name: str, series: "Series", thumbnail: "np.ndarray") -> "np.ndarray":
        from diagnose.problems.detection.pictures import with_boxes
        from diagnose.problems.detection.store import BoxStore

        store = BoxStore.of(self.project)
        return with_boxes(thumbnail, *store.read(name)) if name and store.holds(name) else thumbnail

    def studio_draft(self, key: str) -> list[dict[str, object]] | None:
        from diagnose.problems.detection.files.exporting import studio_draft

        return studio_draft(self.project, key)

    def torch_examples(
        self, keys: Sequence[str], size: int | None, transform: Callable[..., Any] | None
    ) -> TorchExamples:
        from diagnose.problems.detection.files.torch_examples import BoxExamples

        return BoxExamples(self.project, keys, size, transform)

    def write_dataset(self, cases: Sequence[DatasetCase], out: Path) -> dict[str, dict[str, str]]:
        from diagnose.problems.detection.files.exporting import write_dataset

        return write_dataset(self.project, cases, out)
