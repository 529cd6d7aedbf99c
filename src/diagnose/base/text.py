"""Words that agree with a number, and lists in messages."""

from collections.abc import Mapping, Sequence


def agreeing(count: int, one: str, several: str) -> str:
    """Returns the form that goes with `count`, as in `agreeing(1, "is", "are")`."""
    return one if count == 1 else several


def counted(count: int, one: str, several: str = "") -> str:
    """Returns text such as `1 image` or `1,200 images`. Give `several` where an s does not make the plural."""
    return f"{count:,} {agreeing(count, one, several or one + 's')}"


def bullets(lines: Sequence[str], most: int = 20) -> str:
    """Returns the first lines as an indented list, and says how many more there are."""
    shown = [f"  - {line}" for line in lines[:most]]
    if len(lines) > most:
        shown.append(f"  ... and {len(lines) - most} more")
    return "\n".join(shown)


def first_few(names: Sequence[str]) -> str:
    """Returns the first four names in a line, and says how many more there are."""
    shown = ", ".join(names[:4])
    return f"{shown} and {len(names) - 4:,} more" if len(names) > 4 else shown


def first_left_out(reasons: Mapping[str, str]) -> str:
    """Returns a sentence to end a message, with its space before it, or nothing if no file was left out."""
    return next((f" The first file left out is {path}: {why}." for path, why in reasons.items()), "")
