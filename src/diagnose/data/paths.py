"""Matches the file names in a table to the files of a folder."""

import filecmp
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path

from ..base.errors import UserError
from .tables import clean

_EXTENSION = re.compile(r"(\.nii)?\.[a-z][a-z0-9]{1,4}$", re.IGNORECASE)
_LOCATED = re.compile(r"[\\/]|[a-zA-Z]:[\\/]|~[\\/]|\.\.[\\/]")
_SPLIT_WORD = re.compile(r"(?<![a-z])(train|test|val|holdout)(?:ing|id|idation|set)?(?![a-z])")


class PathMatcher:
    """A name may have backslashes or another letter case, and may lack its extension or its leading folders.

    A name that says where its file lies (`/`, `C:`, `~/`, `../`) must lead to the image folder, or to where that was.
    """

    def __init__(
        self, ids: Mapping[str, str], root: Path | None, table_folder: Path = Path(), former_places: Sequence[str] = ()
    ) -> None:
        """`ids` gives the image id of each path, relative to `root`."""
        self.ids = ids
        self.root = root and root.resolve()
        self.table_folder = table_folder
        self.root_name = root.name.casefold() if root else ""
        self.former_places = {_fold(place).rstrip("/") for place in former_places}
        self.may_guess = True  # that an unknown folder is the image folder under an earlier name
        self.folders: dict[str, bool] = {}  # that names were matched under, and whether that was such a guess
        self._places: dict[str, list[Path]] = {}  # where each of those can be here. Asking for each row is slow
        self.exact: dict[str, list[str]] = defaultdict(list)
        self.whole: dict[str, list[str]] = defaultdict(list)
        self.endings: dict[str, list[str]] = defaultdict(list)
        for path in ids:
            self.exact[clean(path)].append(path)
            folded = _fold(path)
            for form in {folded, _EXTENSION.sub("", folded)}:
                self.whole[form].append(path)
                parts = form.split("/")
                for start in range(len(parts)):
                    self.endings["/".join(parts[start:])].append(path)

    @property
    def guessed_folders(self) -> list[str]:
        return [folder for folder, is_guess in self.folders.items() if is_guess and self.may_guess]

    def survey(self, names: Iterable[str]) -> None:
        """Call with all of a table's names. Where they fit under several folders, none of those is guessed at."""
        for name in filter(is_located, names):
            with suppress(UserError):
                self.match(name)
        self.may_guess = len(self.folders) < 2

    def match(self, name: str) -> str | None:
        """Returns the path that `name` means, or None. A name that fits different images is refused."""
        folded = _fold(name)
        paths = self.exact.get(name) or self.exact.get(name.replace("\\", "/"))
        if not paths and "/" in folded:
            paths = self.whole.get(folded)
        paths = paths or self.endings.get(folded) or self._below_root(name)
        if not paths:
            return None
        if other := next((path for path in paths if self.ids[path] != self.ids[paths[0]]), None):
            raise UserError(f"{name!r} is ambiguous: it fits {paths[0]!r} and {other!r}. Give the whole path")
        return paths[0]

    def nearest(self, name: str) -> str:
        """Returns the path that looks most like `name`, to suggest."""
        folded = _fold(name)
        padded = (form for form in self.endings if folded.isdecimal() and form.lstrip("0") == folded.lstrip("0"))
        if form := next(padded, None):  # a spreadsheet drops leading zeros
            return self.endings[form][0]
        triples = _triples(folded)
        options = sorted(self.whole, key=lambda form: -len(_triples(form) & triples))[:50]
        return next((self.whole[form][0] for form in get_close_matches(folded, options, 1, 0)), "")

    def _below_root(self, name: str) -> list[str] | None:
        parts = re.split(r"[\\/]+", name)
        for start in range(1, len(parts)):
            folder, rest = "/".join(parts[:start]), "/".join(parts[start:])
            paths = self.exact.get(rest) or self.whole.get(_fold(rest))
            names_the_root = _fold(parts[start - 1]) == self.root_name
            if paths and (self._is_root(folder, paths[0]) if is_located(name) else names_the_root):
                return paths
        return None

    def _is_root(self, folder: str, path: str) -> bool:
        """Whether a table's `folder` stands for the image folder, in which `path` is the file in question."""
        is_known = not folder or _fold(folder) in self.former_places or self._holds_the_same(folder, path)
        if is_known is False:
            return False
        *above, name = _fold(folder).split("/")
        *above_root, _ = _fold(str(self.root or "")).split("/")
        splits = set(_SPLIT_WORD.findall(" ".join([*above[-2:], name])))
        root_splits = set(_SPLIT_WORD.findall(" ".join([*above_root[-2:], self.root_name])))
        if is_known or (name == self.root_name and not (splits and root_splits and splits != root_splits)):
            self.folders[folder] = False
            return True
        is_beside_or_inside = self.root_name in above or (bool(above_root) and above[-1:] == above_root[-1:])
        if not self.may_guess or is_beside_or_inside or splits - root_splits:
            return False
        self.folders[folder] = True
        return True

    def _holds_the_same(self, folder: str, path: str) -> bool | None:
        """None if this machine has no such file."""
        if self.root is None:
            return None
        if folder not in self._places:
            starts = (self.table_folder, self.root, Path())  # a table does not say what its `..` starts from
            found = dict.fromkeys((start / os.path.expanduser(folder)).resolve() for start in starts)
            self._places[folder] = [place for place in found if place == self.root or os.path.isdir(place)]
        places = self._places[folder]
        if self.root in places:
            return True
        files = [place / path for place in places if os.path.isfile(place / path)]
        if not files or not (self.root / path).is_file():
            return None
        return filecmp.cmp(files[0], self.root / path, shallow=False)


def is_located(name: str) -> bool:
    """Tells whether a name says where its file lies, as `/`, `C:`, `~/` and `../` do."""
    return bool(_LOCATED.match(name))


def _fold(path: str) -> str:
    return re.sub(r"[\\/]+", "/", clean(path)).removeprefix("./").casefold()


def _triples(text: str) -> set[str]:
    return {text[start : start + 3] for start in range(len(text) - 2)}
