"""`diagnose train` on masks: in arrays, as in the paper, or in files."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from diagnose.base.errors import UserError
from diagnose.imaging.masks import BACKGROUND, IGNORE
from diagnose.learning.settings import MASK_AUGMENTATIONS
from diagnose.problems.few_labels import FewLabelRules, FileTrainer, FileTraining, Preset
from diagnose.problems.segmentation.answers import MOST_CLASSES
from diagnose.problems.segmentation.files.layouts import MASK_FOLDERS, read_description

if TYPE_CHECKING:
    from diagnose.learning.head import PlainHead
    from diagnose.problems.model import ProblemModel

_ACDC_AUGMENTATIONS = ["flip", "rotate", "elastic", "crop", "gamma"]


class MaskFileTraining(FileTraining):
    methods: ClassVar = {"baseline": "supervised", "vat": "vat", "mean-teacher": "mean-teacher"}

    def find_folders(self, data: Path, answers: Path | None) -> tuple[Path, Path] | None:
        images = data / "images" if (data / "images").is_dir() else data
        if answers:
            return images, answers
        usual = (data / name for name in (MASK_FOLDERS[0], "masks", "labels"))
        return next(((images, folder) for folder in usual if folder.is_dir()), None)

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

    def trainer(self, model: "ProblemModel", pool: Sequence[str]) -> FileTrainer:
        from diagnose.problems.segmentation.network.trainer import MaskTrainer

        return MaskTrainer.of(model, pool, self.methods)


class FewMasks(FewLabelRules):
    defaults: ClassVar = dict(encoder="dense-unet", augment=MASK_AUGMENTATIONS)
    presets: ClassVar = {
        "acdc": Preset.as_published([2, 4, 8], encoder="dense-unet", input_size=154, augment=_ACDC_AUGMENTATIONS)
    }
    files = MaskFileTraining()

    def head(self, classes: int) -> "PlainHead":
        from diagnose.problems.segmentation.head import MaskHead

        return MaskHead(classes, dice_alone=True)

    def output_fields(self, classes: int, names: list[str] | None) -> dict[str, Any]:
        """The head counts the background among its classes, and the output does not."""
        return {"classes": [str(value) for value in range(1, classes)], "no_finding": "No Finding"}


def _names_and_values(masks: Path) -> tuple[list[str], set[int]]:
    """Of all the segments in the folder's files, but for the background."""
    from diagnose.imaging.archives.folders import LeftOut, attempt
    from diagnose.imaging.limits import Unreadable
    from diagnose.imaging.masks import UNJUDGED
    from diagnose.imaging.masks.formats.reading import read_layers
    from diagnose.imaging.masks.values.colours import BLACK, CLEAR
    from diagnose.imaging.masks.values.legend import Legend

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
