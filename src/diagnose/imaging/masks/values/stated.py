"""What the user says with --mask-values."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace

from ..layers import MaskLayer
from .colours import code_of


@dataclass(frozen=True)
class MaskValues:
    """Each meaning is a class, `background` or `ignore`."""

    of_values: dict[int, str] = field(default_factory=dict)  # and colours
    of_segments: dict[str, str] = field(default_factory=dict)  # by their folded names

    def meaning(self, segment: str) -> str:
        return self.of_segments.get(folded(segment), segment)

    def renamed(self, layers: list[MaskLayer]) -> list[MaskLayer]:
        """Returns the layers with their segments renamed. A value that several segments have stands for none."""
        uses = Counter(value for value, _ in {pair for layer in layers for pair in layer.names.items()})
        by_value = {value: meaning for value, meaning in self.of_values.items() if uses[value] < 2}
        return [replace(layer, names=self._names(layer, by_value)) if layer.names else layer for layer in layers]

    def _names(self, layer: MaskLayer, by_value: dict[int, str]) -> dict[int, str]:
        held = {value: meaning for value, meaning in by_value.items() if value and (layer.values == value).any()}
        renamed = {value: self.meaning(name) for value, name in layer.names.items() if folded(name) in self.of_segments}
        return layer.names | held | renamed


def parse_values(text: str | None) -> MaskValues:
    """Returns the meanings in a text such as `128=liver,#ff0000=tumour,Segment_1=liver`."""
    parsed = MaskValues()
    for part in text.split(",") if text else ():
        key, _, meaning = map(str.strip, part.partition("="))
        is_colour = re.fullmatch(r"#[0-9a-fA-F]{6}", key)
        if not key or not meaning or (key.startswith("#") and not is_colour):
            raise ValueError(f"{text!r} is not like 128=liver,255=tumour or #ff0000=liver or Segment_1=liver")
        if is_colour:
            parsed.of_values[code_of(list(bytes.fromhex(key[1:])))] = meaning
        elif re.fullmatch(r"-?\d{1,9}", key):
            parsed.of_values[int(key)] = meaning
        else:
            parsed.of_segments[folded(key)] = meaning
    return parsed


def folded(name: str) -> str:
    """Returns a structure's name as it is compared: in lower case, with one space between words."""
    return re.sub(r"[\s_-]+", " ", name).strip().casefold()
