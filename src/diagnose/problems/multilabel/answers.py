"""Answers that hold any number of classes, each of which is present, absent or unknown."""

import difflib
import re
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import ClassVar

from diagnose.base.errors import UserError
from diagnose.base.text import counted
from diagnose.data.identifiers import is_placeholder
from diagnose.data.labels import BAR, OOD, SKIP
from diagnose.data.tables import LABEL_NAMES, Column, clean
from diagnose.problems.classification.answers import ClassBasedAnswers, checked_ticks
from diagnose.problems.multilabel.finding_rows import join_finding_rows
from diagnose.problems.parts.annotations import EARLIER, Annotation, Reads
from diagnose.problems.parts.answers import StudioControl
from diagnose.problems.parts.label_rows import YES_NO, BlankMeaning, ImportOptions, LabelRow, LabelSource
from diagnose.problems.parts.scheme import LabelScheme, ProblemSettings

_CHEXPERT_COLUMNS = (Column(("Enlarged Cardiomediastinum",)), Column(("Pleural Other",)))  # no other table has these
_BLANKS = ("", "nan")  # pandas may write an empty cell so
_UNCERTAIN = (*_BLANKS, "-1", "?", "na", "n/a")  # CheXpert writes -1
_VERDICTS: dict[str, bool | None] = {**YES_NO, "x": True, **dict.fromkeys(_UNCERTAIN)}
_DEVICES = {"device", "hardware", "implant", "prosthesis", "pacemaker", "defibrillator", "icd", "stent", "electrode"}
_DEVICES |= {"tube", "ett", "ngt", "line", "catheter", "cvc", "picc", "port", "drain", "wire", "lead", "clip", "cast"}
_NEARLY = 0.87  # how alike two names are if one is a slip for the other

Names = Collection[str]  # of classes


class SetAnswers(ClassBasedAnswers):
    """What findings share with masks."""

    own_settings: ClassVar[tuple[str, ...]] = ("classes", "no_finding")
    reserved_names: ClassVar[tuple[str, ...]] = ()  # that stand for none of the classes, as `no_finding` does

    @classmethod
    def check_settings(cls, settings: ProblemSettings) -> None:
        super().check_settings(settings)
        for name in settings.classes:
            if BAR in name or name.casefold() in (settings.no_finding.casefold(), *cls.reserved_names):
                raise ValueError(f"classes: {name!r} holds a {BAR}, or stands for none of the classes. Leave it out")

    @classmethod
    def initial_settings(cls, classes: list[str], no_finding: str) -> dict[str, object]:
        dropped = (no_finding.casefold(), *cls.reserved_names)
        return {"classes": [name for name in classes if name.casefold() not in dropped]}

    def with_sets(self, answer: Annotation, present: Names, absent: Names, partly: Names) -> Annotation:
        """Returns the answer with these sets, each in the order of the classes, and with their label."""
        classes = self.scheme.classes
        return answer._replace(
            label=self.scheme.joined(present),
            present=tuple(name for name in classes if name in present),
            absent=tuple(name for name in classes if name in absent and name not in present),
            partly=tuple(name for name in classes if name in partly),
        )

    def answer_of(self, present: Names, unknown: Names) -> Annotation:
        """Returns an unsigned answer in which every other class is absent."""
        absent = set(self.scheme.classes).difference(unknown)
        partly = set(unknown).intersection(present) if present or absent else unknown
        return self.with_sets(Annotation.unsigned(self.scheme.no_finding), present, absent, partly)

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

    def check_renaming(self, renamed: Mapping[str, str], reused: Mapping[str, str]) -> None:
        if OOD in renamed.values():
            raise UserError("An answer may hold several classes here, so none can be merged into ood.")


class FindingAnswers(SetAnswers):
    """Each finding has a vote of its own. A table lists them in one cell, or has a column or a row for each."""

    own_settings = ("classes", "no_finding", "blank_means")
    label_headers = (*LABEL_NAMES, "labels", "findings", "finding", "finding_labels")
    new_class_note = "The new finding is unknown on the images that are labelled already, until a table says."
    dataset_columns = ("unknown_findings",)
    round_columns = ("absent",)

    def parse(self, row: LabelRow, ignored: set[str] | None = None) -> Annotation:
        def spell(name: str) -> str:
            if ignored is None or self._label_named(name) or is_placeholder(name):
                return self.parse_label(name)
            ignored.add(name[:100])
            return ""

        findings = _findings_in(row.label, self.scheme, spell)
        return Annotation.unsigned(findings) if isinstance(findings, str) else self.answer_of(findings, row.unknown)

    def with_sets(self, answer: Annotation, present: Names, absent: Names, partly: Names) -> Annotation:
        """Returns the answer with these sets. A finding is wholly present if a part of it is."""
        return super().with_sets(answer, present, absent, set(partly).difference(present))

    def filled_in(self, answer: Annotation, earlier: Annotation) -> Annotation:
        """Returns the answer with what the `earlier` one said of the findings on which it is silent.

        They are joined in the classes of the later one's day, since a merge after it would blur which is corrected.
        """
        if not answer.is_set:
            return answer
        then = self.until(max(self._list_of(answer), self._list_of(earlier)))
        answer, earlier = then.translate(answer), then.translate(earlier)
        if answer.is_set and earlier.is_set:
            present = set(earlier.present).difference(answer.absent).union(answer.present)
            absent = {*answer.absent, *earlier.absent}
            answer = then.with_sets(answer, present, absent, {*answer.partly, *earlier.partly} - absent)
        return answer._replace(classes_id=then.history.id)

    def label(self, reads: Reads) -> Annotation | None:
        label = super().label(reads)
        if label and label.is_set and reads.as_given and any(read.partly for read in reads.standing):
            return self._as_before_merges(label, reads)
        return label

    def join(self, votes: Sequence[Annotation], reads: Reads) -> Annotation | None:
        """Returns each finding's majority.

        One on which the `votes` are silent goes by the panel that a decision settled, or by earlier answers.
        """
        fallbacks = [reads.votes] if self.scheme.reads > 1 else [[read] for read in reversed(reads.standing)]
        present: set[str] = set()
        absent: set[str] = set()
        judged: set[str] = set()
        for group in (votes, *fallbacks):
            yes = Counter(name for vote in group for name in vote.present)
            no = Counter(name for vote in group for name in vote.absent)
            present |= set(yes - no) - judged
            absent |= set(no - yes) - judged
            judged.update(yes, no)
        label = self.with_sets(votes[-1], present, absent, set(votes[-1].partly) - judged)
        return label if label.is_set else super().join(votes, reads)

    def _as_before_merges(self, label: Annotation, reads: Reads) -> Annotation:
        """A reader's no to one part of a merged finding is no verdict on the whole, but counts against a yes to it."""
        lists = [self._list_of(read) for read in reads.as_given]
        last = max(index for index, read in zip(lists, reads.standing, strict=True) if read.partly)
        blurred = {name for read in reads.standing for name in read.partly}
        for index, read in zip(lists, reads.standing, strict=True):
            if index > last and read.kind != EARLIER:
                blurred.difference_update(read.present, read.absent)
        then = self.until(last)
        former_reads = (read for index, read in zip(lists, reads.as_given, strict=True) if index <= last)
        former = then.label(Reads(tuple(map(then.translate, former_reads))))
        present, absent = set(label.present) - blurred, set(label.absent)
        if former:
            former = self.translate(former._replace(classes_id=then.history.id))
            present |= blurred.intersection(former.present)
            absent |= blurred.intersection(former.absent)
        return self.with_sets(label, present, absent, blurred - absent)

    def names_in(self, cell: str) -> str | set[str]:
        with suppress(UserError):  # `parse` refuses it later
            return _findings_in(cell, self.scheme, self._as_listed)
        return ""

    @property
    def tick_names(self) -> list[str]:
        return [*self.scheme.all_names, OOD, SKIP, self.scheme.no_finding]

    def read_cells(self, source: LabelSource, options: ImportOptions) -> LabelSource:
        """Returns the table with its ticks and blanks as labels, and with a note on what the blanks were taken for."""
        is_chexpert = source.class_columns and all(column.find(source.headers) for column in _CHEXPERT_COLUMNS)
        blank = options.blank_means or ("absent" if is_chexpert else "unknown")
        if source.class_columns:
            cells = [cell for row in source.rows for cell in row.ticks.values()]
            rows = [_with_ticks(row, source, self.scheme, blank) for row in source.rows]
        else:
            cells = [row.label for row in source.rows]
            label_of_blank = self.scheme.no_finding if blank == "absent" else ""
            rows = [replace(row, label=row.label or label_of_blank) for row in source.rows]
        blanks = sum(cell.casefold() in _BLANKS for cell in cells)
        note = f"Took {counted(blanks, 'blank cell')} to mean {blank}"
        if blank == "unknown":
            note += ", which is neither trained on nor scored. If a blank means absent, pass --blank-means absent"
        elif not options.blank_means:
            note += ", as in CheXpert, whose columns the table has. Otherwise pass --blank-means unknown"
        return replace(source, rows=rows, notes=[f"{note}."] if blanks else [])

    def read_together(self, source: LabelSource) -> LabelSource:
        return join_finding_rows(source, self.scheme)

    def weigh_ignored(
        self, ignored: Names, answers: Collection[Annotation], options: ImportOptions
    ) -> tuple[list[str], list[str]]:
        """A name that is nearly that of a class which no row has is a slip, whose images must not become negatives."""
        others = {name.casefold(): name for name in sorted(ignored)}
        unused = set(self.scheme.classes).difference(*(answer.present for answer in answers))
        slips = [
            f"{others[close]!r} is not a class. Did you mean {name!r}? Spell the two alike"
            for name in sorted(unused)
            for close in difflib.get_close_matches(name.casefold(), others, 1, _NEARLY)
        ]
        names = ", ".join(list(others.values())[:50])
        if options.ignore_other_findings:
            return [f"Ignored these findings, which are no classes: {names}."], slips
        mends = "Add them to the classes, or pass --ignore-other-findings. The setting no_finding names the empty set"
        return [], [*slips, f"These findings are no classes: {names}. {mends}"]

    @property
    def studio_controls(self) -> list[StudioControl]:
        choices = [*self.scheme.classes, self.scheme.no_finding, OOD, SKIP]
        return [StudioControl("Choices", choices=choices, multiple=True)]

    def cells(self, answer: Annotation) -> dict[str, str | int]:
        return {"unknown_findings": BAR.join(answer.unjudged(self.scheme.classes)), "absent": BAR.join(answer.absent)}


def _findings_in(cell: str, scheme: LabelScheme, spell: Callable[[str], str]) -> str | set[str]:
    """Returns a set, or else `ood`, `skip` or nothing. `spell` gives a name's class, or nothing to drop it."""
    listed = {*scheme.spellings(), scheme.no_finding.casefold()}
    parts = [part for part in map(clean, cell.split(BAR)) if part]
    if not parts:
        return ""
    if len(parts) == 1 and parts[0].casefold() not in listed:  # a list as people and pandas write it
        loose = [clean(part).strip("'\"") for part in re.split(r"[;,]", parts[0].strip("[](){}"))]
        parts = loose if all(part.casefold() in listed for part in loose) else parts
    names_for_none = {scheme.no_finding.casefold(), *{"none", "[]"}.difference(listed)}
    named = [part for part in parts if part.casefold() not in names_for_none]
    findings = set(filter(None, map(spell, named)))
    is_unusable = bool(findings & {OOD, SKIP})
    denies_a_finding = len(named) < len(parts) and not all(map(_is_device, findings))
    if len(parts) > 1 and (is_unusable or denies_a_finding):
        rule = f"ood and skip stand alone, and {scheme.no_finding!r} goes only with a device, such as a tube"
        raise UserError(f"{cell[:100]!r} contradicts itself: {rule}. Take one of them out")
    return min(findings) if is_unusable else findings


def _with_ticks(row: LabelRow, source: LabelSource, scheme: LabelScheme, blank: BlankMeaning) -> LabelRow:
    """A finding is unknown if it is uncertain, has no column, or has a blank that means so."""
    typed = checked_ticks(row, source, _VERDICTS, "1, 0, -1 for uncertain, or empty")
    verdicts = {name: _VERDICTS[cell] for name, cell in typed.items()}
    if verdicts.get(scheme.no_finding):
        verdicts |= {name: False for name in scheme.all_names if typed.get(name, "") in _BLANKS}
    elif blank == "absent":
        verdicts |= {name: False for name, cell in typed.items() if cell in _BLANKS}
    label = BAR.join(name for name, verdict in verdicts.items() if verdict)
    unknown = tuple(name for name in scheme.all_names if verdicts.get(name) is None)
    if not label and len(unknown) < len(scheme.all_names):
        label = scheme.no_finding
    return replace(row, label=label, unknown=unknown)


def _is_device(finding: str) -> bool:
    """A device is no pathology, so an image can have one and no finding."""
    words = map(str.casefold, re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", finding))
    return any(word in _DEVICES or word.removesuffix("s") in _DEVICES for word in words)
