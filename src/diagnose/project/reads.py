"""The answers that stand on an item, and the label that follows from them."""

from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass

from diagnose.base.errors import UserError
from diagnose.data.tables import clean
from diagnose.project.annotations import DECISION, EARLIER, MERGE, PLAIN, REVIEW, WITHDRAWN, Annotation
from diagnose.project.settings import OOD, SKIP, ProjectSettings
from diagnose.storage.masks import PANEL

SURE_ENOUGH = 0.75  # the probability at which the readers' reliability breaks a tie


@dataclass(frozen=True, slots=True)
class Reads:
    standing: tuple[Annotation, ...] = ()  # the latest in each slot, oldest first

    def __bool__(self) -> bool:
        return bool(self.standing)

    def plus(self, new: Annotation) -> "Reads":
        others = tuple(each for each in self.standing if each.slot != new.slot)
        if new.label == WITHDRAWN:  # a plain withdrawal puts the item back in the pool
            return Reads(() if new.kind == PLAIN else others)
        if new.source == MERGE and len(others) < len(self.standing):
            return Reads(tuple(new if each.slot == new.slot else each for each in self.standing))
        return Reads((new, *others) if new.kind == EARLIER else (*others, new))

    def in_slot(self, slot: tuple[str, str]) -> Annotation | None:
        return next((each for each in self.standing if each.slot == slot), None)

    def counting(self, reads: int) -> "Reads":
        """Those that bear on the label. With one read, that is the latest correction and any panel since."""
        if reads > 1 or len(self.standing) < 2 or self.decision:
            return self
        start = 0
        for at, each in enumerate(self.standing):
            # A second look corrects one reader, and is one more vote beside several.
            if each.kind == PLAIN or (each.kind == REVIEW and each.label != SKIP and at - start < 2):
                start = at
        return Reads(self.standing[start:])

    @property
    def blind(self) -> "Reads":
        return Reads(tuple(each for each in self.standing if each.is_blind))

    @property
    def decision(self) -> Annotation | None:
        return next((each for each in reversed(self.standing) if each.kind == DECISION), None)

    @property
    def opinions(self) -> list[Annotation]:
        """One for each reader. A second look that cannot tell changes nothing."""
        given = (each for each in self.standing if each.is_blind or (each.kind == REVIEW and each.label != SKIP))
        return list({each.reader: each for each in given}.values())

    @property
    def votes(self) -> list[Annotation]:
        """A reader who skips abstains."""
        return [each for each in self.opinions if each.label != SKIP]

    @property
    def differ(self) -> bool:
        return len(self.standing) > 1 and differ(self.votes)

    def missing(self, wanted: int) -> int:
        """How many more readers it needs."""
        return 0 if self.decision else max(0, wanted - len(self.opinions))

    def label(self) -> Annotation | None:
        """The decision, or else the answer with the most votes. A tie has none."""
        if len(self.standing) == 1:
            return self.standing[0]
        if self.decision or not (votes := self.votes):
            return self.decision or next(reversed(self.standing), None)
        (winner, most), *runner_up = Counter(each.answer for each in votes).most_common(2)
        is_tie = any(count == most for _, count in runner_up)
        return None if is_tie else next(each for each in reversed(votes) if each.answer == winner)

    def has_majority(self, to_come: int) -> bool:
        """Whether the label is settled or has over half of the votes, whatever the reads `to_come` say."""
        # Findings and voxels each have a vote of their own, which may yet turn.
        counts = Counter(each.on_target if each.is_set and not to_come else each.answer for each in self.votes)
        return bool(self.decision) or 2 * max(counts.values(), default=0) > counts.total() + to_come


NO_READS = Reads()


def add_reads(reads: dict[str, Reads], annotations: Iterable[Annotation], settings: ProjectSettings) -> None:
    """`annotations` come oldest first. An item on which nothing stands has no entry."""
    spellings = settings.spellings()
    for each in annotations:
        before, today = reads.get(each.id, NO_READS), each.as_of_today(spellings, settings)
        if today.is_set and (own := before.in_slot(today.slot)):
            today = today.over(own, settings)
        if after := before.plus(today):
            reads[each.id] = after
        else:
            reads.pop(each.id, None)


def derive_labels(reads: Mapping[str, Reads], settings: ProjectSettings, test: Container[str]) -> dict[str, Annotation]:
    """The annotation that stands for each item. The `test` items never get an estimate, nor inform one."""
    counting = {key: each.counting(settings.reads) for key, each in reads.items()}
    labels = {key: label for key, each in counting.items() if (label := each.label())}
    for key, each in reads.items() if settings.task != "classification" else ():
        if len(each.standing) > 1 and (label := panel_label(each, counting[key], settings)):
            labels[key] = label
    if settings.consensus == "dawid-skene":
        labels |= _weighed({key: each for key, each in counting.items() if key not in test})
    if unlisted := {each.label for each in labels.values() if not each.is_set}.difference(settings.labels):
        raise UserError(
            f"Some images are labelled {min(unlisted)!r}, which params.yaml no longer lists. Put it back under "
            "classes, then use `diagnose classes` to rename or merge it."
        )
    return labels


def panel_label(reads: Reads, counting: Reads, settings: ProjectSettings) -> Annotation | None:
    """Of grades, the median. Of sets, each finding's majority. None leaves it to the whole answers' majority."""
    votes = [counting.decision] if counting.decision else counting.votes
    usable = [each for each in votes if each.label != OOD]
    if 2 * len(usable) <= len(votes) or not all(each.is_set or each.label in settings.classes for each in usable):
        return None
    if settings.task == "ordinal":
        ordered = sorted(usable, key=lambda each: settings.classes.index(each.label))
        low, high = ordered[(len(ordered) - 1) // 2], ordered[len(ordered) // 2]
        return high if low.answer == high.answer else None
    yes, no = (Counter(name for each in usable for name in getattr(each, side)) for side in ("present", "absent"))
    if settings.task == "segmentation":
        label = usable[-1].holding(yes - no, no - yes, settings) if yes != no else usable[-1]
        return label._replace(mask=PANEL.join(sorted(each.mask for each in usable)))
    label = usable[-1].holding(yes - no, no - yes, settings)
    if not label.is_set:
        return None
    for earlier in reversed(reads.standing):  # who may have judged other findings
        present, absent = (set(part).difference(yes, no) for part in (earlier.present, earlier.absent))
        label = label.over(earlier.holding(present, absent, settings), settings)
    return label


def differ(answers: Sequence[Annotation]) -> bool:
    """Sets differ only on a finding that both judge. How far two masks overlap is not looked at here."""
    if len({each.on_target if each.is_set else each.answer for each in answers}) > 1:
        return True
    return not {name for each in answers for name in each.present}.isdisjoint(
        name for each in answers for name in each.absent
    )


def _weighed(reads: Mapping[str, Reads]) -> dict[str, Annotation]:
    """For each dispute, the likeliest of the answers given, with the readers weighed by their reliability."""
    if not (disputes := [key for key, each in reads.items() if each.differ and not each.decision]):
        return {}
    from diagnose.evaluation.reliability import dawid_skene

    panels = {key: votes for key, each in reads.items() if len(votes := each.votes) > 1}
    chances = dawid_skene({key: {each.reader: each.answer for each in votes} for key, votes in panels.items()})
    labels = {}
    for key in disputes:
        chance, best = max((chance, answer) for answer, chance in chances[key].items())
        if reads[key].label() or chance >= SURE_ENOUGH:
            labels[key] = next(each for each in reversed(panels[key]) if each.answer == best)
    return labels


def reader_name(typed: str, known: dict[str, str]) -> str:
    """As it was spelt before, so that a stray capital makes no second reader. `known` has the names by lower case."""
    if not (name := " ".join(clean(typed).split())):
        raise UserError("A reader's name is empty. Give one with --reader.")
    return known.setdefault(name.casefold(), name)
