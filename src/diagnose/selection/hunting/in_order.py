"""The strategy through which a hunt's ranking becomes a batch, under the rules that all picks obey."""

import numpy as np
import torch

from diagnose.selection.batch import Batch
from diagnose.selection.strategy import Inputs, Kernel, Strategy

_REASON = "picked by a search of the pool"  # the same for all, and without the class, since the reader sees it


class InOrder(Strategy):
    """`places` has each pool image's place in the ranking."""

    def __init__(self, places: np.ndarray) -> None:
        super().__init__()
        self.places = places

    def pick(self, inputs: Inputs, batch: Batch, kernel: Kernel) -> None:
        batch.fill(-torch.tensor(self.places, dtype=torch.float64), _REASON, gain=0.0)
