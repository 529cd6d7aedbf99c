"""Answers that name classes."""

from collections.abc import Container
from dataclasses import replace
from difflib import get_close_matches
from functools import cached_property
from typing import ClassVar

from diagnose.base.errors import UserError, nearest
from diagnose.data.identifiers import is_placeholder
from diagnose.data.labels import BAR, OOD, SKIP
from diagnose.data.tables import plain_number
from diagnose.problems.parts.annotations import Annotation, Reads
from diagnose.problems.parts.answers import AnswerRules, StudioControl, UnknownClass
from diagnose.problems.parts.label_rows import YES_NO, ImportOptions, LabelRow, LabelSource

_TICKS = YES_NO | {"x": True, "": False}


class ClassBasedAnswers(AnswerRules):
    """What all problems with classes share: how a name is read, and how it follows a renaming."""

    own_settings: ClassVar[tuple[str, ...]] = ("classes",)

    def parse_label(self, text: str) -> str:
        if label := self._label_named(text):
            return label
        if is_placeholder(text):
            raise UnknownClass(text, f"Leave the cell empty, or write {SKIP}")
        if plain_number(text).isdecimal() and not any(map(str.isdecimal, self.scheme.classes)):
            raise UnknownClass(text, "If numbers stand for the classes, make those the classes, and rename them later")
        # A slip of `skip` is worth a hint, but a diagnosis that merely shares a letter with it is not.
        near = [*self.scheme.classes, *get_close_matches(text[:100].casefold(), (OOD, SKIP))]
        mend = f"Did you mean {nearest(text[:100], near)!r}? Or add it to the classes"
        if BAR in text:
            mend += ". Several findings need a project of the task multilabel"
        raise UnknownClass(text, mend)

    def is_valid(self, answer: Annotation) -> bool:
        return answer.is_set or self._label_named(answer.label) == answer.label

    def translate(self, answer: Annotation) -> Annotation:
        label = self.history.meaning(answer.label, self._list_of(answer))
        if label == answer.label:
            return answer
        return answer._replace(label=label, on_target=answer.on_target and label != OOD)

    def names_in(self, cell: str) -> str | set[str]:
        return self._as_listed(cell)

    def _list_of(self, answer: Annotation) -> int:
        return self.history.list_of(answer.classes_id, answer.seq)

    def _label_named(self, name: str) -> str | None:
        return self.history.meanings(self.history.today).get(self._as_listed(name).casefold())

    def _as_listed(self, name: str) -> str:
        """Returns a present or former name as the settings spell it. Any other stays as it is."""
        return self._listed.get(name.casefold()) or self._listed.get(plain_number(name.casefold()), name)

    @cached_property
    def _listed(self) -> dict[str, str]:
        """The names by their lower case. A spreadsheet may have written the class 1 as 1.0, or the reverse."""
        names = {name.casefold(): name for name in (*self.scheme.all_names, OOD, SKIP)}
        return {plain_number(folded): name for folded, name in names.items()} | names


class OneClassAnswers(ClassBasedAnswers):
    """An answer is exactly one of the classes."""

    own_settings: ClassVar[tuple[str, ...]] = ("classes", "consensus")

    @property
    def exclusive_classes(self) -> list[str]:
        return self.scheme.classes

    @property
    def tick_names(self) -> list[str]:
        return [*self.scheme.all_names, OOD, SKIP]

    def read_cells(self, source: LabelSource, options: ImportOptions) -> LabelSource:
        if not source.class_columns:
            return source
        return replace(source, rows=[replace(row, label=_ticked_class(row, source)) for row in source.rows])

    @property
    def studio_controls(self) -> list[StudioControl]:
        return [StudioControl("Choices", choices=self.scheme.labels)]


class ClassAnswers(OneClassAnswers):
    own_settings = ("classes", "consensus", "pseudo_labels")

    def label(self, reads: Reads) -> Annotation | None:
        """Returns the commonest answer. Junk is one more class in that vote."""
        return reads.counting(self.scheme.reads).label()


def checked_ticks(row: LabelRow, source: LabelSource, allowed: Container[str], in_words: str) -> dict[str, str]:
    """Returns the row's cell for each class that has a column, in lower case. One that is not `allowed` is refused."""
    ticks = {name: plain_number(cell).casefold() for name, cell in row.ticks.items()}
    for name, cell in row.ticks.items():
        if ticks[name] not in allowed:
            where = f"In {row.place} of {source.file}"
            raise UserError(f"{where}, the column {name!r} holds {cell[:100]!r}. It must be {in_words}.")
    return ticks


def _ticked_class(row: LabelRow, source: LabelSource) -> str:
    chosen = [name for name, cell in checked_ticks(row, source, _TICKS, "0 or 1").items() if _TICKS[cell]]
    if len(chosen) > 1:
        names = " and ".join(chosen)
        raise UserError(f"In {row.place} of {source.file}, {names} are both marked. An image has one class.")
    return chosen[0] if chosen else ""
