"""The answers that stand on an item, and the label that follows from them."""

from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from diagnose.base.errors import UserError
from diagnose.data.labels import OOD, SKIP
from diagnose.data.tables import clean
from diagnose.problems.annotations import DECISION, EARLIER, MERGE, PAGE, PLAIN, REVIEW, WITHDRAWN, Annotation
from diagnose.problems.class_history import ClassHistory
from diagnose.problems.segmentation.answers import mask_label
from diagnose.problems.segmentation.store import MaskStore
from diagnose.project.settings import ProjectSettings

SURE_ENOUGH = 0.75  # the probability at which the readers' reliability breaks a tie


@dataclass(frozen=True, slots=True)
class Reads:
    standing: tuple[Annotation, ...] = ()  # the latest in each slot, oldest first
    settled: tuple[Annotation, ...] = ()  # those that stood when the last decision was made, with it
    given: tuple[Annotation, ...] = ()  # `standing` in the classes of its day, where a merge has blurred findings

    def __bool__(self) -> bool:
        return bool(self.standing)

    def plus(self, new: Annotation) -> "Reads":
        """A decision stands until one of the answers that it settled is corrected, and again if that is undone."""
        standing = self._with(new)
        if new.kind == DECISION:
            return Reads(standing, standing if Reads(standing).decision else ())
        if not (self.settled and standing):
            return Reads(standing)
        reads = tuple(each for each in standing if each.kind != DECISION)
        if any(map(self._reopens, reads)):
            return Reads(reads, self.settled)
        decisions = () if self.decision else tuple(each for each in self.settled if each.kind == DECISION)
        return Reads((*standing, *decisions), self.settled)

    def _with(self, new: Annotation) -> tuple[Annotation, ...]:
        others = tuple(each for each in self.standing if each.slot != new.slot)
        if new.label == WITHDRAWN:  # a plain withdrawal puts the item back in the pool
            return () if new.kind == PLAIN else others
        if new.source == MERGE and len(others) < len(self.standing):
            return tuple(new if each.slot == new.slot else each for each in self.standing)
        return (new, *others) if new.kind == EARLIER else (*others, new)

    def _reopens(self, read: Annotation) -> bool:
        """A further reader's opinion does not. On the page, a plain answer corrects the label that it shows."""
        decision = Reads(self.settled).decision
        if decision is None or read in self.settled or read.label == SKIP or read.kind == EARLIER:
            return False
        saw_it = (read.source, read.kind) == (PAGE, PLAIN)
        own = [] if saw_it else [each for each in self.settled if each.reader == read.reader]
        corrects = saw_it or (bool(own) and read.source != MERGE)
        return corrects and all(differ([read, each]) or read.mask != each.mask for each in (decision, *own))

    @property
    def is_reopened(self) -> bool:
        return bool(self.settled) and not self.decision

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


def derive_reads(annotations: Iterable[Annotation], history: ClassHistory) -> dict[str, Reads]:
    """In today's classes. `annotations` come oldest first. An item on which nothing stands has no entry."""
    reads: dict[str, Reads] = {}
    as_given: dict[tuple[str, ...], Annotation] = {}  # by item and slot
    for each in annotations:
        before, slot = reads.get(each.id, NO_READS), (each.id, *each.slot)
        if each.is_set and not each.mask and before.in_slot(each.slot):
            each = _filled_in(each, as_given[slot], history)
        as_given[slot] = each
        if after := before.plus(history.translate(each)):
            reads[each.id] = after
        else:
            reads.pop(each.id, None)
    for key, found in reads.items():
        if len(found.standing) > 1 and any(each.partly and not each.mask for each in found.standing):
            reads[key] = replace(found, given=tuple(as_given[key, *each.slot] for each in found.standing))
    return reads


def _filled_in(answer: Annotation, earlier: Annotation, history: ClassHistory) -> Annotation:
    """With its reader's `earlier` findings, in the classes of that day: a later merge would blur which is corrected."""
    then = history.until(max(history.list_of(each.classes_id, each.seq) for each in (answer, earlier)))
    return then.translate(answer).over(then.translate(earlier), then.scheme)._replace(classes_id=then.id)


def derive_labels(
    reads: Mapping[str, Reads], history: ClassHistory, test: Container[str], masks: MaskStore
) -> dict[str, Annotation]:
    """The annotation that stands for each item. The `test` items never get an estimate, nor inform one."""
    settings = history.scheme
    counting = {key: each.counting(settings.reads) for key, each in reads.items()}
    labels = {key: label for key in reads if (label := _label(reads[key], counting[key], settings, masks))}
    for key, label in labels.items():
        if reads[key].given and label.is_set:
            labels[key] = _as_before_merges(label, reads[key], history, masks)
    if settings.consensus == "dawid-skene":
        labels |= _weighed({key: each for key, each in counting.items() if key not in test})
    if unlisted := {each.label for each in labels.values() if not each.is_set}.difference(settings.labels):
        raise UserError(
            f"Some images are labelled {min(unlisted)!r}, which params.yaml no longer lists. Put it back under "
            "classes, then use `diagnose classes` to rename or merge it."
        )
    return labels


def _label(reads: Reads, counting: Reads, settings: ProjectSettings, masks: MaskStore) -> Annotation | None:
    """Of grades, the median. Of findings and of masks, each class's majority. Otherwise the commonest answer."""
    if settings.task == "classification" or len(reads.standing) == 1:
        return counting.label()
    votes = [counting.decision] if counting.decision else counting.votes
    usable = [each for each in votes if each.label != OOD]
    if 2 * len(usable) < len(votes) or not usable:
        return counting.label()
    if 2 * len(usable) == len(votes):  # half of the readers take it for junk
        return None
    if not all(each.is_set or each.label in settings.classes for each in usable):
        return counting.label()
    if settings.task == "segmentation":
        return mask_label(masks, usable, settings)
    if settings.task == "multilabel":
        return _findings_label(reads, usable, settings) or counting.label()
    ordered = sorted(usable, key=lambda each: settings.classes.index(each.label))
    low, high = ordered[(len(ordered) - 1) // 2], ordered[len(ordered) // 2]
    return high if low.answer == high.answer else counting.label()


def _findings_label(reads: Reads, votes: Sequence[Annotation], settings: ProjectSettings) -> Annotation | None:
    """A finding on which the `votes` are silent goes by the panel that a decision settled, or by earlier answers."""
    others = [reads.votes] if settings.reads > 1 else [[each] for each in reversed(reads.standing)]
    present: set[str] = set()
    absent: set[str] = set()
    judged: set[str] = set()
    for group in (votes, *others):
        yes, no = (Counter(name for each in group for name in getattr(each, side)) for side in ("present", "absent"))
        present |= set(yes - no) - judged
        absent |= set(no - yes) - judged
        judged.update(yes, no)
    label = votes[-1].holding(present, absent, settings, set(votes[-1].partly) - judged)
    return label if label.is_set else None


def _as_before_merges(label: Annotation, reads: Reads, history: ClassHistory, masks: MaskStore) -> Annotation:
    """A reader's no to one part of a merged finding is no verdict on the whole, but counts against a yes to it."""
    lists = [history.list_of(each.classes_id, each.seq) for each in reads.given]
    last = max(at for at, each in zip(lists, reads.standing, strict=True) if each.partly)
    blurred = {name for each in reads.standing for name in each.partly}
    for at, each in zip(lists, reads.standing, strict=True):
        if at > last and each.kind != EARLIER:
            blurred.difference_update(each.present, each.absent)
    then = history.until(last)
    before = Reads(tuple(then.translate(each) for at, each in zip(lists, reads.given, strict=True) if at <= last))
    found = _label(before, before.counting(then.scheme.reads), then.scheme, masks)
    found = history.translate(found._replace(classes_id=then.id)) if found else label._replace(present=(), absent=())
    present = set(label.present) - blurred | blurred.intersection(found.present)
    absent = set(label.absent) | blurred.intersection(found.absent)
    return label.holding(present, absent, history.scheme, blurred - absent)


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
