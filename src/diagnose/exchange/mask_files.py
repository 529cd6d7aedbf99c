"""Finds the image that each mask file belongs to."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from diagnose.base.errors import UserError, bullets
from diagnose.base.progress import working
from diagnose.data.folders import LeftOut, attempt, list_files
from diagnose.data.imaging.naming import folder_of
from diagnose.data.masks.challenge_folders import MASK_FOLDERS, described
from diagnose.data.masks.legend import Legend, parse_values
from diagnose.data.masks.reading import Layer, read_layers
from diagnose.data.masks.writing import split_suffix
from diagnose.exchange.mask_names import ENDINGS, FOLDERS, mask_name_of
from diagnose.exchange.mask_reader import MaskReader
from diagnose.exchange.matching import ItemFinder
from diagnose.exchange.rows import ImportOptions, LabelRow, LabelSource
from diagnose.project.settings import OOD, SKIP
from diagnose.project.state import State
from diagnose.storage.index import TEST_PREFIX

ACCEPT = "accept"  # in a table: the draft is right as it is
_ENDING = re.compile(f"[-_. ]({'|'.join(ENDINGS)})$", re.IGNORECASE)


def read_masks(state: State, given: Path, options: ImportOptions, *, in_test_folder: bool = False) -> LabelSource:
    """`given` is a mask, or a folder of them. Every file is checked, and one that fails keeps all of them out."""
    folder, names = _mask_files(state, given)
    description = described(folder)
    values = parse_values(options.mask_values) if options.mask_values else None
    reader = MaskReader(state, values or _names_of_values(state, description.names if description else {}))
    matcher = _Matcher(state, in_test_folder)
    rows, problems = [], []
    for number, name in enumerate(names):
        working(f"Reading mask {number + 1:,} of {len(names):,}")
        try:
            for key, layers in matcher.by_item(name, _layers(folder / name, may_be_other=given.is_dir())).items():
                rows.append(
                    reader.of_layers(name, key, layers, [folder / name])
                    if key
                    else LabelRow(name, path=name, label=SKIP, lost=True)
                )
        except UserError as error:
            problems.append(f"{name}: {error}")
    if (lost := [row.place for row in rows if row.lost]) and not options.ignore_missing:
        problems += [f"{name}: no image has this name" for name in lost]
        problems.insert(0, "A mask needs its image's name. --ignore-missing passes over those that have no image")
    if problems:
        raise UserError(f"Nothing was imported from {given}:\n{bullets(problems)}")
    if not rows:
        raise UserError(f"There is no mask in {given}. A mask is a PNG, NIfTI, NRRD or DICOM SEG file.")
    return LabelSource(given.resolve().name, rows, notes=reader.notes)


def with_masks(state: State, source: LabelSource, finder: ItemFinder, options: ImportOptions) -> LabelSource:
    """A table's labels may be `accept`, the name for an empty mask, or a mask's file."""
    reader = MaskReader(state, parse_values(options.mask_values) if options.mask_values else None)
    rows, problems = [], []
    for row in source.rows:
        try:
            is_done = row.mask or row.lost or row.label.casefold() in ("", OOD, SKIP)
            if not is_done and (key := finder.find(row)):
                made = _of_cell(reader, row, key, source.file.parent if source.file else Path())
                row = replace(row, label=made.label, mask=made.mask, draft_dice=made.draft_dice, accepts=True)
            rows.append(row if is_done or row.mask else replace(row, label=SKIP, lost=True))
        except UserError as error:
            problems.append(f"{row.place}: {error}")
    if problems:
        raise UserError(f"Nothing was imported from {source.file or source.name}:\n{bullets(problems)}")
    return replace(source, rows=rows, notes=source.notes + reader.notes)


def _of_cell(reader: MaskReader, row: LabelRow, key: str, beside: Path) -> LabelRow:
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
    return read_one_mask(reader, row.place, key, path)


def read_one_mask(reader: MaskReader, place: str, key: str, path: Path) -> LabelRow:
    """A file that is known to be the mask of the item `key`."""
    return reader.of_layers(place, key, _layers(path), [path])


def images_named(state: State, file_name: str) -> set[str]:
    """Every item that an import could take a file of this bare name for."""
    stem = split_suffix(file_name)[0].casefold()
    stems = {stem, _ENDING.sub("", stem), f"{stem}_0000"}
    return {key for key, name in mask_name_of(state).items() if split_suffix(Path(name).name)[0].casefold() in stems}


def _layers(path: Path, *, may_be_other: bool = False) -> list[Layer]:
    """With `may_be_other`, a file that is no image at all gives none."""
    if not isinstance(layers := attempt(read_layers, path), LeftOut):
        return layers
    if layers.reason or not may_be_other:
        raise UserError(layers.reason or "it is no PNG, NIfTI, NRRD or DICOM SEG file")
    return []


def _names_of_values(state: State, names: Mapping[int, str]) -> Mapping[int, str]:
    """Those of a dataset.json, unless the user has given the classes names of their own."""
    legend = Legend(state.settings.classes, state.settings.renamed)
    return names if any(map(legend.number_of, names.values())) else {}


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
    paths = {name: (folder / name).resolve() for name in sorted(listing.files) if not Path(name).name.startswith(".")}
    return folder, [
        name for name, path in paths.items() if path not in own and (path.parent not in series or _is_seg(path))
    ]


def _is_seg(path: Path) -> bool:
    return not isinstance(attempt(read_layers, path), LeftOut)


class _Matcher:
    def __init__(self, state: State, in_test_folder: bool) -> None:
        self.state, self.in_test_folder = state, in_test_folder
        self.finder = ItemFinder(state, LabelSource("", []), moved_from=None, in_test_folder=in_test_folder)

    def by_item(self, name: str, layers: list[Layer]) -> dict[str | None, list[Layer]]:
        """A DICOM segmentation says itself which images it is of. None has what fits no image."""
        found: dict[str | None, list[Layer]] = defaultdict(list)
        for layer in layers:
            row = LabelRow(name, instance=layer.instance, series=layer.series)
            by_instance = layer.instance and self._one(replace(row, series=""))
            found[by_instance or (self._one(row) if layer.series else None)].append(layer)
        return found if any(found) or not layers else {self._by_name(name): layers}

    def _by_name(self, name: str) -> str | None:
        if name.casefold() in self._own_names:
            return self._own_names[name.casefold()]
        first, _, rest = name.partition("/")
        for path in (name, *[rest] * (bool(rest) and first.casefold() in FOLDERS)):
            stem = split_suffix(path)[0]
            for each in dict.fromkeys([stem, _ENDING.sub("", stem), f"{stem}_0000"]):
                if key := self._one(LabelRow(name, id=each)):
                    return key
            if stem.rpartition("/")[2].casefold() in ENDINGS and len(keys := self._in_folder[folder_of(path)]) == 1:
                return keys[0]  # such as case_1/segmentation.nii.gz
        return None

    def _one(self, row: LabelRow) -> str | None:
        keys = self.finder.find_all(row)
        if len(keys) > 1:
            raise UserError("it fits several stacks of one series. Name it as batch.csv names the mask of one")
        return next(iter(keys), None)

    @cached_property
    def _own_names(self) -> dict[str, str]:
        names = {} if self.in_test_folder else mask_name_of(self.state)
        return {name.casefold(): key for key, name in names.items()}

    @cached_property
    def _in_folder(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for key, item in self.state.items.items():
            if item.path.startswith(TEST_PREFIX) == self.in_test_folder:
                found[folder_of(item.path.removeprefix(TEST_PREFIX))].append(key)
        return found
