"""An annotation is one reader's answer on one item. None is ever dropped, and labels are derived from them."""

from collections.abc import Iterable
from typing import NamedTuple

from diagnose.base.errors import UserError
from diagnose.project.settings import OOD, SKIP, ProjectSettings
from diagnose.storage.journal import Record, now

WITHDRAWN = ""
MERGE = "merge"  # the source of a label that a change of classes has restated


class Annotation(NamedTuple):
    id: str
    label: str  # a class, OOD, SKIP or WITHDRAWN
    on_target: bool  # a class, on an image of the site that matters
    reader: str
    path: str  # of the item at the time
    time: str
    source: str = ""  # `page`, `python`, MERGE, or the name of an imported file
    dated: bool = True  # whether `time` is when the answer was given, and not just when it was imported
    seq: int = 0  # annotations that were recorded together share it

    @classmethod
    def new(cls, key: str, label: str, *, reader: str, path: str, source: str, on_target: bool = True) -> "Annotation":
        return cls(key, label, on_target and label not in (OOD, SKIP, WITHDRAWN), reader, path, now(), source)

    @classmethod
    def from_record(cls, record: Record) -> "Annotation":
        return cls(*(record[name] if name in record else cls._field_defaults[name] for name in cls._fields))

    @property
    def answer(self) -> tuple[str, bool]:
        return self.label, self.on_target

    def renamed(self, spellings: dict[str, str]) -> "Annotation":
        """Under today's name of its class."""
        label = spellings.get(self.label.casefold(), self.label)
        return self if label == self.label else self._replace(label=label, on_target=self.on_target and label != OOD)


def derive_labels(annotations: Iterable[Annotation], settings: ProjectSettings) -> dict[str, Annotation]:
    """The annotation that stands for each item: the latest, unless that withdraws the answer."""
    spellings = settings.spellings()
    latest = {annotation.id: annotation for annotation in annotations}
    labels = {key: each.renamed(spellings) for key, each in latest.items() if each.label != WITHDRAWN}
    if unlisted := {each.label for each in labels.values()}.difference(settings.labels):
        raise UserError(
            f"Some images are labelled {min(unlisted)!r}, which params.yaml no longer lists. Put it back under "
            "classes, then use `diagnose classes` to rename or merge it."
        )
    return labels
