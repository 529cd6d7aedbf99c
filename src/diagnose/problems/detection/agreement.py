"""How far two readers draw the same boxes."""

from collections import defaultdict
from itertools import combinations
from typing import cast

import numpy as np

from diagnose.base.blocks import MOST_ROWS, Cell, Text, TextTable
from diagnose.evaluation.metrics import Estimate, interval
from diagnose.evaluation.withholding import too_few, unless_withheld, without
from diagnose.problems.classification.agreement import KappaAgreement, KappaComparison
from diagnose.problems.classification.class_rows import OfClass
from diagnose.problems.detection.boxes import SAME_OBJECT, Boxes, overlaps
from diagnose.problems.detection.joining import matched
from diagnose.problems.detection.store import BoxStore
from diagnose.problems.parts.agreement import ALL_IN_JSON, Agreement, OnItems, Panels
from diagnose.problems.parts.drawn_scores import ON_CLASSES

FEWEST_PATIENTS = 5  # an image's boxes say more than a class does
_REMARK = (
    f"Two boxes of a class match from an overlap (IoU) of {SAME_OBJECT}. Agreement is the share of both readers' boxes "
    "that have a match, which is their F1. A model can hardly be shown to do better than this."
)


class MatchedBoxes(OfClass, OnItems):
    """Two readers' boxes of one class, on the items where both judged it. `patients` have one by either reader."""

    readers: list[str]
    boxes: list[int]  # of each reader
    matches: int
    agreement: Estimate
    overlap: float | None  # the mean IoU of the matches


class BoxAgreement(KappaAgreement):
    matched_boxes: list[MatchedBoxes]


class BoxComparison(KappaComparison):
    includes_model = False

    def measure(self, panels: Panels, counts: Agreement) -> BoxAgreement:
        store, classes = BoxStore.of(panels.project), self.scheme.classes
        tallies: dict[tuple[str, str, int], dict[str, list[float]]] = defaultdict(dict)
        for key, reads in panels.reads.items():
            drawn = sorted(
                (read for read in reads if read.mask and store.holds(read.mask)), key=lambda read: read.reader
            )
            boxes = {read.mask: store.read(read.mask).boxes for read in drawn}
            for one, other in combinations(drawn, 2):
                unjudged = {*one.unjudged(classes), *other.unjudged(classes)}
                for place, tally in enumerate(_tallies(boxes[one.mask], boxes[other.mask], len(classes)).tolist()):
                    if classes[place] not in unjudged:
                        tallies[one.reader, other.reader, place][key] = tally
        rows = [
            _row(panels, [one, other], classes[place], by_item)
            for (one, other, place), by_item in sorted(tallies.items())
        ]
        return {**super().measure(panels, counts), "matched_boxes": [row for row in rows if any(row["boxes"])]}

    def blocks(self, agreement: KappaAgreement) -> list[Text]:
        rows: list[list[Cell]] = []
        for row in cast(BoxAgreement, agreement)["matched_boxes"]:
            overlap = None if row["overlap"] is None else [row["overlap"]]
            figures = [unless_withheld(row, interval(figure)) for figure in (row["agreement"], overlap)]
            boxes = " and ".join(f"{count:,}" for count in row["boxes"])
            rows.append(
                [f"{' and '.join(row['readers'])}: {row['class']}", row["items"], boxes, row["matches"], *figures]
            )
        if not rows:
            return super().blocks(agreement)
        header = ["Pair and class", "Images", "Boxes", "Matches", "Agreement", "Overlap of the matches"]
        return [
            TextTable(header, rows, [_REMARK]).first(MOST_ROWS, ALL_IN_JSON),
            ON_CLASSES,
            *super().blocks(agreement),
        ]


def _tallies(first: Boxes, second: Boxes, classes: int) -> np.ndarray:
    """For each class: the boxes of each side, the matches, and the sum of the matches' overlaps."""
    ours, theirs = matched(first, second).T
    shared, paired = overlaps(first.corners, second.corners)[ours, theirs], first.classes[ours]
    counts = [np.bincount(places, minlength=classes) for places in (first.classes, second.classes, paired)]
    return np.column_stack([*counts, np.bincount(paired, shared, minlength=classes)])


def _row(panels: Panels, readers: list[str], name: str, by_item: dict[str, list[float]]) -> MatchedBoxes:
    tallies, resamples = np.array(list(by_item.values())), panels.resamples(by_item)
    first, second, matches, shared = resamples.sums(tallies).T
    things = tallies[:, 0] + tallies[:, 1] - tallies[:, 2]
    row: MatchedBoxes = {
        "readers": readers,
        "class": name,
        "items": len(by_item),
        "patients": len(np.unique(resamples.patients[things > 0])),
        "boxes": [int(first[0]), int(second[0])],
        "matches": int(matches[0]),
        "agreement": resamples.of_things(2 * matches / np.where(first + second > 0, first + second, np.nan), things),
        "overlap": float(shared[0] / matches[0]) if matches[0] else None,
    }
    reason = too_few("patients read by both have such a box", row["patients"], FEWEST_PATIENTS)
    return without(row, ["agreement", "overlap"], reason)
