"""The network of a whole case: each picture is described alone, and the descriptions are then pooled.

All is written in forms that ONNX has. A black picture is described by zeros, and counts for nothing.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from diagnose.learning.encoders.encoder import Encoder
from diagnose.learning.encoders.names import OverParts, Pooling
from diagnose.learning.encoders.pooling import views_by_encoder
from diagnose.learning.networks import Network, Weights

_FAR_BELOW = -1e30
_AGAINST = 0.4  # what evidence against the answer counts. Of two parts, one is always as far below as the other above


def describe(encoder: Encoder, pooling: Sequence[Pooling], pictures: Tensor) -> list[Tensor]:
    """Returns each view [n, width] of pictures [n, 3, h, w]."""
    return _unless_black(views_by_encoder(encoder(pictures), encoder.stage_counts, pooling), pictures)


def _unless_black(views: list[Tensor], pictures: Tensor) -> list[Tensor]:
    is_seen = pictures.amax((1, 2, 3)) > 0
    return [view * is_seen[:, None] for view in views]


def seen_in(parts: Tensor) -> Tensor:
    """Returns [n, parts, channels, 1]: which pictures of [n, parts, channels, width] were not black."""
    return (parts.amax(3, keepdim=True) > 0) | (parts.amin(3, keepdim=True) < 0)


def summaries(parts: Tensor, seen: Tensor) -> dict[OverParts, Tensor]:
    """Returns each feature's mean and maximum over the parts, as [n, channels, width]. A missing channel has zeros."""
    count = seen.float().sum(1)
    return {
        "mean": parts.sum(1) / count.clamp(min=1),
        "max": parts.masked_fill(~seen, _FAR_BELOW).amax(1) * (count > 0),
    }


def part_scores(parts: Tensor, seen: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Returns [n, parts, scorers], from a `weight` [scorers, channels × width] and a `bias` [scorers, channels].

    Each channel has its own bias, so that a missing one adds nothing. A part that is all black has the lowest score.
    """
    present = seen[..., 0].float()
    scores = parts.flatten(2) @ weight.T + present @ bias.T
    is_black = present.amax(2, keepdim=True) == 0
    lowest = scores.masked_fill(is_black, -_FAR_BELOW).amin(1, keepdim=True) * (present.amax((1, 2)) > 0)[:, None, None]
    return torch.where(is_black, lowest, scores)


def tamed(scores: Tensor) -> Tensor:
    """A glaring finding must not pull the threshold up past a faint one, so large scores count by their logarithm."""
    return scores.sign() * scores.abs().log1p()


class CaseLayer(nn.Module):
    """A linear layer on the features' means and maxima over the parts, and on the top score of each spotter.

    A spotter scores single parts for one answer. Its versions, one for each fold of the labels, are averaged.
    """

    mean: Tensor  # [summaries, channels, width]
    deviation: Tensor
    spot_weight: Tensor  # [folds, spotters, channels × width]
    spot_bias: Tensor  # [folds, spotters, channels]
    spot_middle: Tensor  # [spotters]: the top score at which an answer is in doubt

    def __init__(self, weights: Weights, over_parts: Sequence[OverParts]) -> None:
        """The `weights` give the shapes."""
        super().__init__()
        self.summarised = [way for way in over_parts if way != "top"]
        for name in ("mean", "deviation", "spot_weight", "spot_bias", "spot_middle"):
            self.register_buffer(name, torch.tensor(weights[f"head.{name}"]))
        self.linear = nn.Linear(*reversed(weights["head.linear.weight"].shape))

    @classmethod
    def of(cls, weights: Weights, over_parts: Sequence[OverParts]) -> "CaseLayer":
        """Returns the trained layer, without its encoder."""
        layer = cls(weights, over_parts)
        layer.load_state_dict({name: torch.tensor(weights[f"head.{name}"]) for name in layer.state_dict()})
        return layer.eval()

    def forward(self, parts: Tensor) -> tuple[Tensor, Tensor]:
        """From [n, parts, channels, width] to the logits, and the evidence [n, parts, outputs less the OOD one].

        The evidence is how much each part moves each logit, beyond what the item's other parts would.
        """
        seen = seen_in(parts)
        pooled, has_channel = summaries(parts, seen), seen.float().amax(1)
        slopes = self.linear.weight[:-1]
        columns, evidence, start = [], torch.zeros_like(parts[:, :, 0, :1]), 0
        for index, way in enumerate(self.summarised):
            columns.append(((pooled[way] - self.mean[index]) / self.deviation[index] * has_channel).flatten(1))
            own = slopes[:, start : start + columns[-1].shape[1]] / self.deviation[index].flatten()
            evidence = evidence + _credit(way, parts, seen, pooled, own)
            start += columns[-1].shape[1]
        if self.spot_weight.shape[1]:
            scores = part_scores(parts, seen, self.spot_weight.flatten(0, 1), self.spot_bias.flatten(0, 1))
            scores = scores.unflatten(2, self.spot_weight.shape[:2])
            columns.append(tamed(scores.amax(1) - self.spot_middle).mean(1))
            averaged = scores.mean(2)
            evidence = evidence + (averaged - averaged.mean(1, keepdim=True)).relu() @ slopes[:, start:].T
        logits = self.linear(torch.cat(columns, 1))
        is_against = (evidence * (logits - self.linear.bias)[:, None, :-1]).sum(2, keepdim=True) < 0
        return logits, torch.where(is_against, _AGAINST * evidence, evidence)


def _credit(way: OverParts, parts: Tensor, seen: Tensor, pooled: dict[OverParts, Tensor], slopes: Tensor) -> Tensor:
    """Returns what each part adds through one summary. A maximum's rise over the mean goes to whichever reach it."""
    if way == "mean":
        share = seen.float() / seen.float().sum(1, keepdim=True).clamp(min=1)
        return (parts - pooled["mean"][:, None]).mul_(share).flatten(2) @ slopes.T
    holds = (parts == pooled["max"][:, None]).float()
    rise = (pooled["max"] - pooled["mean"]) / holds.sum(1).clamp(min=1)
    credit = holds.mul_(rise[:, None]).flatten(2) @ slopes.T
    return credit - credit.mean(1, keepdim=True)


class CaseNetwork(Network):
    """Takes [n, 3 × parts × channels, h, w], with any number of parts."""

    head: CaseLayer

    def __init__(self, encoder: Encoder, head: CaseLayer, pooling: Sequence[Pooling]) -> None:
        super().__init__(encoder, head)
        self.pooling = list(pooling)

    def describe(self, pictures: Tensor) -> Tensor:
        """Returns [n, width] for pictures [n, 3, h, w]."""
        return torch.cat(describe(self.encoder, self.pooling, pictures), 1)

    def forward(self, images: Tensor) -> Tensor:
        return self.with_maps(images)[0]

    def with_maps(self, images: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Returns the logits, and each stage's maps as [n, pictures, width, h, w]."""
        count, pictures = images.shape[0], images.reshape(-1, 3, *images.shape[2:])
        maps = self.encoder(pictures)
        views = _unless_black(views_by_encoder(maps, self.encoder.stage_counts, self.pooling), pictures)
        logits, _ = self.head(torch.cat(views, 1).view(count, -1, *self.head.mean.shape[1:]))
        return logits, [stage.unflatten(0, (count, -1)) for stage in maps]
