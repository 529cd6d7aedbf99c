"""A model's answers on labelled images of whose patients it saw no label, for each kind of task."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from diagnose.evaluation import mask_scores
from diagnose.evaluation.assessment import assess_classes, assess_findings, assess_grades
from diagnose.evaluation.withholding import withhold
from diagnose.project.settings import ProjectSettings


@dataclass(frozen=True)
class Scored:
    source: str  # `test` or `cross-validation`
    keys: list[str]
    probabilities: np.ndarray
    targets: np.ndarray
    patients: np.ndarray

    @cached_property
    def hits(self) -> np.ndarray:
        return self.probabilities.argmax(1) == self.targets

    def count_patients(self, members: np.ndarray) -> int:
        return len(np.unique(self.patients[members]))

    def sides(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """The images that are known to have a class, and those that are known not to."""
        return self.targets == index, self.targets != index

    def evaluation(self, settings: ProjectSettings) -> dict[str, Any]:
        assess = assess_grades if settings.task == "ordinal" else assess_classes
        given = self.probabilities, self.targets
        return withhold(assess(*given, patients=self.patients, classes=settings.classes, source=self.source))

    def only(self, members: np.ndarray) -> Self:
        return replace(
            self,
            keys=np.array(self.keys)[members].tolist(),
            probabilities=self.probabilities[members],
            targets=self.targets[members],
            patients=self.patients[members],
        )

    def mistakes(self, classes: list[str]) -> list[dict[str, Any]]:
        return [
            {"id": key, "given": classes[target], "guess": classes[chances.argmax()], "about": int(chances.argmax())}
            | {"confidence": float(chances.max())}
            for key, target, chances in zip(self.keys, self.targets, self.probabilities, strict=True)
            if chances.argmax() != target
        ]


@dataclass(frozen=True)
class ScoredFindings(Scored):
    """`targets` has a column for each finding, of 1, 0 and less for unknown."""

    thresholds: list[float]

    def sides(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        return self.targets[:, index] == 1, self.targets[:, index] == 0

    def evaluation(self, settings: ProjectSettings) -> dict[str, Any]:
        given = self.probabilities, self.targets, self.thresholds
        return withhold(assess_findings(*given, patients=self.patients, classes=settings.classes, source=self.source))

    def mistakes(self, classes: list[str]) -> list[dict[str, Any]]:
        """A row for each finding that is wrong."""
        rows = []
        is_wrong = (self.targets >= 0) & ((self.probabilities >= self.thresholds) != (self.targets == 1))
        for row, index in np.argwhere(is_wrong).tolist():
            chance, yes, no = float(self.probabilities[row, index]), classes[index], f"no {classes[index]}"
            given, guess, confidence = (yes, no, 1 - chance) if self.targets[row, index] else (no, yes, chance)
            rows.append(
                {"id": self.keys[row], "given": given, "guess": guess, "about": index, "confidence": confidence}
            )
        return rows


@dataclass(frozen=True)
class ScoredMasks:
    source: str
    keys: list[str]
    figures: np.ndarray  # [items, classes, outlines.FIGURES]
    patients: np.ndarray
    unit: str  # of distances
    worst: dict[str, tuple[np.ndarray, np.ndarray, np.ndarray]]  # a slice of each, its reader's mask and the model's

    def count_patients(self, members: np.ndarray) -> int:
        return len(np.unique(self.patients[members]))

    def evaluation(self, settings: ProjectSettings) -> dict[str, Any]:
        whole = mask_scores.assess_masks(
            self.figures, patients=self.patients, classes=settings.classes, source=self.source, unit=self.unit
        )
        return withhold(whole)

    def only(self, members: np.ndarray) -> Self:
        keys = np.array(self.keys)[members].tolist()
        return replace(self, keys=keys, figures=self.figures[members], patients=self.patients[members])

    def cases(self, classes: list[str]) -> list[dict[str, Any]]:
        """A row for each item, the worst first."""
        rows: list[dict[str, Any]] = [
            {"id": key, "dice": float(dice)}
            | {
                f"{figure}:{name}": None if np.isnan(value) else float(value)
                for name, values in zip(classes, own, strict=True)
                for figure, value in zip(mask_scores.FIGURES, values, strict=True)
            }
            for key, dice, own in zip(self.keys, mask_scores.case_dice(self.figures), self.figures, strict=True)
        ]
        return sorted(rows, key=lambda row: row["dice"])


AnyScored = Scored | ScoredMasks


class Scoring:
    """How a model is scored, and how far readers agree."""
