"""The gate's two kinds of mistake on the test set: usable images that it refuses, and junk that it lets through."""

from typing import TypedDict

import numpy as np

from diagnose.base.blocks import Cell, TextTable
from diagnose.data.labels import ID_FROM
from diagnose.evaluation.intervals import estimate_in, split_estimate
from diagnose.evaluation.metrics import share
from diagnose.evaluation.patients import PatientResamples
from diagnose.evaluation.withholding import Figures, too_few, unless_withheld, without

_ON_THE_GATE = (
    "The gate refuses an image that does not look like the usable ones, and a person must then look at it. "
    "The other scores count every usable image, as if none were refused."
)
_MANY_MISTAKES = 0.1


class Mistakes(Figures):
    """How often the gate is wrong on one kind of image."""

    images: int
    patients: int
    share: float | None
    share_interval: list[float] | None


class GateScores(TypedDict):
    usable_refused: Mistakes
    junk_accepted: Mistakes


def score_gate(p_id: np.ndarray, is_usable: np.ndarray, patients: np.ndarray, split: str = "test") -> GateScores:
    """Returns both shares, with intervals by patient. Each array has an entry for each image of that split."""
    is_refused = p_id < ID_FROM
    return GateScores(
        usable_refused=_mistakes(is_refused[is_usable], patients[is_usable], f"a usable {split} image"),
        junk_accepted=_mistakes(~is_refused[~is_usable], patients[~is_usable], f"junk in the {split} set"),
    )


def _mistakes(is_wrong: np.ndarray, patients: np.ndarray, kind: str) -> Mistakes:
    images, count = len(is_wrong), len(np.unique(patients))
    estimate = PatientResamples(patients).share(is_wrong, np.ones(images, bool)) if images else None
    value, interval = split_estimate(estimate)
    mistakes = Mistakes(images=images, patients=count, share=value, share_interval=interval)
    return without(mistakes, ["share"], too_few(f"patients have {kind}", count))


def gate_table(scores: GateScores) -> TextTable:
    """Returns the table that the terminal, the report and the model card show."""
    kinds = {"usable images refused": scores["usable_refused"], "junk given an answer": scores["junk_accepted"]}
    rows: list[list[Cell]] = []
    for name, mistakes in kinds.items():
        text = share(estimate_in(mistakes, "share"), digits=1)
        rows.append([name, unless_withheld(mistakes, text), mistakes["images"], mistakes["patients"]])
    return TextTable(["The gate's mistakes", "Share", "Of images", "Of patients"], rows, legend=[_ON_THE_GATE])


def gate_warnings(scores: GateScores) -> list[str]:
    """Returns a sentence for each kind of mistake that is frequent."""
    sentences = {
        "The gate refuses {} of the usable test images, which a person must then read.": scores["usable_refused"],
        "The gate lets {} of the test set's junk through, which then gets an answer.": scores["junk_accepted"],
    }
    return [
        sentence.format(share(estimate_in(mistakes, "share")))
        for sentence, mistakes in sentences.items()
        if (mistakes["share"] or 0) > _MANY_MISTAKES
    ]
