"""What a score is called, which way is better, and how figures are written in the terminal and on pages."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import ClassVar

from diagnose.base.errors import UserError

Estimate = list[float] | None  # the value, then the ends of its interval if it has one


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def percent(value: float | None, digits: int = 1) -> str:
    return "-" if value is None else f"{value:.{digits}%}"


def share(estimate: Estimate, digits: int = 0) -> str:
    """Returns text such as `80% (65 to 95)`."""
    if estimate is None:
        return "-"
    ends = f" ({100 * estimate[1]:.0f} to {100 * estimate[2]:.0f})" if estimate[1:] else ""
    return percent(estimate[0], digits) + ends


def interval(estimate: Estimate, text: Callable[[float], str] = "{:.2f}".format) -> str:
    """Returns text such as `0.80 (0.65 to 0.95)`."""
    if estimate is None:
        return "-"
    value, *ends = map(text, estimate)
    return f"{value} ({' to '.join(ends)})" if ends else value


def gain(estimate: float, low: float | None, high: float | None, digits: int = 3) -> str:
    """Returns a difference in a score with its sign, and with its interval if it has one."""
    text = f"{estimate:+.{digits}f}" + ("" if low is None else f" ({low:+.{digits}f} to {high:+.{digits}f})")
    return text.replace("-", "−")


@dataclass(frozen=True)
class Metric:
    """A score that rises to 1."""

    name: str
    short_name: str = "score"
    direction: ClassVar[int] = 1  # -1 where lower is better
    axis_scale: ClassVar[int] = 1
    axis_note: ClassVar[str] = ""

    def text(self, value: float | None, digits: int = 1) -> str:
        """Returns the value as text. `digits` are those that it would have as a percentage."""
        return "-" if value is None else f"{value:.{digits + 2}f}"

    def with_interval(self, estimate: Estimate) -> str:
        return interval(estimate)

    def change(self, difference: float) -> str:
        """Returns a difference between two scores as text."""
        return f"{100 * difference:+.1f} points".replace("-", "−")

    def point(self, score: float) -> float:
        """Returns the smallest gain on this score that is worth having. The verdict measures in such points."""
        return 0.01

    def reaches(self, score: float, target: float) -> bool:
        return self.direction * score >= self.direction * target

    def check_target(self, target: float) -> None:
        if not 0 < target <= 1:
            raise UserError(f"--target: give a share above 0 and up to 1, such as 0.85 for 85%, not {target:g}")


class PercentMetric(Metric):
    """A share, which is written in percent."""

    axis_scale = 100
    axis_note = " (%)"

    def text(self, value: float | None, digits: int = 1) -> str:
        return percent(value, digits)

    def with_interval(self, estimate: Estimate) -> str:
        return share(estimate, digits=1)


class ErrorMetric(Metric):
    """An error in the user's own unit. It has no upper bound, and lower is better."""

    direction = -1
    axis_note = " (lower is better)"

    def text(self, value: float | None, digits: int = 1) -> str:
        """Returns the value with three significant digits, or with all that stand before the point."""
        if value is None:
            return "-"
        significant = max(3, len(f"{abs(value):.0f}"))
        return format(Decimal(f"{value:.{significant}g}"), "f")

    def with_interval(self, estimate: Estimate) -> str:
        return interval(estimate, self.text)

    def change(self, difference: float) -> str:
        return ("−" if difference < 0 else "+") + self.text(abs(difference))

    def point(self, score: float) -> float:
        """Returns 2% of the error itself, since the unit says nothing of what is large."""
        return max(0.02 * score, 1e-12)

    def check_target(self, target: float) -> None:
        if not 0 < target < math.inf:
            raise UserError(f"--target: give a {self.name} above 0, in the unit of the labels, not {target:g}")
