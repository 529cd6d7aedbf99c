"""Answers that are sets of findings. Each finding has a vote of its own."""

import difflib
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress

from diagnose.base.errors import UserError
from diagnose.data.identifiers import is_placeholder
from diagnose.data.labels import BAR, OOD, SKIP
from diagnose.data.tables import LABEL_NAMES, Column
from diagnose.problems.multilabel.cells import CHEXPERT_COLUMNS, findings_in, read_findings
from diagnose.problems.multilabel.sets import SetAnswers
from diagnose.problems.parts.annotations import EARLIER, Annotation
from diagnose.problems.parts.answers import StudioControl
from diagnose.problems.parts.label_rows import ImportOptions, LabelRow, LabelSource
from diagnose.problems.parts.reads import Reads

_HEADERS = (*LABEL_NAMES, "labels", "findings", "finding", "finding_labels")
_NEARLY = 0.87  # how alike two names are if one is a slip for the other


class FindingAnswers(SetAnswers):
    new_class_note = "The new finding is unknown on the images that are labelled already, until a table says."
    dataset_columns = ("unknown_findings",)
    round_columns = ("absent",)

    def parse(self, row: LabelRow, ignored: set[str] | None = None) -> Annotation:
        def spell(name: str) -> str:
            if ignored is None or self._label_named(name) or is_placeholder(name):
                return self.parse_label(name)
            ignored.add(name[:100])
            return ""

        findings = findings_in(row.label, self.scheme, spell)
        return Annotation.unsigned(findings) if isinstance(findings, str) else self.answer_of(findings, row.unknown)

    def with_sets(
        self, answer: Annotation, present: Collection[str], absent: Collection[str], partly: Collection[str]
    ) -> Annotation:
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

    @property
    def folder_classes(self) -> list[str]:
        return self.scheme.classes

    def names_in(self, cell: str) -> str | set[str]:
        with suppress(UserError):  # `parse` refuses it later
            return findings_in(cell, self.scheme, self._as_listed)
        return ""

    def check_import(self, options: ImportOptions) -> None:
        """Findings take every option."""

    def label_columns(self, named: str | None) -> dict[str, Column]:
        columns = {"label": Column(_HEADERS, "--label-column", named), "unknown": Column(("unknown_findings",))}
        return columns | {name: Column((name,)) for name in CHEXPERT_COLUMNS}

    @property
    def tick_names(self) -> list[str]:
        return [*self.scheme.all_names, OOD, SKIP, self.scheme.no_finding]

    def read_cells(self, source: LabelSource, options: ImportOptions) -> LabelSource:
        return read_findings(source, self.scheme, options.blank_means)

    def weigh_ignored(
        self, ignored: Collection[str], answers: Collection[Annotation], options: ImportOptions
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

    def targets(self, answers: Sequence[Annotation]) -> list[list[int]]:
        """Returns 1, 0, or -1 for unknown, for each finding and then for `ood`."""
        rows = []
        for answer in answers:
            verdicts = dict.fromkeys(answer.absent, 0) | dict.fromkeys(answer.present, 1)
            rows.append([*(verdicts.get(name, -1) for name in self.scheme.classes), int(not verdicts)])
        return rows
