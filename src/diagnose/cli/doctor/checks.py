"""What a check of the machine finds."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class CheckResult:
    """A fault stops some of the product from working. A note only suggests something."""

    check: str
    status: Literal["ok", "note", "fault"]
    detail: str
    mend: str | None = None
