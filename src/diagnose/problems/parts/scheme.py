"""The settings that say what an answer can be, and the history of their classes. A project's settings extend them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from diagnose.base.config import Settings, listed
from diagnose.base.text import counted
from diagnose.data.labels import BAR, OOD, SKIP
from diagnose.imaging.groups.names import squashed
from diagnose.imaging.reading import Reading, Unit
from diagnose.learning.settings import BoxSettings, LearnerSettings, MaskSettings


def _class_name(name: str) -> str:
    name = unicodedata.normalize("NFC", name).strip()
    if not name or len(name) > 100 or any(unicodedata.category(letter) in ("Cc", "Cs") for letter in name):
        raise ValueError(f"{name!r} cannot name a class: use 1 to 100 characters on one line")
    if name.casefold() in (OOD, SKIP):
        raise ValueError(f"{name!r} cannot name a class: ood and skip are always there")
    return name


def _channel_names(names: list[str]) -> list[str]:
    seen: dict[str, str] = {}
    for name in names:
        if not re.fullmatch(r"[^\W_][\w +.-]{0,39}", name):
            raise ValueError(f"{name!r} cannot name a channel: use up to 40 letters, digits, spaces and _ - + .")
        if squashed(name) in seen:
            raise ValueError(f"{seen[squashed(name)]!r} and {name!r} are one channel. Name each once")
        seen[squashed(name)] = name
    return names


ClassName = Annotated[str, AfterValidator(_class_name)]
ChannelNames = Annotated[list[str], BeforeValidator(listed), AfterValidator(_channel_names)]


class LabelScheme(Settings):
    unit: Unit = Field("image", description="What gets one answer. It is fixed by `init`.")
    channels: ChannelNames = Field([], max_length=16, description="Of each item, by name.")
    study_column: str | None = Field(None, description="The column of a table that joins views to studies.")
    classes: list[ClassName] = Field([], max_length=500)
    no_finding: ClassName = Field("No Finding", description="Names an answer that holds none of the classes.")
    renamed: dict[str, str] = Field({}, description="Former class names, and the class that each is now.")
    mode: Literal["ood", "site"] = Field("ood", description="site: an image from another site keeps its class.")
    reads: int = Field(1, ge=1, le=25, description="How many readers see each image, blind to each other.")
    consensus: Literal["majority", "dawid-skene"] = Field("majority", description="How several reads give a label.")

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        for name, count in Counter(name.casefold() for name in self.all_names).items():
            if count > 1:
                raise ValueError(f"classes: {name!r} is named twice, or is a former name listed under renamed")
        for name in self.renamed.values():
            if name not in (*self.classes, OOD):
                raise ValueError(f"renamed: {name!r} is not one of the classes")
        return self

    @property
    def all_names(self) -> list[str]:
        """The classes, then their former names. A user's table may use either."""
        return [*self.classes, *self.renamed]

    @property
    def labels(self) -> list[str]:
        """The classes, then `ood` and `skip`."""
        return [*self.classes, OOD, SKIP]

    def spellings(self) -> dict[str, str]:
        """Returns today's label for each present or former one, by its lower case."""
        former = {old.casefold(): new for old, new in self.renamed.items()}
        return former | {name.casefold(): name for name in self.labels}

    def joined(self, names: Collection[str]) -> str:
        """Returns the label of a set of classes."""
        return BAR.join(name for name in self.classes if name in names) or self.no_finding

    def counted(self, count: int) -> str:
        """Returns so many items in words, such as `3 images`."""
        return counted(count, *Reading(unit=self.unit, channels=tuple(self.channels)).nouns)


class ProblemSettings(LabelScheme):
    """The scheme, and what is trained on its labels."""

    learner: LearnerSettings = LearnerSettings()
    final_learner: LearnerSettings | None = Field(None, description="For report, predict and export, instead.")
    masks: MaskSettings = Field(MaskSettings.parse({}), description="For segmentation: the network that outlines.")
    boxes: BoxSettings = Field(BoxSettings.parse({}), description="For detection: the network that finds boxes.")

    @property
    def learners(self) -> dict[str, LearnerSettings]:
        """The learner and any final one, by their keys in the settings."""
        learners = {"learner": self.learner, "final_learner": self.final_learner}
        return {key: learner for key, learner in learners.items() if learner}

    def is_default(self, key: str) -> bool:
        return bool(getattr(self, key) == type(self).model_fields[key].default)


@dataclass(frozen=True)
class ClassList:
    """The classes between two changes."""

    id: str
    since: float  # in seconds since 1970
    classes: list[str]
    renamed: dict[str, str]  # former names, with the class that each had become
    reused: dict[str, str] = field(default_factory=dict)  # former names that are classes again, with what each meant


class ClassHistory:
    """The lists of classes that a project has had, so that an answer or a file keeps the meaning that it had then.

    The `lists` come oldest first, and the last is that of the `scheme`. Methods take a list by its index.
    """

    def __init__(self, lists: Sequence[ClassList], scheme: LabelScheme) -> None:
        self.lists, self.scheme = list(lists), scheme
        self.today, self.id = len(lists) - 1, lists[-1].id  # the index and the id of today's list
        self._indices = {class_list.id: index for index, class_list in enumerate(lists)}
        self.meanings = cache(self._meanings)
        self.added_after = cache(self._added_after)
        self.until = cache(self._until)

    def find(self, list_id: str) -> int | None:
        return self._indices.get(list_id)

    def at_time(self, seconds: float) -> int | None:
        """Returns the list of that time, or None if it is before the project, of whose classes nobody knew yet."""
        return max((index for index, class_list in enumerate(self.lists) if class_list.since <= seconds), default=None)

    def list_of(self, list_id: str, seq: int) -> int:
        """Returns the list of a journal's line. A line of an earlier format names none, and goes by its time."""
        return self._indices[list_id] if list_id in self._indices else self.at_time(seq / 1000) or 0

    def meaning(self, name: str, index: int) -> str:
        """Returns today's class for a name of that list."""
        return self.meanings(index).get(name.casefold(), name)

    def respell(self, guess: str) -> str:
        """Returns a model's stored guess, which may be a set, under today's names of its classes."""
        names = [guess] if guess.casefold() in self.meanings(self.today) else guess.split(BAR)
        return BAR.join(dict.fromkeys(self.meaning(name, self.today) for name in names))

    def unjudged_by(self, index: int) -> set[str]:
        """Returns today's classes that are, or have taken in, a class which came after that list."""
        return {self.meaning(name, added) for name, added in self.added_after(index)}

    def _meanings(self, index: int) -> dict[str, str]:
        """Returns today's label for each name, in lower case, as that list meant it."""
        spellings, later_lists = self.scheme.spellings(), self.lists[index + 1 :]
        meanings = dict(spellings)
        for name in {name for later in later_lists for name in later.reused}:
            meant = name
            for later in later_lists:
                meant = later.reused.get(meant.casefold(), meant)
            meanings[name] = spellings.get(meant.casefold(), meant)
        return meanings

    def _added_after(self, index: int) -> list[tuple[str, int]]:
        """Returns the classes that began empty in a later list, each with that list."""
        added = []
        for later in range(index + 1, len(self.lists)):
            before, after = self.lists[later - 1], self.lists[later]
            became = {old.casefold(): new for old, new in after.renamed.items()}
            inherited = {became.get(name.casefold(), name).casefold() for name in before.classes}
            # A merge that is taken back in params.yaml gives the class its answers again.
            inherited |= {name.casefold() for name in before.renamed} - after.reused.keys()
            added += [(name, later) for name in after.classes if name.casefold() not in inherited]
        return added

    def _until(self, index: int) -> "ClassHistory":
        """Returns the history as it was while that list was the last."""
        if index == self.today:
            return self
        then = {"classes": self.lists[index].classes, "renamed": self.lists[index].renamed}
        return ClassHistory(self.lists[: index + 1], self.scheme.model_copy(update=then))
