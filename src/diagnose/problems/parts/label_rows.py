"""Labels as a file gives them, before they are checked."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from diagnose.base.config import Settings, distinct, listed
from diagnose.base.errors import UserError
from diagnose.problems.parts.answer_store import PackedAnswer

BlankMeaning = Literal["absent", "unknown"]
YES_NO = dict.fromkeys(("yes", "y", "true", "1"), True) | dict.fromkeys(("no", "n", "false", "0"), False)


@dataclass(frozen=True)
class LabelRow:
    """One row of a table, or one annotation of an export. `place` says where it stands."""

    place: str
    id: str = ""
    path: str = ""
    instance: str = ""  # a SOPInstanceUID
    series: str = ""  # a SeriesInstanceUID
    label: str = ""
    ticks: dict[str, str] = field(default_factory=dict)  # the cells of the classes that have a column each
    key_slice: str = ""  # the slices, views or tiles that show the label
    on_target: str = ""
    patient: str = ""
    reader: str = ""
    time: str = ""  # when the answer was given, if the file says
    seconds: float | None = None  # how long it took
    settles: bool = False  # it is marked as the truth
    unknown: tuple[str, ...] = ()  # findings that it does not judge; any other that its label lacks is absent
    mask: PackedAnswer | None = None
    draft_dice: float | None = None
    accepts: bool = False  # if its mask is the draft, the reader has said so
    lost: bool = False  # it is known to fit no image
    made_for: str = ""  # the id of the list of classes that its file was made for, if that is a former one
    # Of a machine's answer. `Suggestion` says what each means.
    confidence: float | None = None
    p_id: float | None = None
    probabilities: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class LabelSource:
    name: str  # the annotations' `source`
    rows: list[LabelRow]
    file: Path | None = None
    notes: list[str] = field(default_factory=list)
    class_columns: tuple[str, ...] = ()  # the classes that have a column of their own
    headers: tuple[str, ...] = ()  # of all its columns
    cells: Iterable[list[str]] = ()  # of a table: each row's, under the `headers`


class ImportOptions(Settings):
    path_column: str | None = None
    label_column: str | None = None
    patient_column: str | None = None
    reader_column: str | None = None
    reader_columns: Annotated[list[str], BeforeValidator(listed), AfterValidator(distinct)] | None = None
    moved_from: Path | None = None  # where the image folder was when the table was written
    mask_values: str | None = None  # such as 128=liver,255=tumour
    blank_means: BlankMeaning | None = None  # of a finding; by default unknown, but absent in CheXpert's tables
    ignore_other_findings: bool = False
    ignore_missing: bool = False
    skip_disagreements: bool = False
    overrule: bool = False  # take answers that later ones have corrected, too
    settle: bool = False  # the answers are decisions

    @property
    def score_column(self) -> str | None:
        """The column that the user names for a machine's confidence. A reader's table has none."""
        return None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.reader_columns and (self.reader_column or self.label_column):
            raise ValueError("--reader-columns holds the labels, so it takes no --reader-column or --label-column")
        if self.mask_values:
            from diagnose.imaging.masks.values.legend import parse_values

            parse_values(self.mask_values)
        return self


def parse_chance(text: str) -> float | None:
    """Returns a probability that a table gives, or None for an empty cell."""
    with suppress(ValueError):
        if 0 <= (chance := float(text.replace(",", "."))) <= 1:
            return chance
    if text:
        raise UserError(f"{text[:40]!r} is no number from 0 to 1")
    return None


def parse_time(text: str) -> datetime | None:
    """Returns the time if it has a zone, without which it cannot be set against another machine's."""
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        return None
    return time if time.tzinfo else None
