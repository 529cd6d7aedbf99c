"""The scoring of a model that gives each class a probability: whether those hold, and what thresholds would find."""

from abc import abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np

from diagnose.base.blocks import Block, Cell, Heading, Paragraph, Plot, PlotGrid, TextTable, first_of
from diagnose.evaluation.metrics import interval, percent, share
from diagnose.evaluation.patients import PatientResamples
from diagnose.evaluation.scores import CalibrationBin, calibration_errors, roc_points
from diagnose.evaluation.withholding import unless_withheld
from diagnose.problems.classification.class_rows import ClassEvaluation, ClassScores, PerClassScoring, patients_in
from diagnose.problems.parts.scores import CaseList, HeldOut, WorstCase

PROBABILITY_FIGURES = ("brier", "brier_of_constant", "calibration_error", "calibration_error_by_chance")
_MOST_PLOTS = 16
_LEGEND = [
    "Sensitivity: of the images of this class, the share that the model finds.",
    "Specificity: of the other images, the share that it does not take for this class.",
    "AUROC: how often it ranks an image of this class above another. 0.5 is guessing, and 1 is perfect.",
]
_ON_PROBABILITIES = (
    "The Brier score is the mean squared error of the probabilities, and 0 is perfect. The constant gives every image "
    "the same probabilities: the classes' shares among the scored images. The calibration error is the mean gap "
    "between how sure the model is and how often it is right."
)
_ON_CURVES = (
    "The model gives each class a probability. Flagging every image above a lower threshold finds more cases and "
    "raises more false alarms: each ROC curve shows that trade, and its dot is the threshold in the table. That is the "
    "one which the model is given when it is asked for this sensitivity. It comes from the training labels, with a "
    "margin for their number. An image that the gate refuses is neither found nor cleared, which can put the dot "
    "below the curve."
)
_JUDGED_BY = {
    "test": "The test set only judges it.",
    "cross-validation": "Without a test set, it is judged on the very labels that chose it.",
}
_ON_MISTAKES = (
    "The mistakes of which the model was surest. Sometimes it is the label that is wrong. Beside each image are what "
    "spoke for the model's answer, yellow most, and the nearest labelled images of other patients. Heat on a marker or "
    "a border means that the model has learnt that, and not the finding."
)


class Mistake(NamedTuple):
    id: str
    given: str
    guess: str
    confidence: float
    output: int  # the index of the class that it is about


class _ThresholdTrial(NamedTuple):
    plot: Plot
    cells: list[Cell]
    remark: str = ""


def _unflattered(held_out: HeldOut) -> np.ndarray:
    """Returns probabilities whose calibration has not seen the scored labels."""
    return held_out.predictions if held_out.calibrated_apart is None else held_out.calibrated_apart


class ProbabilityScoring(PerClassScoring[HeldOut, ClassScores]):
    """For a model that gives each class a probability."""

    calibrated: ClassVar[str] = "images"  # what `calibration` counts
    calibration_axes: ClassVar[tuple[str, str]] = ("Confidence", "Right")

    @abstractmethod
    def truth(self, held_out: HeldOut) -> np.ndarray:
        """Returns [image, class]: 1 where an image has the class, 0 where it has not, and less where unknown."""

    @abstractmethod
    def calibration(self, held_out: HeldOut, probabilities: np.ndarray) -> list[CalibrationBin]:
        """Returns how often what the model says comes true, by how sure these probabilities are of it."""

    @abstractmethod
    def brier(self, probabilities: np.ndarray, truth: np.ndarray) -> float:
        """Returns the Brier score."""

    @abstractmethod
    def mistakes(self, held_out: HeldOut) -> list[Mistake]:
        """Returns the wrong answers, in any order."""

    def with_probability_figures(self, evaluation: ClassScores, held_out: HeldOut) -> ClassScores:
        """Returns the evaluation with the Brier scores and the calibration errors."""
        probabilities, truth = _unflattered(held_out), self.truth(held_out)
        prevalence = (truth == 1).sum(0) / (truth >= 0).sum(0).clip(min=1)
        evaluation["brier"] = self.brier(probabilities, truth)
        evaluation["brier_of_constant"] = self.brier(prevalence, truth)
        errors = calibration_errors(self.calibration(held_out, probabilities))
        evaluation["calibration_error"], evaluation["calibration_error_by_chance"] = errors
        return evaluation

    def probability_text(self, evaluation: ClassEvaluation) -> list[Paragraph]:
        brier, constant = evaluation.get("brier"), evaluation.get("brier_of_constant")
        if brier is None or constant is None:
            return []
        text = (
            f"Brier score: {brier:.3f}, against a constant's {constant:.3f}. "
            f"Calibration error: {evaluation['calibration_error']:.3f}, where chance alone would give "
            f"about {evaluation['calibration_error_by_chance']:.3f}."
        )
        return [Paragraph(text=text, note=_ON_PROBABILITIES)]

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
        classes, output = evaluation["classes"], held_out.output
        shown = [index for index, row in enumerate(classes) if not row["withheld"]]
        flaggable = [index for index in shown if index or len(output.flagged_as(index)) == 1]  # not the lowest grade
        trials = [self._try_threshold(held_out, index, sensitivity) for index in flaggable]
        blocks: list[Block] = [Heading(f"Finding {percent(sensitivity, 0)} of a class")]
        if trials:
            blocks.append(Paragraph(note=f"{_ON_CURVES} {_JUDGED_BY[held_out.source]}"))
            blocks.append(PlotGrid([trial.plot for trial in trials[:_MOST_PLOTS]]))
            blocks += [Paragraph(note=note) for note in first_of(_MOST_PLOTS, len(trials), "The table has all.")]
            header = ["Class", "Flag a probability from", "Sensitivity", "Specificity"]
            remarks = [trial.remark for trial in trials if trial.remark]
            blocks.append(TextTable(header, [trial.cells for trial in trials], remarks))
        if len(shown) < len(classes):
            note = "A class whose figures are withheld above has no ROC curve either, for the same reason."
            blocks.append(Paragraph(note=note))
        return blocks

    def _try_threshold(self, held_out: HeldOut, index: int, sensitivity: float) -> _ThresholdTrial:
        """Returns what the class's threshold finds among the scored items, or why it has none."""
        name, members = held_out.output.flag_name(index), held_out.output.flagged_as(index)
        judged = held_out.only(self.truth(held_out)[:, index] >= 0)
        scores, is_case = judged.predictions[:, members].sum(1), (self.truth(judged)[:, members] == 1).any(1)
        plot = Plot("False alarms", "Sensitivity", [], roc_points(scores, is_case), caption=name)
        cases = held_out.case_scores[self.scheme.classes[index]]
        rank = cases.rank_for(sensitivity)
        if rank is None:
            remark = f"No threshold for {name}. {cases.shortfall(sensitivity)}"
            return _ThresholdTrial(plot, [name, "none", "-", "-"], remark)
        assert judged.is_refused is not None
        is_reached, is_accepted = scores >= cases.thresholds[rank], ~judged.is_refused
        resamples = PatientResamples(judged.patients)
        found = resamples.share(is_reached & is_accepted, is_case)
        spared = resamples.share(~is_reached & is_accepted, ~is_case)
        assert found and spared
        cells: list[Cell] = [name, cases.thresholds[rank], share(found), share(spared)]
        caveat = cases.caveat(sensitivity)
        remark = f"No margin for {name}. {caveat}" if caveat else ""
        return _ThresholdTrial(plot._replace(dots=[(1 - spared[0], found[0])]), cells, remark)

    def _calibration_plot(self, held_out: HeldOut) -> Plot:
        bins = self.calibration(held_out, _unflattered(held_out))
        caption = (
            f"Calibration: each dot is about {bins[0].images} {self.calibrated} of similar confidence, with its 95% "
            "interval. On the dashed line, the model's probabilities can be taken at their word. Below the line they "
            "are too high, and above it too low."
        )
        dots = [(confidence, right[0]) for _, confidence, right in bins if right]
        bars = [((confidence, right[1]), (confidence, right[2])) for _, confidence, right in bins if right]
        return Plot(*self.calibration_axes, dots, bars=bars, caption=caption)

    def cases(self, held_out: HeldOut) -> CaseList:
        surest_first = sorted(self.mistakes(held_out), key=lambda mistake: -mistake.confidence)
        cases = [
            WorstCase(row.id, row._asdict(), f"probability {row.confidence:.0%}", row.output) for row in surest_first
        ]
        columns = ["id", "path", "given", "guess", "confidence"]
        return CaseList("mistakes.csv", columns, cases, "Its mistakes", _ON_MISTAKES)
