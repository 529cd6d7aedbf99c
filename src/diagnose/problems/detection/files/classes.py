"""What the names in files of boxes mean, and which of the project's classes each file has judged."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from pathlib import Path

from diagnose.base.errors import UserError
from diagnose.base.text import bullets, counted, first_few
from diagnose.data.labels import OOD, SKIP
from diagnose.problems.detection.files.listing import BoxListing, ListedImage
from diagnose.problems.parts.annotations import Annotation
from diagnose.problems.parts.answer_files import marked_class_list
from diagnose.problems.parts.label_rows import parse_time
from diagnose.problems.parts.project_view import ProjectView

_MEND = "Spell them alike, or add the class. If it is another thing, --ignore-other-findings passes it over"
_NEARLY = 0.85  # how alike two names are if one is a slip for the other


def classes_in(listings: Sequence[BoxListing]) -> list[str]:
    """Returns the classes of a new project: those that the files list, and then the others that they use."""
    if any(listing.is_numbered and listing.images[0].boxes for listing in listings):
        raise UserError(
            "YOLO numbers its classes, and no classes.txt or data.yaml names them. Give --classes, in order."
        )
    used = sorted({box.name for listing in listings for image in listing.images for box in image.boxes})
    names: dict[str, str] = {}
    for name in (*(name for listing in listings for name in listing.classes), *used):
        names.setdefault(name.casefold(), name)
    return [name for folded, name in names.items() if folded not in ("", OOD, SKIP)]


class FileClasses:
    """The names of one import."""

    def __init__(self, project: ProjectView, listings: Sequence[BoxListing]) -> None:
        self.project, self.history, self.classes = project, project.class_history, project.settings.classes
        self._meanings = {project.settings.no_finding.casefold(): project.settings.no_finding}
        self._meanings |= project.settings.spellings()
        self.others = Counter[str]()  # the boxes of each name that is no class
        self._by_number = Counter[str]()  # the boxes of each class that only a number names
        self._known: dict[int, set[str]] = defaultdict(set)  # the classes in the files that each list was made for
        self._used: set[str] = set()  # the classes in any file
        for listing in listings:
            for image in listing.images:
                names = self._meanings_in(listing, image)
                self.others.update(name for name, meaning in names if not meaning)
                if listing.is_numbered:
                    self._by_number.update(meaning for name, meaning in names if name.isdecimal())
                drawn = {meaning for _, meaning in names}.intersection(self.classes)
                self._known[self._made_for(listing, image)] |= drawn | self.named(listing.classes)
                self._used |= drawn | self.named(listing.classes)

    def meaning(self, listing: BoxListing, name: str) -> str:
        """Returns the class of a box, or a verdict such as `ood`, or nothing for a name that is neither."""
        if listing.is_numbered and name.isdecimal():
            return self._numbered(int(name))
        if not name and len(self.classes) > 1:
            raise UserError("a box has no class. Give it one; in a table, name their column with --label-column")
        return self._meanings.get(name.casefold(), "") if name else self.classes[0]

    def named(self, names: Iterable[str]) -> set[str]:
        """Returns the classes among these names."""
        return {self._meanings.get(name.casefold(), "") for name in names}.intersection(self.classes)

    def notes(self) -> list[str]:
        """Returns what YOLO's numbers were taken for, and the names that are no classes."""
        notes = []
        if self._by_number and len(self.classes) > 1:
            taken = [
                f"{number} for {name} ({counted(self._by_number[name], 'box', 'boxes')})"
                for number, name in enumerate(self.classes)
            ]
            notes.append(f"No file names YOLO's numbers, so see that these are right:\n{bullets(taken)}")
        if self.others:
            notes.append(f"Passed over the boxes of these names, which are no classes: {self._other_names()}.")
            if unused := [name for name in self.classes if name not in self._used]:
                notes[-1] += f" No box is of {first_few(unused)}, so see that none of those names means that."
        return notes

    def refuse_slips(self) -> None:
        """Refuses a name that seems to mean a class, as its images would become negatives."""
        others = {_plain(name): name for name in self.others}
        for name in self.classes:
            # One class may well be like another, as `atypical` is like `typical`. Then the files have both.
            cutoff = 1 if name in self._used else _NEARLY
            if close := get_close_matches(_plain(name), others, 1, cutoff):
                raise UserError(f"The files have {others[close[0]]!r}, and the project has {name!r}. {_MEND}.")

    def refuse_strangers(self) -> None:
        """Refuses files that seem to call every class otherwise."""
        if self.others and not self._used:
            classes = first_few(self.classes)
            raise UserError(f"No box is of the project's classes ({classes}), but of {self._other_names()}. {_MEND}.")

    def _other_names(self) -> str:
        return ", ".join(f"{name[:100]} ({count:,})" for name, count in self.others.most_common(30))

    def unlisted(self, listing: BoxListing) -> set[str]:
        """Returns the classes that the file's readers were not offered."""
        listed = self.named(listing.classes)
        return set(self.classes) - listed if listed else set()

    def too_new(self, listing: BoxListing, image: ListedImage, repeated: Annotation | None) -> set[str]:
        """Returns the classes that came after the boxes were drawn. `repeated` is an answer that has the same boxes."""
        made_for = self._made_for(listing, image)
        later = self.history.unjudged_by(made_for)
        known_early = later & self._known[made_for]  # the files had it before the project did
        if repeated and not image.row.time:  # copying a file makes it new, and not its boxes
            then = self.project.rules.translate(repeated).unjudged(self.classes)
            later |= self.history.unjudged_by(0).intersection(then)
        return later - known_early

    def _made_for(self, listing: BoxListing, image: ListedImage) -> int:
        """Returns the list of classes at the time of the answer. A draft's folder may name an earlier one."""
        if self.history.today == 0 or listing.file is None:
            return self.history.today
        time = parse_time(image.row.time)
        when_saved = self.history.at_time(time.timestamp() if time else listing.file.stat().st_mtime) or 0
        return min(when_saved, self._marked(listing.file))

    def _marked(self, file: Path) -> int:
        marked = marked_class_list(file.parent, self.history)
        return self.history.today if marked is None else marked

    def _meanings_in(self, listing: BoxListing, image: ListedImage) -> list[tuple[str, str]]:
        """Returns each box's name with its meaning."""
        try:
            return [(box.name, self.meaning(listing, box.name)) for box in image.boxes]
        except UserError:  # it is named with its place when the image is read
            return []

    def _numbered(self, number: int) -> str:
        """Without a list of names, YOLO's numbers are places among the classes, unless those have moved."""
        mend = "Put a classes.txt beside the files, with a name a line"
        for index, former in enumerate(self.history.lists):
            if [self.history.meaning(name, index) for name in former.classes] != self.classes[: len(former.classes)]:
                raise UserError(f"its classes are numbers, and the project's have changed their order. {mend}")
        if number >= len(self.classes):
            raise UserError(f"it has the class {number}, and the project has {len(self.classes)}, from 0. {mend}")
        return self.classes[number]


def _plain(name: str) -> str:
    """Returns the name without its case, its spaces and dashes, and a plural's s."""
    return re.sub(r"[\s_.\0-]", "", unicodedata.normalize("NFKC", name).casefold()).removesuffix("s")
