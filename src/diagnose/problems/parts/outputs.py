"""What a model's predictions become: a label, a row of `predict`'s table, and any files.

Exported models run this file and their problem's `outputs.py`. So both import no torch, and import our own modules
relatively: the export copies whatever they reach that way.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

from ...base.errors import UserError
from ...data.labels import BAR, OOD, is_turned_away

if TYPE_CHECKING:
    import numpy as np

    from diagnose.imaging.cases.case import Case, Layout
    from diagnose.imaging.files import Files
    from diagnose.imaging.series import Series
    from diagnose.imaging.stacks import Stack
    from diagnose.problems.parts.scheme import LabelScheme

Row = dict[str, str | float | None]  # of `predict`'s table
Record = Mapping[str, str | float | dict[str, float] | list[Any] | None]  # what an export prints of an item
DECIDED_BY = "decided_by"
NO_PLACE_FOR_TABLE = "{out} is a folder, or belongs to a round. Name another file with --out."


class Guess(NamedTuple):
    """A model's label for one item, and how sure it is, if it can say."""

    label: str
    confidence: float | None


def gated(guess: Guess, p_id: float | None) -> Guess:
    """Returns the guess, or `ood` if the gate turns the item away. Its confidence is then that the item is not ID."""
    return Guess(OOD, 1 - p_id) if p_id is not None and is_turned_away(p_id) else guess


@dataclass(frozen=True)
class PredictedItem:
    """An item that has been through the head and the gate."""

    path: str
    predictions: list[float]  # the head's
    p_id: float | None
    files: "Files"
    stack: "Stack | None"  # None for a file that is taken as one picture
    open: "Callable[[], Series]"  # reads its pixels again
    open_case: "Callable[[], Case]"  # likewise, with all its views and channels
    layout: "Layout | None" = None
    evidence: "np.ndarray | None" = None  # [parts, predictions], from a model that has seen every part
    decided_by: str = ""  # the names of the parts that moved the answer most

    @property
    def frames(self) -> int:
        return len(self.stack.frames) if self.stack else 1


@dataclass(frozen=True)
class LoadedNetwork:
    """One of a problem's further networks, ready to run in torch or in ONNX Runtime."""

    plan: Mapping[str, Any]  # how items are brought to it, as in model.json
    run: "Callable[[np.ndarray], np.ndarray]"


@dataclass(frozen=True)
class OutputRequest:
    """What the user has asked `predict` to write."""

    out: Path | None = None
    dicom_seg: bool = False
    outline_ood: bool = False


class SlideObject(NamedTuple):
    """Something that was found in a tile."""

    corners: list[float]  # left, top, right and bottom, in the pixels of the slide's full size
    label: str
    confidence: float
    kind: str  # of object, as QuPath names it


class Summary(NamedTuple):
    """The words in which `predict` says what it did."""

    verb: str
    answered: int  # items
    fate_of_ood: str


@dataclass(frozen=True)
class OutputFormat(ABC):
    """Its fields are all that it needs to decide. They are stored with the model, and go into an export's model.json.

    The defaults suit an answer that fits in a table's cell, so most problems need only `guess`.
    """

    classes: list[str]
    no_finding: str | None = None  # the label of an answer that holds none of the classes
    thresholds: Sequence[float | None] | None = None  # of each class's probability
    priors: list[float] | None = None  # what each class's probability is set against, where only one can be the label
    sensitivities: dict[str, float] = field(default_factory=dict)  # that thresholds were chosen for, by class

    has_probabilities: ClassVar[bool] = False  # of its classes, which are then calibrated
    default_out: ClassVar[Path] = Path("predictions.csv")
    onnx_output: ClassVar[str] = "probabilities"  # the name of the head's predictions in model.onnx
    card_title: ClassVar[tuple[str, str]] = ("An image classifier", "A classifier of {}")  # or of another unit
    card_returns: ClassVar[str] = "over the classes"  # follows that name in the model card
    answer_noun: ClassVar[str] = "class"
    map_title: ClassVar[str] = "What speaks for it"  # over an activation map
    unscored_warning: ClassVar[str | None] = None  # for a model that comes without scores

    @classmethod
    def of(cls, scheme: "LabelScheme") -> Self:
        """Returns the format of a project's model."""
        return cls(scheme.classes)

    @abstractmethod
    def guess(self, predictions: Sequence[float]) -> Guess:
        """Returns the label for the head's predictions on one item, if that item is ID."""

    def label_of_set(self, amounts: Mapping[str, float]) -> str:
        """Returns the label that names each class of which there is any."""
        return BAR.join(name for name, amount in amounts.items() if amount) or str(self.no_finding)

    # What `--sensitivity` asks.

    def check_flags(self, names: Sequence[str]) -> None:
        """Refuses, before any work, classes that cannot be given these thresholds."""
        raise UserError("--sensitivity needs a model of classes, grades or findings. Leave it out.")

    def flagged_as(self, index: int) -> list[int]:
        """Returns the classes that count as cases of this one. Its threshold is on the sum of their probabilities."""
        return [index]

    def flag_name(self, index: int) -> str:
        """Returns those classes in words."""
        return self.classes[index]

    def flagging(self, thresholds: Mapping[str, float], sensitivities: Mapping[str, float]) -> Self:
        """Returns the format that names these classes from these thresholds on."""
        raise NotImplementedError

    # What `predict` and an export write.

    @classmethod
    def check_request(cls, request: OutputRequest, images: Path | str) -> None:
        """Refuses, before any work, what this problem cannot write."""
        if request.dicom_seg:
            raise UserError("--dicom-seg needs a model that outlines, and a folder to write to.")
        if request.outline_ood:
            raise UserError(
                f"--outline-ood needs a model that outlines. The {cls.onnx_output} of an ood image are always given."
            )
        if request.out and request.out.is_dir():
            raise UserError(NO_PLACE_FOR_TABLE.format(out=request.out))
        if request.out and request.out.suffix.lower() == ".xlsx":
            raise UserError("The predictions are written as CSV. Name a .csv file with --out.")
        if request.out and request.out.is_file():  # it may be a table of labels
            with request.out.open("rb") as file:
                header = file.readline(1 << 16)
            if header and b"p_id" not in header:
                raise UserError(f"{request.out} holds something other than predictions. Name another file with --out.")

    @property
    def columns(self) -> list[str]:
        return ["path", "label", "confidence", "p_id"]

    def row(self, item: PredictedItem) -> Row:
        """Returns the item's row of the table, as far as the head and the gate give it."""
        label, confidence = gated(self.guess(item.predictions), item.p_id)
        row: Row = {"path": item.path, "label": label, "confidence": confidence, "p_id": item.p_id}
        return row if item.evidence is None else row | {DECIDED_BY: "" if label == OOD else item.decided_by}

    def rows(
        self,
        items: Sequence[PredictedItem],
        networks: Mapping[str, LoadedNetwork],
        request: OutputRequest,
        left_out: dict[str, str],
    ) -> list[Row]:
        """Returns `predict`'s table, and writes any file that goes with a row. What fails is added to `left_out`."""
        return [self.row(item) for item in items]

    def record(self, item: PredictedItem, networks: Mapping[str, LoadedNetwork], out: Path, name: str) -> Record:
        """Returns what an export prints of an item. A file that goes with it is written into `out`, after `name`."""
        return self.row(item)

    def joined(self, item: PredictedItem, rows: Sequence[Row]) -> Record:
        """Returns an item's rows of the table as one record."""
        return rows[0]

    def slide_objects(self, record: Record) -> list[SlideObject]:
        """Returns what a tile's record places on the slide, beside the tile itself."""
        return []

    def table_file(self, out: Path) -> Path:
        """Returns where the table goes, for `--out`."""
        return out

    def summary(self, request: OutputRequest, items: int, turned_away: int) -> Summary:
        return Summary("Labelled", items, "labelled ood")

    # What `explain` and the page ask.

    def explained(self, predictions: Sequence[float], p_id: float) -> tuple[Guess, int | None]:
        """Returns the answer that `explain` shows of an ID item, and the output to draw an activation map for."""
        return self.guess(predictions), 0

    def output_behind(self, guess: str) -> tuple[str, int | None]:
        """Returns what the activation map of a guess is about, and the output that it is drawn for."""
        return guess, self.classes.index(guess) if guess in self.classes else None


class DrawnOutput(OutputFormat):
    """Of masks or boxes. A network of their own gives the label, and the head only tells junk."""

    @classmethod
    def of(cls, scheme: "LabelScheme") -> Self:
        return cls(scheme.classes, scheme.no_finding)

    def guess(self, predictions: Sequence[float]) -> Guess:
        return Guess("", None)

    def explained(self, predictions: Sequence[float], p_id: float) -> tuple[Guess, None]:
        """What that network draws says where, so there is no activation map."""
        return self.guess(predictions), None
