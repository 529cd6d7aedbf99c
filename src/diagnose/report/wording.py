"""Figures as text, alike in the terminal, the pages and the model card."""

from typing import Any


def percent(value: float | None) -> str:
    return "-" if value is None else f"{value:.1%}"


def interval(estimate: list[float] | None) -> str:
    return "-" if estimate is None else "{:.2f} ({:.2f} to {:.2f})".format(*estimate)


def source_note(evaluation: dict[str, Any]) -> str:
    if evaluation["source"] == "test":
        return f"Scored on {evaluation['images']} test images, with 95% intervals."
    return (
        f"Cross-validated by patient on {evaluation['images']} labelled images, with 95% intervals. These figures are "
        "biased by selection: the images were not drawn at random."
    )
