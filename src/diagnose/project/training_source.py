"""What the data of `diagnose train` says by itself, before any image is read."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from diagnose.learning.settings import MASKS, ObjectiveName
from diagnose.problems.parts.few_labels import FileTraining
from diagnose.problems.registry import PROBLEMS
from diagnose.project.folder import ProjectFolder


@dataclass(frozen=True)
class TrainingSource:
    task: str | None = None  # where the data fixes it
    files: FileTraining | None = None  # where its answers are files
    folders: tuple[Path, Path] | None = None  # of the images and of those files, unless it is a project
    objective: ObjectiveName = MASKS.parse({}).objective

    @classmethod
    def at(cls, data: Path, answers: Path | None = None) -> Self:
        """Returns what is known of the file, folder or project. `answers` is a folder that the user has named."""
        if is_project(data) and not answers:
            settings = ProjectFolder(data).settings
            rules = settings.problem.few_labels
            return cls(settings.task, rules.files, objective=settings.masks.objective) if rules else cls()
        for problem in PROBLEMS.values():
            files = problem.few_labels.files if problem.few_labels else None
            folders = files.find_folders(data, answers) if files else None
            if folders:
                return cls(problem.name, files, folders)
        return cls()

    @property
    def default_method(self) -> str:
        if not self.files:
            return "vat"
        return next(method for method, objective in self.files.methods.items() if objective == self.objective)


def is_project(data: Path) -> bool:
    return (data / "params.yaml").is_file()
