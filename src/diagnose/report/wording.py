"""Figures as text, alike in the terminal, the pages and the model card."""

from typing import Any


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def gain(estimate: float, low: float | None, high: float | None, digits: int = 3) -> str:
    """A difference in a score, with its interval if it has one."""
    text = f"{estimate:+.{digits}f}" + ("" if low is None else f" ({low:+.{digits}f} to {high:+.{digits}f})")
    return text.replace("-", "−")


def percent(value: float | None) -> str:
    return "-" if value is None else f"{value:.1%}"


def interval(estimate: list[float] | None) -> str:
    return "-" if estimate is None else "{:.2f} ({:.2f} to {:.2f})".format(*estimate)


def source_note(evaluation: dict[str, Any]) -> str:
    images = counted(evaluation["images"], "test image" if evaluation["source"] == "test" else "labelled image")
    if "patients" in evaluation:
        basis = f"{images} of {counted(evaluation['patients'], 'patient')}, with 95% intervals"
    else:  # a round that an earlier release scored
        basis = f"{images}, with 95% intervals that are too narrow where a patient has several"
    if evaluation["source"] == "test":
        return f"Scored on {basis}."
    bias = "These figures are biased by selection: the images were not drawn at random."
    return f"Cross-validated by patient on {basis}. {bias}"


def model_note(model: dict[str, Any]) -> str:
    """Says which model a project's figures are from."""
    if model["current"]:
        return f"The {model['learner']} model of all {model['labeled']} labels so far."
    return (
        f"An earlier {model['learner']} model, of the {model['labeled']} labels at round {model['round']}. "
        "`diagnose report` trains and scores one on all labels."
    )
