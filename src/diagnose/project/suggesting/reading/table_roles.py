"""Tells what each column of a table of suggestions is for."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from diagnose.base.errors import UserError, nearest
from diagnose.data.labels import SKIP
from diagnose.data.tables import Column, Table, header_key, plain_number
from diagnose.problems.parts.answers import AnswerRules
from diagnose.problems.parts.label_rows import YES_NO, ImportOptions
from diagnose.project.suggesting.reading.chances import as_number

_PREDICTED_WHAT = [f"{how}_{what}" for how in ("predicted", "pred", "model") for what in ("label", "class", "value")]
PREDICTION_NAMES = ("prediction", "predicted", "pred", "y_pred", "suggestion", "suggested", *_PREDICTED_WHAT)
CONFIDENCE_NAMES = ("confidence", "conf", "certainty")
_VAGUE_NAMES = ("probability", "prob", "proba", "score")  # of the label, or else of one class
_OF_A_CLASS = re.compile(r"(?:probability|proba|prob)\s*[:(\[_ .]\s*(?P<name>.+)", re.IGNORECASE)
_MAY_BE_OF_A_CLASS = (
    re.compile(r"(?:p|score|confidence|conf|pred)\s*[:(\[_ .]\s*(?P<name>.+)", re.IGNORECASE),
    re.compile(r"(?P<name>.+?)[_ .:]+(?:probability|proba|prob|score|confidence)", re.IGNORECASE),
)
_PERCENT = re.compile(r"[\s_]*[(\[]?(in )?(%|percent|pct)[)\]]?$", re.IGNORECASE)
_REPEATED = re.compile(r" \(\d+\)$")  # which the table's reader adds to a header that is like an earlier one
_TICKS = {*YES_NO, "x", "", "-1", "?", "na", "n/a", "nan"}


@dataclass
class ColumnRoles:
    """The headers that hold the machine's answer. Those of classes have the class that each names."""

    label: str | None = None
    confidence: str | None = None
    p_id: str | None = None
    probabilities: dict[str, str] = field(default_factory=dict)
    ticks: dict[str, str] = field(default_factory=dict)
    ignored: dict[str, str] = field(default_factory=dict)  # probabilities of what is no class

    @property
    def has_answers(self) -> bool:
        return bool(self.label or self.probabilities or self.ticks)

    @property
    def is_confidence_vague(self) -> bool:
        return header_key(_PERCENT.sub("", self.confidence or "")) in _VAGUE_NAMES

    @property
    def headers(self) -> list[str]:
        named = filter(None, (self.label, self.confidence, self.p_id))
        return [*named, *self.probabilities, *self.ticks, *self.ignored]


def find_roles(table: Table, rules: AnswerRules, options: ImportOptions, confidence: str | None) -> ColumnRoles:
    """`confidence` is the column that the user has named."""
    headers = [header for header in table.cells if header not in table.headers.values()]
    roles = ColumnRoles(_label_among(headers, rules, options.label_column))
    roles.p_id = _one_of(headers, Column(("p_id",)))
    others = [header for header in headers if header not in roles.headers]
    names = (*CONFIDENCE_NAMES, *(_VAGUE_NAMES if rules.scheme.classes else ()))
    roles.confidence = _one_of(others, Column(names, "--confidence-column", confidence))
    if rules.scheme.classes:
        _find_classes(roles, {name: table.cells[name] for name in others if name != roles.confidence}, rules)
    if roles.ignored and not (options.ignore_other_findings and not rules.exclusive_classes):
        raise _unknown_class(*next(iter(roles.ignored.items())), rules)
    return roles


def _label_among(headers: list[str], rules: AnswerRules, given: str | None) -> str | None:
    """A table that has both a label and a prediction may well have the truth under the first."""
    label = _one_of(headers, Column(rules.label_headers, "--label-column", given))
    prediction = None if given else _one_of(headers, Column(PREDICTION_NAMES, "--label-column"))
    if label and prediction:
        raise UserError(f"{label!r} and {prediction!r} could each hold the suggestions. Name one with --label-column")
    return label or prediction


def _one_of(headers: list[str], column: Column) -> str | None:
    bare = headers if column.given else [_PERCENT.sub("", _REPEATED.sub("", header)) for header in headers]
    found = [headers[place] for place in column.find(bare)]
    if len(found) > 1:
        mend = f"Keep one, or name it with {column.option}" if column.option else "Keep one"
        raise UserError(f"{found[0]!r} and {found[1]!r} could each be the column of the {column.names[0]}. {mend}")
    if column.given and not found:
        raise UserError(f"there is no column {column.given!r}, only: {', '.join(headers)}")
    return next(iter(found), None)


def _find_classes(roles: ColumnRoles, columns: Mapping[str, Sequence[str]], rules: AnswerRules) -> None:
    """A column that is called just as its class holds ticks or probabilities, and counts only if no other does."""
    bare: dict[str, str] = {}
    for header, cells in columns.items():
        forms = [header, _PERCENT.sub("", _REPEATED.sub("", header))]
        if name := _class_among(forms, rules):
            bare[header] = name
        elif name := _class_among(_names_in(forms, (_OF_A_CLASS, *_MAY_BE_OF_A_CLASS)), rules):
            roles.probabilities[header] = name
        elif (names := _names_in(forms, [_OF_A_CLASS])) and all(as_number(cell) is not None for cell in cells):
            roles.ignored[header] = names[-1]
    are_ticks = all(plain_number(cell).casefold() in _TICKS for header in bare for cell in set(columns[header]))
    if not roles.probabilities and not are_ticks:
        roles.probabilities = bare
    elif not roles.probabilities and not roles.label:
        roles.ticks = bare
    for by_header in (roles.probabilities, roles.ticks):
        first_of: dict[str, str] = {}
        for header, name in by_header.items():
            if first_of.setdefault(name, header) != header:
                raise UserError(f"{first_of[name]!r} and {header!r} are both of the class {name!r}. Keep one")


def _names_in(forms: Sequence[str], patterns: Sequence[re.Pattern[str]]) -> list[str]:
    names = [match["name"] for form in forms for pattern in patterns if (match := pattern.fullmatch(form))]
    return [spelling for name in names for spelling in (name, name.rstrip(")] "))]


def _class_among(names: Sequence[str], rules: AnswerRules) -> str | None:
    """Returns the first that is a class, a former one, `ood` or the name for no finding, as the settings spell it."""
    known = [name for name in rules.tick_names if name != SKIP]
    for spelt in (str.casefold, header_key):
        for name in names:
            fitting = [each for each in known if spelt(each) == spelt(plain_number(name))]
            if len(fitting) == 1:
                return fitting[0]
    return None


def _unknown_class(header: str, name: str, rules: AnswerRules) -> UserError:
    mend = "add it to the classes" + ("" if rules.exclusive_classes else ", or pass --ignore-other-findings")
    close = nearest(name, rules.scheme.classes)
    return UserError(f"the column {header!r} is for {name!r}, which is no class. Did you mean {close!r}? Or {mend}")
