"""A running average of a network's weights, which scores better and far more steadily than the last step's."""

import copy

import torch
from torch import Tensor
from torch.optim import Optimizer

from diagnose.learning.networks import Network


class Average:
    """Follows `network` after each of the optimiser's steps.

    `anchor` is the share that the first weights keep for good. Halfway back to them, a fine-tuned network keeps most of
    what it gained and little of what it overfitted (Wortsman et al., 2022).
    """

    def __init__(self, network: Network, optimizer: Optimizer, decay: float, anchor: float = 0.0) -> None:
        self.decay, self.anchor, self.steps = decay, anchor, 0
        self.live = _weights(network)
        self.first = [values.clone() for values in self.live]
        self.running = [values.clone() for values in self.live]
        self.copy = copy.deepcopy(network)
        optimizer.register_step_post_hook(lambda *_: self._follow())

    def network(self) -> Network:
        for result, running, first in zip(_weights(self.copy), self.running, self.first, strict=True):
            result.copy_(running.lerp(first, self.anchor))
        return self.copy.eval()

    def _follow(self) -> None:
        self.steps += 1
        warming = 9 / (8 + self.steps)  # or a short training would end near its first weights
        torch._foreach_lerp_(self.running, self.live, max(1 - self.decay, warming))


def _weights(network: Network) -> list[Tensor]:
    """With batch normalisation's statistics. They share the network's memory."""
    return [values for values in network.state_dict().values() if values.is_floating_point()]
