"""Reads the mask files that a user hands in, as answers."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path

from diagnose.base.errors import UserError, bullets
from diagnose.base.progress import working
from diagnose.data.folders import LeftOut, attempt, list_files
from diagnose.data.imaging.limits import Unreadable
from diagnose.data.imaging.volumes import volume_format
from diagnose.data.masks import UNJUDGED
from diagnose.data.masks.challenge_folders import MASK_FOLDERS, described
from diagnose.data.masks.legend import Legend, MaskValues, parse_values
from diagnose.data.masks.reading import Habits, Layer, read_layers
from diagnose.exchange import mask_matching
from diagnose.exchange.mask_joining import Joiner, Outline, Part
from diagnose.exchange.mask_matching import MaskMatcher, Match, only_one
from diagnose.exchange.mask_names import FINAL, ORIGINAL, mask_name_of
from diagnose.exchange.mask_reader import MaskReader
from diagnose.exchange.matching import ItemFinder
from diagnose.exchange.rows import ImportOptions, LabelRow, LabelSource
from diagnose.project.settings import OOD, SKIP
from diagnose.project.state import State

ACCEPT = "accept"  # in a table: the draft is right as it is
_FORMATS = "PNG, NIfTI, NRRD, DICOM SEG or RTSTRUCT file"
_PICTURES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".gif", ".webp")
_SAMPLED = 12  # files, from which a folder's habits are told
_SMALL_VOLUME = 1 << 16  # bytes


def read_masks(state: State, given: Path, options: ImportOptions, *, in_test_folder: bool = False) -> LabelSource:
    """`given` is a mask, or a folder of them. Every file is checked, and one that fails keeps all of them out."""
    masks = _MaskFolder(state, given, _stated(options), in_test_folder=in_test_folder)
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
    return LabelSource(given.resolve().name, rows, notes=masks.notes)


def with_masks(state: State, source: LabelSource, finder: ItemFinder, options: ImportOptions) -> LabelSource:
    """A table's labels may be `accept`, the name for an empty mask, or a mask's file."""
    stated = _stated(options)
    reader = MaskReader(state, stated.of_values)
    rows, problems = [], []
    for row in source.rows:
        try:
            is_done = row.mask or row.lost or row.label.casefold() in ("", OOD, SKIP)
            if not is_done and (key := finder.find(row)):
                made = _of_cell(reader, stated, row, key, source.file.parent if source.file else Path())
                row = replace(row, label=made.label, mask=made.mask, draft_dice=made.draft_dice, accepts=made.accepts)
                row = replace(row, unknown=made.unknown, made_for=made.made_for)
            rows.append(row if is_done or row.mask else replace(row, label=SKIP, lost=True))
        except UserError as error:
            problems.append(f"{row.place}: {error}")
    if problems:
        raise UserError(f"Nothing was imported from {source.file or source.name}:\n{bullets(problems)}")
    return replace(source, rows=rows, notes=source.notes + reader.notes)


def read_one_mask(reader: MaskReader, place: str, key: str, path: Path, stated: MaskValues | None = None) -> LabelRow:
    """A file that is known to be the mask of the item `key`."""
    joiner = Joiner(reader, stated or MaskValues())
    matcher = MaskMatcher(reader.state, joiner.is_known)
    layers = _layers(path)
    part = Part(place, path, layers, listed=_listed(layers))
    if part.listed:
        found = matcher.by_uids(layers)
        if any(found) and key not in found:
            raise UserError("by its UIDs, it was drawn on another image")
        part = replace(part, layers=found.get(key, layers))
    # An upload lies here under another name than its sender's, which is its place.
    structure = matcher.structure_named(key, path.name) or matcher.structure_named(key, place)
    if structure and not any(layer.names for layer in layers) and len(reader.legend.classes) > 1:
        outline = joiner.of_structures(key, [replace(part, structure=structure)])
    else:
        (outline,) = joiner.of_whole_files(key, [part])
    return _with_unknown(reader.of_layers(place, key, outline.layers, outline.files), outline.unknown)


def images_named(state: State, file_name: str) -> set[str]:
    """Every item that an import could take a file of this bare name for."""
    legend = Legend(state.settings.classes, state.settings.renamed)
    return mask_matching.images_named(state, file_name, lambda name: legend.number_of(name) is not None)


class _MaskFolder:
    """The files of one import. What keeps them out gathers in `problems`, and in `lost` if it is the image."""

    def __init__(self, state: State, given: Path, stated: MaskValues, *, in_test_folder: bool) -> None:
        self.folder, self.names = _mask_files(state, given)
        self.may_be_other = given.is_dir()
        self.reader = MaskReader(state, _names_of_values(state, self.folder, stated))
        self.joiner = Joiner(self.reader, stated)
        self.matcher = MaskMatcher(state, self.joiner.is_known, in_test_folder=in_test_folder)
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
                        self.lost[name] = "no image has this name"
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
        if structures := {name: match.structure for name, match in matches.items() if match.structure}:
            parts = (replace(self._part(key, name), structure=each) for name, each in structures.items())
            outlines.append(self.joiner.of_structures(key, parts))
        return outlines

    def _part(self, key: str, name: str) -> Part:
        path = self.folder / name
        layers = self._layers(name)
        own = self.matcher.by_uids(layers).get(key, layers)
        return Part(name, path, [replace(layer, habits=self._habits) for layer in own], listed=_listed(layers))

    def _read(self, name: str) -> list[Layer]:
        path = self.folder / name
        try:
            return _layers(path, may_be_other=self.may_be_other and not _goes_by_name(path))
        except UserError as error:
            raise _BadFile(f"{name}: {error}") from None

    @cached_property
    def _structure_of_folder(self) -> str:
        """The class that the folder is named for, if other classes have folders beside it."""
        folder, legend = self.folder.resolve(), self.reader.legend
        if len(legend.classes) == 1 or not legend.class_of(folder.name):
            return ""
        classes = {legend.class_of(path.name) for path in folder.parent.iterdir() if path.is_dir()}
        return folder.name if len(classes - {None}) > 1 else ""

    @cached_property
    def _habits(self) -> Habits:
        paths = [path for name in self.names if _goes_by_name(path := self.folder / name)]
        layers = []
        for path in paths[:: len(paths) // _SAMPLED + 1] if len(paths) > 1 else ():
            if not volume_format(path) or path.stat().st_size < _SMALL_VOLUME:
                with suppress(UserError):  # it is named when its turn comes
                    layers += [layer for layer in _layers(path)[:1] if not layer.names]
        with suppress(Unreadable):
            return self.reader.legend.habits_of(layers)
        return Habits()


class _BadFile(UserError):
    """Its message begins with the file's name."""


def _goes_by_name(path: Path) -> bool:
    """Any other file may be DICOM, which names its images itself, or no mask at all."""
    is_mask_format = bool(volume_format(path)) or path.suffix.lower() in _PICTURES
    return is_mask_format and not path.name.startswith("._")


def _listed(layers: list[Layer]) -> frozenset[str]:
    return frozenset(layer.names[1] for layer in layers if layer.contours is not None)


def _with_unknown(row: LabelRow, classes: tuple[str, ...]) -> LabelRow:
    return replace(row, unknown=tuple(dict.fromkeys((*row.unknown, *classes)))) if classes else row


def _stated(options: ImportOptions) -> MaskValues:
    return parse_values(options.mask_values) if options.mask_values else MaskValues()


def _of_cell(reader: MaskReader, stated: MaskValues, row: LabelRow, key: str, beside: Path) -> LabelRow:
    state, typed = reader.state, row.label.casefold()
    if typed == ACCEPT:
        if not state.draft_of(key):
            raise UserError("this image has no draft to accept")
        return reader.of_stored(row.place, key, state.draft_of(key))
    if typed == state.settings.no_finding.casefold():
        return reader.of_stored(row.place, key, None)
    if not (path := beside / Path(row.label.replace("\\", "/")).expanduser()).is_file():
        choices = f"{OOD}, {SKIP}, {ACCEPT}, {state.settings.no_finding!r} or a mask's file"
        raise UserError(f"{row.label[:100]!r} is none of {choices}. Masks can be imported as a folder, too")
    return read_one_mask(reader, row.place, key, path, stated)


def _layers(path: Path, *, may_be_other: bool = False) -> list[Layer]:
    """With `may_be_other`, a file that is no image at all gives none."""
    if not isinstance(layers := attempt(read_layers, path), LeftOut):
        return layers
    if layers.reason or not may_be_other:
        raise UserError(layers.reason or f"it is no {_FORMATS}")
    return []


def _names_of_values(state: State, folder: Path, stated: MaskValues) -> dict[int, str]:
    """The user's, and those of a dataset.json unless the user has given the classes names of their own."""
    description, legend = described(folder), Legend(state.settings.classes, state.settings.renamed)
    names = {value: stated.meaning(name) for value, name in description.names.items()} if description else {}
    if not any(map(legend.class_of, names.values())):
        names = {value: name for value, name in names.items() if legend.number_of(name) in (0, UNJUDGED)}
    return names | stated.of_values


def _mask_files(state: State, given: Path) -> tuple[Path, list[str]]:
    """A folder, and the paths within it. The project's own images are no masks."""
    if not given.is_dir():
        # Its folders may be part of its name, as in patient-1/series-2.nii.gz.
        known, whole = {name.casefold() for name in mask_name_of(state).values()}, given.absolute()
        tails = {folder: whole.relative_to(folder).as_posix() for folder in reversed(whole.parents)}
        root = next((folder for folder, tail in tails.items() if tail.casefold() in known), whole.parent)
        return root, [tails[root]]
    parts = [name for name in (MASK_FOLDERS[0], "masks", "labels") if (given / name).is_dir()]
    is_whole_set = parts and any((given / name).exists() for name in ("images", "imagesTr", "round.json"))
    folder = given / parts[0] if is_whole_set else given
    images = state.folder.images
    own = {(images / file.file).resolve() for file in state.files} if images else set()
    series = {path.parent for path in own if path.suffix.lower() in ("", ".dcm")}  # and all their other slices
    listing = list_files(folder)
    if listing.failed:
        raise UserError(f"Nothing was imported: {': '.join(min(listing.failed.items()))}.")
    names = [name for name in sorted(listing.files) if not Path(name).name.startswith(".")]
    paths = {name: (folder / name).resolve() for name in names if not _is_a_models(folder, name)}
    return folder, [
        name for name, path in paths.items() if path not in own and (path.parent not in series or _is_seg(path))
    ]


def _is_a_models(folder: Path, name: str) -> bool:
    """MONAI Label keeps what its model drew beside what readers gave, under another tag than `final`."""
    folders = [folder.resolve().name, *name.split("/")[:-1]]
    if "labels" not in folders[:-1]:
        return False
    at = folders.index("labels")
    has_final = folder.joinpath(*folders[1 : at + 1], FINAL).is_dir()
    return folders[at + 1] == ORIGINAL or (has_final and folders[at + 1] != FINAL)


def _is_seg(path: Path) -> bool:
    return not isinstance(attempt(read_layers, path), LeftOut)
