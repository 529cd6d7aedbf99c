"""Which class each value of a mask file stands for."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from diagnose.base.errors import nearest
from diagnose.data.imaging.limits import Unreadable
from diagnose.data.masks.reading import COLOURED, Layer
from diagnose.data.masks.writing import colour_of

BACKGROUND = "background"
_PASCAL_VOC = [(128, 0, 0), (0, 128, 0), (128, 128, 0), (0, 0, 128), (128, 0, 128), (0, 128, 128)]


@dataclass(frozen=True)
class Legend:
    classes: Sequence[str]
    former: Mapping[str, str] = field(default_factory=dict)  # earlier names of classes
    names: Mapping[int, str] = field(default_factory=dict)  # of values, for files that do not name their own

    def translate(self, layers: list[Layer]) -> list[Layer]:
        """With the classes' numbers for values. Segments go by their names, and other values by their order."""
        import pandas as pd

        found = [[int(value) for value in pd.unique(layer.values.ravel()) if value] for layer in layers]
        names = [name for layer in layers for name in (layer.names or self.names).values()]
        goes_by_name = len(self.classes) > 1 or any(map(self.number_of, names))
        translated = []
        for layer, values in zip(layers, found, strict=True):
            numbers = np.zeros(layer.values.shape, np.uint8)
            named = layer.names or self.names
            if len(self.classes) == 1 and not (named and goes_by_name):
                numbers[layer.values > 0] = 1
            else:
                for value in values:
                    numbers[layer.values == value] = self._by_name(value, named) if named else self._by_order(value)
            translated.append(replace(layer, values=numbers))
        return translated

    def number_of(self, name: str) -> int | None:
        """0 for the background."""
        numbers = {_folded(each): number for number, each in enumerate([BACKGROUND, *self.classes])}
        numbers |= {_folded(old): numbers.get(_folded(new), 0) for old, new in self.former.items()}
        return numbers.get(_folded(name))

    def _by_name(self, value: int, names: Mapping[int, str]) -> int:
        if value not in names:
            raise Unreadable(f"it holds {_worded(value)}, which is none of {', '.join(map(_worded, names))}")
        if (number := self.number_of(names[value])) is None:
            close = nearest(names[value], self.classes)
            raise Unreadable(f"its segment {names[value][:100]!r} is no class. Rename it, as to {close!r}")
        return number

    def _by_order(self, value: int) -> int:
        numbers = range(1, len(self.classes) + 1)
        known = {_code(colour): number for number, colour in zip(numbers, _PASCAL_VOC, strict=False)}
        known |= {_code(colour_of(number)): number for number in reversed(numbers)}
        if value not in numbers and value not in known:
            raise Unreadable(
                f"it holds {_worded(value)}, which is no class: those are 1 to {len(self.classes)}. "
                f"Say what each value means, as in --mask-values '{_typed(value)}={self.classes[0]}'"
            )
        return known.get(value, value)


def parse_values(text: str) -> dict[int, str]:
    """From `128=liver,#ff0000=tumour`."""
    pairs = [re.fullmatch(r"\s*(\d{1,9}|#[0-9a-fA-F]{6})\s*=\s*(\S.*?)\s*", part) for part in text.split(",")]
    if not all(pairs):
        raise ValueError(f"{text!r} is not like 128=liver,255=tumour or #ff0000=liver")
    return {
        _code(tuple(bytes.fromhex(pair[1][1:]))) if pair[1].startswith("#") else int(pair[1]): pair[2]
        for pair in filter(None, pairs)
    }


def _code(colour: tuple[int, ...]) -> int:
    return colour[0] if len(set(colour)) == 1 else COLOURED | int.from_bytes(bytes(colour))


def _typed(value: int) -> str:
    return f"#{value - COLOURED:06x}" if value >= COLOURED else str(value)


def _worded(value: int) -> str:
    return f"the {'colour' if value >= COLOURED else 'value'} {_typed(value)}"


def _folded(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", name).strip().casefold()
