"""Matches the file names in a table to the files of a folder."""

import re
from collections import defaultdict
from collections.abc import Mapping
from difflib import get_close_matches

from diagnose.data.tables import clean
from diagnose.errors import UserError

_EXTENSION = re.compile(r"\.[a-z][a-z0-9]{1,4}$", re.IGNORECASE)


class PathMatcher:
    """A name may have backslashes or another letter case, and may lack its extension or its leading folders."""

    def __init__(self, ids: Mapping[str, str], root_name: str = "") -> None:
        """`ids` gives the image id of each relative path."""
        self.ids, self.root_name = ids, root_name.casefold()
        self.exact: dict[str, list[str]] = defaultdict(list)
        self.whole: dict[str, list[str]] = defaultdict(list)
        self.endings: dict[str, list[str]] = defaultdict(list)
        for path in ids:
            self.exact[clean(path)].append(path)
            for form in {_fold(path), _EXTENSION.sub("", _fold(path))}:
                self.whole[form].append(path)
                parts = form.split("/")
                for start in range(len(parts)):
                    self.endings["/".join(parts[start:])].append(path)

    def match(self, name: str) -> str | None:
        """The path that `name` means, or None. A name that fits different images is refused."""
        folded = _fold(name)
        paths = self.exact.get(name) or self.exact.get(name.replace("\\", "/"))
        if not paths and "/" in folded:
            paths = self.whole.get(folded)
        paths = paths or self.endings.get(folded) or self._below_root(folded)
        if not paths:
            return None
        if other := next((path for path in paths if self.ids[path] != self.ids[paths[0]]), None):
            raise UserError(f"{name!r} is ambiguous: it fits {paths[0]!r} and {other!r}. Give the whole path")
        return paths[0]

    def nearest(self, name: str) -> str:
        folded = _fold(name)
        options = sorted(self.whole, key=lambda form: -len(set(_triples(form)) & set(_triples(folded))))[:50]
        return next((self.whole[form][0] for form in get_close_matches(folded, options, 1, 0)), "")

    def _below_root(self, folded: str) -> list[str] | None:
        parts, absolute = folded.split("/"), bool(re.match(r"/|[a-z]:/", folded))
        for start in range(1, len(parts)):
            if (absolute or parts[start - 1] == self.root_name) and (paths := self.whole.get("/".join(parts[start:]))):
                return paths
        return None


def _fold(path: str) -> str:
    return re.sub(r"[\\/]+", "/", clean(path)).removeprefix("./").casefold()


def _triples(text: str) -> list[str]:
    return [text[start : start + 3] for start in range(len(text) - 2)]
