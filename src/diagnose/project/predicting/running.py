"""A model that is ready to run, in torch or in ONNX Runtime, and its answers. Exported models carry this file."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...imaging.cases.case import Case
from ...imaging.cases.describing import Describe, describe_parts

RunNetwork = Callable[[np.ndarray], Sequence[np.ndarray]]  # from one batch of inputs to each output's


class ModelAnswer(NamedTuple):
    predictions: list[float]  # the head's
    p_id: float | None
    evidence: np.ndarray | None = None  # [parts, predictions]: how much each part moved each, if the model saw all


@dataclass(frozen=True)
class PartNetworks:
    """The two halves of a model that sees every part. Between them, an item of any size takes little memory."""

    describe: Describe
    pool: RunNetwork  # from [1, parts, channels, width] to the predictions and the evidence
    batch_size: int  # pictures


@dataclass(frozen=True)
class RunningModel:
    size: int  # of its input
    network: RunNetwork  # from overviews to the predictions, and last the p_id. With `parts`, only that is read
    batch_size: int  # items
    parts: PartNetworks | None = None

    def answers(
        self, overviews: np.ndarray, cases: Sequence[Callable[[], Case]], described: Sequence[np.ndarray] = ()
    ) -> list[ModelAnswer]:
        """Returns the answers on a batch of letterboxed overviews.

        A case is opened only if all its parts count, and their features are not at hand in `described`.
        """
        outputs = self.network(overviews)
        p_ids = [None if math.isnan(p_id) else p_id for p_id in outputs[-1].tolist()]
        if self.parts is None:
            return list(map(ModelAnswer, outputs[0].tolist(), p_ids))
        answers = []
        describe, batch_size = self.parts.describe, self.parts.batch_size
        fresh = (describe_parts(open_case(), self.size, describe, batch_size) for open_case in cases)
        for features, p_id in zip(described or fresh, p_ids, strict=True):
            predictions, evidence = self.parts.pool(features[None])
            answers.append(ModelAnswer(predictions[0].tolist(), p_id, evidence[0]))
        return answers
