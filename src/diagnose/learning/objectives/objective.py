"""What the fitting loop asks of an objective."""

import torch
from torch import Tensor, nn


class Objective(nn.Module):
    """What is minimised. It holds the network and its data, which stay on the device."""

    network: nn.Module  # the part that is kept afterwards
    size: int  # examples in an epoch
    memory_format = torch.channels_last

    def forward(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the loss on these examples, and how many of them the network got right."""
        raise NotImplementedError

    def take_discriminator_accuracy(self) -> float | None:
        """Returns the accuracy since this was last asked, if the objective trains a discriminator."""
        return None
