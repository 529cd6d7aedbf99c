"""The scores of a model that gives each item one class."""

import math
from collections.abc import Callable, Collection, Sequence
from typing import NotRequired

import numpy as np

from diagnose.base.blocks import Block, Cell, Confusion, Heading, Text, TextTable
from diagnose.data.labels import OOD
from diagnose.evaluation.forecast import Forecast, Outlook
from diagnose.evaluation.intervals import estimate_in, split_estimate
from diagnose.evaluation.metrics import Estimate, PercentMetric, percent, share
from diagnose.evaluation.patients import PatientResamples
from diagnose.evaluation.scores import CalibrationBin, accuracy_scores, calibration, confusion_matrix
from diagnose.evaluation.trials import ModelTrial
from diagnose.evaluation.withholding import unless_withheld
from diagnose.problems.classification.agreement import KappaComparison
from diagnose.problems.classification.class_rows import ClassEvaluation, class_row, patients_in
from diagnose.problems.classification.outputs import ClassOutput
from diagnose.problems.classification.probabilities import PROBABILITY_FIGURES, Mistake, ProbabilityScoring
from diagnose.problems.parts.scores import HeldOut

_NEAR_CHANCE = 0.1  # a balanced accuracy that is less above guessing is no aim
_ON_THE_FORECAST = (
    "A rough guide, from how the score grew over parts of the present labels. The truth falls outside the range in "
    "brackets about one time in four."
)


class OneClassEvaluation(ClassEvaluation):
    accuracy: float | None
    balanced_accuracy_interval: NotRequired[list[float] | None]  # an early release had none
    confusion: list[list[int]]
    within_one: NotRequired[float | None]  # of grades: the share that are at most one away


def predicted_classes(held_out: HeldOut) -> np.ndarray:
    """Returns the index of each item's label, which is the one that `predict` gives."""
    assert isinstance(held_out.output, ClassOutput)
    return held_out.output.choose(held_out.predictions)


def _hits(held_out: HeldOut) -> np.ndarray:
    return predicted_classes(held_out) == held_out.targets


class OneClassScoring(ProbabilityScoring[OneClassEvaluation]):
    """What classes and grades share: the model's answer is one class."""

    trial_class = ModelTrial
    overall_figures = ("accuracy", "balanced_accuracy", "score", "within_one", *PROBABILITY_FIGURES)
    supporters = "scored patients are in the second largest class"
    group_legend = (
        "Accuracy is the share of images that the model gets right, and means little unless it is above the commonest "
        "class's share, which always giving that answer would reach.",
    )

    def measure(self, held_out: HeldOut) -> OneClassEvaluation:
        targets, predicted = held_out.targets, predicted_classes(held_out)
        resamples = PatientResamples(held_out.patients)
        confusion = confusion_matrix(targets, predicted, len(self.scheme.classes))
        accuracies = accuracy_scores(confusion)
        _, balanced_interval = split_estimate(resamples.balanced_accuracy(predicted == targets, targets))
        evaluation: OneClassEvaluation = {
            **held_out.counts,
            "accuracy": accuracies["accuracy"],
            "balanced_accuracy": accuracies["balanced_accuracy"],
            "balanced_accuracy_interval": balanced_interval,
            "classes": [
                class_row(name, held_out.predictions[:, index], predicted == index, targets == index, resamples)
                for index, name in enumerate(self.scheme.classes)
            ],
            "confusion": confusion.tolist(),
        }
        return self.with_probability_figures(evaluation, held_out)

    def support(self, evaluation: OneClassEvaluation) -> int:
        sizes = sorted(map(patients_in, evaluation["classes"]), reverse=True)
        return sizes[1] if len(sizes) > 1 else 0

    def truth(self, held_out: HeldOut) -> np.ndarray:
        return held_out.targets[:, None] == np.arange(len(self.scheme.classes))

    def calibration(self, held_out: HeldOut, probabilities: np.ndarray) -> list[CalibrationBin]:
        confidence = probabilities[np.arange(len(probabilities)), predicted_classes(held_out)]
        return calibration(confidence, _hits(held_out), PatientResamples(held_out.patients))

    def brier(self, probabilities: np.ndarray, truth: np.ndarray) -> float:
        """It is summed over the classes. Two classes are one yes or no, as in scikit-learn."""
        errors = np.square(probabilities - truth)
        return float(errors.mean() if truth.shape[1] == 2 else errors.sum(1).mean())

    def mistakes(self, held_out: HeldOut) -> list[Mistake]:
        classes, predicted = self.scheme.classes, predicted_classes(held_out).tolist()
        answers = zip(held_out.keys, held_out.targets, predicted, held_out.predictions.tolist(), strict=True)
        return [
            Mistake(key, classes[target], classes[guess], probabilities[guess], guess)
            for key, target, guess, probabilities in answers
            if guess != target
        ]

    @property
    def label_names(self) -> list[str]:
        return [*self.scheme.classes, OOD]

    def label_warnings(self, taught: Collection[str]) -> list[str]:
        classes = [name for name in self.scheme.classes if name in taught]
        if len(classes) != 1:
            return super().label_warnings(taught)
        only = f"Only {classes[0]!r} has labels"
        return [f"{only}, so the model calls every usable image that, and its confidence means nothing."]

    def blocks(self, evaluation: OneClassEvaluation) -> list[Text]:
        names = [row["class"] for row in evaluation["classes"]]
        return [*super().blocks(evaluation), Confusion(names, evaluation["confusion"])]

    def group_figures(self, group: HeldOut, evaluation: OneClassEvaluation) -> dict[str, Cell]:
        """The first two have no need of a second class, and so are not withheld for want of one."""
        hits = _hits(group)
        return {
            "Commonest class": percent(np.bincount(group.targets).max() / len(hits), 0),
            "Accuracy": share(PatientResamples(group.patients).share(hits, np.ones_like(hits))),
            "Balanced accuracy": unless_withheld(evaluation, share(estimate_in(evaluation, "balanced_accuracy"))),
        }


class ClassScoring(OneClassScoring):
    """The score is the balanced accuracy, of which there is a forecast."""

    metric = PercentMetric("balanced accuracy", short_name="accuracy")
    comparison_class = KappaComparison
    score_key = "balanced_accuracy"
    averages_classes = True

    def explain_score(self, evaluation: OneClassEvaluation) -> str:
        chance = percent(1 / sum(row["images"] > 0 for row in evaluation["classes"]), 0)
        return f"The share of each class that the model gets right, averaged over the classes. Guessing gives {chance}."

    def forecast(self, held_out: HeldOut, labels: int, curve: Callable[[], np.ndarray | None]) -> Forecast | None:
        hits_of_parts = curve()
        if hits_of_parts is None:
            return None
        return Forecast.fit(labels, _hits(held_out), hits_of_parts, held_out.targets, held_out.patients)

    def outlook(self, score: Estimate, forecast: Forecast | None, targets: Sequence[float]) -> list[Block]:
        """Without `targets`, it is for the next two steps of five points that are well above chance."""
        heading = Heading("How many more labels?")
        if score is None:
            return [heading, "That cannot be told yet, as the score is withheld."]
        chance = forecast.chance if forecast else 1 / len(self.scheme.classes)
        first = max(math.floor(20 * score[0] + 0.2) + 1, math.ceil(round(20 * (chance + _NEAR_CHANCE), 6)))
        steps = [step / 20 for step in range(first, 20)]
        rows = []
        for target in targets or steps[:2]:
            without_forecast = Outlook(target, "reached" if score[0] >= target else "unknown")
            needed = forecast.needed(target) if forecast else without_forecast
            rows.append([percent(target, 0), str(needed) if target > chance else "none: guessing gives as much"])
        if not rows:
            return [heading, "The score is near its ceiling. `diagnose report --target` asks about a higher one."]
        header = ["For a balanced accuracy of", "It is likely to take"]
        return [heading, TextTable(header, rows, [_ON_THE_FORECAST], is_prose=True)]
