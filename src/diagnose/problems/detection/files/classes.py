"""What the names in files of boxes mean, and which of the project's classes each file has judged."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from pathlib import Path

from diagnose.base.errors import UserError
from diagnose.base.text import first_few
from diagnose.data.labels import OOD, SKIP
from diagnose.problems.detection.files.listing import BoxListing, ListedImage
from diagnose.problems.parts.annotations import Annotation
from diagnose.problems.parts.answer_files import marked_class_list
from diagnose.problems.parts.label_rows import parse_time
from diagnose.problems.parts.project_view import ProjectView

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
        self._others = Counter[str]()  # the boxes of each name that is no class
        self._known: dict[int, set[str]] = defaultdict(set)  # the classes in the files that each list was made for
        self._used: set[str] = set()
        for listing in listings:
            for image in listing.images:
                names = self._meanings_in(listing, image)
                self._others.update(name for name, meaning in names if not meaning)
                drawn = {meaning for _, meaning in names}.intersection(self.classes)
                self._known[self._made_for(listing, image)] |= drawn | self.named(listing.classes)
                self._used |= drawn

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

    def checked_notes(self) -> list[str]:
        """Returns a note on the names that are no classes. A slip is refused, or its images would become negatives."""
        if not self._others:
            return []
        others = ", ".join(f"{name[:100]} ({count:,})" for name, count in self._others.most_common(30))
        mend = "Spell the two alike, or add the class with `diagnose classes --add`"
        by_lower_case = {name.casefold(): name for name in self._others}
        for name in self.classes:
            close = get_close_matches(name.casefold(), by_lower_case, 1, _NEARLY)
            # A class may well be like another, as grade 1 is like grade 2. One that is used differs in its digits.
            if close and (name not in self._used or _digits(name) == _digits(close[0])):
                raise UserError(f"The files have {by_lower_case[close[0]]!r}, and the project has {name!r}. {mend}.")
        if not any(self._known.values()):
            raise UserError(f"No box is of the project's classes ({first_few(self.classes)}), but of {others}. {mend}.")
        return [f"Passed over the boxes of these names, which are no classes: {others}."]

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


def _digits(name: str) -> str:
    return "".join(filter(str.isdigit, name))
