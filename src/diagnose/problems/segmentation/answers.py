"""Whether several readers' masks of one item agree, and the label that follows where they do."""

import math
from collections.abc import Sequence
from contextlib import suppress

from diagnose.base.errors import UserError
from diagnose.problems.annotations import Annotation
from diagnose.problems.answers import AnswerRules
from diagnose.problems.scheme import LabelScheme
from diagnose.problems.segmentation.overlap import DISPUTED_BELOW
from diagnose.problems.segmentation.store import PANEL, MaskStore

_known: dict[
    tuple[object, ...], dict[str, float] | None
] = {}  # a mask never changes, and the page asks again and again


def disputed_classes(store: MaskStore, one: Annotation, other: Annotation) -> set[str]:
    """Of those that both have judged. Masks that cannot be compared here are not taken to agree."""
    if one.mask == other.mask or one.mask in other.agrees_with or other.mask in one.agrees_with:
        return set()
    outlined = one.named & other.named & {*one.present, *other.present}
    overlaps = _overlaps(store, one.mask, other.mask) if outlined else None
    return {name for name in outlined if overlaps is None or overlaps.get(name, 1) < DISPUTED_BELOW}


def with_agreement(store: MaskStore, answer: Annotation, others: Sequence[Annotation]) -> Annotation:
    """With the masks of `others` that it agrees with, so that a clone without their files comes to the same label."""
    agreeing = []
    for name in sorted({each.mask for each in others if each.mask not in ("", answer.mask)}):
        with suppress(UserError):  # another's damaged file must not keep this answer out
            overlaps = _overlaps(store, answer.mask, name)
            if overlaps is not None and min(overlaps.values(), default=1) >= DISPUTED_BELOW:
                agreeing.append(name)
    return answer._replace(agrees_with=tuple(agreeing))


def mask_label(store: MaskStore, votes: Sequence[Annotation], settings: LabelScheme) -> Annotation | None:
    """The readers' consensus. There is none unless, on every class, over half of those who judged it agree."""
    disputes = [[disputed_classes(store, one, other) for other in votes] for one in votes]
    outvoted: set[int] = set()
    for name in {name for each in votes for name in each.present}:
        judges = [at for at, each in enumerate(votes) if name in each.named]
        losers = {at for at in judges if 2 * sum(name not in disputes[at][to] for to in judges) <= len(judges)}
        if len(losers) == len(judges):
            return None
        outvoted |= losers
    if len({each.unjudged(settings.classes) for each in votes}) > 1:
        # The background of one who never looked for a class would vote against it.
        sound = [each for at, each in enumerate(votes) if at not in outvoted] or votes
        fullest = min(reversed(sound), key=lambda each: (len(each.unjudged(settings.classes)), not each.present))
        votes = [each for each in sound if each.unjudged(settings.classes) == fullest.unjudged(settings.classes)]
    unjudged = {name for each in votes for name in each.unjudged(settings.classes)}
    present = [name for name in settings.classes if 2 * sum(name in each.present for each in votes) > len(votes)]
    partly = unjudged.intersection(name for each in votes for name in each.named)
    label = votes[-1].holding(present, set(settings.classes) - unjudged, settings, partly)
    return label._replace(mask=PANEL.join(sorted(each.mask for each in votes)))


def _overlaps(store: MaskStore, first: str, second: str) -> dict[str, float] | None:
    """The Dice of each class that either holds, where both have judged. None if they cannot be compared here."""
    if not (store.holds(first) and store.holds(second)):
        return None
    key = (first, second, *store.spellings.items())
    if key not in _known:
        from diagnose.evaluation.mask_scores import class_dice
        from diagnose.imaging.masks.slices import SeriesChanged

        try:
            one = store.drawn(first)
            scores = class_dice(one.mask, store.read(second, one.grid), len(store.classes)).tolist()
            _known[key] = {name: dice for name, dice in zip(store.classes, scores, strict=True) if not math.isnan(dice)}
        except SeriesChanged:
            _known[key] = None
    return _known[key]


class MaskAnswers(AnswerRules):
    pass
