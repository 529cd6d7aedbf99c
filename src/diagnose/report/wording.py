"""Figures as text, alike in the terminal, the pages and the model card."""

from typing import Any

from diagnose.base.plurals import counted

FEWEST_PATIENTS = 10  # a figure that rests on fewer is withheld from the report
FEWEST_OUTLINED = 3  # a mask says far more than a class does
SCORE_NAMES = {
    "classification": "balanced accuracy",
    "ordinal": "quadratic kappa",
    "multilabel": "mean AUROC",
    "segmentation": "Dice",
}


def gain(estimate: float, low: float | None, high: float | None, digits: int = 3) -> str:
    """A difference in a score, with its interval if it has one."""
    text = f"{estimate:+.{digits}f}" + ("" if low is None else f" ({low:+.{digits}f} to {high:+.{digits}f})")
    return text.replace("-", "−")


def percent(value: float | None) -> str:
    return "-" if value is None else f"{value:.1%}"


def whole_percent(value: float | None) -> str:
    return "-" if value is None else f"{value:.0%}"


def share(estimate: list[float] | None) -> str:
    """In percent, with its interval if it has one."""
    if estimate is None:
        return "-"
    return f"{estimate[0]:.0%}" + (f" ({100 * estimate[1]:.0f} to {100 * estimate[2]:.0f})" if estimate[1:] else "")


def interval(estimate: list[float] | None) -> str:
    if estimate is None:
        return "-"
    return f"{estimate[0]:.2f}" + (" ({:.2f} to {:.2f})".format(*estimate[1:]) if estimate[1:] else "")


def task_in(evaluation: dict[str, Any]) -> str:
    return evaluation.get("task", "classification")


def score_in(evaluation: dict[str, Any] | None) -> list[float] | None:
    """The one figure that its task goes by, with its interval if it has one."""
    name = "score" if evaluation and "task" in evaluation else "balanced_accuracy"
    if evaluation is None or evaluation[name] is None:
        return None
    return [evaluation[name], *evaluation.get(f"{name}_interval", [])]


def score_value(evaluation: dict[str, Any] | None) -> float | None:
    return score[0] if (score := score_in(evaluation)) else None


def round_score(row: dict[str, Any]) -> Any:
    """Of a row of a project's rounds. None if that round was not scored."""
    return row["score"] if "score" in row else row["balanced_accuracy"]


def score_text(value: float | None, task: str, digits: int = 1) -> str:
    """`digits` are those of a percentage. Only an accuracy is given as one."""
    if value is None:
        return "-"
    return f"{value:.{digits}%}" if task == "classification" else f"{value:.{digits + 2}f}"


def score_line(evaluation: dict[str, Any]) -> str:
    task = task_in(evaluation)
    text = percent(score_value(evaluation)) if task == "classification" else interval(score_in(evaluation))
    return f"{capital(SCORE_NAMES[task])} {text}"


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def class_table(evaluation: dict[str, Any]) -> tuple[list[str], list[list[object]]]:
    """The header, and a row for each class."""
    figures = {"sensitivity": "sensitivity", "specificity": "specificity", "AUROC": "auroc"}
    if task_in(evaluation) == "segmentation":
        unit = evaluation["unit"]
        figures = {"Dice": "dice", f"surface distance ({unit})": "surface", f"HD95 ({unit})": "hd95"}
    plain = {"multilabel": ["threshold"], "segmentation": ["missed"]}.get(task_in(evaluation), [])
    rows = [
        [
            row["class"],
            row["images"],
            *(interval(row[name]) for name in figures.values()),
            *(row[name] for name in plain),
        ]
        for row in evaluation["classes"]
    ]
    return ["class", "images", *figures, *plain], rows


def patients_needed(task: str) -> str:
    """For its score to be given."""
    needs = {
        "multilabel": f"{FEWEST_PATIENTS} patients with a finding and {FEWEST_PATIENTS} without",
        "segmentation": f"masks of {FEWEST_OUTLINED} patients",
    }
    return needs.get(task, f"{FEWEST_PATIENTS} patients in each of two classes")


def source_note(evaluation: dict[str, Any]) -> str:
    images = counted(evaluation["images"], "test image" if evaluation["source"] == "test" else "labelled image")
    if "patients" in evaluation:
        basis = f"{images} of {counted(evaluation['patients'], 'patient')}, with 95% intervals"
    else:  # a round that an earlier release scored
        basis = f"{images}, with 95% intervals that are too narrow where a patient has several"
    if evaluation["source"] == "test":
        return f"Scored on {basis}."
    bias = "These figures are biased by selection: the images were not drawn at random."
    if task_in(evaluation) == "segmentation":
        bias += " Each fold's network has fewer masks, and half the training."
    return f"Cross-validated by patient on {basis}. {bias}"


def model_note(model: dict[str, Any]) -> str:
    """Says which model a project's figures are from."""
    if model["current"]:
        return f"The {model['learner']} model of all {model['labeled']} labels so far."
    return (
        f"An earlier {model['learner']} model, of the {model['labeled']} labels at round {model['round']}. "
        "`diagnose report` trains and scores one on all labels."
    )


def verdict_line(summary: dict[str, Any]) -> str:
    return "{decision}. {reason}".format(**summary["verdict"])


def patients_in(row: dict[str, Any]) -> int:
    """Of a class. A round that an earlier release scored has only its images."""
    return row.get("patients", row["images"])


def has_overall_score(evaluation: dict[str, Any] | None) -> bool:
    """Whether its score rests on enough patients."""
    if evaluation is None or score_in(evaluation) is None:
        return False
    rows = evaluation["classes"]
    if task_in(evaluation) == "segmentation":
        return evaluation["patients"] >= FEWEST_OUTLINED
    if task_in(evaluation) == "multilabel":
        return any(min(row["patients"], row["other_patients"]) >= FEWEST_PATIENTS for row in rows)
    return sum(patients_in(row) >= FEWEST_PATIENTS for row in rows) >= 2


def is_like_chance(evaluation: dict[str, Any]) -> bool:
    areas = [row["auroc"] for row in evaluation["classes"] if row.get("auroc")]
    return bool(areas) and all(low <= 0.5 for _, low, _ in areas)


def labels_needed(needed: dict[str, Any]) -> str:
    """A forecast for one wanted score."""
    if needed["outlook"] in ("reached", "unknown"):
        return "none: it is reached" if needed["outlook"] == "reached" else "cannot be told yet"
    beyond = f"over {needed['most']:,}"
    if needed["outlook"] == "far":
        return f"{beyond} more labels, if labels can reach it at all"
    if needed["more"] is None:
        return f"{beyond} more labels, though as few as {needed['low']:,} may do"
    high = beyond if needed["high"] is None else f"{needed['high']:,}"
    return f"about {needed['more']:,} more labels ({needed['low']:,} to {high})"


def estimate(figures: dict[str, Any], name: str) -> str:
    """A figure whose interval stands beside it."""
    return interval(None if figures[name] is None else [figures[name], *figures[f"{name}_interval"]])


def model_as_reader(model: dict[str, Any]) -> str:
    """How the model's agreement with a reader compares with that of two readers."""
    if model["difference"] is None:
        return "The model cannot be compared with a reader: only one answer was ever given."
    low, high = model["difference_interval"]
    if low <= 0 <= high:
        return "It cannot be told whether the model agrees with a reader more or less than another reader does."
    return f"The model agrees with a reader {'more' if low > 0 else 'less'} than another reader does."
