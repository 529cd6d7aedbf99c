"""Finds a channel's name in a file's name, a folder's name or a series' description."""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

_WORD = re.compile(r"[^\W_]+")
_SUFFIX = re.compile(r"(\.nii)?\.[a-z][a-z0-9]{1,4}$", re.IGNORECASE)
_SEPARATORS = "_-. ()[]"
_WITH_CONTRAST = ("t1ce", "t1c", "t1gd", "t1gad", "t1post")  # what people call one channel
# Words that tell more of a sequence, and so are no part of a case's name where they stand beside a channel's.
_OF_SEQUENCES = [
    "ax",
    "axial",
    "tra",
    "transverse",
    "sag",
    "sagittal",
    "cor",
    "coronal",
    "2d",
    "3d",
    "se",
    "tse",
    "fse",
    "fs",
    "spgr",
    "mprage",
]
_OF_CONTRAST = ["c", "ce", "gd", "gad", "contrast", "pre", "post", "precontrast", "postcontrast"]
_CONTRAST = re.compile(r"\+\s*c(?![a-z])|(?<![a-z])(c\s*\+|(ce|gd|gad[a-z]*|post[a-z]*|contrast)(?![a-z]))")
_NO_CONTRAST = re.compile(r"(?<![a-z])(pre|non|no|wo|w/o|without)(contrast|gd|gad)?(?![a-z])")


class Mention(NamedTuple):
    """Where a text names a channel."""

    channel: int
    start: int
    end: int


def squashed(name: str) -> str:
    """Returns a name without its separators and capitals, which never tell channels apart."""
    return "".join(_WORD.findall(name)).casefold()


def stem_of(name: str) -> str:
    return _SUFFIX.sub("", name)


def mentions(text: str, channels: Sequence[str]) -> list[Mention]:
    """Returns each channel that whole words of the text spell. `T1_ce` is t1ce, if there is one, and then not t1.

    `T1w` is t1, as BIDS writes it. Where one channel is named twice, the later place counts.
    """
    numbers = {squashed(name): number for number, name in enumerate(channels)}
    numbers = {f"{name}w": number for name, number in numbers.items() if name[-1].isdigit()} | numbers
    words, found = list(_WORD.finditer(text)), []
    for first in range(len(words)):
        spelt = ""
        for word in words[first:]:
            spelt += word[0].casefold()
            if spelt in numbers:
                found.append(Mention(numbers[spelt], words[first].start(), word.end()))
    longest = [one for one in found if not any(one != other and _lies_within(one, other) for other in found)]
    return list({mention.channel: mention for mention in longest}.values())


def with_qualifiers(text: str, mention: Mention, channels: Sequence[str]) -> Mention:
    """Returns the mention with the words around it that describe its sequence, as in `ax_T2_FLAIR` or `T1_post`."""
    name = squashed(channels[mention.channel])
    before = [*_OF_SEQUENCES, *(["t2", "t2w"] if name == "flair" else [])]
    # Without a channel for contrast, pre and post are rather visits.
    has_contrast = name.startswith("t1") and any(squashed(channel) in _WITH_CONTRAST for channel in channels)
    after = [*_OF_SEQUENCES, *(_OF_CONTRAST if has_contrast else [])]
    earlier = reversed(list(_WORD.finditer(text, 0, mention.start)))
    leading = takewhile(lambda word: word[0].casefold() in before, earlier)
    trailing = takewhile(lambda word: word[0].casefold() in after, _WORD.finditer(text, mention.end))
    start = min((word.start() for word in leading), default=mention.start)
    return Mention(mention.channel, start, max((word.end() for word in trailing), default=mention.end))


def without(text: str, mention: Mention) -> str:
    """Returns the text without the channel's name and the separator before it."""
    return (text[: mention.start].rstrip(_SEPARATORS) + text[mention.end :]).strip(_SEPARATORS)


def described_channels(description: str, channels: Sequence[str]) -> list[int]:
    """Returns the channels that a description may mean, in the way that scanners word them.

    `T2 FLAIR` is no t2, and `T1 +C` or `T1 post` is t1ce and no t1.
    """
    names, text = [squashed(name) for name in channels], description.casefold()
    found = [mention.channel for mention in mentions(description, channels)]
    if mentions(description, ["flair"]):
        found = [number for number in found if names[number] != "t2"]
    if mentions(description, ["t1"]) and _CONTRAST.search(text) and not _NO_CONTRAST.search(text):
        found = [number for number in found if names[number] != "t1"]
        found = found or [number for number, name in enumerate(names) if name in _WITH_CONTRAST]
    return found


def _lies_within(inner: Mention, outer: Mention) -> bool:
    return outer.start <= inner.start and inner.end <= outer.end
