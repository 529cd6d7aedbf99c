"""What the stores of masks and of boxes share: finding an answer's files, and today's classes for their names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self

from diagnose.base.errors import UserError
from diagnose.problems.parts.answer_store import PANEL, AnswerStore
from diagnose.problems.parts.project_view import ProjectView


@dataclass(frozen=True)
class DrawnStore:
    """It gives answers in today's `classes`. `spellings` has today's name for each former one, in lower case."""

    files: AnswerStore
    classes: Sequence[str]
    spellings: Mapping[str, str]

    noun: ClassVar[str]  # for one file

    @classmethod
    def of(cls, project: ProjectView) -> Self:
        return cls(project.store, project.settings.classes, project.settings.spellings())

    def holds(self, name: str) -> bool:
        return all(map(self.files.holds, name.split(PANEL)))

    def _places_today(self, stored_classes: Sequence[str]) -> list[int]:
        """Returns where each of a file's classes stands among today's, or -1 if it has gone."""
        place_of = {name: place for place, name in enumerate(self.classes)}
        return [place_of.get(self.spellings.get(name.casefold(), ""), -1) for name in stored_classes]

    def _path(self, name: str) -> Path:
        path = self.files.find(name)
        if path is None:
            raise UserError(
                f"The {self.noun} {name} is neither here nor on a DVC remote. In the clone that has it, add a remote "
                "with `dvc remote add`, and run `diagnose sync`."
            )
        return path
