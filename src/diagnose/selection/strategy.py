"""What a strategy is given, and what it must do."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from enum import Flag, auto
from typing import ClassVar

import torch
from torch import Tensor

from diagnose.learning.head import softmax_doubt
from diagnose.selection.batch import Batch
from diagnose.selection.embedding import Embedding
from diagnose.selection.settings import SelectionSettings

Kernel = dict[str, Tensor]


class Need(Flag):
    """Only what a strategy needs is computed for it."""

    NOTHING = 0
    FEATURES = auto()
    PROBABILITIES = auto()
    GRADIENTS = auto()
    KERNEL = auto()  # of gradients or of features, as the settings say
    P_ID = auto()
    TRUTH = auto()  # which pool images are ID: makes the strategy an oracle, which live projects refuse


@dataclass(frozen=True)
class Inputs:
    """A set without images is an empty embedding. With `Need.NOTHING` the features have no meaning."""

    pool: Embedding
    query: Embedding  # Q: labelled ID images
    private: Embedding  # P: labelled OOD or off-target images
    labeled: Embedding  # L: all that the model was trained on, with `labels`
    p_id: Tensor | None = None
    is_id: Tensor | None = None
    groups: Tensor | None = None  # one number for all images of a series
    is_first_batch: bool = False  # the labels were brought along, so they do not show what the pool holds
    doubt: Tensor | None = None  # from 0 to 1, where the probabilities do not show it; NaN for an image that has none
    measure_doubt: Callable[[Tensor, Tensor], Tensor] = softmax_doubt  # otherwise, from logits and the labels of L
    subject: str = "class"  # completes "the model is unsure of its ..."
    awaited: Embedding | None = None  # images that a reader is labelling just now, and that are in no other set

    @property
    def known(self) -> list[Embedding]:
        """The images that have a label, or are about to. A pick like one of them adds little."""
        return [self.labeled] if self.awaited is None else [self.labeled, self.awaited]

    @property
    def has_findings(self) -> bool:
        """Whether each output is a yes or no of its own, so that they do not add up to one."""
        return self.pool.labels is not None and self.pool.labels.ndim == 2

    @property
    def log_probabilities(self) -> Tensor:
        """[pool, classes + 1]; the last column is OOD."""
        assert self.pool.logits is not None, "the strategy must declare Need.PROBABILITIES"
        logits = self.pool.logits.double()
        return torch.nn.functional.logsigmoid(logits) if self.has_findings else logits.log_softmax(1)

    @property
    def probabilities(self) -> Tensor:
        return self.log_probabilities.exp()

    def uncertainty(self, members: Tensor) -> Tensor:
        """How unsure the model is of these pool images' answers, from 0 to 1."""
        assert self.pool.logits is not None, "the strategy must declare Need.PROBABILITIES"
        if self.doubt is not None:
            relative = self.doubt / self.doubt.nan_to_num().max().clamp(min=1e-9)
            return relative[members].nan_to_num(float(relative.nanmedian().nan_to_num()))
        labels = torch.empty(0) if self.labeled.labels is None else self.labeled.labels
        return self.measure_doubt(self.pool.logits[members], labels)


class Strategy(ABC):
    """Subclass this, set `needs` and write `pick`."""

    needs: ClassVar[Need] = Need.NOTHING
    takes_advice: ClassVar[bool] = False  # if so, suggestions may have made some picks, and put some images last

    def __init__(self, settings: SelectionSettings | None = None) -> None:
        self.settings = settings or SelectionSettings()

    def build_kernel(self, inputs: Inputs) -> Kernel:
        """What `pick` needs of the pool×Q and pool×P blocks. It is cached apart from the picks."""
        return {}

    @abstractmethod
    def pick(self, inputs: Inputs, batch: Batch, kernel: Kernel) -> None:
        """Adds picks to `batch` until it is full."""
