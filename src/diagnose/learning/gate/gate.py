"""The probability that an image is ID, learnt from a few labels and the unlabelled pool.

A straight boundary comes first. Where OOD labels get past it, the classes' own regions take a second look.
The result is multiplied by the image's nearness to the ID images, for junk of a kind that the pool never held.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from diagnose.data.dataset import Dataset
from diagnose.data.labels import ID_FROM
from diagnose.imaging.ids import positions
from diagnose.learning.gate import distance, lookalikes
from diagnose.learning.gate.boundary import TINY, fit_boundary, moments
from diagnose.learning.networks import unit_rows

SAMPLE = 8000  # pool images that the gate learns from

_MAX_LABELS = 3000  # of each kind
_MAX_EXAMPLES = 1000  # ID images that distances are measured from
_STRAY_OOD = 0.02  # so few OOD labels for each ID label do not show that the pool holds junk like the ID images
_SOME_NEAR = 0.2  # if this share of the refused images is near, distance is measured again with them among the ID
_CLEAR_GAP = 7.0  # unless so many standard deviations part them from the accepted ones
_LITTLE_JUNK = 0.5  # far images for each accepted one, up to which the near ones are taken for ID however few
_DRY = 2  # a pool looks dry with fewer accepted images than this for each ID label
_JUNK_FROM = 0.75  # the quantile of the held-out OOD labels' scores that then gets even odds
_FOOLED = 1.0  # so many OOD labels must have got past the boundary before there is a second look


@dataclass(frozen=True)
class Gate:
    weights: dict[str, np.ndarray]

    def module(self) -> "GateModule":
        return GateModule({name: torch.tensor(values) for name, values in self.weights.items()})

    def p_id(self, features: np.ndarray, rows: np.ndarray, lengths: np.ndarray | None = None) -> np.ndarray:
        """Returns P(ID) of these rows of `features` and `lengths`."""
        module = self.module()
        parts = [np.zeros(0, np.float32)]
        for start in range(0, len(rows), 512):
            block = rows[start : start + 512]
            parts.append(module(torch.from_numpy(features[block]), _column(lengths, block)).numpy())
        return np.concatenate(parts)


class GateModule(nn.Module):
    mean: Tensor
    deviation: Tensor
    weight: Tensor
    bias: Tensor

    def __init__(self, weights: dict[str, Tensor]) -> None:
        super().__init__()
        for name, values in weights.items():
            self.register_buffer(name, values)

    def forward(self, features: Tensor, lengths: Tensor | float = 1.0) -> Tensor:
        """Returns each p_id. `lengths` [n, 1] undoes a scaling to unit length, which hides how far off an image is."""
        if not hasattr(self, "weight"):  # of a network that `diagnose train` saved without a gate
            return torch.full_like(features[:, 0], torch.nan)
        rows, weights = unit_rows(features, self.mean, self.deviation), dict(self.named_buffers())
        p_id = torch.sigmoid(rows @ self.weight + self.bias)
        if hasattr(self, "landmarks"):
            p_id = lookalikes.second_look(rows, p_id, weights)
        if not hasattr(self, "limit"):  # a model of format 1, or one with too few ID images to measure distance from
            return p_id
        return p_id * distance.nearness(features * lengths, weights)


def _column(lengths: np.ndarray | None, rows: np.ndarray) -> Tensor:
    return torch.ones(len(rows), 1) if lengths is None else torch.from_numpy(lengths[rows])[:, None]


def gate_pool(
    dataset: Dataset, ids: np.ndarray, features: np.ndarray, seed: int, lengths: np.ndarray | None = None
) -> tuple[Gate, np.ndarray]:
    """Returns a round's gate, and P(ID) of its pool. `features` and `lengths` have the rows of the sorted `ids`."""
    known_id, known_ood, pool = (positions(ids, part) for part in (dataset.known_id, dataset.private.ids, dataset.pool))
    sample = np.sort(np.random.default_rng(seed).permutation(pool)[:SAMPLE])
    positive, negative, unknown = (torch.from_numpy(features[rows]) for rows in (known_id, known_ood, sample))
    gate = fit_gate(positive, negative, unknown, seed, _column(lengths, np.r_[known_id, sample, known_ood]))
    return gate, gate.p_id(features, pool, lengths)


def fit_gate(known_id: Tensor, known_ood: Tensor, pool: Tensor, seed: int, lengths: Tensor | None = None) -> Gate:
    """Returns the gate for the features of three sets, each [n, d]. Without an ID label every image gets one half.

    `lengths` are those of `known_id`, then of `pool`, and then of `known_ood`.
    """
    random = np.random.default_rng(seed)
    known_id, known_ood, pool = (part.cpu().float() for part in (known_id, known_ood, pool))
    id_order, ood_order = (random.permutation(len(part))[:_MAX_LABELS] for part in (known_id, known_ood))
    labeled = [known_id[id_order], known_ood[ood_order]]
    weights, fooled = fit_boundary(labeled, pool, random)
    if not len(known_id):
        return _as_gate(weights)
    features = torch.cat([known_id, pool, known_ood])
    images = _Images(features, torch.ones(len(features), 1) if lengths is None else lengths, random, seed)
    others, ood_rows = np.split(np.arange(len(features)), [len(known_id) + len(pool)])
    is_accepted = _as_gate(weights).p_id(features.numpy(), others) >= ID_FROM
    is_accepted[: len(known_id)] = True
    accepted, refused = others[is_accepted], others[~is_accepted]
    if len(accepted) < distance.FEWEST:
        return _as_gate(weights)
    weights |= images.distance_from(accepted)
    # In a pool with little junk the boundary learns to shut out the ID images that no label resembles yet, and then
    # none of them is ever picked or answered. So it stands as it is only if distance bears it out, or OOD labels do.
    strays = 1 if len(known_ood) == 1 else _STRAY_OOD * len(known_id)  # one label alone may be a slip
    is_needless = len(images.near(ood_rows, weights)) <= strays
    looks_dry = len(accepted) - len(known_id) < _DRY * len(known_id)
    wider = images.wider_distance(refused, accepted, weights) if is_needless or looks_dry else None
    if wider and is_needless and len(images.near(ood_rows, wider)) <= strays:
        weights |= wider | _no_boundary(features[: len(others)])
        fooled = torch.ones_like(fooled)
    elif looks_dry and len(known_ood) > 1:
        # Labels are picked among the accepted images, so round by round they draw the boundary in. It is moved out
        # to where the OOD labels begin. If the pool is truly dry, the next picks are junk, and move it back.
        weights |= wider or {}
        weights["bias"] -= fooled.logit(TINY).quantile(_JUNK_FROM).clamp(max=0)
    if is_needless:  # junk that distance turns away calls for no second look, which would cast doubt on the ID images
        fooled = fooled * torch.from_numpy(np.isin(ood_rows[ood_order], images.near(ood_rows, weights)))
    if fooled.sum() >= _FOOLED and len(known_id) >= distance.FEWEST:
        shuffled = pool[random.permutation(len(pool))[: lookalikes.MOST_OF_POOL]]
        ids, oods, unknown = (unit_rows(part, weights["mean"], weights["deviation"]) for part in (*labeled, shuffled))
        weights |= lookalikes.fit_lookalikes(ids, oods, unknown, fooled, seed)
    return _as_gate(weights)


def fit_distance_gate(features: Tensor, lengths: Tensor, seed: int) -> Gate:
    """Returns the gate for images that are all ID. It has no boundary, and so goes by nearness to them alone."""
    if len(features) < distance.FEWEST:
        return Gate({})
    mean, deviation = moments(features)
    nearness = distance.fit_distance(features * lengths, seed)
    return _as_gate({"mean": mean, "deviation": deviation, **_no_boundary(features), **nearness})


def _no_boundary(features: Tensor) -> dict[str, Tensor]:
    """Weights that accept any image, as surely as so many ID images without junk warrant."""
    return {"weight": features.new_zeros(features.shape[1]), "bias": torch.tensor([len(features) + 1.0]).log()}


@dataclass(frozen=True)
class _Images:
    """Those that a gate learns from, for measuring distances among them. Each is known by its row."""

    features: Tensor
    lengths: Tensor
    random: np.random.Generator
    seed: int

    def distance_from(self, rows: np.ndarray) -> dict[str, Tensor]:
        """The weights of `distance.nearness`."""
        return distance.fit_distance(self._unscaled(self._sample(rows)), self.seed)

    def near(self, rows: np.ndarray, weights: dict[str, Tensor]) -> np.ndarray:
        return rows[(distance.nearness(self._unscaled(rows), weights) >= ID_FROM).numpy()]

    def wider_distance(
        self, refused: np.ndarray, accepted: np.ndarray, weights: dict[str, Tensor]
    ) -> dict[str, Tensor] | None:
        """From the accepted images and the refused ones near them, unless the refused look like junk as a whole.

        `weights` are those of the boundary, and of the distance from the accepted images alone.
        """
        if not len(refused):
            return None
        sample = self._sample(refused)
        near = self.near(sample, weights)
        if len(near) / len(sample) <= 0.5:
            if len(near) / len(sample) <= _SOME_NEAR or self._gap(accepted, sample, weights) >= _CLEAR_GAP:
                return None
            # Labels that lean to one side of the ID images make the other side look far, though no gap lies between.
            near = np.union1d(near, self.near(sample, self.distance_from(np.r_[accepted, near])))
            far = 1 - len(near) / len(sample)
            if far >= 0.5 and far * len(refused) > _LITTLE_JUNK * len(accepted):
                return None
        return self.distance_from(np.r_[accepted, near])

    def _gap(self, accepted: np.ndarray, refused: np.ndarray, weights: dict[str, Tensor]) -> float:
        """Between their mean scores by the boundary, in standard deviations."""
        scores = unit_rows(self.features, weights["mean"], weights["deviation"]) @ weights["weight"]
        variance = (scores[accepted].var(correction=0) + scores[refused].var(correction=0)) / 2
        return float((scores[accepted].mean() - scores[refused].mean()) / (variance + TINY).sqrt())

    def _sample(self, rows: np.ndarray) -> np.ndarray:
        return self.random.permutation(rows)[:_MAX_EXAMPLES]

    def _unscaled(self, rows: np.ndarray) -> Tensor:
        return self.features[rows] * self.lengths[rows]


def _as_gate(weights: dict[str, Tensor]) -> Gate:
    return Gate({name: values.numpy().copy() for name, values in weights.items()})
