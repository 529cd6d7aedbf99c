"""The scores of masks, and how far the masks of two readers overlap."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from diagnose.base.blocks import MOST_ROWS, Cell, Text, TextTable
from diagnose.evaluation.intervals import split_estimate
from diagnose.evaluation.mask_scores import FIGURES, case_dice
from diagnose.evaluation.metrics import Metric, interval
from diagnose.evaluation.patients import patient_mean
from diagnose.evaluation.withholding import too_few, unless_withheld, without
from diagnose.imaging.contact_sheets import with_mask
from diagnose.problems.classification.agreement import KappaAgreement, KappaComparison, Overlap
from diagnose.problems.classification.class_rows import ClassEvaluation, ClassRow
from diagnose.problems.parts.agreement import ALL_IN_JSON, Agreement, Panels
from diagnose.problems.parts.drawn_scores import ON_CLASSES, DrawnScoring
from diagnose.problems.parts.scores import CaseList, ScoredItems, WorstCase
from diagnose.problems.segmentation.overlap import overlap
from diagnose.problems.segmentation.store import MaskStore

_FEWEST_PATIENTS = 3  # a mask says far more than a class does
_LEGEND = [
    "Surface distance: how far the two outlines lie apart on average. HD95: how far at worst, leaving out the "
    "farthest 5%.",
    "Missed: images on which only one of the two masks has the class. They have a Dice of 0, and no distance.",
]
_ON_CASES = (
    "The reader's mask is on the left, and the model's on the right. Of a volume, this is the slice on which they "
    "differ most. What nobody judged is veiled in grey, and is not scored. Sometimes it is the reader's mask that is "
    "wrong."
)


@dataclass(frozen=True)
class HeldOutMasks(ScoredItems):
    figures: np.ndarray  # [items, classes, FIGURES]
    unit: str  # of distances
    worst: dict[str, tuple[np.ndarray, np.ndarray, np.ndarray]]  # a slice of each, its reader's mask and the model's


class MaskEvaluation(ClassEvaluation):
    unit: str


class MaskComparison(KappaComparison):
    includes_model = False

    def measure(self, panels: Panels, counts: Agreement) -> KappaAgreement:
        dice_by_pair: dict[tuple[str, str], dict[str, float]] = defaultdict(dict)
        store = MaskStore.of(panels.project)
        for key, reads in panels.reads.items():
            drawn = sorted((read.reader, read.mask) for read in reads if read.mask)
            for (one, first), (other, second) in combinations(drawn, 2):
                dice = overlap(store, first, second)
                if dice is not None:
                    dice_by_pair[one, other][key] = dice
        overlaps = []
        for readers, by_item in sorted(dice_by_pair.items()):
            patients = np.array([panels.patient_of(key) for key in by_item])
            mean = patient_mean(np.array(list(by_item.values())), patients, (0, 1))
            reason = too_few("patients have been outlined by both", len(set(patients)), _FEWEST_PATIENTS)
            overlaps.append(without(Overlap(readers=list(readers), items=len(by_item), dice=mean), ["dice"], reason))
        return {**super().measure(panels, counts), "overlaps": overlaps}

    def blocks(self, agreement: KappaAgreement) -> list[Text]:
        rows: list[list[Cell]] = [
            [" and ".join(row["readers"]), row["items"], unless_withheld(row, interval(row["dice"]))]
            for row in agreement["overlaps"]
        ]
        if not rows:
            return super().blocks(agreement)
        header = ["Pair", "Images that both outlined", "Dice between their masks"]
        table = TextTable(header, rows, ["A model can hardly be shown to do better than this."])
        return [table.first(MOST_ROWS, ALL_IN_JSON), ON_CLASSES, *super().blocks(agreement)]


class MaskScoring(DrawnScoring[HeldOutMasks, MaskEvaluation]):
    metric = Metric("Dice")
    comparison_class = MaskComparison
    class_figures = FIGURES
    fewest_patients = _FEWEST_PATIENTS
    supporters = "patients have a scored mask"
    needs = "masks of two patients, or a test set"
    unscored_reason = "The masks are not scored yet."
    unscored_advice = "`diagnose report` cross-validates the masks, and `diagnose next --holdout N` draws a test set."
    cross_validation_note = "Each fold's network has fewer masks, and half the training."
    draft_figure = "Dice"

    def measure(self, held_out: HeldOutMasks) -> MaskEvaluation:
        """A patient's items are averaged first, so that each patient counts once."""
        patients = held_out.patients
        rows: list[ClassRow] = []
        for name, (dice, surface, hd95) in zip(self.scheme.classes, held_out.figures.transpose(1, 2, 0), strict=True):
            is_held = ~np.isnan(dice)
            rows.append(
                {
                    "class": name,
                    "images": int(is_held.sum()),
                    "patients": len(np.unique(patients[is_held])),
                    "missed": int(((dice == 0) & np.isnan(surface)).sum()),
                    "dice": patient_mean(dice, patients, (0, 1)),
                    "surface": patient_mean(surface, patients),
                    "hd95": patient_mean(hd95, patients),
                }
            )
        evaluation: MaskEvaluation = {"task": "segmentation", **held_out.counts, "unit": held_out.unit, "classes": rows}
        mean_dice = patient_mean(case_dice(held_out.figures), patients, (0, 1))
        evaluation["score"], evaluation["score_interval"] = split_estimate(mean_dice)
        return evaluation

    def class_reason(self, evaluation: MaskEvaluation, row: ClassRow) -> str | None:
        return too_few("scored patients have the class in either mask", row["patients"], _FEWEST_PATIENTS)

    def table(self, evaluation: MaskEvaluation) -> TextTable:
        unit, rows = evaluation["unit"], []
        for row in evaluation["classes"]:
            figures = [unless_withheld(row, interval(figure)) for figure in (row["dice"], row["surface"], row["hd95"])]
            rows.append([row["class"], row["images"], *figures, row["missed"]])
        header = ["Class", "Images", "Dice", f"Surface distance ({unit})", f"HD95 ({unit})", "Missed"]
        return TextTable(header, rows, legend=_LEGEND)

    def explain_score(self, evaluation: MaskEvaluation) -> str:
        return (
            "How far the model's mask overlaps the reader's, averaged over classes and patients. "
            "0 is not at all, and 1 is exactly."
        )

    def cases(self, held_out: HeldOutMasks) -> CaseList:
        """Every item is listed."""
        columns = [f"{figure}:{name}" for name in self.scheme.classes for figure in FIGURES]
        dice, cases = case_dice(held_out.figures), []
        for row in np.argsort(dice, kind="stable"):
            key = held_out.keys[row]
            figures = [None if np.isnan(value) else float(value) for value in held_out.figures[row].ravel()]
            cells = {"dice": float(dice[row]), **dict(zip(columns, figures, strict=True))}
            image, *masks = held_out.worst.get(key, [np.empty(0)])
            cases.append(
                WorstCase(key, cells, f"Dice {dice[row]:.2f}", overlays=[with_mask(image, mask) for mask in masks])
            )
        return CaseList("cases.csv", ["id", "path", "dice", *columns, "disputed"], cases, "The worst cases", _ON_CASES)
