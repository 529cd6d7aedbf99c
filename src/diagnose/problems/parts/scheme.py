"""The settings that say what an answer can be. A project's settings extend them."""

import unicodedata
from collections import Counter
from collections.abc import Collection
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from diagnose.base.config import Settings
from diagnose.base.text import counted
from diagnose.data.labels import BAR, OOD, SKIP
from diagnose.learning.settings import MASKS, LearnerSettings, MasksSection


def _class_name(name: str) -> str:
    name = unicodedata.normalize("NFC", name).strip()
    if not name or len(name) > 100 or any(unicodedata.category(letter) in ("Cc", "Cs") for letter in name):
        raise ValueError(f"{name!r} cannot name a class: use 1 to 100 characters on one line")
    if name.casefold() in (OOD, SKIP):
        raise ValueError(f"{name!r} cannot name a class: ood and skip are always there")
    return name


ClassName = Annotated[str, AfterValidator(_class_name)]


class LabelScheme(Settings):
    unit: Literal["image", "series"] = Field("image", description="What gets one answer. It is fixed by `init`.")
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
        return counted(count, "series", "series") if self.unit == "series" else counted(count, "image")


class ProblemSettings(LabelScheme):
    """The scheme, and what is trained on its labels."""

    learner: LearnerSettings = LearnerSettings()
    final_learner: LearnerSettings | None = Field(None, description="For report, predict and export, instead.")
    masks: MasksSection = Field(MASKS.parse({}), description="For segmentation: the network that outlines.")

    @property
    def learners(self) -> dict[str, LearnerSettings]:
        """The learner and any final one, by their keys in the settings."""
        learners = {"learner": self.learner, "final_learner": self.final_learner}
        return {key: learner for key, learner in learners.items() if learner}

    def is_default(self, key: str) -> bool:
        return bool(getattr(self, key) == type(self).model_fields[key].default)
