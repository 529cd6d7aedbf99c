"""`diagnose train` on grades."""

from typing import TYPE_CHECKING, ClassVar

from diagnose.problems.parts.few_labels import FewLabelRules, Preset

if TYPE_CHECKING:
    from diagnose.learning.head import PlainHead


class FewGrades(FewLabelRules):
    presets: ClassVar = {
        "aptos": Preset.as_published([59, 122, 234], encoder="efficientnet_b3.ra2_in1k", input_size=256)
    }

    def head(self, classes: int) -> "PlainHead":
        from diagnose.problems.ordinal.head import PlainGradeHead

        return PlainGradeHead(classes)


RULES = FewGrades()
