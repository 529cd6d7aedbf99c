"""A grade for each item, with the probability of every grade."""

from collections.abc import Sequence

from ...base.errors import UserError
from ..classification.outputs import ClassOutput, ProbabilityOutput


class GradeOutput(ClassOutput):
    """A threshold is on a grade together with all higher ones, as in "moderate or worse"."""

    def flagged_as(self, index: int) -> list[int]:
        return list(range(index, len(self.classes)))

    def flag_name(self, index: int) -> str:
        return self.classes[index] + (" or higher" if index + 1 < len(self.classes) else "")

    def check_flags(self, names: Sequence[str]) -> None:
        ProbabilityOutput.check_flags(self, names)  # several do not clash: the highest that is reached decides
        if self.classes[0] in names:
            raise UserError(
                f"--sensitivity finds a grade or any higher one, and {self.classes[0]!r} is the lowest. Name another."
            )
