"""What the submodular information measures share: their sets, their engines and their second criterion."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from diagnose.selection.batch import Batch
from diagnose.selection.embedding import Embedding
from diagnose.selection.kernel import Factors
from diagnose.selection.reference import pick_with_submodlib
from diagnose.selection.strategy import Inputs, Kernel, Need, Strategy

SECOND_CRITERION = "no gain was left, so chosen as near the ID labels and far from the OOD labels"


@dataclass(frozen=True)
class Sets:
    pool: Factors
    query: Factors
    private: Factors


class InformationMeasure(Strategy):
    """I_f(A; Q | P), after Kothawade et al., "DIAGNOSE" (2022). An empty P leaves MI, and an empty Q leaves CG."""

    needs = Need.KERNEL
    family: ClassVar[str]
    uses_query: ClassVar[bool] = True
    uses_private: ClassVar[bool] = True

    @abstractmethod
    def maximize(self, sets: Sets, batch: Batch, kernel: Kernel, reason: str) -> None:
        """Adds picks until the batch is full or the gains run out."""

    def sets(self, inputs: Inputs) -> Sets:
        return Sets(
            self.factors(inputs.pool),
            self.factors(inputs.query).take(slice(None if self.uses_query else 0)),
            self.factors(inputs.private).take(slice(None if self.uses_private else 0)),
        )

    def factors(self, embedding: Embedding) -> Factors:
        chosen = embedding.without_gradients() if self.settings.embedding == "features" else embedding
        return Factors.of(chosen, self.settings.similarity == "shifted")

    def pick(self, inputs: Inputs, batch: Batch, kernel: Kernel) -> None:
        sets = self.sets(inputs)
        phrases = {"like the ID labels": sets.query, "unlike the OOD labels": sets.private}
        like = [phrase for phrase, labels in phrases.items() if len(labels)]
        reason = ", ".join([*like, "adds to the other picks"])
        if len(sets.query) or self.uses_private:
            if self.settings.engine == "submodlib":
                pick_with_submodlib(self.family, sets.pool, sets.query, sets.private, self.settings, batch, reason)
            else:
                self.maximize(sets, batch, kernel, reason)
        if not batch.full:
            batch.fill(self._relevance(sets.pool, inputs), SECOND_CRITERION, gain=0.0)

    def _relevance(self, pool: Factors, inputs: Inputs) -> Tensor:
        score = torch.zeros(len(pool), device=pool.device)
        for sign, labeled in ((1, inputs.query), (-1, inputs.private)):
            if len(labeled):
                score = score + sign * pool.nearest(self.factors(labeled))
        return score
