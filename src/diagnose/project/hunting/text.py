"""What a report says of a class: by its name, and by the words that the reports of its cases share.

A mistake here costs a few reads and no more, since text is trusted only as far as the hits bear it out.
"""

import math
import re
from collections import Counter
from collections.abc import Collection, Sequence

from diagnose.project.columns.words import Phrase, all_words_of, folded, words_of

_INNER_CAPITAL = re.compile(r"(?<=[a-z])(?=[A-Z])")
_SHORTEST_STEM = 5  # letters. A shorter word begins too many others
_MOST_WORDS = 10
_LEAST_SURPRISE = 6.0  # in nats: chance gives a word to so many of the cases about once in 400 times


def name_words(name: str) -> list[str]:
    """Returns the words of a class's or a column's name, however they are joined."""
    return all_words_of(_INNER_CAPITAL.sub(" ", name))


class ClassName:
    """A class's name as reports may spell it: in any case, in the plural, or by a part that no other class has."""

    def __init__(self, name: str, others: Collection[str]) -> None:
        self.name, self.words = name, name_words(name)
        whole, shared = " ".join(self.words), {word for other in others for word in name_words(other)}
        own = [word for word in self.words if word not in shared and not word.isdecimal() and len(word) > 1]
        is_denial = words_of(whole) != set(self.words)  # such as "no tumour"
        self._parts = [] if is_denial else [_forms_of(word) for word in own]
        self._whole = Phrase(whole if len(self.words) > 1 else f"grade {whole}")  # a bare number could be anything

    def mention(self, text: str) -> float:
        """Returns the share of the name that the text affirms."""
        if text.casefold() == self.name.casefold():
            return 1.0
        if not self._parts:
            return float(self._whole.is_in(text))
        found = (any(form.is_in(text) and form.is_affirmed_in(text) for form in forms) for forms in self._parts)
        return sum(found) / len(self._parts)


def _forms_of(word: str) -> list[Phrase]:
    """Without its last letter, `pneumothorax` also finds `pneumothoraces`, and `nodule` finds `nodular`."""
    if len(word) > _SHORTEST_STEM:
        return [Phrase(f"{word[:-1]}*")]
    return [Phrase(word + ending) for ending in ("", "s", "es")]


class WordShares:
    """How common each word is among texts that are no known case."""

    def __init__(self, sample: Sequence[set[str]], misses: Sequence[set[str]]) -> None:
        self._groups = [(Counter(word for words in group for word in words), len(group)) for group in (sample, misses)]

    def of(self, word: str) -> float:
        """Returns its share of the pool, or of the misses where it has led to more of those."""
        (in_pool, pool), (in_misses, misses) = self._groups
        return max((in_pool[word] + 1) / (pool + 2), in_misses[word] / (misses + 10))


def telling_words(cases: Sequence[set[str]], usual: WordShares) -> dict[str, float]:
    """Returns the words that the cases, one a patient, hold too often for chance, each with its log lift."""
    surprises = {}
    for word, count in Counter(word for words in cases for word in words if not word.isdecimal()).items():
        share, chance = count / len(cases), usual.of(word)
        if count > 1 and share > chance:
            surprises[word] = (len(cases) * _divergence(share, chance), math.log(share / chance))
    best = sorted(surprises, key=lambda word: (-surprises[word][0], word))[:_MOST_WORDS]
    return {word: surprises[word][1] for word in best if surprises[word][0] >= _LEAST_SURPRISE}


def _divergence(share: float, chance: float) -> float:
    rest = (1 - share) * math.log((1 - share) / (1 - chance)) if share < 1 else 0.0
    return share * math.log(share / chance) + rest


def word_score(text: str, telling: dict[str, float]) -> float:
    """Returns the summed lifts of the telling words that the text affirms."""
    lower = folded(text)
    if not any(word in lower for word in telling):
        return 0.0
    return sum(telling[word] for word in sorted(words_of(text).intersection(telling)))
