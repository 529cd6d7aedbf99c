"""How answers come and go that are files of their own, as masks and boxes are."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from diagnose.base.errors import UserError
from diagnose.base.files import write
from diagnose.problems.parts.answer_store import PackedAnswer
from diagnose.problems.parts.label_rows import ImportOptions, LabelSource
from diagnose.problems.parts.project_view import ItemLookup, ProjectView
from diagnose.problems.parts.scheme import ClassHistory, LabelScheme

if TYPE_CHECKING:
    import numpy as np

    from diagnose.imaging.series import Series

CLASS_LIST_MARK = ".classes"  # in a folder of drafts: the id of the list of classes that numbers them
_NO_FILES = "In this project an answer is no file."


@dataclass(frozen=True)
class InitInputs:
    """What `init` is given, as far as answer files can complete it. None leaves a setting at its default."""

    images: Path | str
    answers: Path | None  # the folder of answer files, or one that holds many
    test_labels: Path | None
    classes: list[str]
    unit: str | None
    not_images: list[str] | None = None
    channels: list[str] | None = None


class DatasetCase(NamedTuple):
    """A labelled item that `dataset` hands out."""

    id: str
    patient: str
    is_test: bool


class TorchExamples(Protocol):
    """Pairs of an image and its answer."""

    classes: list[str]  # that the answers' numbers stand for
    targets: list[Any]  # as they are stored, before any transform

    def __getitem__(self, index: int) -> tuple[Any, Any]: ...


class AnswerFiles:
    """By default an answer fits in a table's cell, and so there is no file to read or to write."""

    folder = "answers"  # names the store's folder, and the one in each round that has the drafts
    option: str | None = None  # of `init`, which names a folder of such files and so implies the problem
    column = ""  # of the tables that name an item's file
    dataset_columns: tuple[str, ...] = ()  # further ones that `write_dataset` fills
    another = ""  # what a correction has, such as `another mask`
    unusable_warning = ""  # stands above the paths of the `unusable` items

    def __init__(self, project: ProjectView) -> None:
        self.project = project

    @classmethod
    def complete_inputs(cls, inputs: InitInputs, options: ImportOptions) -> InitInputs:
        """Returns the inputs of `init`, with what its folders imply where the user has said nothing."""
        return inputs

    def takes(self, path: Path) -> bool:
        """Returns whether an import of this file or folder is one of answer files."""
        return False

    def read(self, path: Path, finder: ItemLookup, options: ImportOptions) -> LabelSource:
        """Returns the answers in a file or folder that it `takes`."""
        raise UserError(_NO_FILES)

    def read_suggested(self, path: Path, finder: ItemLookup, options: ImportOptions) -> LabelSource | None:
        """Returns a machine's answers in a file or folder, or None if that is not one of answer files."""
        return None

    def read_suggested_frame(
        self, frame: LabelSource, finder: ItemLookup, options: ImportOptions
    ) -> LabelSource | None:
        """Returns a machine's answers in a table from Python, or None unless its rows hold them themselves."""
        return None

    def answer_headers(self, headers: Sequence[str], options: ImportOptions) -> tuple[str, ...]:
        """Returns those of a table's headers under which its rows hold the answers themselves."""
        return ()

    def read_cells(self, table: LabelSource, finder: ItemLookup, options: ImportOptions) -> LabelSource | None:
        """Returns the table with the files that its cells name, or None where a cell is the answer itself."""
        return None

    def ways_to_answer(self, table: Path, *, has_drafts: bool) -> tuple[str, str, Path]:
        """Returns the words for answering a batch on the page, those for doing it in files, and what to import then."""
        return "Label them with", "Or fill in the table", table

    def empty_note(self, count: int) -> str:
        """Returns what an import says of so many answers whose files hold nothing."""
        return ""

    def file_names(self) -> dict[str, str]:
        """Returns the path that each item's file has within a folder of answers."""
        return {}

    def as_draft(self, name: str) -> PackedAnswer:
        """Returns what a reader is to start from, of a machine's stored file."""
        raise UserError(_NO_FILES)

    def write_draft(self, key: str, name: str, path: Path, scheme: LabelScheme) -> bool:
        """Writes a stored draft for an editor, in the classes of `scheme`. Returns whether it could."""
        raise UserError(_NO_FILES)

    def with_file(self, key: str, name: str, series: "Series", thumbnail: "np.ndarray") -> "np.ndarray":
        """Returns the item's thumbnail with a stored answer or draft drawn on it, if `name` is one that is here."""
        return thumbnail

    def studio_draft(self, key: str) -> list[dict[str, object]] | None:
        """Returns the item's draft as the result of a prediction in Label Studio, if that can show it."""
        return None

    def torch_examples(
        self, keys: Sequence[str], size: int | None, transform: Callable[..., Any] | None
    ) -> TorchExamples:
        """Returns these labelled items as PyTorch's libraries take them."""
        raise UserError(f"The {self.option} go to other tools as files: `dataset` writes them.")

    def unusable(self) -> set[str]:
        """Returns the items whose label no longer fits their pixels. They are neither trained on nor scored."""
        return set()

    def write_dataset(self, cases: Sequence[DatasetCase], out: Path) -> dict[str, dict[str, str]]:
        """Writes the cases' files for other tools. Returns the cells that this gives each case in the table."""
        return {}


def mark_class_list(folder: Path, list_id: str) -> None:
    write(folder / CLASS_LIST_MARK, list_id)


def marked_class_list(folder: Path, history: ClassHistory) -> int | None:
    """Returns the list of classes that numbers the drafts in this folder, or in this copy of one."""
    mark = folder / CLASS_LIST_MARK
    return history.find(mark.read_text("utf-8", "replace").strip()) if mark.is_file() else None
