"""The scoring that problems with classes share: a row of figures for each class, and curves of its probabilities."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar, NamedTuple, NotRequired, TypedDict, TypeVar

import numpy as np
import scipy

from diagnose.base.blocks import Block, Cell, Heading, Paragraph, Plot, PlotGrid, TextTable, first_of
from diagnose.data.labels import OOD
from diagnose.evaluation.metrics import Estimate, interval, percent, share
from diagnose.evaluation.patients import PatientResamples
from diagnose.evaluation.scores import CalibrationBin, operating_point, roc_points
from diagnose.evaluation.withholding import Figures, too_few, unless_withheld, without
from diagnose.problems.parts.annotations import Annotation
from diagnose.problems.parts.scores import Case, CaseList, Doubt, Evaluation, HeldOut, Items, Scoring

if TYPE_CHECKING:
    from diagnose.learning.head import Head

FEW_LABELS = 10
FEWEST_TO_DOUBT = 3  # labels of a class; with fewer, a model that is denied one hardly knows the class
_MOST_PLOTS = 16
_LEGEND = [
    "Sensitivity: of the images of this class, the share that the model finds.",
    "Specificity: of the other images, the share that it does not take for this class.",
    "AUROC: how often it ranks an image of this class above another. 0.5 is guessing, and 1 is perfect.",
]
_ON_CURVES = (
    "The model gives each class a probability. Flagging every image above a lower threshold finds more cases and "
    "raises more false alarms: each ROC curve shows that trade, and its dot is the threshold in the table. The "
    "thresholds were chosen on these same images, so expect a little less on new ones."
)
_ON_MISTAKES = (
    "The mistakes of which the model was surest. Sometimes it is the label that is wrong. Beside each image are what "
    "spoke for the model's answer, yellow most, and the nearest labelled images of other patients. Heat on a marker or "
    "a border means that the model has learnt that, and not the finding."
)

OfClass = TypedDict("OfClass", {"class": str})  # a key that is a keyword


class ClassRow(OfClass, Figures):
    """One class's figures. Each problem has those of one of the two groups."""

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


class ClassEvaluation(Evaluation):
    classes: list[ClassRow]


ClassScores = TypeVar("ClassScores", bound=ClassEvaluation)


def patients_in(row: ClassRow) -> int:
    """Returns the number of patients who have the class."""
    return row.get("patients", row["images"])


class PerClassScoring(Scoring[Items, ClassScores]):
    class_figures: ClassVar[tuple[str, ...]] = ("sensitivity", "specificity", "auroc")
    needs = "labels of two classes from two patients, or a labelled test set"
    untaught: ClassVar[str] = "never predicted"  # what becomes of a class without a label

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

    def score_warnings(self, evaluation: ClassScores) -> list[str]:
        warnings = super().score_warnings(evaluation)
        absent = [row["class"] for row in evaluation["classes"] if not row["images"]]
        if absent and evaluation["source"] == "test":
            warnings.append(f"No test image is of {', '.join(absent)}, so the test covers only the other classes.")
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


class Mistake(NamedTuple):
    id: str
    given: str
    guess: str
    confidence: float
    output: int  # the index of the class that it is about


class ProbabilityScoring(PerClassScoring[HeldOut, ClassScores]):
    """For a model that gives each class a probability."""

    calibrated: ClassVar[str] = "images"  # what `calibration` counts

    @abstractmethod
    def truth(self, held_out: HeldOut) -> np.ndarray:
        """Returns [image, class]: 1 where an image has the class, 0 where it has not, and less where unknown."""

    @abstractmethod
    def calibration(self, held_out: HeldOut) -> list[CalibrationBin]:
        """Returns how often the model is right, by how sure it is."""

    @abstractmethod
    def mistakes(self, held_out: HeldOut) -> list[Mistake]:
        """Returns the wrong answers, in any order."""

    def test_size(self, evaluation: ClassScores) -> str:
        """It names the smallest class, to which the score gives a whole share."""
        smallest = min((row for row in evaluation["classes"] if row["images"]), key=patients_in)
        return f"{super().test_size(evaluation)}, {patients_in(smallest):,} of them with {smallest['class']}"

    def table(self, evaluation: ClassScores) -> TextTable:
        rows: list[list[Cell]] = []
        for row in evaluation["classes"]:
            figures = share(row["sensitivity"]), share(row["specificity"]), interval(row["auroc"])
            cells = [unless_withheld(row, figure) for figure in figures]
            rows.append([row["class"], row["images"], row.get("patients", "-"), *cells])
        return TextTable(["Class", "Images", "Patients", "Sensitivity", "Specificity", "AUROC"], rows, legend=_LEGEND)

    def curves(self, held_out: HeldOut, evaluation: ClassScores, sensitivity: float) -> list[Block]:
        blocks = self._roc_curves(held_out, evaluation, sensitivity)
        if self.score(evaluation):
            blocks += [Heading("Can its confidence be believed?"), self._calibration_plot(held_out)]
        return blocks

    def _roc_curves(self, held_out: HeldOut, evaluation: ClassScores, sensitivity: float) -> list[Block]:
        """The ROC curve and the threshold of each class whose figures are not withheld."""
        plots, truth = [], self.truth(held_out)
        rows: list[list[Cell]] = []
        for index, row in enumerate(evaluation["classes"]):
            if row["withheld"]:
                continue
            is_known = truth[:, index] >= 0
            scores, positive = held_out.predictions[is_known, index], truth[is_known, index] == 1
            point = operating_point(scores, positive, sensitivity, PatientResamples(held_out.patients[is_known]))
            assert point.sensitivity and point.specificity
            dot = 1 - point.specificity[0], point.sensitivity[0]
            plots.append(Plot("False alarms", "Sensitivity", [dot], roc_points(scores, positive), caption=row["class"]))
            rows.append([row["class"], point.threshold, share(point.sensitivity), share(point.specificity)])
        blocks: list[Block] = [Heading(f"Finding {percent(sensitivity, 0)} of a class")]
        if plots:
            blocks += [Paragraph(note=_ON_CURVES), PlotGrid(plots[:_MOST_PLOTS])]
            blocks += [Paragraph(note=note) for note in first_of(_MOST_PLOTS, len(plots), "The table has all.")]
            blocks.append(TextTable(["Class", "Flag a probability from", "Sensitivity", "Specificity"], rows))
        if len(plots) < len(evaluation["classes"]):
            note = "A class whose figures are withheld above has no ROC curve either, for the same reason."
            blocks.append(Paragraph(note=note))
        return blocks

    def _calibration_plot(self, held_out: HeldOut) -> Plot:
        bins = self.calibration(held_out)
        caption = (
            f"Calibration: each dot is about {bins[0].images} {self.calibrated} of similar confidence, with its 95% "
            "interval. On the dashed line, its confidence can be read as the chance of being right. Below the line it "
            "is too sure, and above it too modest."
        )
        dots = [(confidence, right[0]) for _, confidence, right in bins if right]
        bars = [((confidence, right[1]), (confidence, right[2])) for _, confidence, right in bins if right]
        return Plot("Confidence", "Right", dots, bars=bars, caption=caption)

    def cases(self, held_out: HeldOut) -> CaseList:
        surest_first = sorted(self.mistakes(held_out), key=lambda mistake: -mistake.confidence)
        cases = [Case(row.id, row._asdict(), f"{row.confidence:.0%} sure", row.output) for row in surest_first]
        columns = ["id", "path", "given", "guess", "confidence"]
        return CaseList("mistakes.csv", columns, cases, "Its mistakes", _ON_MISTAKES)
