"""The scores of findings, and the readers' agreement on them. Each finding is a yes or no of its own.

The targets have a column for each finding, of 1, 0 and less for unknown.
"""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
import scipy

from diagnose.base.blocks import Cell, Text, TextTable
from diagnose.data.labels import BAR, OOD
from diagnose.evaluation.intervals import percentiles, split_estimate
from diagnose.evaluation.metrics import Estimate, Metric
from diagnose.evaluation.patients import PatientResamples
from diagnose.evaluation.scores import CalibrationBin, calibration
from diagnose.problems.classification.agreement import FindingKappas, KappaAgreement, KappaComparison
from diagnose.problems.classification.class_rows import FEWEST_TO_DOUBT, ClassEvaluation, class_row
from diagnose.problems.classification.probabilities import PROBABILITY_FIGURES, Mistake, ProbabilityScoring
from diagnose.problems.parts.agreement import Agreement, Panels, cell, withhold_agreement
from diagnose.problems.parts.annotations import Annotation
from diagnose.problems.parts.scores import USABLE, Doubt, HeldOut

if TYPE_CHECKING:
    from diagnose.learning.head import Head

_DOUBTFUL = 0.2  # with many findings, nearly every image has one at less than a half
_WHOLE_ANSWERS = "The figures below are on whole answers, which agree only if every finding does."
_ON_THRESHOLDS = (
    "Threshold: the probability from which the model names a finding. It flags as many training images as the "
    "readers did."
)


def mean_auroc(probabilities: np.ndarray, targets: np.ndarray, patients: np.ndarray) -> Estimate:
    """Returns the mean over the findings that some images have and some lack. They are resampled together."""
    resamples, areas = PatientResamples(patients), []
    for scores, column in zip(probabilities.T, targets.T, strict=True):
        if (column == 1).any() and (column == 0).any():
            areas.append(resamples.aurocs(scores, column == 1, column == 0))
    if not areas:
        return None
    means = np.ma.masked_invalid(areas).mean(0).filled(np.nan)  # a resample may lack one side of every finding
    return percentiles(means.clip(0, 1))


class FindingComparison(KappaComparison):
    def measure(self, panels: Panels, counts: Agreement) -> KappaAgreement:
        findings = [self._finding(panels, name) for name in self.scheme.classes]
        return {**super().measure(panels, counts), "findings": findings}

    def _finding(self, panels: Panels, name: str) -> FindingKappas:
        """As a question of yes or no, among the readers who have judged it."""
        judged = panels.relabelled(
            lambda read: str(name in read.present) if name in (*read.present, *read.absent) else "",
            {key: str(name in guess.split(BAR)) for key, guess in panels.guesses.items()},
        )
        row: FindingKappas = {
            "class": name,
            "items": len(judged.reads),
            "patients": judged.count_patients(judged.reads),
            **self.kappas(judged),
            "model": self.model_kappa(judged),
        }
        return withhold_agreement(row, ["kappa", "alpha"], row["patients"])

    def blocks(self, agreement: KappaAgreement) -> list[Text]:
        rows: list[list[Cell]] = []
        for row in agreement["findings"]:
            of_model = cell(row["model"], "kappa") if row["model"] else "-"
            rows.append([row["class"], row["items"], cell(row, "kappa"), cell(row, "alpha"), of_model])
        header = ["Finding", "Images", "Fleiss's kappa", "Krippendorff's alpha", "The model's kappa with a reader"]
        return [TextTable(header, rows), _WHOLE_ANSWERS, *super().blocks(agreement)]


class FindingScoring(ProbabilityScoring[ClassEvaluation]):
    metric = Metric("mean AUROC")
    averages_classes = True
    comparison_class = FindingComparison
    supporters = "scored patients have any one finding, or too few lack it"
    calibrated = "answers, a yes or no on one finding,"
    calibration_axes = ("Probability", "Present")
    overall_figures = ("score", *PROBABILITY_FIGURES)

    def truth(self, held_out: HeldOut) -> np.ndarray:
        """The targets without the head's last column, which is for OOD."""
        return held_out.targets[:, : len(self.scheme.classes)]

    def measure(self, held_out: HeldOut) -> ClassEvaluation:
        """Each finding is scored on the images where it is known."""
        truth, rows = self.truth(held_out), []
        thresholds = np.array(held_out.output.thresholds).tolist()
        for index, (name, threshold) in enumerate(zip(self.scheme.classes, thresholds, strict=True)):
            is_known = truth[:, index] >= 0
            scores, resamples = held_out.predictions[is_known, index], PatientResamples(held_out.patients[is_known])
            row = class_row(name, scores, scores >= threshold, truth[is_known, index] == 1, resamples)
            row["threshold"] = threshold
            rows.append(row)
        score, ends = split_estimate(mean_auroc(held_out.predictions, truth, held_out.patients))
        evaluation: ClassEvaluation = {**held_out.counts, "score": score, "score_interval": ends, "classes": rows}
        return self.with_probability_figures({"task": "multilabel", **evaluation}, held_out)

    def support(self, evaluation: ClassEvaluation) -> int:
        return max(min(row["patients"], row["other_patients"]) for row in evaluation["classes"])

    def explain_score(self, evaluation: ClassEvaluation) -> str:
        return "The average over the findings. Each is scored only on the images where a reader has judged it."

    def table(self, evaluation: ClassEvaluation) -> TextTable:
        table = super().table(evaluation)
        rows = [[*cells, row["threshold"]] for cells, row in zip(table.rows, evaluation["classes"], strict=True)]
        return TextTable([*table.header, "Threshold"], rows, legend=[*table.legend, _ON_THRESHOLDS])

    def calibration(self, held_out: HeldOut, probabilities: np.ndarray) -> list[CalibrationBin]:
        rows, columns = np.nonzero(self.truth(held_out) >= 0)
        is_present = held_out.targets[rows, columns] == 1
        return calibration(probabilities[rows, columns], is_present, PatientResamples(held_out.patients[rows]))

    def brier(self, probabilities: np.ndarray, truth: np.ndarray) -> float:
        """It is the mean over every yes or no that a reader has given."""
        return float(np.square(probabilities - truth)[truth >= 0].mean())

    def mistakes(self, held_out: HeldOut) -> list[Mistake]:
        """There is one for each finding that is wrong."""
        truth, mistakes = self.truth(held_out), []
        is_wrong = (truth >= 0) & ((held_out.predictions >= np.array(held_out.output.thresholds)) != (truth == 1))
        for row, index in np.argwhere(is_wrong).tolist():
            key, name, score = held_out.keys[row], self.scheme.classes[index], float(held_out.predictions[row, index])
            if truth[row, index]:
                mistakes.append(Mistake(key, name, f"no {name}", 1 - score, index))
            else:
                mistakes.append(Mistake(key, f"no {name}", name, score, index))
        return mistakes

    def doubts(self, labels: Sequence[Annotation], logits: np.ndarray, head: "Head") -> Iterator[Doubt]:
        """The guess is the label with its most doubted yes or no turned round."""
        counts = self.count_labels(labels)
        for label, row in zip(labels, scipy.special.expit(logits).tolist(), strict=True):
            p_yes = dict(zip([*self.scheme.classes, OOD], row, strict=True))
            said_yes = [OOD] if label.label == OOD else label.present
            said_no = [*label.absent, OOD] if label.is_set else []
            support = {name: p_yes[name] for name in said_yes} | {name: 1 - p_yes[name] for name in said_no}
            candidates = [(p, name) for name, p in support.items() if counts[name] >= FEWEST_TO_DOUBT]
            p_given, name = min(candidates, default=(1, ""))
            if p_given >= _DOUBTFUL:
                continue
            if name == OOD:
                guess = OOD if label.is_set else USABLE
            else:
                guess = self.scheme.joined({name}.symmetric_difference(label.present))
            yield Doubt(label, p_given, guess, 1 - p_given)
