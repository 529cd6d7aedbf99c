"""Looks for words in report text, and tells `no pneumothorax` from `pneumothorax`.

Denials are found by cues within a clause, after NegEx (Chapman et al., 2001). They are English, with the commonest of
a few other languages. A doubt is no denial.
"""

import re
import unicodedata
from functools import lru_cache

_WORD = re.compile(r"[^\W_]+")
_ACCENT = re.compile("[\u0300-\u036f]")
_UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]")  # Thai, Japanese and Chinese set no word apart
# A report that is wrapped at a fixed width breaks its lines within a sentence, and goes on in lower case.
_SENTENCE_END = re.compile(r"[.!?;|\n](?:(?<=[.!?])(?!\d)|(?<=[;|])|(?<=\n)[ \t\r]*(?=[\n\dA-Z*•-]))")
_CLAUSE_END = re.compile(
    r"\b(?:but|however|although|though|except|apart from|aside from|other than|which|aber|mais|pero"
    r"|there (?:is|are)(?! not?\b))\b"
)
_NO_DENIAL = re.compile(
    r"\b(?:no|not|without)(?: (?:significant|significantly|interval|appreciable|substantial|further))* "
    r"(?:changed?|increase|decrease|improvement|worsening|progression|contrast)\b"
    r"|\b(?:not|cannot|can t)(?: [a-z]+){0,2} (?:excluded?|ruled? out)\b|\bnot (?:only|yet resolved|resolved)\b"
    r"|\b(?:partially|partly|nearly|almost|largely|incompletely|partial|near) (?:resolved|resolution)\b"
)
_SEEN = "(?:[a-z]+ly )?(?:seen|identified|present|visible|visuali[sz]ed|evident|detected|demonstrated|found)"
_DENIES_WHAT_FOLLOWS = re.compile(
    rf"\b(?:no(?! longer)|not(?! {_SEEN})|without|neither|nor"
    r"|negative for|free of|clear of|absence of|resolution of|denies|w o|r o|rule out"
    r"|kein[a-z]{0,2}|ohne|ausschluss|pas de?|sans|aucune?|absence de?|sin|sem|senza|geen|zonder)\b"
)
_DENIES_WHAT_CAME = re.compile(
    rf"\b(?:(?:not|no longer) {_SEEN}|absent|resolved"
    r"|ruled out|excluded|ausgeschlossen|(?:none|no|negative|false)$)\b"
)
_AFFIRMS_AGAIN = re.compile(r"\b(?:with|and a|and an)\b")  # as in "no effusion, with a small pneumothorax"


def folded(text: str) -> str:
    """Returns the text without letter case and accents."""
    return text.lower() if text.isascii() else _ACCENT.sub("", unicodedata.normalize("NFKD", text.casefold()))


class Phrase:
    """Whole words in this order, with anything but words between them. A `*` stands for the rest of a word."""

    def __init__(self, text: str) -> None:
        words = re.findall(r"(?:[^\W_]|\*)+", re.sub(r"\*+", "*", folded(text)))
        self._pieces = [piece for word in words for piece in word.split("*") if piece]
        body = r"[\W_]+".join(map(_word_pattern, (word for word in words if word != "*")))
        is_unspaced = bool(_UNSPACED.search(text))
        self._pattern = re.compile(body if is_unspaced else rf"(?<![^\W_]){body}(?![^\W_])")

    def __bool__(self) -> bool:
        return bool(self._pieces)

    def is_in(self, text: str) -> bool:
        text = folded(text)
        return self._pieces[0] in text and bool(self._pattern.search(text))

    def is_affirmed_in(self, text: str) -> bool:
        """Returns whether the text has it at least once without denying it."""
        return self._pieces[0] in folded(text) and any(map(self._pattern.search, affirmed_parts(text, self._pieces[0])))


def words_of(text: str) -> set[str]:
    """Returns the words that the text does not deny, without letter case and accents."""
    return {word for part in affirmed_parts(text) for word in part.split()}


def all_words_of(text: str) -> list[str]:
    return _WORD.findall(folded(text))


def affirmed_parts(text: str, holding: str = "") -> list[str]:
    """Returns the stretches of words that no cue denies, in the sentences that are `holding` these letters."""
    sentences = (sentence for sentence in map(folded, _SENTENCE_END.split(text)) if holding in sentence)
    return [part for sentence in sentences for part in _affirmed_in_sentence(sentence)]


@lru_cache(1 << 14)  # reports repeat their sentences
def _affirmed_in_sentence(sentence: str) -> tuple[str, ...]:
    return tuple(part for clause in _CLAUSE_END.split(sentence) for part in _affirmed_in_clause(clause))


def _affirmed_in_clause(clause: str) -> list[str]:
    """A denial reaches forward over a list, as in "no mass, effusion or edema", and back only to a comma."""
    stretches = [_NO_DENIAL.sub("-", " ".join(_WORD.findall(stretch))) for stretch in clause.split(",")]
    parts, is_denied = [], False
    for stretch in stretches:
        if after := _DENIES_WHAT_CAME.search(stretch):
            stretch = stretch[after.end() :]
        for number, part in enumerate(_AFFIRMS_AGAIN.split(stretch)):
            is_denied = is_denied and number == 0
            cue = _DENIES_WHAT_FOLLOWS.search(part)
            if not is_denied:
                parts.append(part[: cue.start()] if cue else part)
            is_denied = is_denied or bool(cue)
    return parts


def _word_pattern(word: str) -> str:
    """Only its ends take a star, so that no phrase can make the search backtrack for long."""
    rest = r"[^\W_]*"
    return rest * word.startswith("*") + re.escape(word.strip("*")) + rest * word.endswith("*")
