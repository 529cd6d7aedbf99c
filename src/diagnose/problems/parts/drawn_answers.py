"""Answers that are drawn, and so are files: whether several readers' agree, and the label that follows if they do."""

from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from itertools import combinations
from statistics import fmean
from typing import ClassVar, TypeVar

from diagnose.base.errors import UserError
from diagnose.data.labels import BAR
from diagnose.learning.settings import LearnerSettings, TrainingSettings
from diagnose.problems.multilabel.answers import SetAnswers
from diagnose.problems.parts.annotations import DECISION, NO_READS, PLAIN, Annotation, Reads
from diagnose.problems.parts.answer_store import PANEL
from diagnose.problems.parts.answers import EncoderCheck
from diagnose.problems.parts.label_rows import LabelRow

DISPUTED_BELOW = 0.7  # the overlap of two readers on a class

N = TypeVar("N", bound=TrainingSettings)


def with_checked_encoder(network: N, learner: LearnerSettings, check: EncoderCheck, size: int | None = None) -> N:
    """Returns the settings of the network that drafts, with its own encoder, or else any that the learner names."""
    named = network.encoder if "encoder" in network.model_fields_set else learner.encoder
    return network.changed(encoder=check(LearnerSettings(encoder=named or network.encoder, input_size=size)).encoder)


class DrawnAnswers(SetAnswers):
    """What masks and boxes share. `Annotation.mask` names the file, and the label is the set of classes in it."""

    file_column: ClassVar[str]  # of the tables, which names the stored file

    @abstractmethod
    def _overlaps(self, first: str, second: str) -> dict[str, float] | None:
        """Returns how far two stored files agree on each class that either holds, or None if that cannot be told."""

    def closeness(self, label: Annotation, file: str, classes: Collection[str] | None = None) -> float | None:
        """Returns how far a stored file agrees with a label, from 0 to 1, on the `classes` that the label has judged.

        Two that hold nothing agree fully. It is None where they cannot be compared.
        """
        judged = label.named if classes is None else label.named.intersection(classes)
        overlaps = self._overlaps(label.mask, file) if judged else None
        if overlaps is None:
            return None
        return fmean([overlap for name, overlap in overlaps.items() if name in judged] or [1])

    def parse(self, row: LabelRow, ignored: set[str] | None = None) -> Annotation:
        if not row.mask:
            return super().parse(row)
        answer = self.answer_of(row.mask.classes, row.unknown)
        return answer._replace(mask=row.mask.name, draft_dice=row.draft_dice, made_for=row.made_for)

    def for_journal(self, answers: Sequence[Annotation], reads: Mapping[str, Reads]) -> list[Annotation]:
        """Returns each file of a panel with the earlier ones that it agrees with, for a clone that lacks the files."""
        panels: dict[str, list[Annotation]] = {}
        compared = []
        for answer in answers:
            if answer.mask and answer.kind not in (PLAIN, DECISION):
                panel = panels.setdefault(answer.id, list(reads.get(answer.id, NO_READS).standing))
                others = {read.mask for read in panel if read.slot != answer.slot} - {"", answer.mask}
                agreeing = (other for other in sorted(others) if self._agree(answer.mask, other))
                answer = answer._replace(agrees_with=tuple(agreeing))
                panel.append(answer)
            compared.append(answer)
        return compared

    def _agree(self, mask: str, other: str) -> bool:
        with suppress(UserError):  # another's damaged file must not keep this answer out
            overlaps = self._overlaps(mask, other)
            return overlaps is not None and min(overlaps.values(), default=1) >= DISPUTED_BELOW
        return False

    def join(self, votes: Sequence[Annotation], reads: Reads) -> Annotation | None:
        """Returns the consensus. There is none unless, on every class, over half of those who judged it agree."""
        classes = self.scheme.classes
        disputes = [[self._disputed_classes(one, other) for other in votes] for one in votes]
        outvoted: set[int] = set()
        for name in {name for vote in votes for name in vote.present}:
            judges = [index for index, vote in enumerate(votes) if name in vote.named]
            allies = {judge: sum(name not in disputes[judge][other] for other in judges) for judge in judges}
            losers = {judge for judge in judges if 2 * allies[judge] <= len(judges)}
            if len(losers) == len(judges):
                return None
            outvoted |= losers
        if len({vote.unjudged(classes) for vote in votes}) > 1:
            # The background of one who never looked for a class would vote against it.
            upheld = [vote for index, vote in enumerate(votes) if index not in outvoted] or votes
            fullest = min(reversed(upheld), key=lambda vote: (len(vote.unjudged(classes)), not vote.present))
            votes = [vote for vote in upheld if vote.unjudged(classes) == fullest.unjudged(classes)]
        unjudged = {name for vote in votes for name in vote.unjudged(classes)}
        present = [name for name in classes if 2 * sum(name in vote.present for vote in votes) > len(votes)]
        partly = unjudged.intersection(name for vote in votes for name in vote.named)
        label = self.with_sets(votes[-1], present, set(classes) - unjudged, partly)
        return label._replace(mask=PANEL.join(sorted(vote.mask for vote in votes)))

    def is_disputed(self, reads: Reads) -> bool:
        drawn = [vote for vote in reads.counting(self.scheme.reads).votes if vote.mask]
        return super().is_disputed(reads) or any(self._disputed_classes(*pair) for pair in combinations(drawn, 2))

    def _disputed_classes(self, one: Annotation, other: Annotation) -> set[str]:
        """Only a class that both have judged can be disputed. Files that cannot be compared here do not agree."""
        if one.mask == other.mask or one.mask in other.agrees_with or other.mask in one.agrees_with:
            return set()
        drawn = one.named & other.named & {*one.present, *other.present}
        overlaps = self._overlaps(one.mask, other.mask) if drawn else None
        return {name for name in drawn if overlaps is None or overlaps.get(name, 1) < DISPUTED_BELOW}

    def check_renaming(self, renamed: Mapping[str, str], reused: Mapping[str, str]) -> None:
        super().check_renaming(renamed, reused)
        if any(meant.casefold() != name for name, meant in reused.items()):
            raise UserError(f"Stored answers mean another class by {min(reused)!r}. Choose another name.")

    def cells(self, answer: Annotation) -> dict[str, str | int]:
        unjudged = BAR.join(answer.unjudged(self.scheme.classes))
        return {
            self.file_column: answer.mask,
            "untouched_draft": int(answer.is_untouched),
            "unjudged_classes": unjudged,
        }
