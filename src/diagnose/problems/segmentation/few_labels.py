"""`diagnose train` on masks: in arrays, as in the paper, or in files."""

from typing import TYPE_CHECKING, Any, ClassVar

from diagnose.learning.settings import MASK_AUGMENTATIONS
from diagnose.problems.parts.few_labels import FewLabelRules, FileTraining, Preset

if TYPE_CHECKING:
    from diagnose.learning.head import PlainHead

_ACDC_AUGMENTATIONS = ["flip", "rotate", "elastic", "crop", "gamma"]


class FewMasks(FewLabelRules):
    defaults: ClassVar = dict(encoder="dense-unet", augment=MASK_AUGMENTATIONS)
    presets: ClassVar = {
        "acdc": Preset.as_published([2, 4, 8], encoder="dense-unet", input_size=154, augment=_ACDC_AUGMENTATIONS)
    }

    @property
    def files(self) -> FileTraining:
        from diagnose.problems.segmentation.files.for_training import MaskFileTraining

        return MaskFileTraining()

    def head(self, classes: int) -> "PlainHead":
        from diagnose.problems.segmentation.head import MaskHead

        return MaskHead(classes, dice_alone=True)

    def output_fields(self, classes: int, names: list[str] | None) -> dict[str, Any]:
        """The head counts the background among its classes, and the output does not."""
        return {"classes": [str(value) for value in range(1, classes)], "no_finding": "No Finding"}


RULES = FewMasks()
