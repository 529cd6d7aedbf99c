"""A model's answers on labelled images of whose patients it saw no label, for each kind of task."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from diagnose.evaluation import outlines
from diagnose.evaluation.assessment import assess_classes, assess_findings, assess_grades, mean_auroc
from diagnose.evaluation.intervals import Estimate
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
        return assess(
            self.probabilities, self.targets, patients=self.patients, classes=settings.classes, source=self.source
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
        return assess_findings(*given, patients=self.patients, classes=settings.classes, source=self.source)

    def score_of(self, members: np.ndarray) -> Estimate:
        return mean_auroc(self.probabilities[members], self.targets[members], self.patients[members])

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
        described = {"classes": settings.classes, "source": self.source, "unit": self.unit}
        return outlines.assess_masks(self.figures, patients=self.patients, **described)  # type: ignore[arg-type]

    def score_of(self, members: np.ndarray) -> Estimate:
        return outlines.patient_mean(outlines.case_dice(self.figures[members]), self.patients[members], 1)

    def cases(self, classes: list[str]) -> list[dict[str, Any]]:
        """A row for each item, the worst first."""
        rows: list[dict[str, Any]] = [
            {"id": key, "dice": float(dice)}
            | {
                f"{figure}:{name}": None if np.isnan(value) else float(value)
                for name, values in zip(classes, own, strict=True)
                for figure, value in zip(outlines.FIGURES, values, strict=True)
            }
            for key, dice, own in zip(self.keys, outlines.case_dice(self.figures), self.figures, strict=True)
        ]
        return sorted(rows, key=lambda row: row["dice"])


AnyScored = Scored | ScoredMasks
