"""How `diagnose train` finds mask files, and what they say of their classes."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

from diagnose.base.errors import UserError
from diagnose.imaging.archives.folders import LeftOut, attempt
from diagnose.imaging.limits import Unreadable
from diagnose.imaging.masks import BACKGROUND, IGNORE, UNJUDGED
from diagnose.imaging.masks.formats.reading import read_layers
from diagnose.imaging.masks.values.colours import BLACK, CLEAR
from diagnose.imaging.masks.values.legend import Legend
from diagnose.problems.parts.few_labels import FileTrainer, FileTraining
from diagnose.problems.parts.model import ProblemModel
from diagnose.problems.segmentation.answers import MOST_CLASSES
from diagnose.problems.segmentation.files.layouts import masks_folder_in, read_description
from diagnose.problems.segmentation.network.trainer import MaskTrainer


class MaskFileTraining(FileTraining):
    methods: ClassVar = {"baseline": "supervised", "vat": "vat", "mean-teacher": "mean-teacher"}

    def find_folders(self, data: Path, answers: Path | None) -> tuple[Path, Path] | None:
        images = data / "images" if (data / "images").is_dir() else data
        masks = answers or masks_folder_in(data)
        return (images, masks) if masks else None

    def classes_in(self, answers: Path) -> list[str]:
        """The classes are the names of the segments, or else the values themselves."""
        if read_description(answers):
            return []
        names, values = _names_and_values(answers)
        if names or not values or (len(values) == 1 and max(values) > MOST_CLASSES):
            return names or ["1"]
        if max(values) > MOST_CLASSES:
            raise UserError(
                f"The masks in {answers} hold other values than 1, 2 and so on. Name the classes with --classes."
            )
        return [str(value) for value in range(1, max(*values, 1) + 1)]

    def trainer(self, model: ProblemModel, pool: Sequence[str]) -> FileTrainer:
        return MaskTrainer.of(model, pool, self.methods)


def _names_and_values(masks: Path) -> tuple[list[str], set[int]]:
    """Of all the segments in the folder's files, but for the background."""
    names: list[str] = []
    values: set[int] = set()
    for path in sorted(filter(Path.is_file, masks.rglob("*"))):
        layers = attempt(read_layers, path)
        for layer in [] if isinstance(layers, LeftOut) else layers:
            names += [name for name in layer.names.values() if name.casefold() not in (BACKGROUND, IGNORE)]
            with suppress(Unreadable):  # the import names it
                values.update(Legend(["1"]).without_blends(layer)[1])
    values -= {BLACK, CLEAR, UNJUDGED}  # which is white too: the only class, or a ground
    return list(dict.fromkeys(names)), values
