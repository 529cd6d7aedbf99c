"""`diagnose train` on classes."""

from typing import TYPE_CHECKING, ClassVar

from diagnose.problems.parts.few_labels import FewLabelRules, Preset

if TYPE_CHECKING:
    from diagnose.learning.head import PlainHead


class FewClassLabels(FewLabelRules):
    presets: ClassVar = {"pcam": Preset.as_published([22, 44, 83], encoder="efficientnet_b3.ra2_in1k", input_size=96)}

    def head(self, classes: int) -> "PlainHead":
        from diagnose.problems.classification.head import PlainClassHead

        return PlainClassHead(classes)


RULES = FewClassLabels()
