"""The scores of boxes."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Self

import numpy as np

from diagnose.base.blocks import Block, Cell, Heading, Plot, PlotGrid, Text, TextTable
from diagnose.evaluation.box_scores import FALSE_RATES, IOU_LEVELS, BoxCurve, Detections, class_mean
from diagnose.evaluation.intervals import split_estimate
from diagnose.evaluation.metrics import Estimate, Metric, interval, share
from diagnose.evaluation.patients import PatientResamples
from diagnose.evaluation.withholding import too_few, unless_withheld
from diagnose.problems.classification.class_rows import ClassEvaluation, ClassRow
from diagnose.problems.detection.agreement import FEWEST_PATIENTS, BoxComparison
from diagnose.problems.detection.held_out import HeldOutBoxes
from diagnose.problems.detection.pictures import MarkedPicture
from diagnose.problems.detection.scored_boxes import detections_by_class
from diagnose.problems.parts.drawn_scores import DrawnScoring
from diagnose.problems.parts.scores import CaseList, WorstCase

_PICTURED = 12  # of the worst images
_LEAST_AP = 0.01
_MOST_COLUMNS = 4  # of classes in the table of sensitivities. With more, it has only their mean
_RATE_NAMES = [str(Fraction(rate)) for rate in FALSE_RATES]
_LEGEND = [
    "A box is right if it overlaps a reader's box of its class by half (IoU 0.5), and no surer box has taken that one.",
    "AP50: how often the model's boxes are right, averaged from its surest ones to finding all. AP50-95 also asks for "
    "ever closer overlaps.",
    "Sensitivity and precision are of the boxes that the model is sure of: the share of the readers' that it finds, "
    "and the share of its own that are right. A thing that the readers left without a box counts against the model.",
]
_ON_FROC = (
    "A lower threshold finds more of the readers' boxes, and gives more false ones. Each dot has its 95% interval."
)
_ON_CASES = (
    "The reader's boxes are on the left, and the model's on the right. A white frame marks one that the model missed, "
    "or that is false. Sometimes it is the reader who has overlooked a thing."
)


class BoxEvaluation(ClassEvaluation):
    patients_with_boxes: int
    ap: Estimate  # the mean of the classes' AP50-95
    false_rates: list[float]  # false positives an image, for `froc`
    froc: list[Estimate] | None  # the classes' mean sensitivity at each


@dataclass(frozen=True)
class ClassFigures:
    """Each array's last axis has the figure on the images themselves, and then on each resample of their patients."""

    precisions: np.ndarray  # [IOU_LEVELS, ...]: the average precisions
    sensitivities: np.ndarray  # [FALSE_RATES, ...]

    @classmethod
    def of(cls, detections: Detections, resamples: PatientResamples) -> Self:
        precisions, sensitivities = [], []
        for level in range(len(IOU_LEVELS)):
            exact = detections.curve(level)
            resampled = BoxCurve(*(resamples.sums(counts)[1:] for counts in detections.curves_by_image(level)))
            precisions.append(np.r_[exact.average_precision(), resampled.average_precision()])
            if level == 0:
                sensitivities = [np.r_[exact.sensitivity_at(at), resampled.sensitivity_at(at)] for at in FALSE_RATES]
        return cls(np.array(precisions), np.array(sensitivities))


class BoxScoring(DrawnScoring[HeldOutBoxes, BoxEvaluation]):
    metric = Metric("mean AP50")
    comparison_class = BoxComparison
    overall_figures = ("score", "ap", "froc")
    class_figures = ("ap50", "ap", "sensitivity", "precision", "false_per_image", "froc")
    fewest_patients = FEWEST_PATIENTS
    supporters = "scored patients have a box"
    needs = "boxes of two patients, or a test set"
    unscored_reason = "The boxes are not scored yet."
    unscored_advice = "`diagnose report` cross-validates the boxes, and `diagnose next --holdout N` draws a test set."
    cross_validation_note = "Each fold's network has fewer images, and less training."
    draft_figure = "likeness"

    def measure(self, held_out: HeldOutBoxes) -> BoxEvaluation:
        """Every box counts once, as in COCO. The means are over the classes of which a reader has drawn a box."""
        resamples, by_class = PatientResamples(held_out.patients), detections_by_class(list(held_out.images))
        figures = [ClassFigures.of(detections, resamples) for detections in by_class]
        boxes = np.column_stack([detections.boxes for detections in by_class])
        precisions = class_mean(np.array([each.precisions for each in figures]))
        sensitivities = class_mean(np.array([each.sensitivities for each in figures]))
        score, ends = split_estimate(resamples.of_things(precisions[0], boxes))
        return {
            "task": "detection",
            **held_out.counts,
            "patients_with_boxes": len(np.unique(held_out.patients[boxes.any(1)])),
            "score": score,
            "score_interval": ends,
            "ap": resamples.of_things(precisions.mean(0), boxes),
            "false_rates": list(FALSE_RATES),
            "froc": [resamples.of_things(at_rate, boxes) for at_rate in sensitivities],
            "classes": [_row(*one, resamples) for one in zip(self.scheme.classes, by_class, figures, strict=True)],
        }

    def support(self, evaluation: BoxEvaluation) -> int:
        return evaluation["patients_with_boxes"]

    def class_reason(self, evaluation: BoxEvaluation, row: ClassRow) -> str | None:
        return too_few("scored patients have a box of the class", row["patients"], FEWEST_PATIENTS)

    def like_chance(self, evaluation: BoxEvaluation) -> str | None:
        score = evaluation["score"]
        return "it finds next to none of the readers' boxes" if score is not None and score < _LEAST_AP else None

    def explain_score(self, evaluation: BoxEvaluation) -> str:
        return (
            "How well the model finds the readers' boxes without adding false ones, averaged over the classes. "
            "0 is not at all, and 1 is all of them before any false one."
        )

    def table(self, evaluation: BoxEvaluation) -> TextTable:
        rows: list[list[Cell]] = []
        for row in evaluation["classes"]:
            false = "-" if row["false_per_image"] is None else f"{row['false_per_image']:.2f}"
            figures = [interval(row["ap50"]), interval(row["ap"]), share(row["sensitivity"]), share(row["precision"])]
            cells = [unless_withheld(row, figure) for figure in (*figures, false)]
            rows.append([row["class"], row["boxes"], *cells])
        header = ["Class", "Boxes", "AP50", "AP50-95", "Sensitivity", "Precision", "False an image"]
        remarks = [f"Mean AP50-95: {interval(evaluation['ap'])}."] if evaluation["ap"] else []
        return TextTable(header, rows, remarks, _LEGEND)

    def blocks(self, evaluation: BoxEvaluation) -> list[Text]:
        columns = [(row["class"], row["froc"]) for row in evaluation["classes"] if row["froc"]]
        if len(columns) > _MOST_COLUMNS:
            columns = []
        if evaluation["froc"] and sum(row["boxes"] > 0 for row in evaluation["classes"]) > 1:
            columns.append(("Mean", evaluation["froc"]))
        if not columns:
            return super().blocks(evaluation)
        names, curves = zip(*columns, strict=True)
        rows: list[list[Cell]] = [[rate, *map(share, at)] for rate, *at in zip(_RATE_NAMES, *curves, strict=True)]
        return [*super().blocks(evaluation), TextTable(["Sensitivity, by false boxes an image", *names], rows)]

    def curves(self, held_out: HeldOutBoxes, evaluation: BoxEvaluation, sensitivity: float) -> list[Block]:
        by_class = zip(evaluation["classes"], detections_by_class(list(held_out.images)), strict=True)
        plots = [_froc_plot(row["class"], row["froc"], detections) for row, detections in by_class if row["froc"]]
        return [Heading("Found against false (FROC)"), _ON_FROC, PlotGrid(plots)] if plots else []

    def cases(self, held_out: HeldOutBoxes) -> CaseList:
        """Every image with a mistake is listed, and the one with most comes first."""
        wrong = [(key, image) for key, image in zip(held_out.keys, held_out.images, strict=True) if image.mistakes]
        cases: list[WorstCase] = []
        for key, image in sorted(wrong, key=lambda case: -case[1].mistakes):
            cells = {
                "boxes": len(image.truth),
                "missed": int(image.is_missed.sum()),
                "false": int(image.is_false.sum()),
            }
            overlays = []
            if len(cases) < _PICTURED:
                picture = MarkedPicture(held_out.project, key)
                overlays = [picture.of_reader(image), picture.of_model(image)]
            cases.append(WorstCase(key, cells, image.summary, overlays=overlays))
        columns = ["id", "path", "boxes", "missed", "false", "disputed"]
        return CaseList("cases.csv", columns, cases, "The worst images", _ON_CASES)


def _row(name: str, detections: Detections, figures: ClassFigures, resamples: PatientResamples) -> ClassRow:
    boxes, (right, false) = detections.boxes, detections.shown_by_image()

    def share_right(things: np.ndarray) -> Estimate:
        totals = resamples.sums(things)
        return resamples.of_things(resamples.sums(right) / np.where(totals > 0, totals, np.nan), things)

    return {
        "class": name,
        "images": int((boxes > 0).sum()),
        "patients": len(np.unique(resamples.patients[boxes > 0])),
        "boxes": int(boxes.sum()),
        "ap50": resamples.of_things(figures.precisions[0], boxes),
        "ap": resamples.of_things(figures.precisions.mean(0), boxes),
        "sensitivity": share_right(boxes),
        "precision": share_right(right + false),
        "false_per_image": float(false[detections.is_judged].mean()) if detections.is_judged.any() else None,
        "froc": [resamples.of_things(at_rate, boxes) for at_rate in figures.sensitivities] if boxes.any() else None,
    }


def _froc_plot(name: str, estimates: list[Estimate], detections: Detections) -> Plot:
    """The rates double from tick to tick."""
    curve, (least, *_, most) = detections.curve(), FALSE_RATES
    places = np.linspace(0, 1, 20 * (len(FALSE_RATES) - 1) + 1)
    line = [[place, float(curve.sensitivity_at(least * (most / least) ** place)[0])] for place in places.tolist()]
    ticks = list(zip(np.linspace(0, 1, len(FALSE_RATES)).tolist(), filter(None, estimates), strict=True))
    dots = [[place, value] for place, (value, _, _) in ticks]
    bars = [([place, low], [place, high]) for place, (_, low, high) in ticks]
    return Plot("False boxes an image", "Sensitivity", dots, line, bars, name, across_ticks=_RATE_NAMES)
