"""Completes a row from its probabilities: the label and the confidence, where the table has none."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace

from diagnose.base.errors import UserError
from diagnose.data.labels import BAR, OOD, is_turned_away
from diagnose.problems.parts.answers import AnswerRules
from diagnose.problems.parts.label_rows import LabelRow
from diagnose.problems.parts.suggestions import PRESENT_FROM, joined_chances
from diagnose.project.suggesting.reading.chances import as_number

_SLACK, _SLACK_OF_A_CLASS = 0.011, 0.005  # by which probabilities of two decimals may miss a sum of 1
_WITH_A_NUMBER = re.compile(r"(?P<name>.+?)\s*(?:[:=]\s*(?P<after>[\d.,]+%?)|\((?P<within>[\d.,]+%?)\))")


class ClassChances:
    """A row comes with a probability under each name that the table has a number for, and leaves with today's."""

    def __init__(self, rules: AnswerRules) -> None:
        self.scheme, self.is_exclusive = rules.scheme, bool(rules.exclusive_classes)
        self._spellings = self.scheme.spellings()
        self.given_the_rest: set[str] = set()  # classes that have no column
        self.undecided = 0  # rows whose likeliest class may be one without a column

    def completed(self, row: LabelRow) -> LabelRow:
        """Returns the row, or raises a UserError if its probabilities cannot be those of one item."""
        row = self._unpacked(row)
        if row.probabilities:
            row = self._of_one_class(row) if self.is_exclusive else self._of_findings(row)
        if row.p_id is not None and not row.label and is_turned_away(row.p_id):
            return replace(row, label=OOD)
        return row

    def _unpacked(self, row: LabelRow) -> LabelRow:
        """A label may hold its own probabilities, as `Effusion:0.8|Mass:0.3` and `covid (93%)` do."""
        if not row.label.endswith(tuple("0123456789%)")):
            return row
        parts = [part.strip() for part in re.split("[|;]", row.label)]
        chances = {}
        for part in parts:
            match = None if part.casefold() in self._spellings else _WITH_A_NUMBER.fullmatch(part)
            text = match and (match["after"] or match["within"])
            number = as_number(text) if text else None
            if not (match and text) or number is None or match["name"].casefold() not in self._spellings:
                return row
            chances[match["name"]] = number / 100 if text.endswith("%") else number
        if max(chances.values()) > 1:
            raise UserError(f"{row.label[:100]!r} has a number above 1. Write a percentage as 85%")
        if self.is_exclusive and len(chances) == 1:
            ((label, confidence),) = chances.items()
            return replace(row, label=label, confidence=confidence)
        if self.is_exclusive:
            return replace(row, label="", probabilities=chances)
        present = BAR.join(name for name, chance in chances.items() if chance >= PRESENT_FROM)
        return replace(row, label=present or self.scheme.no_finding, probabilities=chances)

    def _today(self, chances: Mapping[str, float]) -> dict[str, float]:
        return joined_chances(chances, self._spellings, is_exclusive=self.is_exclusive)

    def _of_findings(self, row: LabelRow) -> LabelRow:
        chances = self._today(row.probabilities)
        p_id = 1 - chances.pop(OOD) if OOD in chances else row.p_id
        row = replace(row, probabilities=chances, p_id=p_id)
        if row.label or not chances or (p_id is not None and is_turned_away(p_id)):
            return row
        present = {name for name, chance in chances.items() if chance >= PRESENT_FROM}
        unknown = tuple(name for name in self.scheme.classes if name not in chances)
        least_sure = min(max(chance, 1 - chance) for chance in chances.values())
        confidence = least_sure if row.confidence is None else row.confidence
        return replace(row, label=self.scheme.joined(present), unknown=unknown, confidence=confidence)

    def _of_one_class(self, row: LabelRow) -> LabelRow:
        slack = _SLACK + _SLACK_OF_A_CLASS * len(row.probabilities)
        chances = self._today(row.probabilities)
        junk = chances.pop(OOD, None)
        total, p_id = math.fsum(chances.values()), row.p_id
        # The classes share what junk leaves, unless they add up to 1 by themselves.
        whole = 1.0 if junk is None or abs(total - 1) <= slack else 1 - junk
        missing = [name for name in self.scheme.classes if name not in chances]
        if total > whole + slack or (total < whole - slack and not missing):
            raise UserError(
                f"the probabilities add up to {total + 1 - whole:.3g}, and must give 1 where an image has one class. "
                "If each class was scored by itself, divide them by their sum"
            )
        if junk is not None:
            p_id = (1 - junk) * (1 if p_id is None else p_id)
        rest = whole - total if total < whole - slack or len(self.scheme.classes) == 2 else 0.0
        if len(missing) == 1 and rest > 0:
            self.given_the_rest.update(missing)
            chances[missing[0]], total, rest = rest, whole, 0.0
        scale = total + max(rest, 0)
        chances = {name: chance / scale for name, chance in chances.items()} if scale > 0 else {}
        row = replace(row, probabilities=chances, p_id=p_id)
        if row.label or not chances or (p_id is not None and is_turned_away(p_id)):
            return row
        likeliest = max(self.scheme.classes, key=lambda name: chances.get(name, -1))
        if chances[likeliest] < 1 - sum(chances.values()):
            self.undecided += 1
            return row
        return replace(row, label=likeliest)
