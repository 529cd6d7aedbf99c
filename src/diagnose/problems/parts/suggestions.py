"""A suggestion is a machine's answer on one item, such as an old model's or one mined from a report. It is no label."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from diagnose.problems.parts.annotations import Annotation

PRESENT_FROM = 0.5  # the probability from which a source is taken to name a finding


class Suggestion(NamedTuple):
    """What one source says of one item. Whatever the source does not say is None, or is left out."""

    id: str
    source: str
    answer: Annotation  # unsigned, so it names no item. It may be `ood`, and is never `skip`
    confidence: float | None = None  # in the answer, from 0 to 1
    # By class, for an image that is usable. Where an item has one class and none is left out, they add up to 1.
    probabilities: Mapping[str, float] = MappingProxyType({})
    p_id: float | None = None  # the probability that the image is usable

    @property
    def sureness(self) -> float:
        """The confidence, for a ranking. A source that gives none stands fully behind its answer."""
        return 1.0 if self.confidence is None else max(self.confidence, 1e-6)


Suggestions = Mapping[str, Mapping[str, Suggestion]]  # by source, and then by item


def joined_chances(
    chances: Mapping[str, float], meanings: Mapping[str, str], *, is_exclusive: bool
) -> dict[str, float]:
    """Returns the probabilities under the labels that their names mean, which go by lower case. Others are left out.

    Classes that were merged add up, and a merged finding is as likely as its likeliest part.
    """
    joined: dict[str, float] = {}
    for name, chance in chances.items():
        if label := meanings.get(name.casefold()):
            earlier = joined.get(label, 0.0)
            joined[label] = earlier + chance if is_exclusive else max(earlier, chance)
    return joined
