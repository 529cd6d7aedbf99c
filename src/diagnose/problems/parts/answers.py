"""How an answer is parsed, stored, and joined across readers."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self, TypeVar

from diagnose.base.errors import UserError
from diagnose.data.labels import OOD, SKIP
from diagnose.data.tables import LABEL_NAMES, Column
from diagnose.learning.settings import LearnerSettings
from diagnose.problems.parts.annotations import NO_ANSWERS, Annotation
from diagnose.problems.parts.answer_store import AnswerStore
from diagnose.problems.parts.class_history import ClassHistory
from diagnose.problems.parts.label_rows import ImportOptions, LabelRow, LabelSource
from diagnose.problems.parts.reads import Reads
from diagnose.problems.parts.scheme import ProblemSettings

SomeSettings = TypeVar("SomeSettings", bound=ProblemSettings)
EncoderCheck = Callable[[LearnerSettings], LearnerSettings]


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

    needs_classes: ClassVar[bool] = False
    own_settings: ClassVar[tuple[str, ...]] = ()  # which of `no_finding` and `masks` it uses
    consensus_rules: ClassVar[tuple[str, ...]] = ("majority",)
    takes_pseudo_labels: ClassVar[bool] = False
    scored_learner: ClassVar[str] = ""  # names the model that is scored, where that is not the `learner`
    default_budget: ClassVar[int | None] = None  # where that of the settings does not suit
    new_class_note: ClassVar[str] = ""  # what `diagnose classes --add` warns of
    dataset_columns: ClassVar[tuple[str, ...]] = ()  # those of `cells` that go in a user's tables
    round_columns: ClassVar[tuple[str, ...]] = ()  # those of `cells` that go in a round's table

    def __init__(self, history: ClassHistory, store: AnswerStore) -> None:
        self.history, self.scheme, self.store = history, history.scheme, store

    def until(self, class_list: int) -> Self:
        """Returns the rules as they were while that list of classes was the last."""
        return type(self)(self.history.until(class_list), self.store)

    # The settings

    @classmethod
    def check_settings(cls, settings: ProblemSettings) -> None:
        """Raises a ValueError if the settings do not suit the problem."""
        if cls.needs_classes and not settings.classes:
            raise ValueError("classes: is required")
        if settings.classes and not cls.needs_classes:
            raise ValueError("classes: this task has none. Leave them out")
        if "masks" not in cls.own_settings and not settings.is_default("masks"):
            raise ValueError("masks: these settings need --task segmentation")
        if not cls.takes_pseudo_labels and any(learner.pseudo_labels for learner in settings.learners.values()):
            raise ValueError("pseudo_labels needs the task classification")
        if settings.consensus not in cls.consensus_rules:
            raise ValueError(f"consensus: {settings.consensus} needs one class an image")

    @classmethod
    def classes_among(cls, names: Sequence[str], no_finding: str) -> list[str]:
        """Returns the names that `init` was given, less any that stands for none of the classes."""
        return list(names)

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
        counting = reads.counting(self.scheme.reads)
        if len(reads.standing) == 1:
            return counting.label()
        votes = [counting.decision] if counting.decision else counting.votes
        usable = [vote for vote in votes if vote.label != OOD]
        if not usable or 2 * len(usable) < len(votes):
            return counting.label()
        if 2 * len(usable) == len(votes):
            return None
        can_join = all(vote.label != SKIP and self.is_valid(vote) for vote in usable)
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

    def has_majority(self, reads: Reads, to_come: int) -> bool:
        """Returns whether the label is settled or has over half of the votes, whatever the reads `to_come` say."""
        counting = reads.counting(self.scheme.reads)
        votes = Counter(vote.answer if to_come else self.gist(vote) for vote in counting.votes)  # a blend may yet turn
        return bool(counting.decision) or 2 * max(votes.values(), default=0) > votes.total() + to_come

    # Classes, for a problem that has them

    @property
    def exclusive_classes(self) -> list[str]:
        """The classes if an item has exactly one of them, and otherwise none."""
        return []

    @property
    def folder_classes(self) -> list[str]:
        """The classes that an image can be given by the name of its folder."""
        return []

    def translate(self, answer: Annotation) -> Annotation:
        """Returns a stored answer in today's classes."""
        return answer

    def respell(self, label: str) -> str:
        """Returns a model's stored guess under today's names of its classes."""
        return label

    def names_in(self, cell: str) -> str | set[str]:
        """Returns the class or the set of classes that a cell names, unchecked and under the names that it uses."""
        return cell

    def check_renaming(self, renamed: Mapping[str, str], reused: Mapping[str, str]) -> None:
        """Raises a UserError if the stored answers could not follow a change of classes. See `ClassList`."""
        return

    # Tables and other tools

    def check_import(self, options: ImportOptions) -> None:
        """Raises a UserError if the options do not suit the problem."""
        if options.blank_means == "absent":
            raise UserError("--blank-means absent is for findings, and so for a project of the task multilabel.")

    def label_columns(self, named: str | None) -> dict[str, Column]:
        """Returns the columns that may hold a row's answer, by their role. `named` is the user's --label-column."""
        return {"label": Column(LABEL_NAMES, "--label-column", named)}

    @property
    def tick_names(self) -> list[str]:
        """The labels that a table may have a column for, in place of one column of labels."""
        return []

    def read_cells(self, source: LabelSource, options: ImportOptions) -> LabelSource:
        """Returns a table's rows with the labels that their ticks and blank cells stand for."""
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

    def labels_of_choices(self, choices: Sequence[str]) -> list[str]:
        """Returns the labels that the values of one annotation in Label Studio make."""
        return list(choices)

    def cells(self, answer: Annotation) -> dict[str, str | int]:
        """Returns what a table says of an answer beside its label, by column."""
        return {}

    @abstractmethod
    def targets(self, answers: Sequence[Annotation]) -> Sequence[float | list[int]]:
        """Returns each answer as the target that `Project.dataset` pairs with its image."""
