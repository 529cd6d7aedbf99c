"""How far a model has trusted a source of suggestions, and the words for that."""

from typing import TypedDict

from diagnose.base.text import counted


class SourceTrust(TypedDict):
    table: str  # the digest of the source's latest table
    heard: int  # how many of its suggestions were tried
    trust: float | None  # from 0 to 1. None where a model of this kind cannot learn from suggestions
    is_translated: bool  # the source was taken to mean other answers than it gives


def trust_text(entry: SourceTrust) -> str:
    """Returns what follows a source's name, such as `not trusted, as ...`."""
    if entry["trust"] is None:
        return "not used, as only a planned model with up to 2,000 labels learns from suggestions"
    if not entry["trust"]:
        return "not trusted, as the labels do not show that it helps"
    translated = ", and taken to mean other answers than it gives" if entry["is_translated"] else ""
    return f"trusted {entry['trust']:.0%} on {counted(entry['heard'], 'suggestion')}{translated}"
