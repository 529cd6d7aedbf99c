"""Figures for independent images, at their released path. `diagnose.evaluation` takes patients into account."""

from typing import Any

import numpy as np

from diagnose.evaluation.assessment import assess_classes
from diagnose.evaluation.folds import patient_folds
from diagnose.evaluation.intervals import Estimate, PatientResamples, Z, wilson
from diagnose.learning.tasks import ClassificationWithOod

__all__ = ["Estimate", "Z", "assess", "auroc", "patient_folds", "wilson"]


def auroc(scores: np.ndarray, positive: np.ndarray) -> Estimate:
    return PatientResamples(np.arange(len(scores))).auroc(scores, positive)


def assess(logits: np.ndarray, targets: np.ndarray, classes: list[str], source: str) -> dict[str, Any]:
    probabilities = ClassificationWithOod(len(classes)).probabilities(logits)
    return assess_classes(probabilities, targets, patients=np.arange(len(targets)), classes=classes, source=source)
