"""A model's probabilities as a label. Exported models carry a copy of this file."""

from collections.abc import Mapping, Sequence

BAR = "|"  # joins the classes of one answer
OOD = "ood"  # the label of an image that is not for the task
ID_FROM = 0.5  # the gate turns away an image whose p_id is lower


def is_turned_away(p_id: float | None) -> bool:
    """A network that has no gate gives a p_id of NaN or None, and turns nothing away."""
    return p_id is not None and p_id < ID_FROM


def gated(label: str, p_id: float) -> str:
    """The model's `label`, unless the gate turns the image away."""
    return OOD if is_turned_away(p_id) else label


def gated_answer(answer: tuple[str, float], p_id: float) -> tuple[str, float]:
    """A label and its confidence, which for OOD is the probability that the image is not ID."""
    return (OOD, 1 - p_id) if is_turned_away(p_id) else answer


def label_of(amounts: Mapping[str, float], no_finding: str | None) -> str:
    """The answer that names each class of which there is any."""
    return BAR.join(name for name, amount in amounts.items() if amount) or str(no_finding)


def answer_of(
    chances: Sequence[float], classes: Sequence[str], thresholds: Sequence[float] | None, no_finding: str | None
) -> tuple[str, float]:
    """The likeliest class, or with `thresholds` each finding that reaches its own; and the confidence.

    That of a set is the probability of its least sure yes or no.
    """
    if thresholds is None:
        best = max(range(len(chances)), key=chances.__getitem__)
        return classes[best], chances[best]
    flags = [chance >= threshold for chance, threshold in zip(chances, thresholds, strict=True)]
    label = label_of(dict(zip(classes, flags, strict=True)), no_finding)
    return label, min(chance if flag else 1 - chance for chance, flag in zip(chances, flags, strict=True))


class OutputFormat:
    """What `predict` and an exported model write."""
