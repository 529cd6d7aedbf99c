"""Reads the mask files that a user hands in, as answers."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path

from diagnose.base.errors import UserError
from diagnose.base.progress import working
from diagnose.base.text import bullets
from diagnose.data.labels import OOD, SKIP
from diagnose.imaging.archives.folders import LeftOut, attempt
from diagnose.imaging.formats.volumes import volume_format
from diagnose.imaging.limits import Unreadable
from diagnose.imaging.masks import UNJUDGED
from diagnose.imaging.masks.formats.challenge_folders import described
from diagnose.imaging.masks.formats.colours import BLACK, CLEAR, values_in
from diagnose.imaging.masks.formats.reading import Habits, Layer, read_layers
from diagnose.imaging.masks.legend import Legend, MaskValues, parse_values
from diagnose.imaging.masks.writing import split_suffix
from diagnose.problems.label_rows import ImportOptions, LabelRow, LabelSource
from diagnose.problems.project_view import ItemLookup, ProjectView
from diagnose.problems.segmentation.files import matching
from diagnose.problems.segmentation.files.joining import Joiner, MaskPart, Outline
from diagnose.problems.segmentation.files.listing import list_masks
from diagnose.problems.segmentation.files.matching import MaskMatcher, Match, only_one
from diagnose.problems.segmentation.files.reader import MaskReader

ACCEPT = "accept"  # in a table: the draft is right as it is
_FORMATS = "PNG, NIfTI, NRRD, DICOM SEG or RTSTRUCT file"
_PICTURES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".gif", ".webp")
_SAMPLED = 12  # files, from which a folder's habits are told
_MOST_HINTS = 3
_SMALL_VOLUME = 1 << 16  # bytes


def read_masks(state: ProjectView, given: Path, finder: ItemLookup, options: ImportOptions) -> LabelSource:
    """`given` is a mask, or a folder of them. Every file is checked, and one that fails keeps all of them out."""
    masks = _MaskFolder(state, given, _stated(options), finder)
    rows = masks.read()
    problems = masks.problems
    if masks.lost and not options.ignore_missing:
        problems += [f"{name}: {reason}" for name, reason in masks.lost.items()]
        problems.insert(0, "A mask needs its image's name. --ignore-missing passes over those that have no image")
    if problems:
        raise UserError(f"Nothing was imported from {given}:\n{bullets(problems)}")
    rows += [LabelRow(name, path=name, label=SKIP, lost=True) for name in masks.lost]
    if not rows:
        raise UserError(f"There is no mask in {given}. A mask is a {_FORMATS}.")
    return LabelSource(given.resolve().name, rows, given if given.is_file() else None, masks.notes)


def with_masks(state: ProjectView, source: LabelSource, finder: ItemLookup, options: ImportOptions) -> LabelSource:
    """A table's labels may be `accept`, the name for an empty mask, or a mask's file."""
    stated = _stated(options)
    reader = MaskReader(state, stated.of_values)
    rows, problems = [], []
    for row in source.rows:
        try:
            is_done = row.mask or row.lost or row.label.casefold() in ("", OOD, SKIP)
            if not is_done and (key := finder.find(row)):
                made = _of_cell(reader, finder, stated, row, key, source.file)
                row = replace(row, label=made.label, mask=made.mask, draft_dice=made.draft_dice, accepts=made.accepts)
                row = replace(row, unknown=made.unknown, made_for=made.made_for)
            rows.append(row if is_done or row.mask else replace(row, label=SKIP, lost=True))
        except UserError as error:
            problems.append(f"{row.place}: {error}")
    if problems:
        raise UserError(f"Nothing was imported from {source.file or source.name}:\n{bullets(problems)}")
    return replace(source, rows=rows, notes=source.notes + reader.notes)


def read_one_mask(
    reader: MaskReader, finder: ItemLookup, place: str, key: str, path: Path, stated: MaskValues | None = None
) -> LabelRow:
    """A file that is known to be the mask of the item `key`."""
    legend, joiner = reader.legend, Joiner(reader, stated or MaskValues())
    matcher = MaskMatcher(reader.state, finder, joiner.is_known)
    layers = _layers(path)
    part = MaskPart(place, path, layers, listed=_listed(layers))
    if part.listed:
        found = matcher.by_uids(layers)
        if any(found) and key not in found:
            raise UserError("by its UIDs, it was drawn on another image")
        part = replace(part, layers=found.get(key, layers))
    # An upload lies here under another name than its sender's, which is its place.
    structure = matcher.structure_named(key, path.name) or matcher.structure_named(key, place)
    names_its_own = any(layer.names for layer in layers) or any(map(legend.class_of, legend.names.values()))
    if legend.class_of(structure) and not names_its_own and len(legend.classes) > 1:
        outline = joiner.of_structures(key, [replace(part, structure=structure)])
    else:
        (outline,) = joiner.of_whole_files(key, [part])
    return _with_unknown(reader.of_layers(place, key, outline.layers, outline.files), outline.unknown)


def images_named(state: ProjectView, file_name: str) -> set[str]:
    """Every item that an import could take a file of this bare name for."""
    legend = Legend(state.settings.classes, state.settings.renamed)
    return matching.images_named(state, file_name, lambda name: legend.number_of(name) is not None)


class _MaskFolder:
    """The files of one import. What keeps them out gathers in `problems`, and in `lost` if it is the image."""

    def __init__(self, state: ProjectView, given: Path, stated: MaskValues, finder: ItemLookup) -> None:
        self.folder, self.names = list_masks(state, given)
        self.may_be_other = given.is_dir()
        self.reader = MaskReader(state, _names_of_values(state, self.folder, stated))
        self.joiner = Joiner(self.reader, stated)
        self.matcher = MaskMatcher(state, finder, self.joiner.is_known)
        self.problems: list[str] = []
        self.lost: dict[str, str] = {}
        self._incomplete: list[str] = []
        self._layers = lru_cache(8)(self._read)  # one file may be of several images, and DICOM is read to find them

    @property
    def notes(self) -> list[str]:
        notes = list(self.reader.notes)
        if self.joiner.passed_over:
            names = sorted(self.joiner.passed_over)
            notes.append(f"Passed over these structures, which are no classes:\n{bullets(names)}")
        if self._incomplete:
            heading = "These answers have no file or structure for some classes, which so are unknown there"
            notes.append(f"{heading}. An empty one says that a class is absent:\n{bullets(self._incomplete)}")
        return notes

    def read(self) -> list[LabelRow]:
        rows, unknown = [], []
        files = self._by_image()
        for number, (keys, matches) in enumerate(files.items(), 1):
            working(f"Reading the masks of image {number:,} of {len(files):,}")
            place = next(iter(matches))
            try:
                for key in self._items(list(keys), place):
                    for outline in self._outlines(key, matches):
                        place = outline.place
                        rows.append(self.reader.of_layers(place, key, outline.layers, outline.files))
                        unknown.append(outline.unknown)
                        if outline.unknown:
                            self._incomplete.append(f"{place}: {', '.join(outline.unknown)}")
            except _BadFile as error:
                self.problems.append(str(error))
            except UserError as error:
                self.problems.append(f"{place}: {error}")
        return rows if self.problems else list(map(_with_unknown, self.reader.settled(rows), unknown))

    def _by_image(self) -> dict[tuple[str, ...], dict[str, Match]]:
        """Each image's files, by their names."""
        files: dict[tuple[str, ...], dict[str, Match]] = defaultdict(dict)
        others: dict[str, str] = {}
        for name in self.names:
            try:
                for match in self._matches(name):
                    if match is None:
                        self.lost[name] = f"no image has this name{self._nearest(name)}"
                    elif match.structure and not self.joiner.is_known(match.structure):
                        others[name] = match.structure
                    else:
                        files[tuple(match.keys)][name] = match
            except _BadFile as error:
                self.problems.append(str(error))
            except UserError as error:
                self.problems.append(f"{name}: {error}")
        # Only beside files that are named for classes is the rest of a name known to be a structure's.
        if any(match.structure for matches in files.values() for match in matches.values()):
            self.joiner.passed_over.update(others.values())
        else:
            for name, structure in others.items():
                mend = f"--mask-values '{structure}={self.reader.legend.classes[0]}'"
                self.lost[name] = f"no image has this name. If it names a structure, give its class, as in {mend}"
        return files

    def _nearest(self, name: str) -> str:
        """For the first few files only, since the search is slow."""
        close = self.matcher.finder.nearest(split_suffix(name)[0]) if len(self.lost) < _MOST_HINTS else ""
        return f". The nearest is {close!r}" if close else ""

    def _matches(self, name: str) -> list[Match | None]:
        if not _goes_by_name(self.folder / name):
            if not (layers := self._layers(name)):
                return []
            if any(found := self.matcher.by_uids(layers)):
                return [Match([key]) if key else None for key in found]
            if any(layer.names for layer in layers):
                match = self.matcher.by_name(name)
                return [match._replace(structure="") if match and self._is_whole(match) else None]
        match = self.matcher.by_name(name)
        if match and not match.structure and self._structure_of_folder:
            return [match._replace(structure=self._structure_of_folder)]
        return [match]

    def _is_whole(self, match: Match) -> bool:
        return not match.structure or self.joiner.is_known(match.structure)

    def _items(self, keys: list[str], name: str) -> list[str]:
        """A mask with several time points is of all the items that its name fits."""
        together = self.matcher.time_points(keys)
        if len(together) > 1 and any(layer.time_point for layer in self._layers(name)):
            return together
        return [only_one(keys)]

    def _outlines(self, key: str, matches: dict[str, Match]) -> list[Outline]:
        whole = [self._part(key, name) for name, match in matches.items() if not match.structure]
        are_numbered = any(match.is_numbered for match in matches.values())
        outlines = self.joiner.of_whole_files(key, whole, are_numbered=are_numbered) if whole else []
        legend, meaning = self.reader.legend, self.joiner.stated.meaning
        # A file for the background adds nothing.
        structures = {name: one.structure for name, one in matches.items() if legend.number_of(meaning(one.structure))}
        if any(legend.class_of(meaning(each)) for each in structures.values()):
            parts = (replace(self._part(key, name), structure=each) for name, each in structures.items())
            outlines.append(self.joiner.of_structures(key, parts))
        return outlines

    def _part(self, key: str, name: str) -> MaskPart:
        path = self.folder / name
        layers = self._layers(name)
        own = self.matcher.by_uids(layers).get(key, layers)
        return MaskPart(name, path, [replace(layer, habits=self._habits) for layer in own], listed=_listed(layers))

    def _read(self, name: str) -> list[Layer]:
        path = self.folder / name
        try:
            return _layers(path, may_be_other=self.may_be_other and not _goes_by_name(path))
        except UserError as error:
            raise _BadFile(f"{name}: {error}") from None

    @cached_property
    def _structure_of_folder(self) -> str:
        """The class that the folder is named for, unless it is a whole set with that name, and numbers its classes."""
        folder, legend = self.folder.resolve(), self.reader.legend
        if len(legend.classes) == 1 or not legend.class_of(folder.name):
            return ""
        beside = {legend.class_of(path.name) for path in folder.parent.iterdir() if path.is_dir()}
        if len(beside - {None}) > 1:
            return folder.name
        paints: set[int] = set()
        for layer in self._sample(with_large=True):
            with suppress(Unreadable):
                paints.update(legend.paints(layer, values_in(layer.values))[1])
        paints -= {BLACK, CLEAR, *legend.names}
        return folder.name if len(paints) == 1 and paints != {legend.number_of(folder.name)} else ""

    @cached_property
    def _habits(self) -> Habits:
        with suppress(Unreadable):
            return self.reader.legend.habits_of(self._sample(with_large=False) if len(self.names) > 1 else ())
        return Habits()

    def _sample(self, *, with_large: bool) -> Iterator[Layer]:
        """Of some files that name no segments."""
        paths = list(filter(_goes_by_name, (self.folder / name for name in self.names)))
        for path in paths[:: len(paths) // _SAMPLED + 1]:
            if with_large or not volume_format(path) or path.stat().st_size < _SMALL_VOLUME:
                with suppress(UserError):  # it is named when its turn comes
                    yield from (layer for layer in _layers(path)[:1] if not layer.names)


class _BadFile(UserError):
    """Its message begins with the file's name."""


def _goes_by_name(path: Path) -> bool:
    """Any other file may be DICOM, which names its images itself, or no mask at all."""
    return bool(volume_format(path)) or path.suffix.lower() in _PICTURES


def _listed(layers: list[Layer]) -> frozenset[str]:
    return frozenset(layer.names[1] for layer in layers if layer.contours is not None)


def _with_unknown(row: LabelRow, classes: tuple[str, ...]) -> LabelRow:
    return replace(row, unknown=tuple(dict.fromkeys((*row.unknown, *classes)))) if classes else row


def _stated(options: ImportOptions) -> MaskValues:
    return parse_values(options.mask_values) if options.mask_values else MaskValues()


def _of_cell(
    reader: MaskReader, finder: ItemLookup, stated: MaskValues, row: LabelRow, key: str, table: Path | None
) -> LabelRow:
    state, typed = reader.state, row.label.casefold()
    beside = table.parent if table else Path()
    if typed == ACCEPT:
        if not state.draft_of(key):
            raise UserError("this image has no draft to accept")
        return reader.of_stored(row.place, key, state.draft_of(key), table)
    if typed == state.settings.no_finding.casefold():
        return reader.of_stored(row.place, key, None, table)
    if not (path := beside / Path(row.label.replace("\\", "/")).expanduser()).is_file():
        choices = f"{OOD}, {SKIP}, {ACCEPT}, {state.settings.no_finding!r} or a mask's file"
        raise UserError(f"{row.label[:100]!r} is none of {choices}. Masks can be imported as a folder, too")
    return read_one_mask(reader, finder, row.place, key, path, stated)


def _layers(path: Path, *, may_be_other: bool = False) -> list[Layer]:
    """With `may_be_other`, a file that is no image at all gives none."""
    if not isinstance(layers := attempt(read_layers, path), LeftOut):
        return layers
    if layers.reason or not may_be_other:
        raise UserError(layers.reason or f"it is no {_FORMATS}")
    return []


def _names_of_values(state: ProjectView, folder: Path, stated: MaskValues) -> dict[int, str]:
    """The user's, and those of a dataset.json unless the user has given the classes names of their own."""
    description, legend = described(folder), Legend(state.settings.classes, state.settings.renamed)
    names = {value: stated.meaning(name) for value, name in description.names.items()} if description else {}
    if not any(map(legend.class_of, names.values())):
        names = {value: name for value, name in names.items() if legend.number_of(name) in (0, UNJUDGED)}
    return names | stated.of_values
