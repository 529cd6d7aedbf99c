"""Answers that name classes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from diagnose.base.errors import UserError, nearest
from diagnose.data.identifiers import is_placeholder
from diagnose.data.labels import BAR, OOD, SKIP
from diagnose.data.tables import plain_number
from diagnose.problems.parts.annotations import Annotation
from diagnose.problems.parts.answers import AnswerRules, StudioControl, UnknownClass
from diagnose.problems.parts.label_rows import YES_NO, ImportOptions, LabelRow, LabelSource
from diagnose.problems.parts.reads import Reads

_TICKS = YES_NO | {"x": True, "": False}


class ClassBasedAnswers(AnswerRules):
    """What all problems with classes share: how a name is read, and how it follows a renaming."""

    needs_classes = True

    def parse_label(self, text: str) -> str:
        if label := self._label_named(text):
            return label
        if is_placeholder(text):
            raise UnknownClass(text, f"Leave the cell empty, or write {SKIP}")
        if plain_number(text).isdecimal() and not any(map(str.isdecimal, self.scheme.classes)):
            raise UnknownClass(text, "If numbers stand for the classes, make those the classes, and rename them later")
        mend = f"Did you mean {nearest(text[:100], self.scheme.labels)!r}? Or add it to the classes"
        if BAR in text:
            mend += ". Several findings need a project of the task multilabel"
        raise UnknownClass(text, mend)

    def is_valid(self, answer: Annotation) -> bool:
        return answer.label in self.scheme.labels

    def translate(self, answer: Annotation) -> Annotation:
        label = self.history.meaning(answer.label, self._list_of(answer))
        if label == answer.label:
            return answer
        return answer._replace(label=label, on_target=answer.on_target and label != OOD)

    def respell(self, label: str) -> str:
        return self.history.meaning(label, self.history.today)

    def names_in(self, cell: str) -> str | set[str]:
        return self._as_listed(cell)

    def _list_of(self, answer: Annotation) -> int:
        return self.history.list_of(answer.classes_id, answer.seq)

    def _label_named(self, name: str) -> str | None:
        return _look_up(name, self._labels)

    def _as_listed(self, name: str) -> str:
        """Returns a present or former name as the settings spell it. Any other stays as it is."""
        return _look_up(name, self._listed_names) or name

    @cached_property
    def _labels(self) -> dict[str, str]:
        return _with_plain_numbers(self.scheme.spellings())

    @cached_property
    def _listed_names(self) -> dict[str, str]:
        return _with_plain_numbers({name.casefold(): name for name in (*self.scheme.all_names, OOD, SKIP)})


class OneClassAnswers(ClassBasedAnswers):
    """An answer is exactly one of the classes."""

    consensus_rules = ("majority", "dawid-skene")

    @property
    def exclusive_classes(self) -> list[str]:
        return self.scheme.classes

    @property
    def folder_classes(self) -> list[str]:
        return self.scheme.classes

    @property
    def tick_names(self) -> list[str]:
        return [*self.scheme.all_names, OOD, SKIP]

    def read_cells(self, source: LabelSource, options: ImportOptions) -> LabelSource:
        if not source.class_columns:
            return source
        return replace(source, rows=[replace(row, label=_ticked_class(row, source.file)) for row in source.rows])

    @property
    def studio_controls(self) -> list[StudioControl]:
        return [StudioControl("Choices", choices=self.scheme.labels)]

    def targets(self, answers: Sequence[Annotation]) -> list[int]:
        """Returns each one's place among the classes, after which comes `ood`."""
        return [self.scheme.labels.index(answer.label) for answer in answers]


class ClassAnswers(OneClassAnswers):
    takes_pseudo_labels = True

    def label(self, reads: Reads) -> Annotation | None:
        """Returns the commonest answer. Junk is one more class in that vote."""
        return reads.counting(self.scheme.reads).label()


def _with_plain_numbers(spellings: dict[str, str]) -> dict[str, str]:
    return {plain_number(name): label for name, label in spellings.items()} | spellings


def _look_up(name: str, spellings: dict[str, str]) -> str | None:
    """A spreadsheet may have written the class 1 as 1.0."""
    return spellings.get(name.casefold()) or spellings.get(plain_number(name.casefold()))


def _ticked_class(row: LabelRow, file: Path | None) -> str:
    chosen = []
    for name, cell in row.ticks.items():
        is_ticked = _TICKS.get(plain_number(cell).casefold())
        if is_ticked is None:
            raise UserError(f"In {row.place} of {file}, the column {name!r} holds {cell[:100]!r}. It must be 0 or 1.")
        if is_ticked:
            chosen.append(name)
    if len(chosen) > 1:
        raise UserError(f"In {row.place} of {file}, {' and '.join(chosen)} are both marked. An image has one class.")
    return chosen[0] if chosen else ""
