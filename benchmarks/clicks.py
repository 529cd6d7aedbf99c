"""How many boxes and clicks a simulated reader needs to reach Dice 0.90, and how far an outline is carried.

The reader works on one slice of each patient, through the functions that serve the page. They drag a box around any
main piece that has no outline, with each side up to 5% off. Otherwise they click near the middle of the deepest error.
click_cases.py says who the patients are. Drafts and encoded slices are made once, and kept in --work.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from click_cases import Patient, drafts_of, patients_of
from ledger import Case, ledger_parser, print_table, results_of
from scipy import ndimage

from diagnose.problems.segmentation.prompts.carrying import Origin, carried
from diagnose.problems.segmentation.prompts.network import SIDE
from diagnose.problems.segmentation.prompts.outliner import Click, Outliner, main_pieces
from diagnose.problems.segmentation.prompts.outlining import prompted
from diagnose.problems.segmentation.prompts.sights import Area

GOAL, CAP, AT_LEAST = 0.9, 20, 3  # a Dice, and numbers of prompts
BOX_ERROR, NEAR_MIDDLE, MAIN_PIECE = 0.05, 0.75, 0.2
CARRIED, THICK_SLICES = 8, 28  # patients whose volumes have at most so many slices
ARMS = {
    "clicks": "Clicks alone",
    "boxes": "Boxes, then clicks",
    "draft": "The draft, then clicks",
    "redrawn": "The draft as the model's prompt, redrawn whole",
}


def dice(one: np.ndarray, other: np.ndarray) -> float:
    return float(2 * (one & other).sum() / max(1, one.sum() + other.sum()))


class Reader:
    def __init__(self, outliner: Outliner, truth: np.ndarray, random: np.random.Generator, arm: str) -> None:
        self.outliner, self.truth, self.random, self.arm = outliner, truth, random, arm
        self.unboxed = [] if arm == "clicks" else main_pieces(truth, MAIN_PIECE, CAP)
        self.boxes: list[Area] = []
        self.clicks: list[Click] = []

    def improved(self, mask: np.ndarray) -> np.ndarray:
        """Returns the mask after one more box or click."""
        self.unboxed = [piece for piece in self.unboxed if not (piece & mask).any()]
        if self.unboxed:
            self.boxes.append(self._box(self.unboxed.pop(0)))
            self.clicks = []
        else:
            self.clicks.append(self._click(mask))
        if self.arm == "redrawn" and self.clicks:  # the usual way, which the page does not take
            return self.outliner.propose(clicks=self.clicks, like=mask)[0].logits > 0
        return prompted(self.outliner, mask.astype(np.uint8), 1, self.boxes, self.clicks) == 1

    def _box(self, piece: np.ndarray) -> Area:
        box, (height, width) = self.outliner.box_around(piece), piece.shape
        errors = self.random.uniform(-BOX_ERROR, BOX_ERROR, 4) * np.tile([box.width, box.height], 2)
        return Area(*np.clip(box + errors, 0, [width, height] * 2).tolist())

    def _click(self, mask: np.ndarray) -> Click:
        errors = self.truth & ~mask, mask & ~self.truth
        depths = np.maximum(*(ndimage.distance_transform_edt(np.pad(each, 1))[1:-1, 1:-1] for each in errors))
        y, x = self.random.choice(np.argwhere(depths >= NEAR_MIDDLE * depths.max())).tolist()
        return Click(x + 0.5, y + 0.5, bool(self.truth[y, x]))


def dice_by_prompt(patient: Patient, arm: str, side: int) -> list[float]:
    """Returns the Dice before the first prompt, and after each."""
    number = patient.random_slice()
    truth = patient.truth[number]
    reader = Reader(patient.outliner(number, side), truth, patient.random(), arm)
    mask = patient.draft[number] if arm in ("draft", "redrawn") else np.zeros_like(truth)
    scores, cap = [dice(mask, truth)], AT_LEAST if arm == "redrawn" else CAP
    while len(scores) <= AT_LEAST or (max(scores) < GOAL and len(scores) <= cap):
        mask = reader.improved(mask) if scores[-1] < 1 else mask
        scores.append(dice(mask, truth))
    return scores


def carry(patient: Patient) -> dict[str, float]:
    """From the true outline on the largest slice, both ways until it stops. That slice is not scored."""
    truth, first = patient.truth, int(patient.areas.argmax())
    masks = np.zeros(truth.shape, np.uint8)
    masks[first] = truth[first]
    origin = Origin(masks[first], patient.outliner(first).encoded)
    for step, end in ((1, len(truth)), (-1, -1)):
        for number in range(first + step, end, step):
            outcome = carried(patient.outliner(number), masks[number], 1, masks[number - step], origin)
            if isinstance(outcome, str):
                break
            masks[number] = outcome
    found, wanted = (np.delete(each, first, 0) > 0 for each in (masks, truth))
    has_found, has_wanted = found.any((1, 2)), wanted.any((1, 2))
    counts = {"slices": has_wanted, "reached": has_found & has_wanted, "beyond": has_found & ~has_wanted}
    return {"dice": dice(found, wanted)} | {name: int(each.sum()) for name, each in counts.items()}


def measure(case: Case, options: argparse.Namespace) -> dict[str, Any]:
    names = patients_of(case["data"], options.data_dir)[case["part"]]
    patients = (Patient(case["data"], name, options.data_dir, options.work) for name in names)
    if case["arm"] == "carry":
        thick = [patient for patient in patients if len(patient.truth) <= THICK_SLICES]
        return {"patients": [carry(patient) for patient in thick[:CARRIED]]}
    return {"patients": [dice_by_prompt(patient, case["arm"], case["side"]) for patient in patients]}


def report_prompts(runs: list[dict[str, Any]]) -> None:
    rows = []
    for run in runs:
        curves = run["patients"]
        needed = np.array([next((at for at, score in enumerate(each) if score >= GOAL), np.inf) for each in curves])
        early = np.array([each[: AT_LEAST + 1] for each in curves])
        counts = [f"{np.median(needed):g}", f"{np.minimum(needed, CAP).mean():.1f}"]
        counts += [f"{(needed <= most).mean():.0%}" for most in (5, CAP)]
        start = " / ".join(f"{score:.2f}" for score in early.mean(0)[[0, 1, AT_LEAST]])
        harmful = f"{(np.diff(early) < -0.02).mean():.0%}"
        shown = [""] * len(counts) if run["arm"] == "redrawn" else counts
        rows.append([f"`{run['data']}`, {len(curves)}", ARMS[run["arm"]], *shown, start, harmful])
    header = ["Slices", "Way", "Median", f"Mean, at most {CAP}", "Within 5", f"Within {CAP}"]
    print_table([*header, f"Dice after 0 / 1 / {AT_LEAST}", "Of those, cost over 0.02"], rows)


def report_carrying(run: dict[str, Any]) -> None:
    table = pd.DataFrame(run["patients"])
    scores = f"{table['dice'].mean():.2f} ({table['dice'].min():.2f} to {table['dice'].max():.2f})"
    row = [len(table), scores, f"{table['reached'].sum()} of {table['slices'].sum()}", table["beyond"].sum()]
    print_table(["Gliomas", "Dice on the other slices", "Slices reached", "Slices past the end"], [row])


if __name__ == "__main__":
    parser = ledger_parser(__doc__)
    parser.add_argument("arms", nargs="+", choices=[*ARMS, "carry"])
    parser.add_argument("--data", nargs="+", choices=["glioma", "lungs"], default=["glioma", "lungs"])
    parser.add_argument("--test", action="store_true", help="Score the test patients. Else those for validation.")
    parser.add_argument("--side", type=int, default=SIDE, choices=[256, 384, 512, 768, 1024], help="Of the input.")
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir(), "diagnose-click-benchmark"))
    given = parser.parse_args()
    part = "test" if given.test else "validation"
    cases = [
        {"data": data, "arm": arm, "part": part, "side": SIDE if arm == "carry" else given.side}
        for data in given.data
        for arm in given.arms
        if (data, arm) != ("lungs", "carry")
    ]
    if not given.saved and {"draft", "redrawn"} & set(given.arms):
        for data in given.data:  # here, or each job would train its own
            drafts_of(data, given.data_dir, given.work)
    results = results_of("clicks", measure, cases, given)
    report_prompts([run for run in results if run["arm"] != "carry"])
    for carrying in (run for run in results if run["arm"] == "carry"):
        report_carrying(carrying)
