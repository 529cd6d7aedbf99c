"""What the panels of masks and of boxes ask of the server alike."""

from abc import ABC, abstractmethod

from diagnose.problems.parts.annotations import NO_ANSWERS
from diagnose.problems.parts.label_rows import LabelRow
from diagnose.problems.parts.panel import PanelBackend, Stale
from diagnose.problems.parts.project_view import ProjectView


class DrawnBackend(PanelBackend, ABC):
    @abstractmethod
    def accept(self, project: ProjectView, key: str, name: str | None) -> LabelRow:
        """Returns the stored file of this name as an answer from the page, or without one that there is nothing."""

    def row_of(self, project: ProjectView, key: str, label: str, file: str) -> LabelRow:
        """Returns the stored file that the reader accepts. The label for no finding stands for an empty one."""
        if label.casefold() in NO_ANSWERS:
            return super().row_of(project, key, label, file)
        if not file and label != project.settings.no_finding:
            raise Stale("That answer is not one of this image's.")
        return self.accept(project, key, file or None)
