"""Finds the item that a user has named, in the project or anywhere on this machine."""

from itertools import islice
from pathlib import Path

from diagnose.base.errors import UserError
from diagnose.imaging.archives.archive import Archive, ItemSource
from diagnose.imaging.reading import Reading
from diagnose.project.exploring.explanation import Example
from diagnose.project.importing.matching import keys_of
from diagnose.project.pixels import read_view
from diagnose.project.predicting.items import ItemPixels, ItemReader
from diagnose.project.state import State


def find_example(state: State, name: str) -> Example:
    """Returns the item with this path or id, or else one from outside: by a file, its folder, or `predict`'s path."""
    place, reading = Path(name).expanduser(), state.settings.reading
    roots = [root.resolve() for root in (state.folder.images, state.folder.test_images) if root]
    absolute = place.parent.resolve() / place.name
    is_among_images = any(map(absolute.is_relative_to, roots))
    is_here = place.exists() or bool(_files_behind(absolute, reading))
    if is_among_images or not place.exists():
        keys = keys_of(state, str(absolute) if is_here and is_among_images else name)
        paths = {key: state.items[key].path for key in keys if key in state.items}
        if len(paths) > 1 and reading.unit == "tile":
            raise UserError(f"{name} has {len(paths):,} tiles. Name one, such as {min(paths.values())}.")
        for key, path in paths.items():
            return Example(key, path, read_view(state.source(key), reading))
    if not is_here:
        raise UserError(f"{name!r} is no file here, and no {reading.nouns[0]} of the project has that path or id.")
    archive, item = _read_from_outside(place, reading)
    return Example(None, name, item.pixels, ItemSource(archive, item.path, reading.ct_window, item.stack, item.layout))


def _files_behind(place: Path, reading: Reading) -> list[str]:
    """Returns what to read for a path that is no file: that of a tile, or of a case whose channels lie beside it."""
    if reading.unit == "tile" and "#" in place.name:
        return [place.name] if place.with_name(place.name.rpartition("#")[0] or place.name).is_file() else []
    if reading.channels and place.parent.is_dir():
        return [name for name in _files_in(place.parent) if name.startswith(place.name)]
    return []


def _read_from_outside(place: Path, reading: Reading) -> tuple[Archive, ItemPixels]:
    if place.is_dir() and not reading.has_parts:
        raise UserError(f"{place} is a folder. Name image files.")
    absolute = place.resolve() if place.is_dir() else place.absolute()
    archive, neighbours = Archive(absolute.parent), []
    if place.is_dir():  # its own name stays in the paths, since that is what joins a study's views
        asked = [f"{absolute.name}/{path}" for path in sorted(Archive(absolute).list().files)]
    else:
        asked = [absolute.name] if place.exists() else _files_behind(absolute, reading)
        neighbours = _files_in(absolute.parent) if reading.has_parts else []
    reader = ItemReader(archive.files, reading, None, archive.threads)
    found = reader.read(asked, neighbours)
    items = list(islice((item for item in found if place.exists() or item.path == absolute.name), 2))
    if len(items) > 1:
        mend = f"Name one, such as {place.parent / items[0].path}" if reading.unit == "tile" else "Name one"
        raise UserError(f"{place} cannot serve as an example: it holds several {reading.nouns[1]}. {mend}.")
    if not items:
        why = next(iter(reader.left_out.values()), f"it is no {reading.nouns[0]}")
        raise UserError(f"{place} cannot serve as an example: {why}.")
    return archive, items[0]


def _files_in(folder: Path) -> list[str]:
    return sorted(path.name for path in folder.iterdir() if path.is_file() and not path.name.startswith("."))
