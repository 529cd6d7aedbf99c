"""The log-determinant measures of DIAGNOSE: diverse picks that Q explains and P does not."""

from diagnose.selection.batch import Batch
from diagnose.selection.greedy import naive_greedy, stochastic_greedy
from diagnose.selection.measures import InformationMeasure, Sets
from diagnose.selection.schur import LogDeterminant, condition
from diagnose.selection.strategy import Inputs, Kernel


class LogDetCMI(InformationMeasure):
    """`f(A∪P) + f(Q∪P) − f(A∪Q∪P) − f(P)` with `f = log det(S + λI)`. It is not submodular, so no gain is skipped."""

    family = "logdet"

    def build_kernel(self, inputs: Inputs) -> Kernel:
        sets = self.sets(inputs)
        return {"complements": condition(sets.query, sets.private, self.settings).complements(sets.pool)}

    def maximize(self, sets: Sets, batch: Batch, kernel: Kernel, reason: str) -> None:
        given = sets.pool, condition(sets.query, sets.private, self.settings), kernel["complements"], batch.budget
        if self.settings.optimizer == "stochastic":
            stochastic_greedy(LogDeterminant(*given), batch, reason, self.settings.epsilon)
        else:
            naive_greedy(LogDeterminant(*given, batch), batch, reason)


class LogDetMI(LogDetCMI):
    """LogDetCMI without P."""

    uses_private = False


class LogDetCG(LogDetCMI):
    """LogDetCMI without Q."""

    uses_query = False
