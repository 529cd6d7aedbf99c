"""Finds those of a column's values that equal one, lie in a range, or hold a word."""

import operator
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from difflib import get_close_matches
from functools import cached_property
from itertools import chain, islice

from diagnose.base.errors import UserError
from diagnose.base.progress import warn
from diagnose.base.text import counted
from diagnose.data.tables import clean
from diagnose.project.columns.scales import NumberScale, Scale, Span, scale_of
from diagnose.project.columns.values import Values
from diagnose.project.columns.words import Phrase, all_words_of

_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_RANGE_MARKS = (re.compile(r"\.\."), re.compile(r" to |–"), re.compile(r"(?<=\w) ?[-:]"))
_WHOLE = re.compile(r"^([-+]?\d+)\.0+$")
_MOST_COMPARED = 2000  # values or words, with one that is misspelt
_LONG = 60  # characters of a value that a message shows


def comparable(text: str) -> str:
    """Returns what all spellings of a value have in common: `North ` is `north`, and `1.0` is `1`."""
    text = " ".join(text.casefold().split())
    return _WHOLE.sub(r"\1", text) if text.endswith("0") else text


class ColumnCells:
    """The different values of one column. Each is looked at once, however many items have it."""

    def __init__(self, name: str, values: Values) -> None:
        self.name = name
        self.counts = Counter(chain.from_iterable(values.values()))

    @cached_property
    def scale(self) -> Scale | None:
        return scale_of(self.name, self.counts)

    @cached_property
    def spans(self) -> dict[str, Span]:
        """Each value that is a number, or each that is a date."""
        scale = self.scale
        return {cell: span for cell in self.counts if (span := scale.of_cell(cell))} if scale else {}

    @property
    def sure_spans(self) -> dict[str, Span]:
        """The same, or none if some date could be read in two ways."""
        with suppress(UserError):
            return self.spans
        return {}

    def meeting(self, sign: str, value: str) -> set[str]:
        value = clean(value)
        if not self.counts:
            raise UserError(f"No image has a value under {self.name!r}.")
        if sign.startswith("~"):
            return self._holding(value, must_affirm=sign == "~+")
        if sign in _ORDERS:
            return self._beyond(sign, _unquoted(value))
        return self._equal_to_any(value)

    def _equal_to_any(self, text: str) -> set[str]:
        """A value that the column has counts as it is, whatever signs it holds. Otherwise `|` or commas part a list."""
        for whole in (text, _unquoted(text)):
            if self._spelt(whole):
                return self._equal(whole) or set()
        text = text.removeprefix("=").strip()  # of ==
        if "|" not in text and not self._is_a_list(text) and (found := self._equal(_unquoted(text))) is not None:
            return found
        cells: set[str] = set()
        parts = [_unquoted(part.strip()) for part in text.split("|" if "|" in text else ",") if part.strip()]
        for part in parts or [text]:
            found = self._equal(part)
            if found is None:
                raise self._unknown(part if "|" in text or any(map(self._spelt, parts)) else text)
            cells |= found
        return cells

    def _is_a_list(self, text: str) -> bool:
        """`1,2` is a list of two grades, unless the column writes decimal commas."""
        has_decimal_commas = isinstance(self.scale, NumberScale) and self.scale.mark == ","
        return not has_decimal_commas and any(map(self._spelt, text.split(",")))

    def _equal(self, text: str) -> set[str] | None:
        """Returns None for a text that is neither a value of the column, nor a number, a date or a range."""
        if spelt := self._spelt(text):
            span = self.sure_spans.get(min(spelt))
            return spelt | (self._within(span, span) if span and not _has_letters(text) else set())
        if self.scale is None:
            return None
        if span := self.scale.of_condition(text):
            return None if self.scale.noun == "number" and _has_letters(text) else self._within(span, span)
        for mark in _RANGE_MARKS:
            for match in islice(mark.finditer(text), 8):
                ends = text[: match.start()].strip(), text[match.end() :].strip()
                low, high = (self.scale.of_condition(end) if end else None for end in ends)
                if (low or not ends[0]) and (high or not ends[1]) and (low or high):
                    if low and high and low.first > high.last:
                        raise UserError(f"The range {text!r} ends before it begins. Put the lower end first.")
                    return self._within(low, high)
        return None

    def _within(self, low: Span | None, high: Span | None) -> set[str]:
        spans = self.spans.items()
        return {cell for cell, at in spans if (not low or at.first >= low.first) and (not high or at.last <= high.last)}

    def _beyond(self, sign: str, text: str) -> set[str]:
        """A month or a year counts as a whole, so `>2020` begins in 2021, and `<=2020` ends with December."""
        if self.scale is None:
            raise UserError(f"{sign} compares numbers or dates, and {self.name!r} has neither. {self._commonest}")
        bound = self.scale.of_condition(text)
        if bound is None:
            raise UserError(f"{text!r} is no {self.scale.noun}, as the values of {self.name!r} are. {self._commonest}")
        limit, order = bound.last if sign in (">", "<=") else bound.first, _ORDERS[sign]
        return {cell for cell, span in self.spans.items() if order(span.first, limit) and order(span.last, limit)}

    def _holding(self, text: str, *, must_affirm: bool) -> set[str]:
        phrases = [Phrase(part) for part in text.split("|")]
        if not all(phrases):
            raise UserError(f"~ looks for words, and {text!r} lacks one. For any other signs, use =.")
        if not any(phrase.is_in(cell) for cell in self.counts for phrase in phrases):
            raise self._unknown_word(text)
        tests = (phrase.is_affirmed_in if must_affirm else phrase.is_in for phrase in phrases)
        return {cell for test in tests for cell in filter(test, self.counts)}

    def warn_of_denials(self, text: str) -> None:
        """Says so if some of the first texts that hold these words only deny them."""
        phrases = [Phrase(part) for part in text.split("|")]
        holding = (cell for cell in self.counts if any(phrase.is_in(cell) for phrase in phrases))
        some = list(islice(holding, 200))
        denials = sum(not any(phrase.is_affirmed_in(cell) for phrase in phrases) for cell in some)
        if denials > 0 and not set(all_words_of(text)) & {"no", "not", "without"}:
            warn(
                f"Of {counted(len(some), 'such text')} under {self.name!r}, {denials:,} only deny it, as with 'no' or "
                "'without'. To leave those out, write ~+ in place of ~."
            )

    def _spelt(self, text: str) -> set[str]:
        return set(self._spellings.get(comparable(text), ()))

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        spellings = defaultdict(list)
        for cell in self.counts:
            spellings[comparable(cell)].append(cell)
        return spellings

    @property
    def _commonest(self) -> str:
        shown = [repr(shortened(cell)) for cell, _ in self.counts.most_common(4)]
        more = len(self.counts) - len(shown)
        return f"Its values are {', '.join(shown)}{f' and {more:,} more' if more else ''}."

    def _unknown(self, text: str) -> UserError:
        message = f"No image has {shortened(text)!r} under {self.name!r}."
        if (phrase := Phrase(text)) and any(map(phrase.is_in, self.counts)):
            message += f" For the values that contain it, write {self.name}~{shortened(text)}."
        elif close := _nearest(comparable(text), self._spellings):
            message += f" Did you mean {self._spellings[close][0]!r}?"
        return UserError(f"{message} {self._commonest}")

    def _unknown_word(self, text: str) -> UserError:
        message = f"No value under {self.name!r} contains {shortened(text)!r}."
        words = dict.fromkeys(chain.from_iterable(map(all_words_of, islice(self.counts, 5 * _MOST_COMPARED))))
        strange = [word for word in all_words_of(text) if word not in words]
        if close := strange and _nearest(strange[0], words):
            message += f" Did you mean {close!r}?"
        return UserError(f"{message} Whole words count, and a * stands for the rest of one.")


def shortened(text: str) -> str:
    """Returns the start of a value, on one line and without any control character."""
    line = " ".join("".join(letter if letter.isprintable() else " " for letter in text[: 4 * _LONG]).split())
    return line if len(line) <= _LONG else f"{line[: _LONG - 1]}…"


def _nearest(text: str, options: Iterable[str]) -> str:
    short = [option for option in options if len(option) <= _LONG]
    short.sort(key=lambda option: (option[:2] != text[:2]) + (option[-2:] != text[-2:]))
    return next(iter(get_close_matches(text[:_LONG], short[:_MOST_COMPARED], 1, 0.5)), "")


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'" else text


def _has_letters(text: str) -> bool:
    """`2a` is not `2b`, though a range takes both for 2."""
    return bool(re.search(r"[^\W\d_]$", text))
