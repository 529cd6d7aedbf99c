"""The scoring of a model that gives each class a probability: sensitivity, ROC curves, calibration and mistakes."""

from abc import abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np

from diagnose.base.blocks import Block, Cell, Heading, Paragraph, Plot, PlotGrid, TextTable, first_of
from diagnose.evaluation.metrics import interval, percent, share
from diagnose.evaluation.patients import PatientResamples
from diagnose.evaluation.thresholds import CalibrationBin, operating_point, roc_points
from diagnose.evaluation.withholding import unless_withheld
from diagnose.problems.classification.class_rows import ClassRow, ClassScores, PerClassScoring, patients_in
from diagnose.problems.parts.scores import Case, CaseList, HeldOut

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
    calibrated: ClassVar[str] = "images"  # what `calibration` counts

    @abstractmethod
    def sides(self, held_out: HeldOut, index: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns the images that are known to have a class, and those that are known not to."""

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
        plots = []
        rows: list[list[Cell]] = []
        for index, row in enumerate(evaluation["classes"]):
            if row["withheld"]:
                continue
            positive, negative = self.sides(held_out, index)
            is_known = positive | negative
            scores, positive = held_out.predictions[is_known, index], positive[is_known]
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
