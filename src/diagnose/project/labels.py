"""Derives each item's reads from the journal, and its label from those."""

from collections.abc import Container, Iterable, Mapping
from dataclasses import replace

from diagnose.base.errors import UserError
from diagnose.data.tables import clean
from diagnose.problems.parts.annotations import Annotation
from diagnose.problems.parts.answers import AnswerRules
from diagnose.problems.parts.reads import NO_READS, Reads

SURE_ENOUGH = 0.75  # the probability at which the readers' reliability breaks a tie


def derive_reads(annotations: Iterable[Annotation], rules: AnswerRules) -> dict[str, Reads]:
    """Returns the reads of each item on which some answer stands, in today's classes. The oldest must come first."""
    by_item: dict[str, Reads] = {}
    as_given: dict[tuple[str, ...], Annotation] = {}  # by item and slot
    for annotation in annotations:
        before, slot = by_item.get(annotation.id, NO_READS), (annotation.id, *annotation.slot)
        as_given[slot] = rules.filled_in(annotation, as_given[slot]) if before.in_slot(annotation.slot) else annotation
        if after := before.plus(rules.translate(as_given[slot]), rules.differ):
            by_item[annotation.id] = after
        else:
            by_item.pop(annotation.id, None)
    for key, reads in by_item.items():
        if len(reads.standing) > 1:
            by_item[key] = replace(reads, as_given=tuple(as_given[key, *read.slot] for read in reads.standing))
    return by_item


def derive_labels(reads: Mapping[str, Reads], rules: AnswerRules, test: Container[str]) -> dict[str, Annotation]:
    """Returns the label of each item that has one. The `test` items never get an estimate, nor inform one."""
    joined = {key: rules.label(item_reads) for key, item_reads in reads.items()}
    labels = {key: label for key, label in joined.items() if label}
    if rules.scheme.consensus == "dawid-skene":
        labels |= _weighed({key: reads[key].counting(rules.scheme.reads) for key in reads if key not in test}, rules)
    if unlisted := {label.label for label in labels.values() if not rules.is_valid(label)}:
        raise UserError(
            f"Some images are labelled {min(unlisted)!r}, which params.yaml no longer lists. Put it back under "
            "classes, then use `diagnose classes` to rename or merge it."
        )
    return labels


def _weighed(reads: Mapping[str, Reads], rules: AnswerRules) -> dict[str, Annotation]:
    """Returns the likeliest of the answers in each dispute, with the readers weighed by their reliability."""
    panels = {key: reads[key].votes for key in reads if len(reads[key].votes) > 1}
    disputes = [key for key, votes in panels.items() if rules.differ(votes) and not reads[key].decision]
    if not disputes:
        return {}
    from diagnose.evaluation.reliability import dawid_skene

    chances = dawid_skene({key: {vote.reader: vote.answer for vote in votes} for key, votes in panels.items()})
    labels = {}
    for key in disputes:
        chance, likeliest = max((chance, answer) for answer, chance in chances[key].items())
        if reads[key].label() or chance >= SURE_ENOUGH:
            labels[key] = next(vote for vote in reversed(panels[key]) if vote.answer == likeliest)
    return labels


def reader_name(typed: str, known: dict[str, str]) -> str:
    """Returns the name as it was spelt before, so that a stray capital makes no second reader.

    `known` has the names by their lower case, and gains this one.
    """
    name = " ".join(clean(typed).split())
    if not name:
        raise UserError("A reader's name is empty. Give one with --reader.")
    return known.setdefault(name.casefold(), name)
