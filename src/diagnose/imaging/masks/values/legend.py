"""Which class each value of a mask file stands for."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from diagnose.base.errors import nearest

from ...limits import Unreadable
from .. import BACKGROUND, IGNORE, UNJUDGED
from ..layers import BLACK, CLEAR, WHITE, FolderConventions, MaskLayer, as_option, code_of, in_words, values_in
from ..writing import UNJUDGED_COLOUR, colour_of
from .background import Border, is_white_within_a_margin, picture_background
from .soft_edges import has_soft_edges, sharpened

# Pascal VOC's colours of its first classes, and of what nobody has judged.
VOC_CLASSES = [(128, 0, 0), (0, 128, 0), (128, 128, 0), (0, 0, 128), (128, 0, 128), (0, 128, 128)]
VOC_VOID = (224, 224, 192)
_DIMMEST_GREY = 32  # smaller values look black, and so are numbers
_UNNAMED_SEGMENT = re.compile(r"segment \d+")  # which Slicer adds, and a reader may leave empty


@dataclass(frozen=True)
class Legend:
    """The classes that masks are read for, and what is known of their values."""

    classes: Sequence[str]
    former: Mapping[str, str] = field(default_factory=dict)  # earlier names of classes
    names: Mapping[int, str] = field(default_factory=dict)  # of values, for files that do not name their own

    def translate(self, layers: list[MaskLayer]) -> list[MaskLayer]:
        """Returns the layers with the classes' numbers. Segments go by their names, and other values by order."""
        alias, translated = self._alias(layers), []
        for layer in layers:
            if layer.names:
                held = values_in(layer.values)
                meanings = {value: self._by_name(value, layer.names, alias) for value in held if value}
            else:
                layer, held = self.without_blends(layer)
                meanings = self._meanings(layer, held, alias)
            translated.append(replace(layer, values=_renumbered(layer.values, meanings)))
        return translated

    def number_of(self, name: str) -> int | None:
        """Returns a class's number, 0 or UNJUDGED. `lesion 2` is a lesion, unless it is a class itself."""
        return self._numbers.get(folded(name), self._numbers.get(re.sub(r" \(?\d+\)?$", "", folded(name))))

    def class_of(self, name: str) -> str | None:
        number = self.number_of(name)
        return self.classes[number - 1] if number and number != UNJUDGED else None

    def without_blends(self, layer: MaskLayer) -> tuple[MaskLayer, list[int]]:
        """Returns the layer with its soft edges made sharp, and the values that it then holds."""
        held = values_in(layer.values)
        exact = {BLACK, CLEAR, *self.names, *self._by_order}
        if layer.palette:
            colours = _renumbered(layer.values, layer.palette, np.int32)
            are_colours_named = any(layer.palette.get(n) in self.names for n in held if n not in self.names)
            is_blended = not set(held) <= {*exact, UNJUDGED} and has_soft_edges(colours, exact)
            if not (are_colours_named or is_blended or self._has_shifted_background(layer, held)):
                return layer, held
            layer, held = replace(layer, values=colours, palette={}), values_in(colours)
        if UNJUDGED in held and not (self.names or layer.conventions.marks_unjudged) and self._is_numbered(held):
            layer = replace(layer, values=_without_specks(layer.values))
            held = values_in(layer.values)
        is_exact = len(held) < 3 or set(held) <= {*exact, UNJUDGED}
        if layer.is_lossy or (not is_exact and has_soft_edges(layer.values, exact)):
            usual = self._by_order.keys() - {code_of(UNJUDGED_COLOUR)}  # which is too nearly grey
            layer = replace(layer, values=sharpened(layer.values, self.names, usual))
            held = values_in(layer.values)
        return layer, held

    def conventions_of(self, layers: Iterable[MaskLayer]) -> FolderConventions:
        """Returns what masks of one folder share. Their background is that of two thirds of those that show one."""
        backgrounds, with_unjudged, with_white = Counter[int](), 0, 0
        for layer in layers:
            layer, held = self.without_blends(layer)
            is_numbered = self._is_numbered(held)
            with_unjudged += is_numbered and UNJUDGED in held
            with_white += not is_numbered and WHITE in held
            background = BLACK if is_numbered else Border(layer.values).surrounding
            if background is not None and len(held) > 1:
                backgrounds[background] += 1
        usual = (value for value, count in backgrounds.items() if count * 3 >= backgrounds.total() * 2)
        return FolderConventions(next(usual, None), marks_unjudged=with_unjudged > with_white)

    @cached_property
    def _numbers(self) -> dict[str, int]:
        numbers = {IGNORE: UNJUDGED, BACKGROUND: 0} | {folded(name): n for n, name in enumerate(self.classes, 1)}
        return numbers | {folded(old): numbers.get(folded(new), 0) for old, new in self.former.items()}

    @cached_property
    def _by_order(self) -> dict[int, int]:
        """The values that need no name: the classes' numbers, and their colours in Pascal VOC and in our drafts."""
        numbers = range(1, len(self.classes) + 1)
        by_colour = {code_of(colour): number for number, colour in zip(numbers, VOC_CLASSES, strict=False)}
        by_colour |= {code_of(colour_of(number)): number for number in reversed(numbers)}
        by_colour |= {code_of(VOC_VOID): UNJUDGED, code_of(UNJUDGED_COLOUR): UNJUDGED}
        return by_colour | {number: number for number in numbers}

    def _is_numbered(self, held: Collection[int]) -> bool:
        """Whether its values are small numbers, beside which 255 marks what nobody has judged."""
        numbers = set(held) - {BLACK, CLEAR, UNJUDGED}
        if not numbers or max(numbers) > max(_DIMMEST_GREY - 1, len(self.classes)):
            return False
        return UNJUDGED not in held or min(numbers) <= len(self.classes)  # or else dark grey and white

    def _has_shifted_background(self, layer: MaskLayer, held: list[int]) -> bool:
        """Whether a palette has its background at another place than 0, so that its places number no classes."""
        border = Border(layer.values)
        for place in held:
            colour = layer.palette[place]
            is_our_draft = place == 1 and layer.states_orientation
            is_class = colour in self._by_order or (place in self._by_order and colour != WHITE) or is_our_draft
            if place and not is_class and place not in self.names and border.holds_a_side(place):
                return True
        return False

    def _alias(self, layers: list[MaskLayer]) -> str | None:
        """Returns the name of a mask's only segment. With one class, it is that class whatever it is called."""
        names = {
            name
            for layer in layers
            for value, name in (layer.names or self.names).items()
            if not _UNNAMED_SEGMENT.fullmatch(folded(name)) or (layer.values == value).any()
        }
        structures = [name for name in names if self.number_of(name) not in (0, UNJUDGED)]
        return structures[0] if len(structures) == len(self.classes) == 1 else None

    def _meanings(self, layer: MaskLayer, held: list[int], alias: str | None) -> dict[int, int]:
        """Returns the number that each value gets, in a layer that names none."""
        backgrounds = self._backgrounds(layer, held)
        has_unjudged_colour = layer.palette.get(UNJUDGED) in self._by_order
        marks_unjudged = self._is_numbered(held) or layer.conventions.marks_unjudged or has_unjudged_colour
        are_classes_named = any(self.number_of(name) not in (0, UNJUDGED) for name in self.names.values())
        meanings = {}
        for value in held:
            if value in self.names:
                meanings[value] = self._by_name(value, self.names, alias)
            elif value in backgrounds:
                meanings[value] = 0
            elif self._by_order.get(value) == UNJUDGED or (value == UNJUDGED and marks_unjudged):
                meanings[value] = UNJUDGED
            elif are_classes_named:
                raise self._unnamed(value, f"none of {', '.join(map(as_option, self.names))}")
            elif len(self.classes) == 1:
                meanings[value] = int(value >= 0)
            elif value in self._by_order:
                meanings[value] = self._by_order[value]
            else:
                raise self._unnamed(value, f"no class: those are 1 to {len(self.classes)}")
        return meanings

    def _backgrounds(self, layer: MaskLayer, held: list[int]) -> set[int | None]:
        """Returns the values that are background though nobody has said so."""
        stated = {value for value, name in self.names.items() if self.number_of(name) == 0}
        if BLACK in stated or layer.palette:
            return {BLACK, CLEAR}
        if CLEAR in held:
            if len(held) > 2 and is_white_within_a_margin(layer.values):
                return {CLEAR, WHITE}
            # Black is drawn on a clear sheet, unless it is a sheet itself, with a clear margin.
            is_sheet = len(held) > 2 and np.sum(layer.values == BLACK) > np.sum(layer.values == CLEAR)
            return {CLEAR, BLACK} if is_sheet or self._is_numbered(held) else {CLEAR}
        border, is_numbered = Border(layer.values), self._is_numbered(held) or layer.conventions.marks_unjudged
        for value in stated.intersection(held):
            is_all_around = border.share(value) > (0 if value == WHITE else 0.5)
            if layer.is_picture and is_all_around and (not is_numbered or len(held) == 2):
                return set()
        if layer.is_partial:  # its border may be all structure
            return {BLACK}
        free = [value for value in held if value not in self.names]
        if is_numbered or min(held) < 0:
            counts_from_one = len(self.classes) == 1 and BLACK not in held and len(held) > 1
            return {border.surrounding if counts_from_one and border.surrounding != UNJUDGED else BLACK}
        if not layer.is_picture:  # a volume may be cropped to its structure
            return {next((value for value in free if border.share(value) == 1 and len(held) > 1), BLACK)}
        if BLACK in held or len(held) == 1:
            free = [value for value in free if value not in self._by_order]
        return {picture_background(border, held, free, layer.conventions.background)}

    def _by_name(self, value: int, names: Mapping[int, str], alias: str | None) -> int:
        if value not in names:
            raise self._unnamed(value, f"none of {', '.join(map(as_option, names))}")
        name = names[value]
        number = 1 if name == alias else self.number_of(name)
        if number is None:
            raise Unreadable(
                f"its segment {name[:100]!r} is no class. Rename it, or say what it is, as in --mask-values "
                f"'{name[:100]}={nearest(name, self.classes)}' or '{name[:100]}={BACKGROUND}'"
            )
        return number

    def _unnamed(self, value: int, what: str) -> Unreadable:
        return Unreadable(
            f"it holds {in_words(value)}, which is {what}. Say what each value means, as in "
            f"--mask-values '{as_option(value)}={self.classes[0]}'. A value can be {BACKGROUND} or {IGNORE}, too"
        )


def _without_specks(values: np.ndarray) -> np.ndarray:
    """A few lone pixels of 1 beside an outline of 255 are noise, and no class beside what nobody has judged."""
    is_faint = (values > BLACK) & (values < WHITE)
    are_lone = not (is_faint[..., 1:] & is_faint[..., :-1]).any() and not (is_faint[:, 1:] & is_faint[:, :-1]).any()
    is_outline = 100 * is_faint.sum() < np.sum(values == WHITE) < np.sum(values == BLACK)
    return np.where(is_faint, BLACK, values) if are_lone and is_outline else values


def _renumbered(values: np.ndarray, numbers: Mapping[int, int], kind: type = np.uint8) -> np.ndarray:
    """Returns the values with each replaced by its number, or else by 0."""
    if values.dtype == np.uint8:
        return np.array([numbers.get(value, 0) for value in range(256)], kind)[values]
    places, held = pd.factorize(values.ravel())
    return np.array([numbers.get(int(value), 0) for value in held], kind)[places].reshape(values.shape)


@dataclass(frozen=True)
class MaskValues:
    """What the user says with --mask-values. Each meaning is a class, `background` or `ignore`."""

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
