"""Reads mask files as answers: a folder of them, those that a table's cells name, and one that an editor sends."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path

from diagnose.base.errors import UserError
from diagnose.base.progress import working
from diagnose.base.text import bullets
from diagnose.data.items import OUR_ID
from diagnose.data.labels import SKIP
from diagnose.imaging.formats.volumes import volume_format
from diagnose.imaging.limits import Unreadable
from diagnose.imaging.masks import UNJUDGED
from diagnose.imaging.masks.layers import BLACK, CLEAR, FolderConventions, MaskLayer
from diagnose.imaging.masks.values.legend import Legend, MaskValues, parse_values
from diagnose.imaging.masks.writing import split_suffix
from diagnose.problems.parts.answer_cells import AnswerCells
from diagnose.problems.parts.label_rows import ImportOptions, LabelRow, LabelSource
from diagnose.problems.parts.project_view import ItemLookup, ProjectView
from diagnose.problems.segmentation.files.joining import JoinedMask, MaskFile, MaskJoiner, rt_structures_in
from diagnose.problems.segmentation.files.layouts import FORMATS, OF_A_MACHINE, layers_in, list_masks, read_description
from diagnose.problems.segmentation.files.matching import MaskMatch, MaskMatcher, only_one
from diagnose.problems.segmentation.files.numbering import REFUSALS
from diagnose.problems.segmentation.files.placing import MaskTarget
from diagnose.problems.segmentation.files.reader import MaskReader

_PASSED_OVER = "Passed over these structures, which are no classes"
_INCOMPLETE = (
    "These answers have no file or structure for some classes, which so are unknown there. "
    "An empty one says that a class is absent"
)
_PICTURES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".gif", ".webp")
_SAMPLED = 12  # files, from which a folder's conventions are told
_MOST_HINTS = 3  # of the nearest name, whose search is slow
_SMALL_VOLUME = 1 << 16  # bytes


def read_masks(
    project: ProjectView, path: Path, finder: ItemLookup, options: ImportOptions, *, of_a_machine: bool = False
) -> LabelSource:
    """Returns the answers in a mask or a folder of them. Every file is checked, and one that fails keeps all out."""
    folder = _MaskFolder(project, path, finder, parse_values(options.mask_values), of_a_machine)
    rows, problems = folder.read(), folder.problems
    if folder.lost and not options.ignore_missing:
        hint = "A mask needs its image's name. --ignore-missing passes over those that have no image"
        if not of_a_machine and any(map(OF_A_MACHINE.search, folder.lost)):
            hint += ". A model's masks belong in `diagnose suggest`"
        problems = [hint, *problems, *(f"{name}: {reason}" for name, reason in folder.lost.items())]
    if problems:
        raise UserError(f"Nothing was taken from {path}:\n{bullets(problems)}")
    rows += [LabelRow(name, path=name, label=SKIP, lost=True) for name in folder.lost]
    if not rows:
        raise UserError(f"There is no mask in {path}. A mask is a {FORMATS}.")
    return LabelSource(path.resolve().name, rows, path if path.is_file() else None, folder.reader.notes)


def read_cells(project: ProjectView, table: LabelSource, finder: ItemLookup, options: ImportOptions) -> LabelSource:
    """Returns the table with a mask for each label that is `accept`, the name for an empty mask, or a mask's file."""
    stated = parse_values(options.mask_values)
    files = _SingleFiles(project, finder, stated, stated.of_values)
    table = AnswerCells(project, finder, files).read(table)
    return replace(table, notes=table.notes + files.reader.notes)


def read_upload(
    project: ProjectView, key: str, file_name: str, content: bytes, names: Mapping[int, str], finder: ItemLookup
) -> tuple[LabelRow, list[str]]:
    """Returns the file as an answer on the item, and notes for its reader. `names` are those of its values, if any."""
    files = _SingleFiles(project, finder, MaskValues(), names)
    our_id = OUR_ID.search(file_name)
    by_name = {our_id[0]} if our_id else files.matcher.items_named(file_name)
    if by_name and key not in by_name:
        raise UserError(f"By its name, {file_name} is the mask of another image. Rename it if it is this one's.")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "mask" + split_suffix(file_name)[1])
        path.write_bytes(content)
        try:
            # The page shows no file names, so a mask that has its photo's name was drawn on the photo's own file.
            row = files.read(file_name, key, path, is_drawn_upright=bool(our_id) or not by_name)
        except REFUSALS as error:
            raise UserError(f"This mask cannot be taken: {error}.") from None
    if names and row.mask:  # an editor has no segment for a class that came while it was open
        judged = {*map(files.legend.class_of, names.values()), *row.mask.classes}
        unoffered = project.class_history.unjudged_by(0) - judged
        row = replace(row, unknown=tuple(sorted(unoffered.union(row.unknown))))
    if row.draft_dice != 1:
        return row, files.reader.notes
    is_suggested = any(draft.suggestion for draft in project.all_drafts if draft.id == key)
    unchanged = "This is the suggested draft, unchanged." if is_suggested else "This is the model's draft, unchanged."
    return row, [unchanged, *files.reader.notes]


class _MaskImport:
    """The steps from a mask's file to an answer. `names` are those of the files' values."""

    def __init__(self, project: ProjectView, finder: ItemLookup, stated: MaskValues, names: Mapping[int, str]) -> None:
        self.project, self.stated, self.reader = project, stated, MaskReader(project, names)
        self.legend = self.reader.legend
        self.joiner = MaskJoiner(self.legend, stated)
        self.matcher = MaskMatcher(project, finder, self.joiner.is_known)


class _SingleFiles(_MaskImport):
    """Reads masks whose item is known."""

    other_cells = "a mask's file. Masks can be given as a folder, too"

    def read(self, place: str, key: str, path: Path, *, is_drawn_upright: bool = False) -> LabelRow:
        legend, layers = self.legend, layers_in(path)
        target = self.reader.target(key)
        target.is_drawn_upright = is_drawn_upright
        file = MaskFile(place, path, layers, rt_structures_in(layers))
        if file.rt_structures:
            by_uids = self.matcher.by_uids(layers)
            if any(by_uids) and key not in by_uids:
                raise UserError("by its UIDs, it was drawn on another image")
            file = replace(file, layers=by_uids.get(key, layers))
        # An upload lies here under another name than its sender's, which is its place.
        structure = self.matcher.structure_named(key, path.name) or self.matcher.structure_named(key, place)
        names_its_own = any(layer.names for layer in layers) or any(map(legend.class_of, legend.names.values()))
        if legend.class_of(structure) and not names_its_own and len(legend.classes) > 1:
            return self.reader.read(target, self.joiner.join_structures(target, [replace(file, structure=structure)]))
        return self.reader.read(target, self.joiner.join_whole(target, [file])[0])

    def accept(self, place: str, key: str, name: str | None) -> LabelRow:
        return self.reader.accept(place, key, name)


class _BadFile(UserError):
    """Its message begins with the file's name."""


class _MaskFolder(_MaskImport):
    """The files of one import. What keeps them out gathers in `problems`, and in `lost` if they have no image."""

    def __init__(
        self, project: ProjectView, path: Path, finder: ItemLookup, stated: MaskValues, of_a_machine: bool
    ) -> None:
        self.of_a_machine = of_a_machine
        self.folder, self.names = list_masks(project, path)
        super().__init__(project, finder, stated, _names_of_values(project, self.folder, stated))
        self.may_hold_others = path.is_dir()
        self.problems: list[str] = []
        self.lost: dict[str, str] = {}
        self._layers = lru_cache(8)(self._read)  # one file may be of several images, and DICOM is read to find them

    def read(self) -> list[LabelRow]:
        by_image, incomplete = self._by_image(), []
        for number, (keys, matches) in enumerate(by_image.items(), 1):
            working(f"Reading the masks of image {number:,} of {len(by_image):,}")
            place = next(iter(matches))
            try:
                for target in map(self.reader.target, self._items(list(keys), place)):
                    for joined in self._answers(target, matches):
                        place = joined.place
                        self.reader.read(target, joined)
                        if joined.unknown:
                            incomplete.append(f"{place}: {', '.join(joined.unknown)}")
            except REFUSALS as error:
                self._refuse(place, error)
        self.reader.noted |= {_PASSED_OVER: sorted(self.joiner.passed_over), _INCOMPLETE: incomplete}
        return [] if self.problems else self.reader.settled()

    def _refuse(self, place: str, error: Exception) -> None:
        self.problems.append(str(error) if isinstance(error, _BadFile) else f"{place}: {error}")

    def _by_image(self) -> dict[tuple[str, ...], dict[str, MaskMatch]]:
        """Returns each image's files, by their names."""
        by_image: dict[tuple[str, ...], dict[str, MaskMatch]] = defaultdict(dict)
        unknown_structures: dict[str, str] = {}
        for name in self.names:
            try:
                for match in self._matches(name):
                    if match is None:
                        stem = split_suffix(name)[0]
                        close = self.matcher.finder.nearest(stem) if len(self.lost) < _MOST_HINTS else ""
                        self.lost[name] = "no image has this name" + (f". The nearest is {close!r}" if close else "")
                    elif self._is_known(match):
                        by_image[tuple(match.keys)][name] = match
                    else:
                        unknown_structures[name] = match.structure
            except UserError as error:
                self._refuse(name, error)
        # Only beside files that are named for classes is the rest of a name known to be a structure's.
        if any(match.structure for matches in by_image.values() for match in matches.values()):
            self.joiner.passed_over.update(unknown_structures.values())
        else:
            for name, structure in unknown_structures.items():
                mend = f"--mask-values '{structure}={self.legend.classes[0]}'"
                self.lost[name] = f"no image has this name. If it names a structure, give its class, as in {mend}"
        return by_image

    def _matches(self, name: str) -> list[MaskMatch | None]:
        """Returns a match for each image that the file outlines, with None for one that is not here."""
        if not _goes_by_name(self.folder / name):
            layers = self._layers(name)
            by_uids = self.matcher.by_uids(layers)
            if any(by_uids) or not layers:
                return [MaskMatch([key]) if key else None for key in by_uids]
            if any(layer.names for layer in layers):
                match = self._by_name(name)
                return [match._replace(structure="") if match and self._is_known(match) else None]
        match = self._by_name(name)
        return [match and match._replace(structure=match.structure or self._structure_of_folder)]

    def _by_name(self, name: str) -> MaskMatch | None:
        match = self.matcher.by_name(name)
        if self.of_a_machine and not (match and self._is_known(match)) and OF_A_MACHINE.search(name):
            return self.matcher.by_name(OF_A_MACHINE.sub("", name)) or match
        return match

    def _is_known(self, match: MaskMatch) -> bool:
        return not match.structure or self.joiner.is_known(match.structure)

    def _items(self, keys: list[str], name: str) -> list[str]:
        """A mask with several time points is of all the items that its name fits."""
        together = self.matcher.time_points(keys)
        if len(together) > 1 and any(layer.time_point for layer in self._layers(name)):
            return together
        return [only_one(keys)]

    def _answers(self, target: MaskTarget, matches: dict[str, MaskMatch]) -> list[JoinedMask]:
        whole = [self._file(target.key, name) for name, match in matches.items() if not match.structure]
        are_numbered = any(match.is_numbered for match in matches.values())
        answers = self.joiner.join_whole(target, whole, are_numbered=are_numbered)
        if any(self.joiner.class_of(match.structure) for match in matches.values()):
            files = (
                self._file(target.key, name, match.structure)
                for name, match in matches.items()
                if self.legend.number_of(self.stated.meaning(match.structure))  # the background adds nothing
            )
            answers.append(self.joiner.join_structures(target, files))
        return answers

    def _file(self, key: str, name: str, structure: str = "") -> MaskFile:
        layers = self._layers(name)
        of_item = self.matcher.by_uids(layers).get(key, layers)
        of_item = [replace(layer, conventions=self._conventions) for layer in of_item]
        return MaskFile(name, self.folder / name, of_item, rt_structures_in(layers), structure)

    def _read(self, name: str) -> list[MaskLayer]:
        path = self.folder / name
        try:
            return layers_in(path, may_be_other=self.may_hold_others and not _goes_by_name(path))
        except UserError as error:
            raise _BadFile(f"{name}: {error}") from None

    @cached_property
    def _structure_of_folder(self) -> str:
        """The class that the folder is named for, unless it is a whole set with that name, and numbers its classes."""
        folder, legend = self.folder.resolve(), self.legend
        if len(legend.classes) == 1 or not legend.class_of(folder.name):
            return ""
        beside = {legend.class_of(path.name) for path in folder.parent.iterdir() if path.is_dir()}
        if len(beside - {None}) > 1:
            return folder.name
        values: set[int] = set()
        for layer in self._sample(with_large=True):
            with suppress(Unreadable):
                values.update(legend.without_blends(layer)[1])
        values -= {BLACK, CLEAR, *legend.names}
        return folder.name if len(values) == 1 and values != {legend.number_of(folder.name)} else ""

    @cached_property
    def _conventions(self) -> FolderConventions:
        with suppress(Unreadable):
            return self.legend.conventions_of(self._sample(with_large=False) if len(self.names) > 1 else ())
        return FolderConventions()

    def _sample(self, *, with_large: bool) -> Iterator[MaskLayer]:
        """Yields the first layer of some files that name no segments."""
        paths = list(filter(_goes_by_name, (self.folder / name for name in self.names)))
        for path in paths[:: len(paths) // _SAMPLED + 1]:
            if with_large or not volume_format(path) or path.stat().st_size < _SMALL_VOLUME:
                with suppress(UserError):  # it is named when its turn comes
                    yield from (layer for layer in layers_in(path)[:1] if not layer.names)


def _goes_by_name(path: Path) -> bool:
    """Any other file may be DICOM, which names its images itself, or no mask at all."""
    return bool(volume_format(path)) or path.suffix.lower() in _PICTURES


def _names_of_values(project: ProjectView, folder: Path, stated: MaskValues) -> dict[int, str]:
    """Returns the user's, and those of a dataset.json unless the user has given the classes names of their own."""
    description, legend = read_description(folder), Legend(project.settings.classes, project.settings.renamed)
    names = {value: stated.meaning(name) for value, name in description.names.items()} if description else {}
    if not any(map(legend.class_of, names.values())):
        names = {value: name for value, name in names.items() if legend.number_of(name) in (0, UNJUDGED)}
    return names | stated.of_values
