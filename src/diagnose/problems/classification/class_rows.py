"""The scoring that problems with classes share: a row of figures for each class."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar, NotRequired, TypedDict, TypeVar

import numpy as np
import scipy

from diagnose.data.labels import OOD
from diagnose.evaluation.metrics import Estimate
from diagnose.evaluation.patients import PatientResamples
from diagnose.evaluation.withholding import Figures, too_few, without
from diagnose.problems.parts.annotations import Annotation
from diagnose.problems.parts.scores import Doubt, Evaluation, Items, Scoring

if TYPE_CHECKING:
    from diagnose.learning.head import Head

FEW_LABELS = 10
FEWEST_TO_DOUBT = 3  # labels of a class; with fewer, a model that is denied one hardly knows the class

OfClass = TypedDict("OfClass", {"class": str})  # a key that is a keyword


class ClassRow(OfClass, Figures):
    """One class's figures. Each problem has those of one group, and boxes have a sensitivity too."""

    images: int
    patients: NotRequired[int]  # an early release counted only images

    other_patients: NotRequired[int]  # who are known not to have the class
    sensitivity: NotRequired[Estimate]
    specificity: NotRequired[Estimate]
    auroc: NotRequired[Estimate]
    threshold: NotRequired[float]

    missed: NotRequired[int]  # items that have the class in only one of the two masks
    dice: NotRequired[Estimate]
    surface: NotRequired[Estimate]
    hd95: NotRequired[Estimate]

    boxes: NotRequired[int]  # the readers'
    ap50: NotRequired[Estimate]
    ap: NotRequired[Estimate]  # the mean over IoU 0.5 to 0.95
    precision: NotRequired[Estimate]
    false_per_image: NotRequired[float | None]
    froc: NotRequired[list[Estimate] | None]  # the sensitivity at each of the evaluation's `false_rates`


class ClassEvaluation(Evaluation):
    classes: list[ClassRow]

    # Of probabilities. Earlier releases had none of these.
    brier: NotRequired[float | None]
    brier_of_constant: NotRequired[float | None]  # which gives every item the scored items' own prevalence
    calibration_error: NotRequired[float | None]
    calibration_error_by_chance: NotRequired[float | None]  # what exact probabilities would show on so many items


ClassScores = TypeVar("ClassScores", bound=ClassEvaluation)


def patients_in(row: ClassRow) -> int:
    """Returns the number of patients who have the class."""
    return row.get("patients", row["images"])


class PerClassScoring(Scoring[Items, ClassScores]):
    class_figures: ClassVar[tuple[str, ...]] = ("sensitivity", "specificity", "auroc")
    needs = "labels of two classes from two patients, or a labelled test set"
    untaught: ClassVar[str] = "never predicted"  # what becomes of a class without a label
    averages_classes: ClassVar[bool] = False  # whether each class weighs the same in the score

    def withhold(self, evaluation: ClassScores) -> ClassScores:
        """A class's figures go together, since a specificity alone would flatter."""
        withheld = super().withhold(evaluation)
        withheld["classes"] = [
            without(row, self.class_figures, self.class_reason(evaluation, row)) for row in evaluation["classes"]
        ]
        return withheld

    def class_reason(self, evaluation: ClassScores, row: ClassRow) -> str | None:
        """Returns why a class's figures are withheld, if they are."""
        others = row.get("other_patients", evaluation["images"] - row["images"])
        lack_of_cases = too_few("scored patients have the class", patients_in(row))
        return lack_of_cases or too_few("scored patients are known not to have the class", others)

    def like_chance(self, evaluation: ClassScores) -> str | None:
        areas = list(filter(None, (row.get("auroc") for row in evaluation["classes"])))
        all_reach_a_half = areas and all(low <= 0.5 for _, low, _ in areas)
        return "every AUROC's interval reaches 0.5 or below" if all_reach_a_half else None

    def is_guessing(self, evaluation: ClassScores, output: int) -> bool:
        """Each class goes by its own AUROC, or where that is withheld, by the others'."""
        area = dict(enumerate(row.get("auroc") for row in evaluation["classes"])).get(output)
        return area[1] <= 0.5 if area else super().is_guessing(evaluation, output)

    def score_warnings(self, evaluation: ClassScores) -> list[str]:
        warnings = super().score_warnings(evaluation)
        absent = [row["class"] for row in evaluation["classes"] if not row["images"]]
        if absent and evaluation["source"] == "test":
            warnings.append(f"No test image is of {', '.join(absent)}, so the test covers only the other classes.")
        barely_seen = [row["class"] for row in evaluation["classes"] if 0 < patients_in(row) < FEWEST_TO_DOUBT]
        if barely_seen and self.averages_classes and not evaluation.get("withheld"):
            warnings.append(
                f"The {self.metric.name} counts {', '.join(barely_seen)} as much as any other class, on one or two "
                "patients. That alone can move it far, so compare rounds by the other classes' figures."
            )
        return warnings

    @property
    def label_names(self) -> list[str]:
        """What the labels are counted under."""
        return [*self.scheme.classes, self.scheme.no_finding, OOD]

    def count_labels(self, labels: Sequence[Annotation]) -> dict[str, int]:
        counts = Counter(name for annotation in labels for name in annotation.classes or [annotation.label])
        return {name: counts[name] for name in self.label_names}

    def scarcity_warnings(self, counts: Mapping[str, int]) -> list[str]:
        scarce = ", ".join(name for name in self.scheme.classes if counts[name] < FEW_LABELS)
        return [f"Fewer than {FEW_LABELS} labels: {scarce}. Their figures mean little yet."] if scarce else []

    def label_warnings(self, taught: Collection[str]) -> list[str]:
        missing = [name for name in self.scheme.classes if name not in taught]
        if not 0 < len(missing) < len(self.scheme.classes):
            return []
        return [f"No label yet, and so {self.untaught}: {', '.join(missing)}."]

    def doubts(self, labels: Sequence[Annotation], logits: np.ndarray, head: "Head") -> Iterator[Doubt]:
        return doubt_classes(labels, [annotation.label for annotation in labels], self.scheme.classes, logits)


def doubt_classes(
    labels: Sequence[Annotation], given: list[str], classes: list[str], logits: np.ndarray
) -> Iterator[Doubt]:
    """Yields the labels whose `given` class is not the likeliest. The logits are of the `classes`, and then of OOD."""
    names, counts = [*classes, OOD], Counter(given)
    for annotation, name, probabilities in zip(labels, given, scipy.special.softmax(logits, 1), strict=True):
        guess = names[probabilities.argmax()]
        if guess != name and counts[name] >= FEWEST_TO_DOUBT:
            yield Doubt(annotation, float(probabilities[names.index(name)]), guess, float(probabilities.max()))


def class_row(
    name: str, scores: np.ndarray, flagged: np.ndarray, positive: np.ndarray, resamples: PatientResamples
) -> ClassRow:
    """Returns the figures of one class against all other images."""
    return {
        "class": name,
        "images": int(positive.sum()),
        "patients": len(np.unique(resamples.patients[positive])),
        "other_patients": len(np.unique(resamples.patients[~positive])),
        "sensitivity": resamples.share(flagged, positive),
        "specificity": resamples.share(~flagged, ~positive),
        "auroc": resamples.auroc(scores, positive),
    }
