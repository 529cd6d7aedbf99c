"""Answers that hold any number of classes, each of which is present, absent or unknown."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import ClassVar

from diagnose.base.errors import UserError
from diagnose.data.labels import BAR, OOD
from diagnose.problems.classification.answers import ClassBasedAnswers
from diagnose.problems.parts.annotations import Annotation
from diagnose.problems.parts.scheme import ProblemSettings


class SetAnswers(ClassBasedAnswers):
    """What findings share with masks."""

    own_settings: ClassVar[tuple[str, ...]] = ("no_finding",)
    reserved_names: ClassVar[tuple[str, ...]] = ()  # that stand for none of the classes, as `no_finding` does

    @classmethod
    def check_settings(cls, settings: ProblemSettings) -> None:
        super().check_settings(settings)
        for name in settings.classes:
            if BAR in name or name.casefold() in (settings.no_finding.casefold(), *cls.reserved_names):
                raise ValueError(f"classes: {name!r} holds a {BAR}, or stands for none of the classes. Leave it out")

    @classmethod
    def classes_among(cls, names: Sequence[str], no_finding: str) -> list[str]:
        return [name for name in names if name.casefold() not in (no_finding.casefold(), *cls.reserved_names)]

    def with_sets(
        self, answer: Annotation, present: Collection[str], absent: Collection[str], partly: Collection[str]
    ) -> Annotation:
        """Returns the answer with these sets, each in the order of the classes, and with their label."""
        classes = self.scheme.classes
        return answer._replace(
            label=self.scheme.joined(present),
            present=tuple(name for name in classes if name in present),
            absent=tuple(name for name in classes if name in absent and name not in present),
            partly=tuple(name for name in classes if name in partly),
        )

    def answer_of(self, present: Collection[str], unknown: Collection[str]) -> Annotation:
        """Returns an unsigned answer in which every other class is absent."""
        absent = set(self.scheme.classes).difference(unknown)
        partly = set(unknown).intersection(present) if present or absent else unknown
        return self.with_sets(Annotation.unsigned(self.scheme.no_finding), present, absent, partly)

    def is_valid(self, answer: Annotation) -> bool:
        return answer.is_set or super().is_valid(answer)

    def gist(self, answer: Annotation) -> Hashable:
        return answer.on_target if answer.is_set else answer.answer

    def differ(self, answers: Sequence[Annotation]) -> bool:
        """Returns whether they contradict each other. Sets do so only on a class that both have judged."""
        present = {name for answer in answers for name in answer.present}
        return super().differ(answers) or any(name in present for answer in answers for name in answer.absent)

    def translate(self, answer: Annotation) -> Annotation:
        """Returns the answer in today's classes, where those that came or grew since it was given are unjudged."""
        if not answer.is_set:
            return super().translate(answer)
        history, then = self.history, self._list_of(answer)
        present, absent, partly = (
            {history.meaning(name, then) for name in names} for names in (answer.present, answer.absent, answer.partly)
        )
        if unlisted := present.difference(self.scheme.classes):  # it is not valid, and is refused if it still stands
            return answer._replace(label=min(unlisted), present=(), absent=(), partly=(), mask="")
        judged = {name.casefold() for name in (*answer.present, *answer.absent) if name not in answer.partly}
        silent = {history.meaning(name, then) for name in history.lists[then].classes if name.casefold() not in judged}
        unjudged = history.unjudged_by(then) | silent | partly
        return self.with_sets(answer, present, absent - unjudged, unjudged & (present | absent | partly))

    def respell(self, label: str) -> str:
        return BAR.join(dict.fromkeys(map(super().respell, label.split(BAR))))

    def check_renaming(self, renamed: Mapping[str, str], reused: Mapping[str, str]) -> None:
        if OOD in renamed.values():
            raise UserError("An answer may hold several classes here, so none can be merged into ood.")

    def labels_of_choices(self, choices: Sequence[str]) -> list[str]:
        return [BAR.join(choices)]
