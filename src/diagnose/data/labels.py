"""The labels that every problem shares, and the gate's rule. Exported models carry this file."""

OOD = "ood"  # the label of an image that the project is not about
SKIP = "skip"
BAR = "|"  # joins the classes of one answer
ID_FROM = 0.5  # the gate turns away an image whose p_id is lower


def is_turned_away(p_id: float | None) -> bool:
    """Returns whether the gate refuses an image. A model without a gate gives None or NaN, and refuses none."""
    return p_id is not None and p_id < ID_FROM
