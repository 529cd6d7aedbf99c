"""The error that a user can mend, and helpers that word it."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(ValueError):
    """A mistake in the user's input. The message names the cause and the mend. It is never retried."""


def nearest(name: str, valid: Iterable[str]) -> str:
    """Returns the valid name that looks most like `name`."""
    folded = {option.casefold(): option for option in valid}
    return folded[get_close_matches(name.casefold(), folded, n=1, cutoff=0)[0]]


def unknown(kind: str, name: str, valid: Iterable[str]) -> UserError:
    """Returns the error for a name that is not among the `valid` ones."""
    options = list(valid)
    return UserError(
        f"Unknown {kind} {name!r}. Did you mean {nearest(name, options)!r}? Choose from: {', '.join(options)}."
    )


def missing(path: object, kind: str = "folder") -> UserError:
    """Returns the error for a folder or a file that is not there."""
    return UserError(f"The {kind} {path} is missing. Check its name, and that its disk is mounted.")
