"""The journals that a project has, and what a record of each holds."""

from typing import Any, Generic, NotRequired, TypedDict, TypeVar

from diagnose.learning.plan import TriedChange

Record = dict[str, Any]  # a line of any journal, as it is stored
R = TypeVar("R")


class JournalName(str, Generic[R]):
    """A journal's folder within the project. `R` is the type of its records."""


class JournalEntry(TypedDict):
    """What every record has. The journal adds `seq`, which orders them."""

    id: str
    seq: NotRequired[int]


class PatientRecord(JournalEntry):
    patient: str  # the salted id that a table gave


class HoldoutRecord(JournalEntry, total=False):
    """A test item, or else a `folder` within the image folder whose files all are."""

    patient: list[str]  # the names of the item's patient and of its copies
    drawn: bool
    folder: str


class NoteRecord(JournalEntry):
    reader: str
    text: str


class DraftRecord(JournalEntry):
    mask: str
    classes_id: NotRequired[str]
    doubts: NotRequired[list[float]]  # the model's, on each slice of a volume
    suggestion: NotRequired[str]  # the source's file that it was made of
    of_model: NotRequired[str]  # the model's own draft, in whose place that was shown


class SuggestionsRecord(JournalEntry):
    """A table of suggestions that was given. It is about many items, so its id is empty."""

    source: str
    table: str  # its name in the store. Without one, the source was removed
    classes_id: str
    replaces: bool  # whether it ends all that the source said before


class IdentityRecord(JournalEntry):
    marks: list[str]  # ids of its pixels, and for a series also digests of a few frames' UIDs


class KeyRecord(JournalEntry):
    """Its id is a key's name."""

    locks: dict[str, str]  # by the id of the item that opens each


class PlanRecord(JournalEntry):
    """What the labels decided about the model to take home. It is about no item, so its id is empty."""

    basis: str
    milestone: int
    labels: int  # that the trials took
    gpu_gigabytes: int
    encoder: str
    input_size: int
    finetune: bool
    trials: list[TriedChange]


class HuntRecord(JournalEntry):
    """Starts a hunt, or with an empty `target` ends one. It is about no item, so its id is empty."""

    target: str  # a class
    classes_id: str
    after_round: int
    examples: list[str]  # ids
    pictures: list[str]  # digests


LABELS = JournalName[Record]("labels")  # each is read as an `Annotation`
PATIENTS = JournalName[PatientRecord]("patients")
HOLDOUT_JOURNAL = JournalName[HoldoutRecord]("holdout")
SERIES_JOURNAL = JournalName[IdentityRecord]("series")
# These lie within a folder that every project shares already.
NOTES = JournalName[NoteRecord]("labels/notes")
DRAFTS = JournalName[DraftRecord]("labels/drafts")
CLASSES = JournalName[Record]("labels/classes")  # each is read as a `ClassList`
LOCKS = JournalName[KeyRecord]("labels/locks")
FORMER_IDS = JournalName[IdentityRecord]("labels/ids")
PLANS = JournalName[PlanRecord]("labels/plans")
SUGGESTIONS = JournalName[SuggestionsRecord]("labels/suggestions")
HUNTS = JournalName[HuntRecord]("labels/hunts")
JOURNALS = (LABELS, PATIENTS, HOLDOUT_JOURNAL)  # whose folders a new project has
WITH_NAMES = (*JOURNALS, NOTES, SUGGESTIONS)  # whose records may have private fields
ALL_JOURNALS = (*WITH_NAMES, SERIES_JOURNAL, DRAFTS, CLASSES, LOCKS, FORMER_IDS, PLANS, HUNTS)
