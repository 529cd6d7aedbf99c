"""Words that agree with a number, and lists in messages."""

from collections.abc import Sequence


def agreeing(count: int, one: str, several: str) -> str:
    """The form that goes with `count`, such as `agreeing(1, "is", "are")`."""
    return one if count == 1 else several


def counted(count: int, one: str, several: str = "") -> str:
    """Such as `1 image` and `1,200 images`. Give `several` where an s does not make it: `"file is", "files are"`."""
    return f"{count:,} {agreeing(count, one, several or one + 's')}"


def bullets(lines: Sequence[str], most: int = 20) -> str:
    shown = [f"  - {line}" for line in lines[:most]]
    if len(lines) > most:
        shown.append(f"  ... and {len(lines) - most} more")
    return "\n".join(shown)
