"""A light head that marks the centres of boxes on an encoder's maps, after CenterNet (Zhou et al., 2019)."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from diagnose.learning.encoders.encoder import Encoder, convolution
from diagnose.problems.detection.network.plan import STRIDE

_SCALES = 3  # each with half as many cells a side as the one before
_MOST_STAGES = 4  # at one scale, where a transformer has a dozen
_DETAIL = 4  # the samples of the picture itself along a cell's side
_RARE, _NEVER = -4.0, -1e4  # the logit at which a class starts, and one whose probability stays exactly 0


class ScaledMaps(Encoder):
    """Any encoder's maps, gathered at three scales. Each also has the pixels, so that coarse maps give exact boxes."""

    def __init__(self, encoder: Encoder, window: int) -> None:
        super().__init__()
        self.encoder = encoder.eval()
        self.sides = [window // STRIDE >> scale for scale in range(_SCALES)]
        with torch.no_grad():
            stages = encoder(torch.zeros(1, 3, window, window))
        self.members: list[list[int]] = [[] for _ in self.sides]
        for number, stage in enumerate(stages):
            if stage.shape[-1] > 1:  # a vector says nothing of where
                scale = round(math.log2(self.sides[0] / stage.shape[-1]))
                self.members[min(max(scale, 0), _SCALES - 1)].append(number)
        self.members = [numbers[:: -math.ceil(len(numbers) / _MOST_STAGES) or 1] for numbers in self.members]
        self.widths = [3 * _DETAIL**2 + sum(stages[number].shape[1] for number in numbers) for numbers in self.members]

    def forward(self, images: Tensor) -> list[Tensor]:
        stages, maps = self.encoder(images), []
        for side, numbers in zip(self.sides, self.members, strict=True):
            pixels = F.pixel_unshuffle(_resized(images, _DETAIL * side), _DETAIL)
            maps.append(torch.cat([pixels, *(_resized(stages[number].float(), side) for number in numbers)], 1))
        return maps


def _resized(maps: Tensor, side: int) -> Tensor:
    if maps.shape[-1] >= 2 * side:
        maps = F.avg_pool2d(maps, maps.shape[-1] // side)
    return maps if maps.shape[-2:] == (side, side) else F.interpolate(maps, (side, side), mode="bilinear")


class CentreHead(nn.Module):
    """Gives [n, classes, 5, rows, columns]: the logit that a box is centred in a cell, and that box's shape.

    The shape is how far right and down its centre lies, in its own sides, and the logarithms of those in pixels. Each
    class has its own, so that one box may lie in the middle of another.
    """

    def __init__(self, widths: list[int], classes: int, width: int) -> None:
        super().__init__()
        self.sideways = nn.ModuleList(
            nn.Sequential(nn.BatchNorm2d(theirs, affine=False), nn.Conv2d(theirs, width, 1)) for theirs in widths
        )
        self.mixing = nn.ModuleList(_block(width) for _ in widths)
        self.last = _block(width)
        self.answer = nn.Conv2d(width, 5 * classes, 1)

    @torch.no_grad()
    def start_from(self, usual_sides: dict[int, list[float]]) -> None:
        """Each class starts as rare, and with its usual width and height. One that has none is never found."""
        assert self.answer.bias is not None
        self.answer.weight.mul_(0.1)
        bias = self.answer.bias.view(-1, 5).zero_()
        bias[:, 0] = _NEVER
        for place, sides in usual_sides.items():
            bias[place] = torch.tensor([_RARE, 0, 0, *map(math.log, sides)])

    def forward(self, maps: list[Tensor]) -> Tensor:
        current = self.mixing[-1](self.sideways[-1](maps[-1]))
        for scale in reversed(range(len(maps) - 1)):
            own = self.sideways[scale](maps[scale])
            current = self.mixing[scale](own + F.interpolate(current, own.shape[2:], mode="bilinear"))
        current = current + self.last(current)
        with torch.autocast(current.device.type, enabled=False):
            return self.answer(current.float()).unflatten(1, (-1, 5))


def _block(width: int) -> nn.Module:
    return nn.Sequential(convolution(width, width, 3, 1), nn.ReLU(True))


def cell_boxes(outputs: Tensor) -> Tensor:
    """Returns the head's outputs as [n, classes, rows, columns, 5]: a confidence, and corners in the window."""
    logits, right, down, log_width, log_height = outputs.unbind(2)
    middles = (torch.arange(outputs.shape[-1], device=outputs.device) + 0.5) * STRIDE
    width, height = log_width.clamp(max=10).exp(), log_height.clamp(max=10).exp()
    x, y = middles + right * width, middles[:, None] + down * height
    return torch.stack([logits.sigmoid(), x - width / 2, y - height / 2, x + width / 2, y + height / 2], -1)
