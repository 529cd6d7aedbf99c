"""How an answer is parsed, stored, and joined across readers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self, TypeVar

from diagnose.base.errors import UserError
from diagnose.data.labels import OOD, SKIP
from diagnose.data.tables import LABEL_NAMES
from diagnose.learning.settings import LearnerSettings
from diagnose.problems.parts.annotations import NO_ANSWERS, Annotation, Reads
from diagnose.problems.parts.answer_store import AnswerStore
from diagnose.problems.parts.label_rows import ImportOptions, LabelRow, LabelSource
from diagnose.problems.parts.scheme import ClassHistory, ProblemSettings

SomeSettings = TypeVar("SomeSettings", bound=ProblemSettings)
EncoderCheck = Callable[[LearnerSettings], LearnerSettings]
_NOT_FOR_EVERY_PROBLEM = {
    "classes": "this task has none. Leave them out",
    "masks": "these settings need --task segmentation",
    "boxes": "these settings need --task detection",
    "consensus": "dawid-skene needs one class an image",
}


class UnknownClass(UserError):
    """An answer names a class that the project does not have."""

    def __init__(self, name: str, mend: str) -> None:
        super().__init__(f"{name[:100]!r} is not a class. {mend}")
        self.name = name


@dataclass(frozen=True)
class StudioControl:
    """A control of Label Studio's labelling configuration."""

    tag: str  # such as Choices or Number. In lower case, it is the key of the control's value in an export
    name: str = "label"
    choices: Sequence[str] = ()
    multiple: bool = False


class AnswerRules(ABC):
    """The rules of one project. The defaults suit an answer that is one cell of text, and that has no classes."""

    # Which it takes of `classes`, `no_finding`, `masks`, `consensus`, `pseudo_labels` and the option `blank_means`.
    own_settings: ClassVar[tuple[str, ...]] = ()
    scored_learner: ClassVar[str] = ""  # names the model that is scored, where that is not the `learner`
    new_class_note: ClassVar[str] = ""  # what `diagnose classes --add` warns of
    label_headers: ClassVar[tuple[str, ...]] = LABEL_NAMES  # that a column of labels may have
    dataset_columns: ClassVar[tuple[str, ...]] = ()  # those of `cells` that go in a user's tables
    round_columns: ClassVar[tuple[str, ...]] = ()  # those of `cells` that go in a round's table

    def __init__(self, history: ClassHistory, store: AnswerStore, journal: Sequence[Annotation] = ()) -> None:
        self.history, self.scheme, self.store = history, history.scheme, store
        self.journal = journal  # the project's annotations so far, oldest first

    def until(self, class_list: int) -> Self:
        """Returns the rules as they were while that list of classes was the last."""
        return type(self)(self.history.until(class_list), self.store, self.journal)

    # The settings

    @classmethod
    def check_settings(cls, settings: ProblemSettings) -> None:
        """Raises a ValueError if the settings do not suit the problem."""
        if "classes" in cls.own_settings and not settings.classes:
            raise ValueError("classes: is required")
        for key, refusal in _NOT_FOR_EVERY_PROBLEM.items():
            if key not in cls.own_settings and not settings.is_default(key):
                raise ValueError(f"{key}: {refusal}")
        uses_pseudo_labels = any(learner.pseudo_labels for learner in settings.learners.values())
        if uses_pseudo_labels and "pseudo_labels" not in cls.own_settings:
            raise ValueError("pseudo_labels needs the task classification")

    @classmethod
    def initial_settings(cls, classes: list[str], no_finding: str) -> dict[str, object]:
        """Returns the settings of a new project for the `classes` that `init` was given. Its `--set` overrides them."""
        return {"classes": classes}

    @classmethod
    def with_checked_encoders(cls, settings: SomeSettings, check: EncoderCheck) -> SomeSettings:
        """Returns the settings with every encoder that the problem uses as `check` names it."""
        return settings.changed(**{key: check(learner) for key, learner in settings.learners.items()})

    # One answer

    def parse(self, row: LabelRow, ignored: set[str] | None = None) -> Annotation:
        """Returns the row's answer, unsigned. Tables, Python and the page all come through here.

        An answer that can stand without a name which is no class adds that name to `ignored`, if it is given.
        """
        typed = row.label.casefold()
        return Annotation.unsigned(typed if typed in NO_ANSWERS else self.parse_label(row.label))

    @abstractmethod
    def parse_label(self, text: str) -> str:
        """Returns the label as it is stored, so that equal answers have equal labels. Raises a UserError if bad."""

    def is_valid(self, answer: Annotation) -> bool:
        """Returns whether a translated answer can still be a label."""
        return True

    def filled_in(self, answer: Annotation, earlier: Annotation) -> Annotation:
        """Returns the answer with what it keeps of its reader's `earlier` one. Both name their list of classes."""
        return answer

    def for_journal(self, answers: Sequence[Annotation], reads: Mapping[str, Reads]) -> Sequence[Annotation]:
        """Returns new answers with all that another clone needs to derive the same labels from them."""
        return answers

    # Several readers

    def label(self, reads: Reads) -> Annotation | None:
        """Returns the item's label, or None for a tie. The readers first vote on whether the item is junk."""
        if len(reads.standing) == 1:
            return reads.standing[0]
        counting = reads.counting(self.scheme.reads)
        votes = [counting.decision] if counting.decision else counting.votes
        usable = [vote for vote in votes if vote.label != OOD]
        if usable and 2 * len(usable) == len(votes):
            return None
        can_join = 2 * len(usable) > len(votes) and all(vote.label != SKIP and self.is_valid(vote) for vote in usable)
        return self.join(usable, reads) if can_join else counting.label()

    def join(self, votes: Sequence[Annotation], reads: Reads) -> Annotation | None:
        """Returns the label that follows from the usable `votes` among the `reads`. By default, the commonest."""
        return reads.counting(self.scheme.reads).label()

    def gist(self, answer: Annotation) -> Hashable:
        """Returns the part of an answer that `join` cannot blend with another reader's. By default, all of it."""
        return answer.answer

    def differ(self, answers: Sequence[Annotation]) -> bool:
        """Returns whether the answers contradict each other, as far as the journal tells."""
        return len(set(map(self.gist, answers))) > 1

    def is_disputed(self, reads: Reads) -> bool:
        """Returns whether the readers disagree, even if that takes a look at their files."""
        return len(reads.standing) > 1 and self.differ(reads.votes)

    # Classes, for a problem that has them

    @property
    def exclusive_classes(self) -> list[str]:
        """The classes if an item has exactly one of them, and otherwise none."""
        return []

    def translate(self, answer: Annotation) -> Annotation:
        """Returns a stored answer in today's classes."""
        return answer

    def names_in(self, cell: str) -> str | set[str]:
        """Returns the class or the set of classes that a cell names, unchecked and under the names that it uses."""
        return cell

    def check_renaming(self, renamed: Mapping[str, str], reused: Mapping[str, str]) -> None:
        """Raises a UserError if the stored answers could not follow a change of classes. See `ClassList`."""
        return

    def check_dropping(self) -> None:
        """Raises a UserError unless the stored answers stand without one of their classes."""
        raise UserError("In this project a class cannot be dropped. Join it to another with --merge.")

    # Tables and other tools

    @property
    def tick_names(self) -> list[str]:
        """The labels that a table may have a column for, in place of one column of labels."""
        return []

    def read_cells(self, source: LabelSource, options: ImportOptions) -> LabelSource:
        """Returns a table's rows with the labels that their ticks and blank cells stand for."""
        return source

    def read_together(self, source: LabelSource) -> LabelSource:
        """Returns the rows of any import, with each label as it is meant beside the others."""
        return source

    def read_estimates(self, source: LabelSource) -> LabelSource:
        """Returns a machine's rows, with an answer for each label that no reader could give."""
        return source

    def weigh_ignored(
        self, ignored: Collection[str], answers: Collection[Annotation], options: ImportOptions
    ) -> tuple[list[str], list[str]]:
        """Returns the notes, and the reasons to refuse an import, where `parse` has passed over some names."""
        return [], []

    @property
    def studio_controls(self) -> list[StudioControl]:
        """What a reader answers with in Label Studio."""
        return [StudioControl("Choices", choices=[OOD, SKIP])]

    def cells(self, answer: Annotation) -> dict[str, str | int]:
        """Returns what a table says of an answer beside its label, by column."""
        return {}
