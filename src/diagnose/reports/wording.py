"""Figures as text, alike in the terminal, the pages and the model card."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from diagnose.base.text import agreeing, counted
from diagnose.evaluation.withholding import score_reason, task_in

WITHHELD = "withheld"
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


def score_in(evaluation: dict[str, Any] | None) -> list[float] | None:
    """The one figure that its task goes by, with its interval if it has one. None if it is withheld."""
    name = "score" if evaluation and "task" in evaluation else "balanced_accuracy"
    if evaluation is None or evaluation[name] is None or score_reason(evaluation):
        return None
    return [evaluation[name], *evaluation.get(f"{name}_interval", [])]


def score_value(evaluation: dict[str, Any] | None) -> float | None:
    return score[0] if (score := score_in(evaluation)) else None


def round_score(row: dict[str, Any]) -> Any:
    """Of a row of a project's rounds. None if that round was not scored, or its score is withheld."""
    return row["score"] if "score" in row else row["balanced_accuracy"]


def score_text(value: float | None, task: str, digits: int = 1) -> str:
    """`digits` are those of a percentage. Only an accuracy is given as one."""
    if value is None:
        return "-"
    return f"{value:.{digits}%}" if task == "classification" else f"{value:.{digits + 2}f}"


def round_text(row: dict[str, Any], task: str) -> str:
    """The score in a row of a project's rounds."""
    if row["withheld"]:
        return WITHHELD
    text = score_text(round_score(row), task)
    return f"{text} (cross-validated)" if row["source"] == "cross-validation" else text


def answered_text(row: Mapping[str, Any]) -> str:
    """Of a row of a project's rounds. Its ID share leaves out the skipped images, so they are named."""
    text = f"{row['answered']} of {row['picks']}"
    return f"{text}, {row['skipped']} skipped" if row["skipped"] else text


def score_line(evaluation: dict[str, Any]) -> str:
    """The score, or why there is none."""
    task = task_in(evaluation)
    if reason := score_reason(evaluation):
        return f"The {SCORE_NAMES[task]} is withheld: {reason}"
    score = score_in(evaluation)
    if task != "classification":
        return f"{capital(SCORE_NAMES[task])} {interval(score)}"
    ends = f" ({100 * score[1]:.0f} to {100 * score[2]:.0f})" if score and score[1:] else ""
    return f"{capital(SCORE_NAMES[task])} {percent(score_value(evaluation))}{ends}"


def score_sentence(evaluation: dict[str, Any]) -> str:
    """For the end of a run, with the score's source in place of its interval."""
    task = task_in(evaluation)
    if score_reason(evaluation):
        return f"{score_line(evaluation)}."
    return f"{capital(SCORE_NAMES[task])} is {score_text(score_value(evaluation), task)} ({evaluation['source']})."


def withheld_notes(evaluation: dict[str, Any]) -> list[str]:
    """Why the figures of some classes are missing."""
    return why_withheld((row["class"], row["withheld"]) for row in evaluation["classes"])


def withheld_rounds(rounds: Sequence[dict[str, Any]]) -> list[str]:
    return why_withheld((f"round {row['round']}", row["withheld"]) for row in rounds)


def withheld_groups(groups: Sequence[dict[str, Any]]) -> list[str]:
    return why_withheld((row["value"] or "no value", row["withheld"]) for row in groups)


def why_withheld(reasons: Iterable[tuple[str, str | None]]) -> list[str]:
    """From the name and the reason of each row of a table: a sentence for each reason."""
    names = defaultdict(list)
    for name, reason in reasons:
        if reason:
            names[reason].append(name)
    return [f"Withheld for {', '.join(own)}: {reason}." for reason, own in names.items()]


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
            *(WITHHELD if row["withheld"] else interval(row[name]) for name in figures.values()),
            *(row[name] for name in plain),
        ]
        for row in evaluation["classes"]
    ]
    return ["class", "images", *figures, *plain], rows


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
    labels = counted(model["labeled"], "label")
    if model["current"]:
        return f"The {model['learner']} model of {agreeing(model['labeled'], 'the', 'all')} {labels} so far."
    return (
        f"An earlier {model['learner']} model, of the {labels} at round {model['round']}. "
        "`diagnose report` trains and scores one on all labels."
    )


def verdict_line(summary: dict[str, Any], project: str = "PROJECT") -> str:
    """`project` is the folder as the command should name it."""
    verdict = summary["verdict"]
    command = verdict["command"].removesuffix("PROJECT") + project
    return f"{verdict['decision']}. {verdict['reason']} {command_lead(verdict)} `{command}`."


def naming_project(advice: str, project: str) -> str:
    """With the project's folder in each command, so that it runs as printed."""
    return re.sub(r"`diagnose [a-z-]+", lambda command: f"{command[0]} {project}", advice)


def command_lead(verdict: Mapping[str, str]) -> str:
    """The words that say what a verdict's command is for."""
    command = verdict["command"]
    if "--force" in command:
        return "This draws them, and puts the open batch's unlabelled images back in the pool:"
    if "--holdout" in command:
        return "Draw them with"
    leads = {"export": "Take the model with", "audit": "Start with", "report": "Score them with"}
    return leads.get(command.split()[1], "Label more with")


def counts_line(counts: Mapping[str, int], in_batch: int, unit: str) -> str:
    """Where a project's images are. `in_batch` of the pool's are in the open batch."""
    places = {
        "id": "labelled as usable (ID)",
        "ood": "labelled as not for this task (OOD)",
        "skipped": "skipped",
        "tied": "without a label until a dispute is settled",
        "test": "usable in the test set",
        "test_ood": "OOD in the test set",
        "test_waiting": "waiting for a label in the test set",
        "withheld": "kept out with their test patients",
        "spare_copies": "passed over as near-duplicates",
        "pool": f"in the pool, with {in_batch:,} of those in the open batch" if in_batch else "in the pool",
    }
    parts = [f"{counts[name]:,} {text}" for name, text in places.items() if counts[name] or name in ("id", "pool")]
    total = sum(counts.values())
    items = counted(total, "series", "series") if unit == "series" else counted(total, "image")
    return f"{items}: {', '.join(parts[:-1])} and {parts[-1]}."


def has_overall_score(evaluation: dict[str, Any] | None) -> bool:
    return score_in(evaluation) is not None


def is_like_chance(evaluation: dict[str, Any]) -> bool:
    areas = [row["auroc"] for row in evaluation["classes"] if row.get("auroc")]
    return bool(areas) and all(low <= 0.5 for _, low, _ in areas)


def labels_needed(needed: Mapping[str, Any]) -> str:
    """A forecast for one wanted score."""
    if needed["outlook"] in ("reached", "unknown"):
        return "none: it is reached" if needed["outlook"] == "reached" else "cannot be told yet"
    beyond = f"over {needed['most']:,}"
    if needed["outlook"] == "far":
        return f"{beyond} more labels, if labels can reach it at all"
    if needed["more"] is None:
        return f"{beyond} more labels, though as few as {needed['low']:,} may do"
    high = beyond if needed["high"] is None else f"{needed['high']:,}"
    return f"about {counted(needed['more'], 'more label')} ({needed['low']:,} to {high})"


def estimate(figures: dict[str, Any], name: str) -> str:
    """A figure whose interval stands beside it."""
    if figures["withheld"]:
        return WITHHELD
    return interval(None if figures[name] is None else [figures[name], *figures[f"{name}_interval"]])


def model_as_reader(model: dict[str, Any]) -> str:
    """How the model's agreement with a reader compares with that of two readers."""
    if model["withheld"]:
        return f"The model is not compared with a reader: {model['withheld']}."
    if model["difference"] is None:
        return "The model cannot be compared with a reader: only one answer was ever given."
    low, high = model["difference_interval"]
    if low <= 0 <= high:
        return "It cannot be told whether the model agrees with a reader more or less than another reader does."
    return f"The model agrees with a reader {'more' if low > 0 else 'less'} than another reader does."


def disputes_line(agreement: Mapping[str, Any]) -> str:
    ties = counted(agreement["tied"], "is a tie and has", "are ties and have")
    return f"Disputed: {agreement['disputed']:,}, of which {ties} no label. Settled: {agreement['settled']:,}."


def withheld_readers(agreement: Mapping[str, Any]) -> list[str]:
    """Why figures of the readers' agreement are missing."""
    reasons = [("all readers together", agreement["withheld"])]
    reasons += [(f"the masks of {' and '.join(row['readers'])}", row["withheld"]) for row in agreement["overlaps"]]
    for row in agreement["findings"]:
        reasons.append((row["class"], row["withheld"]))
        if row["model"] and not row["withheld"]:
            reasons.append((f"the model on {row['class']}", row["model"]["withheld"]))
    reasons += [(" with ".join(row["readers"]), row["withheld"]) for row in agreement["pairs"]]
    reasons += [(row["reader"], row["withheld"]) for row in agreement["readers"]]
    return why_withheld(reasons)
