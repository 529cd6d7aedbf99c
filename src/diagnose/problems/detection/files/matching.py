"""Finds the item that a file of boxes means. Where two images have one name, the file's own folders tell them apart."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from diagnose.data.items import OUR_ID
from diagnose.data.paths import is_located
from diagnose.problems.detection.files.listing import BoxListing, ListedImage
from diagnose.problems.parts.label_rows import LabelRow
from diagnose.problems.parts.project_view import ItemLookup, ProjectView

_BOX_FOLDERS = ("labels", "annotations", "boxes", "voc", "xml", "xmls", "yolo")
_IMAGE_FOLDERS = ("images", "JPEGImages", "")  # one of these stands where the folder of boxes does
_SPLIT = re.compile(r"(train|test|val)(?:ing|id|idation)?\d*")
_UPLOAD = re.compile(r"(?<![^/])[0-9a-f]{8}-(?=[^/]+$)")  # what Label Studio puts before an uploaded file's name
_DEPTH = 4  # of the folders above a file that may tell its image


class ImageNames:
    """`root` is the folder that was given. The folders within it are part of a file's name."""

    def __init__(self, project: ProjectView, finder: ItemLookup, root: Path) -> None:
        self.project, self.finder, self.root = project, finder, root
        self._folders = {name for file in project.files for name in _folders_of(file.path)}
        self._above = [name.casefold() for name in project.images.resolve().parts[-2:]] if project.images else []

    def names_of(self, listing: BoxListing, image: ListedImage) -> list[str]:
        """Returns the names that the image may have. A file's own comes first, as a copy keeps the name within it."""
        if not (listing.is_named_as_image and listing.file):
            return [image.name]
        stem = listing.file.stem
        return list(filter(None, [stem + PurePosixPath(image.name).suffix, stem, image.name]))

    def key_of(self, listing: BoxListing, image: ListedImage) -> str | None:
        """Returns the item's id, or None. A name that fits several images is refused."""
        if image.row.id or image.row.instance:
            return self.finder.find(replace(image.row, path=image.name))
        names = self.names_of(listing, image)
        for our_id in OUR_ID.findall(" ".join(names)):
            if key := self.finder.find(LabelRow("", id=our_id)):
                return key
        names = [name.replace("\\", "/") for name in names]
        names += [_UPLOAD.sub("", name) for name in names]
        return next(filter(None, (self._by_name(name, listing.file) for name in dict.fromkeys(names))), None)

    def _by_name(self, name: str, file: Path | None) -> str | None:
        if is_located(name) or file is None:
            return self.finder.find(LabelRow("", path=name))
        for path in _paths(name, file):
            key = self.finder.find(LabelRow("", path=path))
            if key and ((path == name and "/" in name) or self._may_be(key, name, file)):
                return key
        return None

    def _may_be(self, key: str, name: str, file: Path) -> bool:
        """An image of the same name in another folder, or in another part of a data set, is another image."""
        if key not in self.project.items:
            return True
        own = {*_folders_of(name), *_folders_of(file.relative_to(self.root).as_posix())}
        splits = _splits([*own, *file.parts[-3:-1]])
        for copy in self.project.items[key].files:
            folders = {*_folders_of(copy.path), *self._above}
            its_splits = _splits(list(folders))
            if own & self._folders <= folders and (splits & its_splits or not (splits and its_splits)):
                return True
        return False


def _paths(name: str, file: Path) -> list[str]:
    """Returns the name under each folder that the image may lie in, and with ever fewer folders, the longest first."""
    paths = [[*folders, *name.split("/")] for folders in _places(file)]
    endings = [path[start:] for path in paths for start in range(len(path))]
    return list(dict.fromkeys("/".join(ending) for ending in sorted(endings, key=len, reverse=True)))


def _places(file: Path) -> Iterator[list[str]]:
    """Yields the file's folder, and those that stand for it among the images."""
    folders = list(file.parts[1:-1][-_DEPTH:])
    # COCO's annotations/instances_val2017.json is of the images in val2017/.
    split = [word for word in re.split(r"[_.-]", file.stem) if _SPLIT.fullmatch(word)] if file.suffix == ".json" else []
    yield folders
    for place, folder in enumerate(folders):
        if folder.casefold() in _BOX_FOLDERS:
            for instead in _IMAGE_FOLDERS:
                yield list(filter(None, [*folders[:place], instead, *folders[place + 1 :], *split[:1]]))
    yield split[:1]


def _folders_of(path: str) -> list[str]:
    return path.casefold().split("/")[:-1]


def _splits(folders: Sequence[str]) -> set[str]:
    return {match[1] for folder in folders if (match := _SPLIT.fullmatch(folder.casefold()))}
