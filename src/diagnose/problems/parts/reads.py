"""The answers that stand on one item: which replace which, and which count."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from diagnose.data.labels import SKIP
from diagnose.problems.parts.annotations import DECISION, EARLIER, MERGE, PAGE, PLAIN, REVIEW, WITHDRAWN, Annotation

Differ = Callable[[Sequence[Annotation]], bool]


def are_unequal(answers: Sequence[Annotation]) -> bool:
    """Returns whether the answers differ in anything that they say."""
    return len({answer.answer for answer in answers}) > 1


@dataclass(frozen=True, slots=True)
class Reads:
    standing: tuple[Annotation, ...] = ()  # the latest in each slot, oldest first
    settled: tuple[Annotation, ...] = ()  # those that stood when the last decision was made, with it
    as_given: tuple[Annotation, ...] = ()  # where several stand: each in the classes of its own day

    def __bool__(self) -> bool:
        return bool(self.standing)

    def plus(self, new: Annotation, differ: Differ = are_unequal) -> "Reads":
        """Returns the reads after one more annotation.

        A decision stands until one of the answers that it settled is corrected, and again if that is undone.
        """
        standing = self._standing_after(new)
        if new.kind == DECISION:
            return Reads(standing, standing if Reads(standing).decision else ())
        if not (self.settled and standing):
            return Reads(standing)
        reads = tuple(read for read in standing if read.kind != DECISION)
        if any(self._reopens(read, differ) for read in reads):
            return Reads(reads, self.settled)
        restored = () if self.decision else tuple(read for read in self.settled if read.kind == DECISION)
        return Reads((*standing, *restored), self.settled)

    def _standing_after(self, new: Annotation) -> tuple[Annotation, ...]:
        others = tuple(read for read in self.standing if read.slot != new.slot)
        if new.label == WITHDRAWN:  # a plain withdrawal puts the item back in the pool
            return () if new.kind == PLAIN else others
        if new.source == MERGE and len(others) < len(self.standing):
            return tuple(new if read.slot == new.slot else read for read in self.standing)
        return (new, *others) if new.kind == EARLIER else (*others, new)

    def _reopens(self, read: Annotation, differ: Differ) -> bool:
        """A correction reopens a dispute, and a further reader's opinion does not."""
        decision = Reads(self.settled).decision
        if decision is None or read in self.settled or read.label == SKIP or read.kind == EARLIER:
            return False
        if (read.source, read.kind) == (PAGE, PLAIN):  # the page showed the decision, so this corrects it
            corrected = []
        else:
            corrected = [old for old in self.settled if old.reader == read.reader]
            if not corrected or read.source == MERGE:
                return False
        return all(differ([read, old]) or read.mask != old.mask for old in (decision, *corrected))

    @property
    def is_reopened(self) -> bool:
        return bool(self.settled) and not self.decision

    def in_slot(self, slot: tuple[str, str]) -> Annotation | None:
        return next((read for read in self.standing if read.slot == slot), None)

    def counting(self, reads: int) -> "Reads":
        """Returns those that bear on the label. With one read, that is the latest correction and any panel since."""
        if reads > 1 or len(self.standing) < 2 or self.decision:
            return self
        start = 0
        for index, read in enumerate(self.standing):
            # A second look corrects one reader, and is one more vote beside several.
            if read.kind == PLAIN or (read.kind == REVIEW and read.label != SKIP and index - start < 2):
                start = index
        return Reads(self.standing[start:])

    @property
    def blind(self) -> "Reads":
        return Reads(tuple(read for read in self.standing if read.is_blind))

    @property
    def decision(self) -> Annotation | None:
        return next((read for read in reversed(self.standing) if read.kind == DECISION), None)

    @property
    def opinions(self) -> list[Annotation]:
        """One answer for each reader. A second look that cannot tell changes nothing."""
        reads = (read for read in self.standing if read.is_blind or (read.kind == REVIEW and read.label != SKIP))
        return list({read.reader: read for read in reads}.values())

    @property
    def votes(self) -> list[Annotation]:
        """The opinions, less those of the readers who skipped the item and so abstain."""
        return [read for read in self.opinions if read.label != SKIP]

    def missing(self, wanted: int) -> int:
        """Returns how many more readers the item needs."""
        return 0 if self.decision else max(0, wanted - len(self.opinions))

    def label(self) -> Annotation | None:
        """Returns the decision, or else the answer with the most votes. A tie has none."""
        if len(self.standing) == 1:
            return self.standing[0]
        votes = self.votes
        if self.decision or not votes:
            return self.decision or next(reversed(self.standing), None)
        (winner, most), *runner_up = Counter(vote.answer for vote in votes).most_common(2)
        is_tie = any(count == most for _, count in runner_up)
        return None if is_tie else next(vote for vote in reversed(votes) if vote.answer == winner)


NO_READS = Reads()
