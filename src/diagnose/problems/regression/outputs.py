"""A number for each item."""

from collections.abc import Sequence

import numpy as np

from ...data.labels import OOD
from ..parts.outputs import Guess, OutputFormat, PredictedItem, Row

_DIGITS = 4  # significant ones, though a larger number keeps all before its point


def rounded(number: float) -> str:
    """Returns a model's number as its label."""
    digits = max(_DIGITS, len(f"{abs(number):.0f}"))
    return np.format_float_positional(float(number), digits, fractional=False, trim="-")


class NumberOutput(OutputFormat):
    """The label is the number, in the unit of the project's labels. Only `ood` has a confidence."""

    onnx_output = "values"
    card_title = ("A regression model of images", "A regression model of {}")
    card_returns = "[n, 1], in the unit of the labels"
    answer_noun = "number"
    map_title = "What raises the number"

    def guess(self, predictions: Sequence[float]) -> Guess:
        return Guess(rounded(predictions[0]), None)

    def row(self, item: PredictedItem) -> Row:
        """The label is a number here and no text, so that a DataFrame or a program can compute with it."""
        row = super().row(item)
        return row if row["label"] == OOD else row | {"label": float(str(row["label"]))}

    def output_behind(self, guess: str) -> tuple[str, int | None]:
        return guess, None if guess in ("", OOD) else 0
